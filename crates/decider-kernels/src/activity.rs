//! What the kernels report about their work.

use std::time::Duration;

/// Counters of the work given to a GPU since it was opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct Activity {
    /// Compute dispatches recorded.
    pub dispatches: u64,
    /// Shaders compiled.
    pub shaders: u64,
    /// Times that the host waited for the end of a piece of work.
    pub waits: u64,
    /// Submissions, each sized to take about 30 ms (120 on an emulator) or to hold one dispatch.
    pub submissions: u64,
    /// Times that the host waited in the middle of a piece of work. A GPU is given a batch of at
    /// most four submissions at once.
    pub pauses: u64,
    /// The longest time that a batch of more than one dispatch took, and so a bound on each of its
    /// submissions. Work that is the first to use a shader is left out.
    pub longest_batch: Duration,
    /// Time spent recording and submitting work, as against waiting for it.
    pub host_time: Duration,
}

/// One line of a profile.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelTime {
    /// A shader on the GPU, an operation on the CPU.
    pub name: &'static str,
    /// How often the kernel ran.
    pub calls: u64,
    /// The total time of those calls.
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
