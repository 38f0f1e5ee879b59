//! An open GPU, and the guard that turns its faults into errors.
//!
//! This module knows wgpu and CubeCL, and nothing of the operations. A build without the `gpu`
//! feature has `absent.rs` in its place.

mod adapter;
mod buffers;
mod cooperative;
mod overflow;
mod pace;
mod read;
mod recorder;
mod timer;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use burn::backend::DispatchDevice;
use burn::tensor::{Device, Tensor, TensorData};
use burn_wgpu::{MemoryConfiguration, WgpuSetup};
use cubecl::client::Client;
use cubecl::server::Handle;

pub(crate) use adapter::{all_gpus, preferred_gpu};
use cooperative::MatrixUnits;
pub(crate) use overflow::OverflowFlag;
use pace::Pace;
use read::Read;
use recorder::Batch;
pub(crate) use recorder::{MAX_BUFFERS, Recorder};

use crate::activity::Samples;
use crate::variant::Method;
use crate::{Activity, DeviceError, DeviceInfo, Variant};

/// A pass as buffers on the GPU. `shader/wgsl/common.wgsl` names the sections and fields.
pub(crate) struct Tables {
    /// `array<vec4<u32>>`: two header entries, then the sections that they locate.
    pub plan: Handle,
    pub rotation: Handle,
    /// How many query tiles cover all rows of the pass.
    pub tiles: usize,
    /// How many keys a token of the pass sees, on average.
    pub mean_keys: usize,
}

/// Runs `allocate` outside the pool of activations: its tensors get buffers of their exact size,
/// which go back to the driver when they are dropped.
pub(crate) fn long_lived<T: Send>(device: &Device, allocate: impl FnOnce() -> T + Send) -> T {
    match client(device) {
        Some(client) => client.memory_dedicated_allocation((), |()| allocate()),
        None => allocate(),
    }
}

/// CubeCL's handle on `device`, unless that is the CPU.
fn client(device: &Device) -> Option<Client> {
    match device.as_dispatch() {
        DispatchDevice::Cube(device) => Some(device.client()),
        _ => None,
    }
}

#[derive(Debug)]
pub(crate) struct Gpu {
    wgpu: wgpu::Device,
    units: MatrixUnits,
    recorder: Mutex<Recorder>,
    /// The first error that the GPU reported. After one, reads may succeed with wrong data.
    fault: Arc<OnceLock<String>>,
}

/// A GPU, with the burn device that its tensors live on and its description.
type Opened = (Arc<Gpu>, Device, DeviceInfo);

impl Gpu {
    /// Opens the preferred adapter, for tensors of up to `tensor_bytes` as far as it allows.
    pub async fn open(tensor_bytes: u64) -> Result<Opened, DeviceError> {
        let instance = adapter::instance();
        let adapter = adapter::preferred(&instance).await?;
        Self::open_adapter(instance, adapter, tensor_bytes).await
    }

    /// Like [`open`](Self::open), but gives `None` if there is no adapter or only an emulated one.
    pub async fn open_hardware(tensor_bytes: u64) -> Result<Option<Opened>, DeviceError> {
        let instance = adapter::instance();
        match adapter::preferred(&instance).await {
            Ok(adapter) if !adapter::describe(&adapter).software => {
                Self::open_adapter(instance, adapter, tensor_bytes).await.map(Some)
            }
            _ => Ok(None),
        }
    }

    async fn open_adapter(
        instance: wgpu::Instance,
        adapter: wgpu::Adapter,
        tensor_bytes: u64,
    ) -> Result<Opened, DeviceError> {
        let info = adapter::describe(&adapter);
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
        // The limits are WebGPU's defaults unless the model needs more, so that what runs on one
        // adapter runs on all.
        let (mut limits, most) = (wgpu::Limits::default(), adapter.limits());
        // The limit is a power of two, so that every alignment divides it, and at most 2 GiB, so
        // that byte offsets fit in 32 bits.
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
        // A driver that refuses its own matrix units still runs the other variants.
        let mut with_units = None;
        if let Some(units) = MatrixUnits::of(&adapter) {
            let opened = adapter.request_device(&MatrixUnits::descriptor(&descriptor)).await;
            with_units = opened.ok().map(|opened| (opened, units));
        }
        let ((wgpu, queue), units) = match with_units {
            Some(opened) => opened,
            None => {
                let opened = adapter.request_device(&descriptor).await;
                (opened.map_err(|error| unavailable(&error))?, MatrixUnits::default())
            }
        };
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
        let client = client(&device).ok_or_else(|| unavailable(&"burn did not open it"))?;
        let pace = Pace::assumed(info.software);
        let recorder = Mutex::new(Recorder::new(client, wgpu.clone(), queue, pace));
        Ok((Arc::new(Self { wgpu, units, recorder, fault }), device, info))
    }

    pub fn recorder(&self) -> MutexGuard<'_, Recorder> {
        self.recorder.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Hands the GPU all that has been recorded.
    pub fn submit(&self) {
        self.recorder().submit();
    }

    pub fn variants(&self) -> Vec<Variant> {
        let is_offered = |variant: &Variant| match variant.method {
            Method::Cooperative(side) => self.units.sides.contains(&side),
            _ => true,
        };
        Variant::all().into_iter().filter(is_offered).collect()
    }

    /// Threads in the widest subgroup, or 0 if no cooperative variant is offered.
    pub fn subgroup(&self) -> usize {
        self.units.subgroup
    }

