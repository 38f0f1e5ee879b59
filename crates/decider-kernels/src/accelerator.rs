//! An open device, and the guard that turns its faults into errors.

use std::sync::{Arc, OnceLock};

use burn::tensor::{Device, Tensor};
use burn_wgpu::{MemoryConfiguration, WgpuSetup};

use crate::adapter::{self, DeviceInfo};
use crate::context::{Context, Mode};
use crate::{Activity, DeviceError, KernelTime, gpu};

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
    wgpu: Option<wgpu::Device>,
    /// The first error that the GPU reported. After one, reads may succeed with wrong data.
    fault: Arc<OnceLock<String>>,
}

impl Accelerator {
    /// The CPU kernels.
    pub fn cpu() -> Self {
        Self {
            device: Device::flex(),
            info: DeviceInfo::cpu(),
            context: Context::default(),
            wgpu: None,
            fault: Arc::default(),
        }
    }

    /// Opens the device that `choice` stands for. `Auto` fails only if a hardware GPU is there
    /// and does not open, so that the caller can say why it turns to the CPU.
    pub async fn open(choice: DeviceChoice) -> Result<Self, DeviceError> {
        Self::open_for(choice, 0).await
    }

    /// Like [`open`](Self::open), but a GPU takes tensors of up to `tensor_bytes` as far as its
    /// adapter allows, where that is beyond WebGPU's default.
    pub async fn open_for(choice: DeviceChoice, tensor_bytes: u64) -> Result<Self, DeviceError> {
        if choice == DeviceChoice::Cpu {
            return Ok(Self::cpu());
        }
        let instance = adapter::instance();
        match (choice, adapter::preferred(&instance).await) {
            (DeviceChoice::Gpu, adapter) => Self::gpu(instance, adapter?, tensor_bytes).await,
            (_, Ok(adapter)) if !DeviceInfo::of(&adapter).software => {
                Self::gpu(instance, adapter, tensor_bytes).await
            }
            _ => Ok(Self::cpu()),
        }
    }

    async fn gpu(
        instance: wgpu::Instance,
        adapter: wgpu::Adapter,
        tensor_bytes: u64,
    ) -> Result<Self, DeviceError> {
        let info = DeviceInfo::of(&adapter);
        let unavailable = |reason: &dyn std::fmt::Display| {
            DeviceError::Unavailable(format!("{}: {reason}", info.name))
        };
        // No kernel needs timestamps, but in a browser CubeCL panics on an adapter without them.
        // The npm package's worker shows every adapter as having them.
        if cfg!(target_arch = "wasm32")
            && !adapter.features().contains(wgpu::Features::TIMESTAMP_QUERY)
        {
            return Err(unavailable(&"it lacks timestamp-query"));
        }
        // WebGPU's defaults unless the model needs more, so that what runs on one adapter runs on all.
        let (mut limits, most) = (wgpu::Limits::default(), adapter.limits());
        // A power of two, which every alignment divides, and one that byte offsets in 32 bits reach.
        let allowed = most.max_storage_buffer_binding_size.min(most.max_buffer_size).min(1 << 31);
        let wanted = tensor_bytes.next_power_of_two().min(1 << allowed.max(1).ilog2());
        limits.max_storage_buffer_binding_size = limits.max_storage_buffer_binding_size.max(wanted);
        limits.max_buffer_size = limits.max_buffer_size.max(wanted);
        let descriptor = wgpu::DeviceDescriptor {
            required_features: adapter.features() & wgpu::Features::TIMESTAMP_QUERY,
            required_limits: limits,
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        };
        let (wgpu, queue) =
            adapter.request_device(&descriptor).await.map_err(|error| unavailable(&error))?;
        let backend = adapter.get_info().backend;
        let device = Device::wgpu_options()
            .setup(WgpuSetup {
                instance,
                adapter,
                device: wgpu.clone(),
                queue: queue.clone(),
                backend,
            })
            // One buffer per tensor, which lets kernels bind their inputs as read-only.
            .memory_config(MemoryConfiguration::ExclusivePages)
            .init()
            .map_err(|error| unavailable(&error))?;

        // This replaces CubeCL's handler, which panics.
        let fault: Arc<OnceLock<String>> = Arc::default();
        let sink = Arc::clone(&fault);
        wgpu.on_uncaptured_error(Arc::new(move |error| drop(sink.set(error.to_string()))));
        let recorder = gpu::Recorder::new(&device, wgpu.clone(), queue)
            .ok_or_else(|| unavailable(&"burn did not open it"))?;
        let context = Context::gpu(recorder, info.shader_f16);
        Ok(Self { device, info, context, wgpu: Some(wgpu), fault })
    }

