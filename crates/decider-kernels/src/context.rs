//! What the kernels know about their device.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use web_time::Instant;

use crate::activity::Samples;
use crate::driver::{Gpu, OverflowFlag};
use crate::{ActivationBits, Variant};

/// When a GPU is sent an operation: at once, with the rest of its batch, or never.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) enum Mode {
    #[default]
    Immediate,
    Batched,
    AllocatingOnly,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Context {
    pub variant: Variant,
    /// Whether tiles stay in f32 whichever variant is asked for.
    pub needs_f32: bool,
    /// The flag that a product sets when a value is too large for the f16 tiles of `variant`.
    pub overflow: Arc<OverflowFlag>,
    /// What the CPU rounds the inputs of a product with 4-bit weights to.
    pub activations: ActivationBits,
    pub mode: Mode,
    /// The open GPU, or `None` on the CPU.
    pub gpu: Option<Arc<Gpu>>,
    /// The times of the CPU's operations, while it is being profiled.
    cpu_samples: Arc<Mutex<Option<Samples>>>,
}

impl Context {
    pub fn on_gpu(gpu: Arc<Gpu>) -> Self {
        Self { gpu: Some(gpu), ..Self::default() }
    }

    /// Runs `operation`. A GPU in immediate mode is sent it at once, and a profiled CPU times it
    /// under `name`.
    pub fn run<'a, T>(&'a self, name: &'static str, operation: impl FnOnce(&'a Self) -> T) -> T {
        if let Some(gpu) = &self.gpu {
            let output = operation(self);
            if self.mode == Mode::Immediate {
                gpu.submit();
            }
            return output;
        }
        let started = Instant::now();
        let output = operation(self);
        if let Some(samples) = &mut *self.cpu_samples() {
            samples.push((name, started.elapsed()));
        }
        output
    }

    pub fn start_profile(&self) {
        match &self.gpu {
            Some(gpu) => gpu.start_timing(),
            None => *self.cpu_samples() = Some(Vec::new()),
        }
    }

    pub async fn finish_profile(&self) -> Result<Samples, String> {
        match &self.gpu {
            Some(gpu) => gpu.finish_timing().await,
            None => Ok(self.cpu_samples().take().unwrap_or_default()),
        }
    }

    fn cpu_samples(&self) -> MutexGuard<'_, Option<Samples>> {
        self.cpu_samples.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