    pub fn set_rate(&self, flops_per_second: f64) {
        self.recorder().pace.rate = flops_per_second;
    }

    /// Puts `to` in the place of `from` in every shader that is compiled from now on.
    pub fn edit_shaders(&self, from: &str, to: &str) {
        self.recorder().edits.push((from.to_owned(), to.to_owned()));
    }

    pub fn destroy(&self) {
        let _ = self.fault.set("it was destroyed".to_owned());
        self.wgpu.destroy();
    }

    pub fn max_tensor_bytes(&self) -> u64 {
        self.wgpu.limits().max_storage_buffer_binding_size
    }

    pub fn activity(&self) -> Activity {
        self.recorder().activity
    }

    pub fn reserved_bytes(&self) -> u64 {
        self.recorder().reserved_bytes()
    }

    pub fn start_timing(&self) {
        self.recorder().start_timing();
    }

    pub async fn finish_timing(&self) -> Result<Samples, String> {
        let Some(timer) = self.recorder().stop_timing() else { return Ok(Samples::new()) };
        timer.read().await
    }

    /// Issues `work`, waits for it, and reads the tensor that it gives, if any. If a product has
    /// set `overflow`, this clears the flag and fails.
    pub async fn compute(
        &self,
        work: impl FnOnce() -> Option<Tensor<2>>,
        overflow: &OverflowFlag,
    ) -> Result<Option<TensorData>, DeviceError> {
        let ((output, batch), errors) = self.watch(work);
        let (batch, late_error) = self.send_rest(batch).await;
        let client = self.recorder().client();
        let data = async {
            match output {
                Some(output) => Read::of(output).await.map(Some),
                None => self.idle().await.map(|()| None),
            }
        };
        let is_raised = async {
            match overflow.read(&client) {
                Some(read) => read.await,
                None => Ok(false),
            }
        };
        // Both reads are under way at once, so they cost one wait.
        let (data, is_raised) = futures_lite::future::zip(data, is_raised).await;
        self.waited_for(&batch);
        let unread = data.as_ref().err().or(is_raised.as_ref().err()).cloned();
        self.verdict(errors.await.or(late_error).or(unread))?;
        if is_raised == Ok(true) {
            overflow.lower();
            return Err(DeviceError::Overflow);
        }
        Ok(data.ok().flatten())
    }

    /// Issues `work` and waits for it.
    pub async fn complete<T>(&self, work: impl FnOnce() -> T) -> Result<T, DeviceError> {
        let ((output, batch), errors) = self.watch(work);
        let (batch, late_error) = self.send_rest(batch).await;
        let finished = self.idle().await;
        self.waited_for(&batch);
        self.verdict(errors.await.or(late_error).or(finished.err())).map(|()| output)
    }

    /// Sends the batches that follow `batch`, each when the one before it is finished. Returns the
    /// last, which is still under way, and the first error.
    async fn send_rest(&self, mut batch: Batch) -> (Batch, Option<String>) {
        let mut error = None;
        while !batch.is_last {
            error = error.or(self.idle().await.err());
            self.recorder().finished(&batch);
            let (((), next), errors) = self.watch(|| ());
            (batch, error) = (next, error.or(errors.await));
        }
        (batch, error)
    }

    /// Waits until the GPU has finished all that it was sent.
    async fn idle(&self) -> Result<(), String> {
        let client = self.recorder().client();
        client.sync().await.map_err(|error| error.to_string())
    }

    fn waited_for(&self, last: &Batch) {
        let mut recorder = self.recorder();
        recorder.activity.waits += 1;
        recorder.finished(last);
    }

    /// Runs `work` and sends the next batch of what has been recorded.
    fn issue<T>(&self, work: impl FnOnce() -> T) -> ((T, Batch), Option<String>) {
        let started = web_time::Instant::now();
        let output = work();
        let mut recorder = self.recorder();
        let batch = recorder.send_batch();
        recorder.activity.host_time += started.elapsed();
        ((output, batch), recorder.fault())
    }

    fn verdict(&self, error: Option<String>) -> Result<(), DeviceError> {
        match error {
            Some(error) => Err(DeviceError::Failed(self.fault.get_or_init(|| error).clone())),
            None => {
                self.fault.get().map_or(Ok(()), |fault| Err(DeviceError::Failed(fault.clone())))
            }
        }
    }

    /// Issues `work`. Natively no error scope is needed: an error reaches the device's handler
    /// before the read that follows it ends.
    #[cfg(not(target_arch = "wasm32"))]
    fn watch<T>(
        &self,
        work: impl FnOnce() -> T,
    ) -> ((T, Batch), impl Future<Output = Option<String>>) {
        let (output, error) = self.issue(work);
        (output, std::future::ready(error))
    }

    /// Issues `work` inside error scopes, because a browser may call the device's handler only
    /// after the read has ended.
    #[cfg(target_arch = "wasm32")]
    fn watch<T>(
        &self,
        work: impl FnOnce() -> T,
    ) -> ((T, Batch), impl Future<Output = Option<String>>) {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let scopes =
            [Internal, OutOfMemory, Validation].map(|kind| self.wgpu.push_error_scope(kind));
        let (output, mut first) = self.issue(work);
        let pending: Vec<_> = scopes.into_iter().rev().map(wgpu::ErrorScopeGuard::pop).collect();
        (output, async move {
            for error in pending {
                first = first.or(error.await.map(|error| error.to_string()));
            }
            first
        })
    }
}