    /// The same device with matrix tiles in f32, as on an adapter without `shader-f16`.
    pub fn without_f16(mut self) -> Self {
        self.context.half_tiles = false;
        self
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
        if let Some(device) = &self.wgpu {
            let _ = self.fault.set("it was destroyed".to_owned());
            device.destroy();
        }
    }

    /// What the device is.
    pub fn info(&self) -> &DeviceInfo {
        &self.info
    }

    /// The most bytes that one tensor may have on a GPU. On the CPU, `None`.
    pub fn max_tensor_bytes(&self) -> Option<u64> {
        self.wgpu.as_ref().map(|device| device.limits().max_storage_buffer_binding_size)
    }

    /// The GPU's counters. On the CPU they stay at zero.
    pub fn activity(&self) -> Activity {
        self.context.activity()
    }

    /// Bytes of the GPU's buffers, in use or kept for reuse. On the CPU, `None`.
    pub fn gpu_bytes(&self) -> Option<u64> {
        self.wgpu.as_ref().map(|_| self.context.recorder().reserved_bytes())
    }

    /// Times every kernel from now until [`finish_profile`](Self::finish_profile).
    pub fn start_profile(&self) {
        self.context.start_profile();
    }

    /// The kernels that ran, slowest first. A GPU without timestamps gives none.
    pub async fn finish_profile(&self) -> Result<Vec<KernelTime>, DeviceError> {
        self.context.finish_profile().await.map_err(DeviceError::Failed)
    }

    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    /// Issues `work` and waits for it. Returns the values of the tensor that it gives, if any, and
    /// fails if the device reported any error.
    pub async fn compute(
        &self,
        work: impl FnOnce() -> Option<Tensor<2>> + Send,
    ) -> Result<Vec<f32>, DeviceError> {
        let (output, errors) = self.watch(work);
        let Some(output) = output else {
            return self.settle(errors).await.map(|()| Vec::new());
        };
        self.context.count_wait();
        // The tensor lives until the read ends, or another thread could be given its buffer.
        let data = output.to_data_async().await;
        self.verdict(errors.await.or(data.as_ref().err().map(ToString::to_string)))?;
        data.ok()
            .and_then(|data| data.try_to_vec().ok())
            .ok_or_else(|| DeviceError::Failed("unreadable output".to_owned()))
    }

    /// Like [`compute`](Self::compute), for work with nothing to read back, such as an upload.
    pub async fn complete<T: Send>(
        &self,
        work: impl FnOnce() -> T + Send,
    ) -> Result<T, DeviceError> {
        let (output, errors) = self.watch(work);
        self.settle(errors).await.map(|()| output)
    }

    async fn settle(
        &self,
        errors: impl Future<Output = Option<String>>,
    ) -> Result<(), DeviceError> {
        self.context.count_wait();
        let finished = gpu::finish(&self.device).await;
        self.verdict(errors.await.or(finished.err()))
    }

    /// Runs `work` and hands everything that it issued to the device.
    fn submit<T>(&self, work: impl FnOnce() -> T) -> (T, Option<String>) {
        if self.wgpu.is_none() {
            return (work(), None);
        }
        let started = web_time::Instant::now();
        let output = work();
        let mut recorder = self.context.recorder();
        recorder.submit();
        recorder.activity.host_time += started.elapsed();
        (output, recorder.fault())
    }

    fn verdict(&self, error: Option<String>) -> Result<(), DeviceError> {
        match error {
            Some(error) => Err(DeviceError::Failed(self.fault.get_or_init(|| error).clone())),
            None => {
                self.fault.get().map_or(Ok(()), |fault| Err(DeviceError::Failed(fault.clone())))
            }
        }
    }

    /// Natively an error reaches the handler before the read that follows it ends.
    #[cfg(not(target_arch = "wasm32"))]
    fn watch<T: Send>(
        &self,
        work: impl FnOnce() -> T + Send,
    ) -> (T, impl Future<Output = Option<String>>) {
        let (output, error) = match self.wgpu {
            // From inside the thread pool, each CPU kernel finds the workers awake.
            None => rayon::scope(|_| self.submit(work)),
            Some(_) => self.submit(work),
        };
        (output, std::future::ready(error))
    }

    /// A browser may call the handler only after the read, so scopes collect the errors.
    #[cfg(target_arch = "wasm32")]
    fn watch<T>(&self, work: impl FnOnce() -> T) -> (T, impl Future<Output = Option<String>>) {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let open = |device: &wgpu::Device| {
            [Internal, OutOfMemory, Validation].map(|kind| device.push_error_scope(kind))
        };
        let scopes: Vec<_> = self.wgpu.iter().flat_map(open).collect();
        let (output, mut first) = self.submit(work);
        let pending: Vec<_> = scopes.into_iter().rev().map(wgpu::ErrorScopeGuard::pop).collect();
        (output, async move {
            for error in pending {
                first = first.or(error.await.map(|error| error.to_string()));
            }
            first
        })
    }
}
