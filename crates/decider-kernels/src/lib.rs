//! The operations of a decider's forward pass, as a burn backend extension.
//!
//! [`Ops`] lists them. An [`Accelerator`] runs each as a WGSL kernel on wgpu or as a SIMD kernel
//! on Flex, reading quantized weights as they are packed. [`Plain`] is their twin in ordinary burn
//! tensor operations, which says what each must compute.
//!
//! The cargo feature `gpu`, which is on by default, brings in wgpu and CubeCL's compiler and
//! runtime. Without it every item is still there, and no GPU is ever found.

mod accelerator;
mod activity;
mod context;
mod cpu;
pub mod dense;
#[cfg_attr(not(feature = "gpu"), path = "driver/absent.rs")]
mod driver;
mod error;
mod extension;
mod format;
#[cfg(feature = "gpu")]
mod gpu;
pub mod host;
mod info;
mod layout;
mod ops;
mod plain;
mod pointwise;
#[cfg(feature = "gpu")]
mod shader;
mod variant;
mod weights;

pub use accelerator::{Accelerator, DeviceChoice};
pub use activity::{Activity, KernelTime};
pub use decider_simd::packed::ActivationBits;
pub use decider_simd::{BLOCK, InstructionSet};
pub use error::DeviceError;
pub use format::{Format, NotFinite};
pub use info::{DeviceInfo, DeviceKind};
pub use layout::{Layout, Rotary, Rotation, Rows};
pub use ops::Ops;
pub use plain::Plain;
pub use pointwise::{Activation, Operand, Pointwise};
#[cfg(feature = "gpu")]
#[doc(hidden)]
pub use shader::catalogue::shader_sources;
pub use variant::{UnknownVariant, Variant};
pub use weights::{
    AttentionCore, AttentionShape, BranchNorm, DeltaNetCore, DeltaNetShape, Experts, LayerNorm,
    Matrix, MatrixPart, RmsNorm, parameter,
};
