//! An open device: the CPU or a GPU.

use burn::tensor::{Device, Tensor};

use crate::context::{Context, Mode};
use crate::driver::{self, Gpu};
use crate::{ActivationBits, Activity, DeviceError, DeviceInfo, KernelTime, Variant, activity};

/// Which device the user asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceChoice {
    /// A hardware GPU if there is one, else the CPU, whose kernels beat an emulated GPU.
    #[default]
    Auto,
    /// Any GPU adapter, or an error.
    Gpu,
    /// The CPU.
    Cpu,
}

/// A burn device with the custom kernels. It implements [`Ops`](crate::Ops).
#[derive(Debug, Clone)]
pub struct Accelerator {
    device: Device,
    info: DeviceInfo,
    context: Context,
}

impl DeviceInfo {
    /// Every GPU adapter, the preferred one first. A build without the `gpu` feature finds none.
    pub async fn gpus() -> Vec<Self> {
        driver::all_gpus().await
    }

    /// The device that [`DeviceChoice::Auto`] tries first.
    pub async fn automatic() -> Self {
        driver::preferred_gpu().await.filter(|gpu| !gpu.software).unwrap_or_else(Self::cpu)
    }
}

impl Accelerator {
    /// The CPU kernels.
    pub fn cpu() -> Self {
        Self { device: Device::flex(), info: DeviceInfo::cpu(), context: Context::default() }
    }

    /// Opens the device that `choice` stands for. `Auto` fails only if a hardware GPU is there
    /// and does not open, so that the caller can say why it turns to the CPU.
    pub async fn open(choice: DeviceChoice) -> Result<Self, DeviceError> {
        Self::open_for(choice, 0).await
    }

    /// Like [`open`](Self::open), but a GPU takes tensors of up to `tensor_bytes` as far as its
    /// adapter allows, where that is beyond WebGPU's default.
    pub async fn open_for(choice: DeviceChoice, tensor_bytes: u64) -> Result<Self, DeviceError> {
        let opened = match choice {
            DeviceChoice::Auto => Gpu::open_hardware(tensor_bytes).await?,
            DeviceChoice::Gpu => Some(Gpu::open(tensor_bytes).await?),
            DeviceChoice::Cpu => None,
        };
        let on_gpu = |(gpu, device, info)| {
            Self { context: Context::on_gpu(gpu), device, info }.using(Variant::DEFAULT)
        };
        Ok(opened.map_or_else(Self::cpu, on_gpu))
    }

    /// The same device with matrix tiles in f32, whichever variant it has or is given later.
    pub fn without_f16(mut self) -> Self {
        self.context.needs_f32 = true;
        let variant = self.context.variant;
        self.using(variant)
    }

    /// The same device, set to round the inputs of products with 4-bit weights to `bits`. Only the
    /// CPU heeds this, and it opens with 16.
    pub fn with_activations(mut self, bits: ActivationBits) -> Self {
        self.context.activations = bits;
        self
    }

    /// The width that this device gives the inputs of products with 4-bit weights. It is 16 on a GPU,
    /// and for an instruction set that gains nothing from 8.
    pub fn activations(&self) -> ActivationBits {
        match self.gpu() {
            Some(_) => ActivationBits::Sixteen,
            None if decider_simd::offload::is_relaxed() => self.context.activations,
            None => self.context.activations.on(decider_simd::InstructionSet::detect()),
        }
    }

    /// The variants of the matrix product that this GPU can run, the most promising first. The CPU
    /// has none.
    pub fn variants(&self) -> Vec<Variant> {
        self.gpu().map(Gpu::variants).unwrap_or_default()
    }

    /// The same GPU, computing matrix products by `variant`, which must be one of its
    /// [`variants`](Self::variants). Where that cannot serve, as for f32 weights or after
    /// [`without_f16`](Self::without_f16), the nearest variant that can is used.
    pub fn with_variant(self, variant: Variant) -> Result<Self, DeviceError> {
        if !self.variants().contains(&variant) {
            let name = &self.info.name;
            return Err(DeviceError::Unavailable(format!(
                "{name} cannot run the variant {variant}"
            )));
        }
        Ok(self.using(variant))
    }

    fn using(mut self, variant: Variant) -> Self {
        self.context.variant =
            if self.context.needs_f32 { variant.with_f32_tiles() } else { variant };
        self.context.overflow = Default::default();
        self.info.variant = self.gpu().map(|_| self.context.variant);
        self
    }

