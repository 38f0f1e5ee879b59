//! Finding and describing GPUs.

use serde::Serialize;

use crate::DeviceError;

/// Which kernels run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DeviceKind {
    /// WGSL kernels through wgpu.
    Gpu,
    /// SIMD kernels on the processor.
    Cpu,
}

/// A device, for people to read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Which kernels run on it.
    pub kind: DeviceKind,
    /// The adapter's name, or the CPU's thread count.
    pub name: String,
    /// The graphics API, or the CPU's instruction set.
    pub backend: String,
    /// Whether the GPU is emulated on the processor.
    pub software: bool,
    /// Whether the GPU's shaders have 16-bit floats.
    pub shader_f16: bool,
    /// The bytes of a graphics card's own memory, where its driver tells.
    #[serde(skip)]
    pub memory_bytes: Option<u64>,
}

impl std::fmt::Display for DeviceKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(if *self == Self::Gpu { "gpu" } else { "cpu" })
    }
}

impl DeviceInfo {
    /// The CPU kernels on this machine.
    pub fn cpu() -> Self {
        let threads = decider_simd::parallel::threads();
        Self {
            kind: DeviceKind::Cpu,
            name: format!("CPU, {threads} thread{}", if threads == 1 { "" } else { "s" }),
            backend: decider_simd::InstructionSet::detect().name().to_owned(),
            software: false,
            shader_f16: false,
            memory_bytes: None,
        }
    }

    /// Every GPU adapter, the preferred one first.
    pub async fn gpus() -> Vec<Self> {
        adapters(&instance()).await.iter().map(Self::of).collect()
    }

    /// The device that [`DeviceChoice::Auto`](crate::DeviceChoice::Auto) tries first.
    pub async fn automatic() -> Self {
        let gpu = preferred(&instance()).await.ok().map(|adapter| Self::of(&adapter));
        gpu.filter(|gpu| !gpu.software).unwrap_or_else(Self::cpu)
    }

    pub(crate) fn of(adapter: &wgpu::Adapter) -> Self {
        let info = adapter.get_info();
        Self {
            kind: DeviceKind::Gpu,
            // Browsers may withhold the name.
            name: if info.name.is_empty() { "WebGPU adapter".to_owned() } else { info.name },
            backend: info.backend.to_string(),
            software: info.device_type == wgpu::DeviceType::Cpu,
            shader_f16: adapter.features().contains(wgpu::Features::SHADER_F16),
            memory_bytes: own_memory(adapter)
                .filter(|_| info.device_type == wgpu::DeviceType::DiscreteGpu),
        }
    }
}

/// The largest heap on the device. wgpu itself does not say.
#[cfg(any(target_os = "linux", target_os = "windows"))]
fn own_memory(adapter: &wgpu::Adapter) -> Option<u64> {
    const DEVICE_LOCAL: u32 = 1;
    // SAFETY: the handles are borrowed from an adapter that outlives the call, which only reads.
    let memory = unsafe {
        let vulkan = adapter.as_hal::<wgpu::hal::api::Vulkan>()?;
        let instance = vulkan.shared_instance().raw_instance();
        instance.get_physical_device_memory_properties(vulkan.raw_physical_device())
    };
    let heaps = memory.memory_heaps.iter().take(memory.memory_heap_count as usize);
    heaps.filter(|heap| heap.flags.as_raw() & DEVICE_LOCAL != 0).map(|heap| heap.size).max()
}

#[cfg(not(any(target_os = "linux", target_os = "windows")))]
fn own_memory(_: &wgpu::Adapter) -> Option<u64> {
    None
}

/// OpenGL is left out: wgpu would fall back to it in silence, and it lacks WebGPU's guarantees.
pub(crate) fn instance() -> wgpu::Instance {
    wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: wgpu::Backends::from_env().unwrap_or(wgpu::Backends::all())
            & wgpu::Backends::PRIMARY,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    })
}

/// The best adapter, or the first whose name holds `WGPU_ADAPTER_NAME`.
pub(crate) async fn preferred(instance: &wgpu::Instance) -> Result<wgpu::Adapter, DeviceError> {
    let wanted = std::env::var("WGPU_ADAPTER_NAME").unwrap_or_default();
    let named = |adapter: &wgpu::Adapter| {
        adapter.get_info().name.to_lowercase().contains(&wanted.to_lowercase())
    };
    adapters(instance).await.into_iter().find(named).ok_or_else(|| {
        DeviceError::Unavailable(match wanted.as_str() {
            "" if cfg!(target_arch = "wasm32") => {
                "this browser offers no WebGPU adapter".to_owned()
            }
            "" => "no Vulkan, Metal or DirectX 12 adapter was found".to_owned(),
            name => format!("no adapter's name contains {name:?} (WGPU_ADAPTER_NAME)"),
        })
    })
}

#[cfg(not(target_arch = "wasm32"))]
async fn adapters(instance: &wgpu::Instance) -> Vec<wgpu::Adapter> {
    let mut adapters = instance.enumerate_adapters(wgpu::Backends::PRIMARY).await;
    adapters.sort_by_key(|adapter| match adapter.get_info().device_type {
        wgpu::DeviceType::DiscreteGpu => 0,
        wgpu::DeviceType::IntegratedGpu => 1,
        wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => 2,
        wgpu::DeviceType::Cpu => 3,
    });
    adapters
}

/// A browser shows one adapter at a time.
#[cfg(target_arch = "wasm32")]
async fn adapters(instance: &wgpu::Instance) -> Vec<wgpu::Adapter> {
    let options = wgpu::RequestAdapterOptions {
        power_preference: wgpu::PowerPreference::HighPerformance,
        ..Default::default()
    };
    instance.request_adapter(&options).await.into_iter().collect()
}
