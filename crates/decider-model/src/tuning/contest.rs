//! Chooses the fastest correct variant of the matrix product.
//!
//! The first candidate that passes its check becomes the champion. Each later one is checked, and
//! then timed in turns with the champion, so that both meet the same clock speed and the same load.
//! It takes over only if it is clearly faster in every round, which timing noise alone hardly ever
//! achieves.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Record, Verdict};

/// How long a load waits for [`Effort::Quick`].
pub const BUDGET: Duration = Duration::from_secs(2);
/// A challenger must be this much faster, in each of `ROUNDS` rounds of `TURNS` samples a side.
const GAIN: f64 = 1.1;
const ROUNDS: usize = 3;
const TURNS: usize = 4;
/// A challenger that is slower by this factor after two turns is dropped at once.
const HOPELESS: f64 = 2.0;
/// The operations in the first sample, which an emulated GPU does in about 10 ms.
const FIRST_FLOPS: f64 = 4e6;
/// The bounds on a sample's target duration. It nears the upper bound on a device that is slow to
/// return a result, so that the wait is a small share of the sample.
const SAMPLE_TIMES: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(40)];
/// The bounds for [`Effort::Full`], which has no time budget. On SwiftShader an empty sample takes
/// 35 ms, so in samples of 40 ms all variants would look alike.
const FULL_SAMPLE_TIMES: [Duration; 2] = [SAMPLE_TIMES[0], Duration::from_millis(200)];
/// A variant is rejected if its check takes longer than this, since every load may have to compile
/// the winner's shaders. Where everything compiles slowly, the limit is `COMPILE_RATIO` times the
/// first candidate's time instead.
const COMPILE_LIMIT: Duration = Duration::from_secs(20);
const COMPILE_RATIO: u32 = 4;
/// How far past the budget a sample may run if it began just before the end.
const GRACE: Duration = Duration::from_millis(300);

/// How many of the candidates a contest tries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Only the first candidate is measured.
    FirstOnly,
    /// The candidates that have no verdict yet are tried, as far as [`BUDGET`] allows. The first
    /// candidate is never cut short, because the load would have to compile its shaders anyway.
    Quick,
    /// Every candidate is tried again, except those that have crashed twice.
    Full,
}

/// Why a trial gave no result.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Fault {
    /// The variant's results differ from the CPU's.
    Wrong(String),
    /// The device reported an error or was lost, or its runtime panicked.
    Failed(String),
    /// The trial was abandoned at its deadline.
    Overdue,
    /// No device could be opened, which says nothing about the variant.
    NoDevice,
    /// The process that ran the trial ended.
    Crashed,
}

impl Fault {
    /// The verdict on `kernel` after this fault, or `None` if it is not to blame. `record` supplies
    /// the count of earlier crashes.
    pub fn verdict(self, kernel: &str, record: &Record) -> Option<Verdict> {
        Some(match self {
            Self::Wrong(reason) => Verdict::Wrong { reason },
            Self::Failed(reason) => Verdict::Failed { reason },
            Self::Overdue => Verdict::SlowToCompile,
            Self::NoDevice => return None,
            Self::Crashed => record.next_crash(kernel),
        })
    }
}

/// One timed run.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// The floating-point operations that it did.
    pub flops: f64,
    /// The time from its start until its result was read.
    pub time: Duration,
}

impl Sample {
    /// Operations a second. A browser's clock may be too coarse to see a short run.
    pub(super) fn rate(self) -> f64 {
        self.flops / self.time.as_secs_f64().max(1e-4)
    }
}

/// The device, the clock and the storage of a contest. A `deadline` is a reading of
/// [`waited`](Self::waited).
#[allow(async_fn_in_trait, reason = "a contest stays on one thread")]
pub trait Rig {
    /// How long the load has waited for the contest. Time during a download does not count.
    fn waited(&self) -> Duration;

    /// Compiles `kernel` and compares it with the CPU. Returns how long that took.
    async fn check(&mut self, kernel: &str, deadline: Option<Duration>) -> Result<Duration, Fault>;

