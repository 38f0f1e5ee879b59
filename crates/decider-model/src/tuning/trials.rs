//! Checking and timing variants on a real device.
//!
//! A device that has reported a fault cannot be trusted again. So trials never use the device of a
//! model, and they open a new one after each fault.

use std::collections::BTreeSet;
use std::time::Duration;

use decider_kernels::{Accelerator, DeviceChoice, Format, Variant};
use web_time::Instant;

use super::contest::measure;
use super::products::{Batch, Products};
use super::{Effort, Fault, Sample, Shape};
use crate::kernel_check::check_product;
use crate::{Error, Options};

/// The trials for one shape of model, on the preferred GPU.
pub struct Trials {
    shape: Shape,
    open: Option<Stopwatch>,
}

impl Trials {
    /// Trials for `shape`. No device is opened before the first of them.
    pub fn new(shape: Shape) -> Self {
        Self { shape, open: None }
    }

    /// The variants that `gpu` would really use for `shape`: the default, and then the others with
    /// the most promising first.
    pub fn candidates(gpu: &Accelerator, shape: Shape) -> Vec<Variant> {
        let mut variants = gpu.variants();
        variants.retain(|variant| shape.f16 || !variant.has_half_tiles());
        variants.sort_by_key(|&variant| variant != Variant::DEFAULT);
        variants
    }

    /// Compares `variant` with the CPU. Returns how long that took, which is mostly compiling.
    pub async fn check(&mut self, variant: Variant) -> Result<Duration, Fault> {
        let (formats, gpu) = ([self.shape.quant].into(), self.device(variant).await?.1);
        let started = Instant::now();
        let checked = check_product(&gpu, &formats).await;
        checked.map(|()| started.elapsed()).map_err(|error| self.fault(error))
    }

    /// Like [`check`](Self::check), for every form of `variant` that a model's self-check compiles.
    /// Each format of weights has a shader of its own, and so have the f32 tiles that an overflow
    /// falls back on.
    pub async fn check_all_forms(&mut self, variant: Variant) -> Result<Duration, Fault> {
        let mut formats = BTreeSet::from([self.shape.quant, Format::F32]);
        // A q4 model made with GPTQ calibration keeps some of its matrices at 8 bits.
        formats.extend((self.shape.quant == Format::Q4).then_some(Format::Q8));
        let gpu = self.device(variant).await?.1;
        let started = Instant::now();
        let mut checked = check_product(&gpu, &formats).await;
        if checked.is_ok() && variant.has_half_tiles() {
            checked = check_product(&gpu.without_f16(), &formats).await;
        }
        checked.map(|()| started.elapsed()).map_err(|error| self.fault(error))
    }

    /// Times about `flops` operations of the model's products.
    pub async fn time(&mut self, variant: Variant, flops: f64) -> Result<Sample, Fault> {
        let shape = self.shape;
        let (stopwatch, gpu) = self.device(variant).await?;
        let timed = stopwatch.time(&gpu, shape, flops).await;
        timed.map_err(|error| self.fault(error))
    }

    /// Gives the device's memory back.
    pub fn close(&mut self) {
        if let Some(Stopwatch { device, products, .. }) = self.open.take() {
            drop(products);
            device.destroy();
        }
    }

    async fn device(&mut self, variant: Variant) -> Result<(&mut Stopwatch, Accelerator), Fault> {
        let stopwatch = match self.open.take() {
            Some(stopwatch) => stopwatch,
            None => Stopwatch::on(
                Accelerator::open(DeviceChoice::Gpu).await.map_err(|_| Fault::NoDevice)?,
            ),
        };
        let stopwatch = self.open.insert(stopwatch);
        let gpu = stopwatch.device.clone().with_variant(variant);
        Ok((stopwatch, gpu.map_err(|error| Fault::Failed(error.to_string()))?))
    }

    fn fault(&mut self, error: Error) -> Fault {
        self.close();
        match error {
            Error::SelfCheck { reason, .. } => Fault::Wrong(reason),
            error => Fault::Failed(error.to_string()),
        }
    }
}

/// The CPU's best rate on the products of `shape`, in floating-point operations a second.
pub async fn cpu_rate(shape: Shape) -> Option<f64> {
    let cpu = Accelerator::cpu().with_activations(Options::default().activations);
    let mut stopwatch = Stopwatch::on(cpu.clone());
    let sample = async |flops| stopwatch.time(&cpu, shape, flops).await;
    let measured = measure(Effort::Quick, sample).await;
    measured.ok().map(|(_, rate)| rate)
}

/// An open device, with the products that were last timed on it.
struct Stopwatch {
    device: Accelerator,
    products: Option<Products>,
    /// Each variant that has run those products, with its number of passes.
    warm: Vec<(Option<Variant>, usize)>,
}

impl Stopwatch {
    fn on(device: Accelerator) -> Self {
        Self { device, products: None, warm: Vec::new() }
    }

    async fn time(&mut self, on: &Accelerator, shape: Shape, flops: f64) -> Result<Sample, Error> {
        let batch = Batch::of(shape, flops);
        let products = match self.products.take().filter(|it| it.widths == batch.widths) {
            Some(products) => products,
            None => {
                self.warm.clear();
                Products::new(on, shape.quant, batch.widths).await?
            }
        };
        let products = self.products.insert(products);
        // The first run compiles shaders and allocates buffers.
        let run = (on.info().variant, batch.passes);
        if !self.warm.contains(&run) {
            products.run(on, batch).await?;
            self.warm.push(run);
        }
        let started = Instant::now();
        products.run(on, batch).await?;
        let sample = Sample { flops: batch.flops(), time: started.elapsed() };
        // The device remembers this rate, and so sizes later submissions as it would for a model.
        drop(on.clone().with_rate(sample.rate()));
        Ok(sample)
    }
}
