//! The *station*: the process, thread or worker in which the trials of kernels run.
//!
//! Natively a shader's compiler blocks its thread, wgpu meets some faults with a panic, and a driver
//! may crash. So there the trials have a process of their own if the program names a command for
//! that, and otherwise a thread that can be left behind. In a browser the compiler runs in another
//! process, and a panic ends the worker, whose page then loads again.

#[cfg(not(target_arch = "wasm32"))]
mod child;
#[cfg(not(target_arch = "wasm32"))]
mod native;
#[cfg(not(target_arch = "wasm32"))]
mod service;
#[cfg(not(target_arch = "wasm32"))]
mod thread;
#[cfg(target_arch = "wasm32")]
mod web;

use decider_model::Variant;
use decider_model::tuning::{Fault, Sample, Trials};
use serde::{Deserialize, Serialize};

#[cfg(not(target_arch = "wasm32"))]
pub use child::TrialCommand;
#[cfg(not(target_arch = "wasm32"))]
pub(super) use native::Station;
#[cfg(not(target_arch = "wasm32"))]
pub use service::serve_trials;
#[cfg(target_arch = "wasm32")]
pub(super) use web::Station;

/// What a trial does with a kernel.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Task {
    /// Compares the form that is timed with the CPU.
    Check,
    /// Compares every form that a model would use with the CPU.
    CheckAllForms,
    /// Times a product of about this many floating-point operations.
    Time(f64),
}

/// One trial.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Order {
    pub kernel: String,
    pub task: Task,
}

/// What a trial gave. A check's sample has only its time.
pub(super) type Outcome = Result<Sample, Fault>;

impl Order {
    async fn perform(self, trials: &mut Trials) -> Outcome {
        let variant =
            self.kernel.parse::<Variant>().map_err(|error| Fault::Failed(error.to_string()))?;
        let checked = match self.task {
            Task::Check => trials.check(variant).await,
            Task::CheckAllForms => trials.check_all_forms(variant).await,
            Task::Time(flops) => return trials.time(variant, flops).await,
        };
        checked.map(|time| Sample { flops: 0.0, time })
    }
}
