//! The benchmark behind `decider-wgpu bench` and the npm package's `bench`.

mod workload;

use std::num::NonZeroUsize;
use std::time::Duration;

use decider_core::{PromptGroup, Prompter, RequestError, Window};
use decider_kernels::{Accelerator, DeviceError, DeviceKind, Format};
use serde::Serialize;
use web_time::Instant;

pub use workload::Workload;

use crate::{Counters, Engine, Error, Model, ModelConfig, Runner, RunnerOptions, self_check};

/// The window of a synthetic model, and the longest prompt of [`Workload::Memory`].
const WINDOW: usize = 4096;
/// By default a workload is repeated for about `DURATION`, and `RUNS` bounds the number of runs.
const DURATION: Duration = Duration::from_secs(10);
const RUNS: [usize; 2] = [3, 100];

/// The figures of one workload. Counts are per run, and times are in milliseconds.
#[derive(Debug, Clone, PartialEq, Default, Serialize)]
#[non_exhaustive]
pub struct Measurement {
    /// The workload's name.
    pub workload: String,
    /// The number of timed runs. It is 0 for a workload that only allocates.
    pub runs: usize,
    /// The median time from a request to its logits.
    pub median_ms: Option<f64>,
    /// The 95th percentile of that time by nearest rank: with fewer than 20 runs, the slowest.
    pub p95_ms: Option<f64>,
    /// The tokens of all prompts, counting each state once and each question once.
    pub tokens_requested: usize,
    /// Tokens that went through the torso.
    pub tokens_computed: u64,
    /// GPU dispatches.
    pub dispatches: u64,
    /// Times that the host waited for the GPU.
    pub gpu_waits: u64,
    /// The median time to issue a run to the GPU.
    pub host_ms: Option<f64>,
    /// The peak resident memory of the process so far, or the size of the wasm heap.
    pub peak_memory_bytes: Option<u64>,
    /// The size of the GPU's buffers after the workload.
    pub gpu_memory_bytes: Option<u64>,
    /// Each kernel's time in one extra, profiled run, slowest first.
    pub kernels: Vec<Kernel>,
}

/// One kernel's share of a run.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Kernel {
    /// The name of the shader on a GPU, or of the operation on the CPU.
    pub name: &'static str,
    /// How often the kernel ran.
    pub calls: u64,
    /// The total time of those calls.
    pub ms: f64,
}

/// A model to measure. Measuring resets its runner to the default options and operations.
pub struct Benchmark<'a> {
    runner: &'a mut Runner,
    prompter: Option<&'a Prompter>,
    window: Window,
}

/// A runner of `config`'s sizes with random weights, on a device that has passed its self-check.
pub async fn synthetic(
    config: &ModelConfig,
    format: Format,
    accelerator: Accelerator,
) -> Result<Runner, Error> {
    self_check::run(&accelerator, config, &[format, Format::F32].into()).await?;
    let model = accelerator.complete(|| Model::synthetic(config, format, accelerator.device()));
    let model = model.await??;
    Ok(Runner::new(model, accelerator, RunnerOptions::default()))
}

impl<'a> Benchmark<'a> {
    /// A benchmark of a loaded model. Its times include tokenizing.
    pub fn of_engine(engine: &'a mut Engine) -> Self {
        let (runner, prompter, window) = engine.parts();
        Self { runner, prompter: Some(prompter), window }
    }

    /// A benchmark of a model with no tokenizer, such as a [`synthetic`] one.
    pub fn of_runner(runner: &'a mut Runner) -> Self {
        Self { runner, prompter: None, window: Window::new(WINDOW) }
    }

    /// The standard workloads that suit the model and the device. An emulated GPU would need hours
    /// for all but the shortest.
    pub fn standard(&self) -> Vec<Workload> {
        let device = self.runner.accelerator().info();
        let suits = |workload: &Workload| match *workload {
            Workload::Short => true,
            Workload::Memory => device.kind == DeviceKind::Gpu,
            Workload::Tokens(count) if count > self.window.max_length => false,
            _ => !device.software,
        };
        Workload::STANDARD.into_iter().filter(suits).collect()
    }

    /// Warms up, then times `runs` runs: by default as many as fit ten seconds, or one on an
    /// emulated GPU.
    pub async fn measure(
        &mut self,
        workload: Workload,
        runs: Option<NonZeroUsize>,
    ) -> Result<Measurement, Error> {
        let accelerator = self.runner.accelerator().clone();
        let mut options = RunnerOptions::default();
        if workload != Workload::Cached {
            options.cache_bytes = 0;
        }
        self.runner.set_options(options);
        let measured = match workload {
            Workload::Memory => self.allocate(&accelerator).await,
            _ => self.time(&accelerator, workload, runs).await,
        };
        let gpu_memory_bytes = accelerator.gpu_bytes();
        self.runner.set_options(RunnerOptions::default());
        self.runner.set_ops(accelerator.batched());
        Ok(Measurement {
            workload: workload.to_string(),
            peak_memory_bytes: peak_memory(),
            gpu_memory_bytes,
            ..measured?
        })
    }

