//! All of the CPU kernels' code that depends on the instruction set.
//!
//! It needs nothing of burn, so it builds for another processor in seconds and can be tested under
//! an emulator.

pub mod attention;
pub mod delta_net;
pub mod floats;
mod isa;
pub mod math;
#[doc(hidden)]
pub mod offload;
pub mod packed;
pub mod parallel;
pub mod product;
mod vector;

pub use isa::{InstructionSet, UnknownInstructionSet};

/// Values that share a scale. A matrix's width is a multiple of it, in every format.
pub const BLOCK: usize = 32;

/// Adding 1.5 · 2²³ leaves a small number's nearest integer in the low bits of the mantissa.
pub const ROUNDER: f32 = 12_582_912.0;

/// The nearest integer to `x`, ties to even, in two's complement in the low 22 bits.
#[inline(always)]
pub fn round_to_bits(x: f32) -> u32 {
    (x + ROUNDER).to_bits()
}
