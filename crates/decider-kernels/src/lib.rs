//! The operations of a decider's forward pass, as a burn backend extension.
//!
//! [`Ops`] lists them. An [`Accelerator`] runs each as a WGSL kernel on wgpu or as a SIMD kernel
//! on Flex, reading quantized weights as they are packed. [`Plain`] is their twin in ordinary burn
//! tensor operations, which says what each must compute.

mod accelerator;
mod adapter;
mod context;
mod cpu;
pub mod dense;
mod error;
mod extension;
mod format;
mod gpu;
mod layout;
mod ops;
mod plain;
mod pointwise;
mod weights;

pub use accelerator::{Accelerator, DeviceChoice};
pub use adapter::{DeviceInfo, DeviceKind};
pub use context::{Activity, KernelTime};
pub use decider_simd::BLOCK;
pub use error::DeviceError;
pub use format::{Format, NotFinite};
pub use layout::{Layout, Rotary, Rows};
pub use ops::Ops;
pub use plain::Plain;
pub use pointwise::{Activation, Operand, Pointwise};
pub use weights::{
    AttentionCore, AttentionShape, BranchNorm, DeltaNetCore, DeltaNetShape, Experts, LayerNorm,
    Matrix, MatrixPart, RmsNorm, parameter,
};
