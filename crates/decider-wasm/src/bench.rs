//! The benchmark, a workload at a time.

use std::num::NonZeroUsize;

use decider_kernels::Accelerator;
use decider_model::bench::{self, Benchmark, Workload};
use decider_model::{Error, ModelConfig, Runner};
use serde_json::json;
use wasm_bindgen::prelude::*;

use crate::engine::Engine;
use crate::failure::{Failure, option};

enum Subject {
    Model(Box<decider_model::Engine>),
    Shape(Box<Runner>),
}

/// A model to measure. Make one call at a time.
#[wasm_bindgen]
pub struct Bench(Subject);

#[wasm_bindgen]
impl Bench {
    /// Takes over a loaded model.
    #[wasm_bindgen(js_name = ofEngine)]
    pub fn of_engine(engine: Engine) -> Self {
        Self(Subject::Model(Box::new(engine.inner)))
    }

    /// Makes random weights of the 2B model's sizes.
    #[wasm_bindgen(js_name = ofShape)]
    pub async fn of_shape(quant: String, device: String) -> Result<Bench, Failure> {
        let format = option("quant", &quant)?;
        let accelerator =
            Accelerator::open(option("device", &device)?).await.map_err(Error::from)?;
        let runner = bench::synthetic(&ModelConfig::qwen3_5_2b(), format, accelerator).await?;
        Ok(Self(Subject::Shape(Box::new(runner))))
    }

    /// The device, and the standard workloads that suit it.
    pub fn describe(&mut self) -> String {
        let workloads: Vec<_> =
            self.benchmark().standard().iter().map(Workload::to_string).collect();
        let device = match &self.0 {
            Subject::Model(engine) => engine.device(),
            Subject::Shape(runner) => runner.accelerator().info(),
        };
        json!({ "device": crate::device(device), "workloads": workloads }).to_string()
    }

    /// With `runs` of 0, the benchmark decides how many.
    pub async fn measure(&mut self, workload: String, runs: usize) -> Result<String, Failure> {
        let workload =
            workload.parse().map_err(|error: String| Failure::new("invalid_option", error))?;
        Ok(json!(self.benchmark().measure(workload, NonZeroUsize::new(runs)).await?).to_string())
    }

    fn benchmark(&mut self) -> Benchmark<'_> {
        match &mut self.0 {
            Subject::Model(engine) => Benchmark::of_engine(engine),
            Subject::Shape(runner) => Benchmark::of_runner(runner),
        }
    }
}