    /// Times about `flops` operations of the model's products, after a warm-up.
    async fn time(
        &mut self,
        kernel: &str,
        flops: f64,
        deadline: Option<Duration>,
    ) -> Result<Sample, Fault>;

    /// Stores `record`, and says whether that worked.
    async fn save(&mut self, record: &Record) -> bool;
}

/// Tries `candidates` in their order, after the earlier winner if `record` has one, and leaves the
/// outcome in `record` and in storage.
pub async fn contest(rig: &mut impl Rig, candidates: &[&str], effort: Effort, record: &mut Record) {
    if let Some(kernel) = record.trying.take() {
        record.disqualify(&kernel, record.next_crash(&kernel));
    }
    let earlier = record.kernel.take();
    let mut candidates = candidates.to_vec();
    candidates.sort_by_key(|&kernel| Some(kernel) != earlier.as_deref());
    candidates.retain(|&kernel| match (record.verdicts.get(kernel), effort) {
        // One crash may have been the user closing the program.
        (Some(Verdict::Crashed { times }), Effort::Full) => *times < 2,
        (None, _) | (_, Effort::Full) => true,
        (Some(_), _) => Some(kernel) == earlier.as_deref(),
    });

    let mut contest = Contest {
        rig,
        record,
        effort,
        deadline: None,
        work: None,
        usual: None,
        beaten: Vec::new(),
    };
    for (index, kernel) in candidates.into_iter().enumerate() {
        if index > 0 && effort != Effort::Full {
            contest.deadline = Some(BUDGET);
        }
        if !contest.admit(kernel).await || !contest.try_out(kernel).await {
            break;
        }
    }
    // If no device could be opened, the earlier winner stands.
    record.kernel = record.kernel.take().or(earlier.filter(|it| record.flops_of(it).is_some()));
    record.trying = None;
    rig.save(record).await;
}

struct Contest<'a, R> {
    rig: &'a mut R,
    /// The results so far. Its `kernel` is the current champion.
    record: &'a mut Record,
    effort: Effort,
    deadline: Option<Duration>,
    /// The operations in one sample, once that has been sized to the champion's speed.
    work: Option<f64>,
    /// How long the first successful check took, as an estimate of the later ones.
    usual: Option<Duration>,
    /// The earlier champions, each with its `work`, the latest last.
    beaten: Vec<(String, f64)>,
}

/// What ends a trial early.
enum Stop {
    /// The variant of this name is at fault.
    Fault(String, Fault),
    OutOfTime,
}

