//! WebAssembly SIMD.

use std::arch::wasm32::*;

use bytemuck::cast;

use super::{Dot, TOKENS};

#[derive(Clone, Copy)]
pub(super) struct Simd128<const BITS: usize>;

impl<const BITS: usize> Dot for Simd128<BITS> {
    type Words = v128;
    type Floats = v128;
    const LANES: usize = 4;
    const BITS: usize = BITS;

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
        let scale = |lane| half::f16::from_bits(bits(lane)).to_f32();
        f32x4(scale(0), scale(1), scale(2), scale(3))
    }

    #[inline(always)]
    fn unpack(self, words: v128, step: usize) -> v128 {
        i16x8_shr(i16x8_shl(words, (16 - BITS * (step + 1)) as u32), (16 - BITS) as u32)
    }

    #[inline(always)]
    fn accumulate(self, sums: v128, weights: v128, x: &[u32; TOKENS], token: usize) -> v128 {
        i32x4_add(sums, i32x4_dot_i16x8(weights, u32x4_splat(x[token])))
    }

    #[inline(always)]
    fn finish(self, total: v128, sums: v128, scales: v128, factor: f32) -> v128 {
        f32x4_add(
            total,
            f32x4_mul(f32x4_convert_i32x4(sums), f32x4_mul(scales, f32x4_splat(factor))),
        )
    }
}
