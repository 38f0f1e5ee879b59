//! Finding and describing GPUs.

use crate::{DeviceError, DeviceInfo, DeviceKind};

/// Every GPU adapter, the preferred one first.
pub(crate) async fn all_gpus() -> Vec<DeviceInfo> {
    adapters(&instance()).await.iter().map(describe).collect()
}

/// The adapter that would be opened.
pub(crate) async fn preferred_gpu() -> Option<DeviceInfo> {
    preferred(&instance()).await.ok().as_ref().map(describe)
}

pub(super) fn describe(adapter: &wgpu::Adapter) -> DeviceInfo {
    let info = adapter.get_info();
    DeviceInfo {
        kind: DeviceKind::Gpu,
        // Browsers may withhold the name.
        name: if info.name.is_empty() { "WebGPU adapter".to_owned() } else { info.name },
        backend: info.backend.to_string(),
        driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
        variant: None,
        software: info.device_type == wgpu::DeviceType::Cpu,
        shader_f16: adapter.features().contains(wgpu::Features::SHADER_F16),
        memory_bytes: own_memory(adapter)
            .filter(|_| info.device_type == wgpu::DeviceType::DiscreteGpu),
    }
}

/// The size of the adapter's largest device-local heap. wgpu does not report it, so Vulkan is
/// asked.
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
pub(super) fn instance() -> wgpu::Instance {
    wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: wgpu::Backends::from_env().unwrap_or(wgpu::Backends::all())
            & wgpu::Backends::PRIMARY,
        // By default DirectX 12 takes DXC if it finds `dxcompiler.dll`, and otherwise the older
        // FXC. `WGPU_DX12_COMPILER` chooses one.
        backend_options: wgpu::BackendOptions {
            dx12: wgpu::Dx12BackendOptions {
                shader_compiler: wgpu::Dx12Compiler::Auto.with_env(),
                ..Default::default()
            },
            ..Default::default()
        },
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    })
}

/// The best adapter, or the first whose name holds `WGPU_ADAPTER_NAME`.
pub(super) async fn preferred(instance: &wgpu::Instance) -> Result<wgpu::Adapter, DeviceError> {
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

/// The browser's high-performance adapter, since a browser cannot list them all.
#[cfg(target_arch = "wasm32")]
async fn adapters(instance: &wgpu::Instance) -> Vec<wgpu::Adapter> {
    let options = wgpu::RequestAdapterOptions {
        power_preference: wgpu::PowerPreference::HighPerformance,
        ..Default::default()
    };
    instance.request_adapter(&options).await.into_iter().collect()
}
