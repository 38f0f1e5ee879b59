//! How long rows took.

use std::time::Duration;

use serde::Serialize;

/// How fast a model answered the rows of a file.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Latency {
    /// The median time of one row asked alone, in milliseconds.
    pub median_ms: f64,
    /// The 95th percentile of that time.
    pub p95_ms: f64,
    /// The throughput over all rows, most of them in shared passes.
    pub rows_per_second: f64,
}

impl Latency {
    /// How many rows to ask one at a time first, as a gate would ask them, to measure latency.
    pub const TIMED_ROWS: usize = 20;

    /// The figures from the `times` of the jobs that answered `rows` rows; `None` without jobs.
    /// Each of the first [`TIMED_ROWS`](Self::TIMED_ROWS) jobs must have held one row.
    pub fn of(mut times: Vec<Duration>, rows: usize) -> Option<Self> {
        let rows_per_second = rows as f64 / times.iter().sum::<Duration>().as_secs_f64();
        times.truncate(Self::TIMED_ROWS);
        times.sort_unstable();
        let at = |percent: usize| {
            let rank = (times.len() * percent).div_ceil(100).checked_sub(1)?;
            Some(times[rank].as_micros() as f64 / 1000.0)
        };
        Some(Self { median_ms: at(50)?, p95_ms: at(95)?, rows_per_second })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_of_single_rows_and_throughput_is_of_all() {
        // Twenty rows take 20 ms down to 1 ms, 210 ms in all. Thirty more share a job of 790 ms.
        let times = (1..=20).rev().chain([790]).map(Duration::from_millis).collect();
        let Latency { median_ms, p95_ms, rows_per_second } = Latency::of(times, 50).unwrap();
        assert_eq!([median_ms, p95_ms, rows_per_second], [10.0, 19.0, 50.0]);
        assert!(Latency::of(Vec::new(), 0).is_none());
    }
}
