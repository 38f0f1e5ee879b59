//! WebAssembly SIMD. Only relaxed SIMD multiplies bytes.

use std::arch::wasm32::*;

use bytemuck::cast;

use super::dot::{Dot, Step, Tile, by_broadcast};
use crate::InstructionSet;
use crate::isa::with;

#[derive(Clone, Copy)]
pub(super) struct Simd128<const BITS: usize, const ACTIVATION_BITS: usize>;

impl<const BITS: usize, const ACTIVATION_BITS: usize> Simd128<BITS, ACTIVATION_BITS> {
    const HAS_BYTES: bool = ACTIVATION_BITS == 8 && cfg!(target_feature = "relaxed-simd");

    pub fn new(_: InstructionSet) -> Self {
        Self
    }
}

impl<const BITS: usize, const ACTIVATION_BITS: usize> Dot for Simd128<BITS, ACTIVATION_BITS> {
    type Words = v128;
    type Floats = v128;
    const LANES: usize = 4;
    const BITS: usize = BITS;
    const ACTIVATION_BITS: usize = ACTIVATION_BITS;
    const FIELD_BITS: usize = if Self::HAS_BYTES { 8 } else { 16 };
    const OFFSET: i32 = if Self::HAS_BYTES { 8 } else { 0 };
    const HAS_SHORT_SUMS: bool = Self::HAS_BYTES;

    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        with::baseline(work)
    }

    #[inline(always)]
    fn splat(self, word: u32) -> v128 {
        u32x4_splat(word)
    }

    #[inline(always)]
    fn transpose<'a>(self, row: impl Fn(usize) -> &'a [u8; 16]) -> [v128; 4] {
        let [a, b, c, d] = [0, 1, 2, 3].map(|lane| cast::<_, v128>(*row(lane)));
        let (ab_low, ab_high) =
            (i32x4_shuffle::<0, 4, 1, 5>(a, b), i32x4_shuffle::<2, 6, 3, 7>(a, b));
        let (cd_low, cd_high) =
            (i32x4_shuffle::<0, 4, 1, 5>(c, d), i32x4_shuffle::<2, 6, 3, 7>(c, d));
        [
            i64x2_shuffle::<0, 2>(ab_low, cd_low),
            i64x2_shuffle::<1, 3>(ab_low, cd_low),
            i64x2_shuffle::<0, 2>(ab_high, cd_high),
            i64x2_shuffle::<1, 3>(ab_high, cd_high),
        ]
    }

    #[inline(always)]
    fn scales(self, bits: impl Fn(usize) -> u16) -> v128 {
        // Wasm SIMD cannot convert f16, so it is done by bits. A normal number has its exponent's
        // bias raised by 112, a subnormal one counts steps of 2⁻²⁴, and an infinity or NaN keeps a
        // full exponent.
        let halves = u32x4(bits(0).into(), bits(1).into(), bits(2).into(), bits(3).into());
        let magnitude = v128_and(halves, u32x4_splat(0x7fff));
        let normal = i32x4_add(i32x4_shl(magnitude, 13), i32x4_splat(112 << 23));
        let subnormal = f32x4_mul(f32x4_convert_i32x4(magnitude), f32x4_splat(1.0 / 16_777_216.0));
        let finite = v128_bitselect(subnormal, normal, i32x4_lt(magnitude, i32x4_splat(0x0400)));
        let special = v128_and(i32x4_gt(magnitude, i32x4_splat(0x7bff)), i32x4_splat(0xff << 23));
        v128_or(v128_or(finite, special), i32x4_shl(v128_xor(halves, magnitude), 16))
    }

    #[inline(always)]
    fn unpack(self, words: v128, step: usize) -> v128 {
        if Self::HAS_BYTES {
            // Flipping the sign bit of a nibble adds 8 to it.
            let raised = v128_xor(words, u8x16_splat(0x88));
            return v128_and(u16x8_shr(raised, 4 * step as u32), u8x16_splat(0x0f));
        }
        i16x8_shr(i16x8_shl(words, (16 - BITS * (step + 1)) as u32), (16 - BITS) as u32)
    }

    #[inline(always)]
    fn accumulate(self, sums: &mut Tile<v128>, weights: &[Step<v128>], x: &[u32]) {
        by_broadcast(self, sums, weights, x, |sums, weights, x| {
            // This relaxed instruction is exact on every processor, since a weight is below 128.
            #[cfg(target_feature = "relaxed-simd")]
            if Self::HAS_BYTES {
                return i16x8_add(sums, i16x8_relaxed_dot_i8x16_i7x16(x, weights));
            }
            i32x4_add(sums, i32x4_dot_i16x8(weights, x))
        });
    }

    #[inline(always)]
    fn settle(self, mut sums: Tile<v128>) -> Tile<v128> {
        if Self::HAS_SHORT_SUMS {
            for sum in sums.as_flattened_mut() {
                *sum = i32x4_extadd_pairwise_i16x8(*sum);
            }
        }
        sums
    }

    #[inline(always)]
    fn finish(self, total: v128, sums: v128, scales: v128, factor: f32) -> v128 {
        let (sums, scales) = (f32x4_convert_i32x4(sums), f32x4_mul(scales, f32x4_splat(factor)));
        // Only 8-bit activations use the relaxed multiply-add, which may fuse. 16-bit ones round
        // twice, and so give the same bits in every browser.
        #[cfg(target_feature = "relaxed-simd")]
        if Self::HAS_BYTES {
            return f32x4_relaxed_madd(sums, scales, total);
        }
        f32x4_add(total, f32x4_mul(sums, scales))
    }
}