    async fn allocate(&mut self, accelerator: &Accelerator) -> Result<Measurement, Error> {
        if accelerator.info().kind != DeviceKind::Gpu {
            let reason = "the memory workload measures one, and the CPU is in use";
            return Err(DeviceError::Unavailable(reason.to_owned()).into());
        }
        self.runner.set_ops(accelerator.clone().allocating_only());
        let run = self.run(Workload::Tokens(self.window.max_length.min(WINDOW))).await?;
        Ok(Measurement { tokens_requested: run.tokens_requested, ..Measurement::default() })
    }

    async fn time(
        &mut self,
        accelerator: &Accelerator,
        workload: Workload,
        runs: Option<NonZeroUsize>,
    ) -> Result<Measurement, Error> {
        let software = accelerator.info().software;
        // On an emulated GPU a run takes minutes, so the profiled run doubles as the warm-up.
        if !software || workload == Workload::Cached {
            self.run(workload).await?;
        }
        accelerator.start_profile();
        let profiled = self.run(workload).await;
        let profile = accelerator.finish_profile().await;
        let fitting = DURATION.div_duration_f64(profiled?.time) as usize;
        let automatic = if software { 1 } else { fitting.clamp(RUNS[0], RUNS[1]) };

        let mut timed = Vec::new();
        for _ in 0..runs.map_or(automatic, NonZeroUsize::get) {
            timed.push(self.run(workload).await?);
        }
        let on_gpu = accelerator.info().kind == DeviceKind::Gpu;
        let kernel = |line: decider_kernels::KernelTime| Kernel {
            name: line.name,
            calls: line.calls,
            ms: milliseconds(line.time),
        };
        Ok(Measurement {
            runs: timed.len(),
            median_ms: Some(percentile(timed.iter().map(|run| run.time), 50)),
            p95_ms: Some(percentile(timed.iter().map(|run| run.time), 95)),
            tokens_requested: timed[0].tokens_requested,
            tokens_computed: timed[0].work.tokens,
            dispatches: timed[0].work.dispatches,
            gpu_waits: timed[0].work.waits,
            host_ms: on_gpu.then(|| percentile(timed.iter().map(|run| run.work.host_time), 50)),
            kernels: profile?.into_iter().map(kernel).collect(),
            ..Measurement::default()
        })
    }

    async fn run(&mut self, workload: Workload) -> Result<Run, Error> {
        let (started, before) = (Instant::now(), self.runner.counters());
        let groups = self.groups(workload)?;
        self.runner.start(&groups).finish().await?;
        Ok(Run {
            time: started.elapsed(),
            tokens_requested: groups.iter().map(PromptGroup::tokens).sum(),
            work: self.runner.counters().since(before),
        })
    }

    fn groups(&self, workload: Workload) -> Result<Vec<PromptGroup>, RequestError> {
        let (vocab_size, window) =
            (self.runner.model().config().vocab_size, self.window.max_length);
        let mut groups = Vec::new();
        if let Workload::Tokens(tokens) = workload {
            if tokens > window {
                return Err(RequestError::WindowExceeded { tokens, window });
            }
            groups.push(workload::filler(tokens, vocab_size));
        }
        for (state, questions) in workload.texts() {
            groups.extend(match self.prompter {
                Some(prompter) => {
                    prompter.prompt(&workload::request(&state, questions), &self.window)?.groups
                }
                None => vec![workload::imitate(&state, questions, vocab_size)],
            });
        }
        Ok(groups)
    }
}

struct Run {
    time: Duration,
    tokens_requested: usize,
    work: Counters,
}

/// The `percent` percentile of `times` by nearest rank, in milliseconds.
fn percentile(times: impl Iterator<Item = Duration>, percent: usize) -> f64 {
    let mut times: Vec<_> = times.collect();
    times.sort_unstable();
    milliseconds(times[(times.len() * percent).div_ceil(100) - 1])
}

fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

#[cfg(unix)]
fn peak_memory() -> Option<u64> {
    // SAFETY: zeros are a valid `rusage`, and the call writes nothing else.
    let (status, usage) = unsafe {
        let mut usage = std::mem::zeroed();
        (libc::getrusage(libc::RUSAGE_SELF, &mut usage), usage)
    };
    let unit = if cfg!(target_vendor = "apple") { 1 } else { 1024 };
    (status == 0).then_some(usage.ru_maxrss as u64 * unit)
}

#[cfg(target_arch = "wasm32")]
fn peak_memory() -> Option<u64> {
    Some(std::arch::wasm32::memory_size(0) as u64 * 65_536)
}

#[cfg(not(any(unix, target_arch = "wasm32")))]
fn peak_memory() -> Option<u64> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let times = |count: u64| (1..=count).rev().map(Duration::from_millis);
        assert_eq!([percentile(times(3), 50), percentile(times(3), 95)], [2.0, 3.0]);
        assert_eq!([percentile(times(40), 50), percentile(times(40), 95)], [20.0, 38.0]);
    }
}
