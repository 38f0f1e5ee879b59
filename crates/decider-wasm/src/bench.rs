//! The benchmark, a workload at a time.

use std::num::NonZeroUsize;

use decider::{Error, Format};
use decider_model::Runner;
use decider_model::bench::{self, Benchmark, Workload};
use serde::Serialize;
use tsify::{Ts, Tsify};
use wasm_bindgen::prelude::*;

use crate::cpu_module;
use crate::failure::Failure;
use crate::values::DeviceInfo;

pub(crate) enum Subject {
    Model(Box<decider::Model>),
    /// Random weights of the 2B model's sizes.
    Shape(Box<Runner>, Format),
}

/// A model to measure. Make one call at a time.
#[wasm_bindgen]
pub struct Bench(pub(crate) Subject);

/// What is measured, and the standard workloads that suit its device.
#[derive(Serialize, Tsify)]
pub struct BenchPlan {
    model: String,
    quant: Format,
    device: DeviceInfo,
    workloads: Vec<String>,
}

#[derive(Serialize, Tsify)]
#[tsify(missing_as_null)]
pub struct Measurement {
    workload: String,
    runs: usize,
    median_ms: Option<f64>,
    p95_ms: Option<f64>,
    tokens_requested: usize,
    tokens_computed: u64,
    dispatches: u64,
    gpu_waits: u64,
    host_ms: Option<f64>,
    peak_memory_bytes: u64,
    gpu_memory_bytes: Option<u64>,
    kernels: Vec<Kernel>,
}

#[derive(Serialize, Tsify)]
pub struct Kernel {
    name: &'static str,
    calls: u64,
    ms: f64,
}

impl From<bench::Measurement> for Measurement {
    fn from(own: bench::Measurement) -> Self {
        let kernels =
            own.kernels.iter().map(|own| Kernel { name: own.name, calls: own.calls, ms: own.ms });
        Self {
            kernels: kernels.collect(),
            workload: own.workload,
            runs: own.runs,
            median_ms: own.median_ms,
            p95_ms: own.p95_ms,
            tokens_requested: own.tokens_requested,
            tokens_computed: own.tokens_computed,
            dispatches: own.dispatches,
            gpu_waits: own.gpu_waits,
            host_ms: own.host_ms,
            peak_memory_bytes: own.peak_memory_bytes.unwrap_or(0) + cpu_module::memory_bytes(),
            gpu_memory_bytes: own.gpu_memory_bytes,
        }
    }
}

#[wasm_bindgen]
impl Bench {
    /// What is measured, and the standard workloads.
    pub fn plan(&mut self) -> Result<Ts<BenchPlan>, Failure> {
        let workloads = self.benchmark().standard().iter().map(Workload::to_string).collect();
        let (model, quant, device) = match &self.0 {
            Subject::Model(model) => {
                let own = model.description();
                (own.name, own.manifest.quantization.format, own.device)
            }
            Subject::Shape(runner, quant) => (
                "qwen3.5-2b (random weights)".to_owned(),
                *quant,
                runner.accelerator().info().clone(),
            ),
        };
        Ok(Ts::from_rust(&BenchPlan { model, quant, device: device.into(), workloads })?)
    }

    /// Times one workload. If `runs` is 0, the benchmark chooses the number of runs.
    pub async fn measure(
        &mut self,
        workload: String,
        runs: usize,
    ) -> Result<Ts<Measurement>, Failure> {
        let workload = workload.parse().map_err(Error::InvalidOption)?;
        let measured = self.benchmark().measure(workload, NonZeroUsize::new(runs)).await?;
        Ok(Ts::from_rust(&measured.into())?)
    }

    fn benchmark(&mut self) -> Benchmark<'_> {
        match &mut self.0 {
            Subject::Model(model) => Benchmark::of_engine(model.engine()),
            Subject::Shape(runner, _) => Benchmark::of_runner(runner),
        }
    }
}
