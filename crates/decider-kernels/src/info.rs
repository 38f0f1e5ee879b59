//! Describing a device.

use serde::Serialize;

use crate::Variant;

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
    /// The name and version of a GPU's driver. It is empty on the CPU, and where a browser
    /// withholds it.
    pub driver: String,
    /// How an open GPU computes matrix products. It is `None` on the CPU, and for an adapter that
    /// is only listed.
    #[serde(rename = "kernel")]
    pub variant: Option<Variant>,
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
        let backend = match decider_simd::offload::is_relaxed() {
            true => "relaxed-simd",
            false => decider_simd::InstructionSet::detect().name(),
        };
        Self {
            kind: DeviceKind::Cpu,
            name: format!("CPU, {threads} thread{}", if threads == 1 { "" } else { "s" }),
            backend: backend.to_owned(),
            driver: String::new(),
            variant: None,
            software: false,
            shader_f16: false,
            memory_bytes: None,
        }
    }
}
