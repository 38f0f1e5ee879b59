//! What the kernels report about their work.

use std::time::Duration;

/// What has been asked of a GPU since it was opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct Activity {
    /// Dispatches.
    pub dispatches: u64,
    /// Shaders compiled.
    pub shaders: u64,
    /// Times that the host waited for the GPU.
    pub waits: u64,
    /// Time from the start of each piece of work until all of it was submitted.
    pub host_time: Duration,
}

/// One line of a profile.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelTime {
    /// A shader on the GPU, an operation on the CPU.
    pub name: &'static str,
    /// How often it ran.
    pub calls: u64,
    /// How long those runs took together.
    pub time: Duration,
}

/// Each run of a kernel: its name and how long it took.
pub(crate) type Samples = Vec<(&'static str, Duration)>;

/// Sums `samples` by kernel, the slowest first.
pub(crate) fn profile(samples: Samples) -> Vec<KernelTime> {
    let mut lines: Vec<KernelTime> = Vec::new();
    for (name, time) in samples {
        match lines.iter_mut().find(|line| line.name == name) {
            Some(line) => (line.calls, line.time) = (line.calls + 1, line.time + time),
            None => lines.push(KernelTime { name, calls: 1, time }),
        }
    }
    lines.sort_by_key(|line| std::cmp::Reverse(line.time));
    lines
}