impl<R: Rig> Contest<'_, R> {
    /// Whether `kernel` may be tried. If so, the stored record names it as on trial, so that the
    /// next load can blame it for a crash.
    async fn admit(&mut self, kernel: &str) -> bool {
        // A compiler cannot be interrupted, so a check that will not end in time is not begun.
        let end = self.rig.waited() + self.usual.unwrap_or_default();
        let is_waiting = !self.rig.waited().is_zero();
        if self.deadline.is_some_and(|deadline| {
            self.effort == Effort::FirstOnly || is_waiting && end >= deadline
        }) {
            return false;
        }
        self.record.trying = Some(kernel.to_owned());
        // If the record cannot be stored, only trials without a deadline run: a crash that cannot
        // be remembered would be repeated by every load.
        self.rig.save(self.record).await || self.deadline.is_none()
    }

    /// Gives `kernel` its verdict, and says whether the contest can go on.
    async fn try_out(&mut self, kernel: &str) -> bool {
        let (culprit, fault) = match self.trial(kernel).await {
            Ok(()) => return true,
            Err(Stop::OutOfTime) => return false,
            Err(Stop::Fault(culprit, fault)) => (culprit, fault),
        };
        let Some(verdict) = fault.verdict(&culprit, self.record) else { return false };
        self.record.verdicts.insert(culprit.clone(), verdict);
        if culprit == kernel {
            return true;
        }
        // The champion has failed, so its challenger starts again against the one before it.
        (self.record.kernel, self.work) = self.beaten.pop().unzip();
        Box::pin(self.try_out(kernel)).await
    }

    async fn trial(&mut self, kernel: &str) -> Result<(), Stop> {
        let blame = |fault| Stop::Fault(kernel.to_owned(), fault);
        let took = self.rig.check(kernel, self.deadline).await.map_err(blame)?;
        if took > COMPILE_LIMIT.max(COMPILE_RATIO * *self.usual.get_or_insert(took)) {
            return Err(blame(Fault::Overdue));
        }
        let (flops, has_won) = match self.record.kernel.clone() {
            Some(champion) => self.duel(&champion, kernel).await?,
            None => {
                let (effort, sample) = (self.effort, async |work| self.sample(kernel, work).await);
                let (work, flops) = measure(effort, sample).await?;
                self.work = Some(work);
                (flops, true)
            }
        };
        self.record.verdicts.insert(kernel.to_owned(), Verdict::Right { flops });
        if has_won {
            self.record.kernel = Some(kernel.to_owned());
        }
        Ok(())
    }

    /// Times both variants in turns. Returns the challenger's best rate, and whether it has won.
    async fn duel(&mut self, champion: &str, challenger: &str) -> Result<(f64, bool), Stop> {
        let work = self.work.unwrap_or(FIRST_FLOPS);
        let (mut best, mut has_won) = ([0.0_f64; 2], true);
        for _ in 0..ROUNDS {
            let mut rates = [Vec::new(), Vec::new()];
            for turn in 0..TURNS {
                // The order alternates, so that neither side always finds the GPU warmed up by the
                // other.
                for side in [turn % 2, 1 - turn % 2] {
                    let rate = self.sample([champion, challenger][side], work).await?.rate();
                    best[side] = best[side].max(rate);
                    rates[side].push(rate);
                }
                if turn > 0 && best[0] > HOPELESS * best[1] {
                    break;
                }
            }
            let [held, challenged] = rates.map(typical);
            has_won = challenged >= GAIN * held;
            if !has_won {
                break;
            }
        }
        if let Some(Verdict::Right { flops }) = self.record.verdicts.get_mut(champion) {
            *flops = flops.max(best[0]);
        }
        if has_won {
            self.beaten.push((champion.to_owned(), work));
            // The work grows with the speed, so that samples keep their duration.
            self.work = Some(work * best[1] / best[0]);
        }
        Ok((best[1], has_won))
    }

    async fn sample(&mut self, kernel: &str, work: f64) -> Result<Sample, Stop> {
        if self.deadline.is_some_and(|deadline| self.rig.waited() >= deadline) {
            return Err(Stop::OutOfTime);
        }
        match self.rig.time(kernel, work, self.deadline.map(|deadline| deadline + GRACE)).await {
            Err(Fault::Overdue) if self.deadline.is_some() => Err(Stop::OutOfTime),
            sample => sample.map_err(|fault| Stop::Fault(kernel.to_owned(), fault)),
        }
    }
}

/// The mean of `rates` without the lowest, which another program may have caused.
fn typical(mut rates: Vec<f64>) -> f64 {
    rates.sort_by(f64::total_cmp);
    rates[1..].iter().sum::<f64>() / (rates.len() - 1) as f64
}

/// Grows the work of `sample` from next to nothing until it can be timed, so that no device is ever
/// given more than it does in a moment. Returns that work, and the best rate on it.
pub(super) async fn measure<E>(
    effort: Effort,
    mut sample: impl AsyncFnMut(f64) -> Result<Sample, E>,
) -> Result<(f64, f64), E> {
    let (mut work, mut latest) = (FIRST_FLOPS, sample(FIRST_FLOPS).await?);
    // On a real GPU the first sample is all latency, which should be a small part of the last.
    let [least, most] = if effort == Effort::Full { FULL_SAMPLE_TIMES } else { SAMPLE_TIMES };
    let wanted = (latest.time * 5).clamp(least, most);
    // A batch has a largest size, so stop growing once a sample does far less than was asked.
    while latest.time < wanted && latest.flops > work / 8.0 {
        work *= wanted.div_duration_f64(latest.time).clamp(1.5, 16.0);
        latest = sample(work).await?;
    }
    let mut best = latest.rate();
    for _ in 1..TURNS {
        best = best.max(sample(work).await?.rate());
    }
    Ok((work, best))
}
