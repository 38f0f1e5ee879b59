//! How long rows took.

use std::time::Duration;

use serde::Serialize;

/// The first rows are asked one at a time, as a gate would ask them, to measure latency.
pub const TIMED_ROWS: usize = 20;

#[derive(Clone, Serialize)]
pub struct Latency {
    /// Of one row asked alone.
    pub median_ms: f64,
    pub p95_ms: f64,
    /// Of all rows, most of them in shared passes.
    pub rows_per_second: f64,
}

impl Latency {
    /// From the `times` of the jobs that answered so many `rows`.
    pub fn of(mut times: Vec<Duration>, rows: usize) -> Self {
        let rows_per_second = rows as f64 / times.iter().sum::<Duration>().as_secs_f64();
        times.truncate(TIMED_ROWS);
        times.sort_unstable();
        let at = |percent: usize| {
            times[(times.len() * percent).div_ceil(100) - 1].as_micros() as f64 / 1000.0
        };
        Self { median_ms: at(50), p95_ms: at(95), rows_per_second }
    }
}
