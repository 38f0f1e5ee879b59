//! Products of packed weights and activations in integer arithmetic.
//!
//! Activations are rounded to 16 or 8 bits, with a scale per block like the weights. A *panel* of
//! weight rows is rearranged so that each 32-bit lane of a vector holds two or four values of one
//! row; multiplying it by as many of a token's activations then advances as many outputs as there
//! are lanes. The loops are written once, in `product`, over the `Dot` trait; each instruction set
//! supplies the arithmetic.
//!
//! A block's sum is an exact integer, and blocks are added in order. So a token's result does not
//! depend on which tokens share its product, or on how rows are shared out among threads.

mod dot;
#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(not(target_feature = "simd128"))]
mod portable;
mod product;
#[cfg(target_feature = "simd128")]
mod simd128;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86_256;
#[cfg(target_arch = "x86_64")]
mod x86_512;

use std::ops::Range;

use crate::isa::Kind;
use crate::{BLOCK, InstructionSet};
#[cfg(target_arch = "aarch64")]
use neon::Neon;
#[cfg(not(target_feature = "simd128"))]
use portable::Portable;
use product::Product;
#[cfg(target_feature = "simd128")]
use simd128::Simd128;
#[cfg(target_arch = "x86_64")]
use {x86_256::Avx, x86_512::Avx512};

/// Evaluates `$body` with `$dot` bound to the kernel for an instruction set and two widths.
macro_rules! with_kernel {
    ($isa:ident, $bits:expr, $activations:expr, |$dot:ident| $body:expr) => {{
        // Each kernel takes the bits of a weight and of an activation as its first parameters.
        macro_rules! by_width {
            ($q4_8:ty, $q4_16:ty, $q8_16:ty) => {
                match ($bits, $activations.on($isa)) {
                    (Bits::Four, ActivationBits::Eight) => with_kernel!(@ $q4_8, $isa, $dot, $body),
                    (Bits::Four, _) => with_kernel!(@ $q4_16, $isa, $dot, $body),
                    (Bits::Eight, _) => with_kernel!(@ $q8_16, $isa, $dot, $body),
                }
            };
        }
        match $isa.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512Vnni => by_width!(Avx512<4, 8>, Avx512<4, 16>, Avx512<8, 16>),
            #[cfg(target_arch = "x86_64")]
            Kind::AvxVnni => by_width!(Avx<4, 8, true>, Avx<4, 16, true>, Avx<8, 16, true>),
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => by_width!(Avx<4, 8, false>, Avx<4, 16, false>, Avx<8, 16, false>),
            #[cfg(target_arch = "aarch64")]
            Kind::NeonI8mm => by_width!(Neon<4, 8, true>, Neon<4, 16, true>, Neon<8, 16, true>),
            #[cfg(target_arch = "aarch64")]
            Kind::NeonDot => by_width!(Neon<4, 8, false>, Neon<4, 16, false>, Neon<8, 16, false>),
            #[cfg(target_feature = "simd128")]
            Kind::Simd128 => by_width!(Simd128<4, 8>, Simd128<4, 16>, Simd128<8, 16>),
            #[cfg(not(target_feature = "simd128"))]
            Kind::Portable => by_width!(Portable<4>, Portable<4>, Portable<8>),
        }
    }};
    (@ $kernel:ty, $isa:ident, $dot:ident, $body:expr) => {{
        let $dot = <$kernel>::new($isa);
        $body
    }};
}

/// The width of a stored weight.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bits {
    /// Two to a byte, the low nibble first.
    Four = 4,
    /// One to a byte.
    Eight = 8,
}

/// The width that activations are rounded to, with a scale for each block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum ActivationBits {
    /// Nearly twice as fast as 16 bits. It applies only to 4-bit weights, whose own error is
    /// larger, and only on an instruction set that multiplies bytes. Everything else takes 16 bits.
    Eight = 8,
    /// As good as f32, for a quantized weight.
    #[default]
    Sixteen = 16,
}

impl ActivationBits {
    /// The width that `isa` really gives the activations of 4-bit weights.
    #[inline]
    pub fn on(self, isa: InstructionSet) -> Self {
        if isa.multiplies_bytes() { self } else { Self::Sixteen }
    }
}

/// A quantized matrix as stored.
#[derive(Clone, Copy)]
pub struct Weights<'a> {
    values: &'a [[u8; 16]],
    scales: &'a [[u8; 2]],
    bits: Bits,
    blocks: usize,
}

impl<'a> Weights<'a> {
    /// `bytes` holds the values in two's complement, then an f16 scale for each block.
    ///
    /// # Panics
    /// If `bytes` is too short for the values of that shape.
    pub fn new(bytes: &'a [u8], bits: Bits, [rows, columns]: [usize; 2]) -> Self {
        // The count saturates, so that a shape that overflows cannot wrap around to a length that
        // fits.
        let (values, scales) = bytes.split_at(rows.saturating_mul(columns) / 8 * bits as usize);
        Self {
            values: values.as_chunks().0,
            scales: scales.as_chunks().0,
            bits,
            blocks: columns / BLOCK,
        }
    }

    /// The values and scales of `count` rows from `first` on; nothing if the matrix ends before that.
    fn panel(&self, first: usize, count: usize) -> (&'a [[u8; 16]], &'a [[u8; 2]]) {
        let (start, end) = (first * self.blocks, (first + count) * self.blocks);
        let pieces = self.bits as usize / 4;
        let values = self.values.get(start * pieces..end * pieces);
        values.zip(self.scales.get(start..end)).unwrap_or_default()
    }
}

/// Activations that are ready to be multiplied by any rows of one weight.
pub trait Multiplier: Sync {
    /// Writes each token's sums for `rows` to `sums`, whose rows begin `stride` apart. `stride`
    /// is a multiple of 16; the columns past `rows` hold no meaning.
    fn multiply(&self, rows: Range<usize>, sums: &mut [f32], stride: usize);
}

/// Prepares `x`, `[tokens, columns]`, for products with `weights`.
pub fn multiplier<'a>(
    isa: InstructionSet,
    x: &[f32],
    weights: Weights<'a>,
) -> Box<dyn Multiplier + 'a> {
    multiplier_with(isa, x, weights, ActivationBits::Sixteen)
}

/// Like [`multiplier`], with `x` rounded to `activations`.
pub fn multiplier_with<'a>(
    isa: InstructionSet,
    x: &[f32],
    weights: Weights<'a>,
    activations: ActivationBits,
) -> Box<dyn Multiplier + 'a> {
    with_kernel!(isa, weights.bits, activations, |dot| Box::new(Product::new(dot, x, weights)))
}

/// Runs a kernel's multiplications alone, on operands that stay in the cache, and returns how many
/// operations that was. Their rate is the processor's peak for that kernel's instructions.
#[doc(hidden)]
pub fn multiply_idly(
    isa: InstructionSet,
    bits: Bits,
    activations: ActivationBits,
    rounds: usize,
) -> f64 {
    with_kernel!(isa, bits, activations, |dot| dot::multiply_idly(dot, rounds))
}