    /// Tells a GPU, and every clone of it, the measured speed of its matrix products, by which its
    /// submissions are sized. Until then a low rate is assumed. Either way the rate then adapts to
    /// the times that the GPU takes. A rate that is not a positive number is ignored.
    pub fn with_rate(self, flops_per_second: f64) -> Self {
        if let Some(gpu) =
            self.gpu().filter(|_| flops_per_second.is_normal() && flops_per_second > 0.0)
        {
            gpu.set_rate(flops_per_second);
        }
        self
    }

    /// Imitates a driver that miscompiles, so that tests can prove the self-check: every shader
    /// that this GPU compiles from now on has `from` replaced by `to`.
    ///
    /// # Safety
    /// The shaders must still end every loop and keep every index within its array.
    #[doc(hidden)]
    pub unsafe fn miscompile(&self, from: &str, to: &str) {
        if let Some(gpu) = self.gpu() {
            gpu.edit_shaders(from, to);
        }
    }

    /// The same device, holding its GPU operations back until [`compute`](Self::compute) or
    /// [`complete`](Self::complete) submits them together. That is far cheaper, but its results
    /// are only for its own operations and for `compute` to read, not for ordinary burn operations.
    pub fn batched(mut self) -> Self {
        self.context.mode = Mode::Batched;
        self
    }

    /// Like [`batched`](Self::batched), but a GPU only allocates, and results hold no meaning.
    pub fn allocating_only(mut self) -> Self {
        self.context.mode = Mode::AllocatingOnly;
        self
    }

    /// The burn device that tensors for these kernels live on.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Gives all of a GPU's memory back at once. Everything asked of it afterwards fails.
    pub fn destroy(&self) {
        if let Some(gpu) = self.gpu() {
            gpu.destroy();
        }
    }

    /// What the device is.
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// The most bytes that one tensor may have on a GPU. On the CPU, `None`.
    pub fn max_tensor_bytes(&self) -> Option<u64> {
        self.gpu().map(Gpu::max_tensor_bytes)
    }

    /// The GPU's counters. On the CPU they stay at zero.
    pub fn activity(&self) -> Activity {
        self.gpu().map(Gpu::activity).unwrap_or_default()
    }

    /// Bytes of the GPU's buffers, in use or kept for reuse. On the CPU, `None`.
    pub fn gpu_bytes(&self) -> Option<u64> {
        self.gpu().map(Gpu::reserved_bytes)
    }

    /// Times every kernel from now until [`finish_profile`](Self::finish_profile).
    pub fn start_profile(&self) {
        self.context.start_profile();
    }

    /// The kernels that ran, slowest first. A GPU without timestamps gives none.
    pub async fn finish_profile(&self) -> Result<Vec<KernelTime>, DeviceError> {
        self.context.finish_profile().await.map(activity::profile).map_err(DeviceError::Failed)
    }

    fn gpu(&self) -> Option<&Gpu> {
        self.context.gpu.as_deref()
    }

    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    /// Issues `work` and waits for it. Returns the values of the tensor that it gives, if any, and
    /// fails if the device reported any error. Dropping the future leaves the device usable.
    ///
    /// In a variant with f16 tiles it fails with [`DeviceError::Overflow`] if a value has been too
    /// large for them since the last call, on this accelerator or on a clone in the same variant.
    pub async fn compute(
        &self,
        work: impl FnOnce() -> Option<Tensor<2>> + Send,
    ) -> Result<Vec<f32>, DeviceError> {
        let data = match self.gpu() {
            Some(gpu) => gpu.compute(work, &self.context.overflow).await?,
            None => on_cpu(work).map(Tensor::into_data),
        };
        let Some(data) = data else { return Ok(Vec::new()) };
        data.try_to_vec().map_err(|_| DeviceError::Failed("unreadable output".to_owned()))
    }

    /// Like [`compute`](Self::compute), for work with nothing to read back, such as an upload.
    pub async fn complete<T: Send>(
        &self,
        work: impl FnOnce() -> T + Send,
    ) -> Result<T, DeviceError> {
        match self.gpu() {
            Some(gpu) => gpu.complete(work).await,
            None => Ok(on_cpu(work)),
        }
    }
}

/// Runs `work` inside the thread pool, from where each CPU kernel finds the workers awake.
fn on_cpu<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    #[cfg(not(target_arch = "wasm32"))]
    return decider_simd::parallel::among_threads(work);
    #[cfg(target_arch = "wasm32")]
    work()
}
