//! How much work a GPU is given at once.
//!
//! Windows resets a GPU that spends two seconds on one submission, the desktop cannot draw during
//! one, and iOS ends a page that has many waiting. GPUs differ a hundredfold in speed, so no fixed
//! size suits them all. Work goes out in *batches* of a few submissions, each sized by the measured
//! speed, and the host waits for one batch before it sends the next.

use std::time::Duration;

const BATCH: Duration = Duration::from_millis(120);
/// The most submissions in a batch.
const IN_FLIGHT: usize = 4;
/// The FLOP/s that are assumed until a rate is measured. For hardware it is a quarter of what a
/// small integrated GPU is reported to do, and for an emulator what lavapipe does on one core.
const HARDWARE_RATE: f64 = 5e10;
const SOFTWARE_RATE: f64 = 5e8;
/// One batch changes the rate by at most this factor, since a stall can spoil its time.
const MAX_CHANGE: f64 = 8.0;

#[derive(Debug, Clone, Copy)]
pub(super) struct Pace {
    /// Floating-point operations a second.
    pub rate: f64,
    /// How many submissions a full batch is cut into.
    submissions: usize,
}

impl Pace {
    pub fn assumed(software: bool) -> Self {
        if software {
            // lavapipe blocks the host in a submission until the one before it is finished.
            Self { rate: SOFTWARE_RATE, submissions: 1 }
        } else {
            Self { rate: HARDWARE_RATE, submissions: IN_FLIGHT }
        }
    }

    /// Cuts the next batch from the waiting dispatches, whose operations `flops` lists. Returns how
    /// many dispatches each submission has. A dispatch that is too long for a submission gets one
    /// to itself.
    pub fn batch(self, flops: impl IntoIterator<Item = f64>) -> Vec<usize> {
        let budget = self.rate * BATCH.as_secs_f64();
        let (mut counts, mut in_submission, mut in_batch) = (Vec::new(), 0.0, 0.0);
        for flops in flops {
            in_batch += flops;
            in_submission += flops;
            let is_full = counts.len() == self.submissions;
            match counts.last_mut() {
                Some(_) if in_batch > budget => break,
                Some(count) if in_submission <= budget / self.submissions as f64 => *count += 1,
                _ if is_full => break,
                _ => {
                    counts.push(1);
                    in_submission = flops;
                }
            }
        }
        counts
    }

    /// Adjusts the rate after a batch of `flops` operations took `time`.
    pub fn observe(&mut self, flops: f64, time: Duration) {
        let seen = flops / time.as_secs_f64().max(1e-6);
        // A short batch's time is mostly latency, so it can only show that the GPU is faster.
        if seen > self.rate || time > BATCH {
            self.rate = seen.clamp(self.rate / MAX_CHANGE, self.rate * MAX_CHANGE);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds of each batch of a pass of 200 dispatches and 0.24 TFLOP, on a GPU of `speed`.
    fn pass(pace: &mut Pace, speed: f64) -> Vec<f64> {
        let (mut left, mut times) = (200, Vec::new());
        while left > 0 {
            let count: usize = pace.batch(vec![1.2e9; left]).iter().sum();
            let (flops, latency) = (count as f64 * 1.2e9, 0.002);
            times.push(flops / speed + latency);
            pace.observe(flops, Duration::from_secs_f64(flops / speed + latency));
            left -= count;
        }
        times
    }

    #[test]
    fn submissions_are_filled_to_their_time() {
        // 30 operations fit a submission, and 120 a batch.
        let pace = Pace { rate: 1001.0, ..Pace::assumed(false) };
        assert_eq!(pace.batch([14.0; 20]), [2, 2, 2, 2]);
        assert_eq!(pace.batch([16.0; 20]), [1, 1, 1, 1]);
        assert_eq!(pace.batch([1.0, 100.0, 1.0, 1.0, 50.0]), [1, 1, 2]);
        assert_eq!(pace.batch([1.0, 500.0]), [1]);
        assert_eq!(pace.batch([500.0, 1.0]), [1]);
        assert!(pace.batch([]).is_empty());
        assert_eq!(Pace { rate: 1001.0, ..Pace::assumed(true) }.batch([14.0; 20]), [8]);
    }

    #[test]
    fn a_fast_gpu_soon_takes_a_short_pass_in_one_batch() {
        let mut pace = Pace::assumed(false);
        assert!(pass(&mut pace, 4e12).len() <= 3);
        assert_eq!(pass(&mut pace, 4e12).len(), 1);
    }

    #[test]
    fn a_slow_gpu_never_gets_a_second_of_work() {
        let mut pace = Pace::assumed(false);
        for speed in [1e10, 1.8e11, 3e10] {
            let times = pass(&mut pace, speed);
            assert!(times.iter().all(|&time| time < 1.0), "{speed}: {times:?}");
            assert!(times[1..].iter().all(|&time| time < 0.13), "{speed}: {times:?}");
        }
    }
}
