//! What the kernels know about their device, and what they report about their work.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use web_time::Instant;

use crate::gpu::Recorder;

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

/// When a GPU gets an operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) enum Mode {
    #[default]
    Immediate,
    Batched,
    AllocatingOnly,
}

pub(crate) type Samples = Vec<(&'static str, Duration)>;

#[derive(Debug, Clone, Default)]
pub(crate) struct Context {
    /// Whether tiles of quantized products may be f16.
    pub half_tiles: bool,
    pub mode: Mode,
    gpu: Option<Arc<Mutex<Recorder>>>,
    /// `Some` while the CPU is being profiled.
    cpu_samples: Arc<Mutex<Option<Samples>>>,
}

impl Context {
    pub fn gpu(recorder: Recorder, half_tiles: bool) -> Self {
        Self { half_tiles, gpu: Some(Arc::new(Mutex::new(recorder))), ..Self::default() }
    }

    pub fn recorder(&self) -> MutexGuard<'_, Recorder> {
        lock(self.gpu.as_ref().expect("GPU tensors go to the accelerator that they were made for"))
    }

    /// Runs the operation `name`.
    pub fn run<'a, T>(&'a self, name: &'static str, operation: impl FnOnce(&'a Self) -> T) -> T {
        if self.gpu.is_some() {
            let output = operation(self);
            if self.mode == Mode::Immediate {
                self.recorder().submit();
            }
            return output;
        }
        let started = Instant::now();
        let output = operation(self);
        if let Some(samples) = &mut *lock(&self.cpu_samples) {
            samples.push((name, started.elapsed()));
        }
        output
    }

    pub fn activity(&self) -> Activity {
        self.gpu.as_ref().map(|gpu| lock(gpu).activity).unwrap_or_default()
    }

    pub fn count_wait(&self) {
        if let Some(gpu) = &self.gpu {
            lock(gpu).activity.waits += 1;
        }
    }

    pub fn start_profile(&self) {
        match &self.gpu {
            Some(gpu) => lock(gpu).start_timing(),
            None => *lock(&self.cpu_samples) = Some(Vec::new()),
        }
    }

    pub async fn finish_profile(&self) -> Result<Vec<KernelTime>, String> {
        let timer = self.gpu.as_ref().and_then(|gpu| lock(gpu).stop_timing());
        let samples = match timer {
            Some(timer) => timer.read().await?,
            None => lock(&self.cpu_samples).take().unwrap_or_default(),
        };
        let mut lines: Vec<KernelTime> = Vec::new();
        for (name, time) in samples {
            match lines.iter_mut().find(|line| line.name == name) {
                Some(line) => (line.calls, line.time) = (line.calls + 1, line.time + time),
                None => lines.push(KernelTime { name, calls: 1, time }),
            }
        }
        lines.sort_by_key(|line| std::cmp::Reverse(line.time));
        Ok(lines)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
