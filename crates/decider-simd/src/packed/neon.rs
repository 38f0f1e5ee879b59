//! NEON. `sdot` multiplies four signed bytes in each lane, and `smmla`, of the i8mm extension,
//! eight bytes of each of two tokens by eight of each of two rows.

use std::arch::aarch64::*;
use std::arch::asm;

use bytemuck::cast;

use super::dot::{Dot, Step, TOKENS, Tile, VECTORS};
use crate::InstructionSet;
use crate::isa::{Kind, with};

#[derive(Clone, Copy)]
pub(super) struct Neon<const BITS: usize, const ACTIVATION_BITS: usize, const I8MM: bool>(());

impl<const BITS: usize, const ACTIVATION_BITS: usize, const I8MM: bool>
    Neon<BITS, ACTIVATION_BITS, I8MM>
{
    pub fn new(isa: InstructionSet) -> Self {
        assert_eq!(isa.0, if I8MM { Kind::NeonI8mm } else { Kind::NeonDot });
        Self(())
    }
}

/// Instructions that only compute on registers.
macro_rules! neon {
    ($code:expr) => {
        // SAFETY: a `Neon` exists only where dot products were detected, and i8mm too if `I8MM` is set.
        unsafe { $code }
    };
}

/// Each lane of `weights` times lane `LANE` of `x`. The intrinsic is not stable yet.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot<const LANE: usize>(mut sums: int32x4_t, weights: int32x4_t, x: int32x4_t) -> int32x4_t {
    neon!(asm!(
        "sdot {sums:v}.4s, {weights:v}.16b, {x:v}.4b[{lane}]",
        sums = inout(vreg) sums,
        weights = in(vreg) weights,
        x = in(vreg) x,
        lane = const LANE,
        options(pure, nomem, nostack, preserves_flags),
    ));
    sums
}

/// Adds the 2 × 2 products of two tokens in `x` and two rows in `weights`, token by token. The
/// intrinsic is not stable yet.
#[inline]
#[target_feature(enable = "i8mm")]
fn smmla(mut sums: int32x4_t, weights: int32x4_t, x: int32x4_t) -> int32x4_t {
    neon!(asm!(
        "smmla {sums:v}.4s, {x:v}.16b, {weights:v}.16b",
        sums = inout(vreg) sums,
        weights = in(vreg) weights,
        x = in(vreg) x,
        options(pure, nomem, nostack, preserves_flags),
    ));
    sums
}

impl<const BITS: usize, const ACTIVATION_BITS: usize, const I8MM: bool> Dot
    for Neon<BITS, ACTIVATION_BITS, I8MM>
{
    type Words = int32x4_t;
    type Floats = float32x4_t;
    const LANES: usize = 4;
    const BITS: usize = BITS;
    const ACTIVATION_BITS: usize = ACTIVATION_BITS;
    const FIELD_BITS: usize = 8;
    const RUN: usize = if I8MM { 2 } else { 1 };

    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        neon!(if I8MM { with::neon_i8mm(work) } else { with::neon_dot(work) })
    }

    #[inline(always)]
    fn splat(self, word: u32) -> int32x4_t {
        cast([word; 4])
    }

    #[inline(always)]
    fn transpose<'a>(self, row: impl Fn(usize) -> &'a [u8; 16]) -> [int32x4_t; 4] {
        neon!({
            let (a, b, c, d) = (cast(*row(0)), cast(*row(1)), cast(*row(2)), cast(*row(3)));
            let (ac_low, ac_high) = (vzip1q_s32(a, c), vzip2q_s32(a, c));
            let (bd_low, bd_high) = (vzip1q_s32(b, d), vzip2q_s32(b, d));
            [
                vzip1q_s32(ac_low, bd_low),
                vzip2q_s32(ac_low, bd_low),
                vzip1q_s32(ac_high, bd_high),
                vzip2q_s32(ac_high, bd_high),
            ]
        })
    }

    #[inline(always)]
    fn scales(self, bits: impl Fn(usize) -> u16) -> float32x4_t {
        let halves: uint16x4_t = cast([bits(0), bits(1), bits(2), bits(3)]);
        let floats;
        neon!(asm!(
            "fcvtl {floats:v}.4s, {halves:v}.4h",
            floats = lateout(vreg) floats,
            halves = in(vreg) halves,
            options(pure, nomem, nostack, preserves_flags),
        ));
        floats
    }

    #[inline(always)]
    fn unpack(self, words: int32x4_t, step: usize) -> int32x4_t {
        neon!(match (BITS, step) {
            (8, _) => words,
            (_, 0) => cast(vshrq_n_s8::<4>(vshlq_n_s8::<4>(cast(words)))),
            _ => cast(vshrq_n_s8::<4>(cast(words))),
        })
    }

    #[inline(always)]
    fn arrange(self, [even, odd]: [int32x4_t; 2]) -> [int32x4_t; 2] {
        // Rows 0 and 1 with both steps, then rows 2 and 3.
        if I8MM { neon!([vzip1q_s32(even, odd), vzip2q_s32(even, odd)]) } else { [even, odd] }
    }

    #[inline(always)]
    fn accumulate(self, sums: &mut Tile<int32x4_t>, weights: &[Step<int32x4_t>], x: &[u32]) {
        let x: &[[u32; TOKENS]] = x.as_chunks().0;
        for step in 0..Self::STEPS {
            for (index, sums) in sums.iter_mut().enumerate() {
                for (sum, &weights) in sums.iter_mut().zip(&weights[step]) {
                    *sum = neon!(match (I8MM, index) {
                        (false, 0) => sdot::<0>(*sum, weights, cast(x[step])),
                        (false, 1) => sdot::<1>(*sum, weights, cast(x[step])),
                        (false, 2) => sdot::<2>(*sum, weights, cast(x[step])),
                        (false, _) => sdot::<3>(*sum, weights, cast(x[step])),
                        // Until `settle`, `sums[2 · i + j]` has tokens' pair `i` and rows' pair `j`.
                        (true, _) if index % 2 == step % 2 => {
                            smmla(*sum, weights, cast(x[step / 2 * 2 + index / 2]))
                        }
                        (true, _) => *sum,
                    });
                }
            }
        }
    }

    #[inline(always)]
    fn settle(self, mut sums: Tile<int32x4_t>) -> Tile<int32x4_t> {
        if I8MM {
            for [first, second] in sums.as_chunks_mut().0 {
                for vector in 0..VECTORS {
                    let (low, high) = (cast(first[vector]), cast(second[vector]));
                    first[vector] = cast(neon!(vzip1q_s64(low, high)));
                    second[vector] = cast(neon!(vzip2q_s64(low, high)));
                }
            }
        }
        sums
    }

    #[inline(always)]
    fn next_plane(self, sums: int32x4_t) -> int32x4_t {
        neon!(vshlq_n_s32::<8>(sums))
    }

    #[inline(always)]
    fn finish(
        self,
        total: float32x4_t,
        sums: int32x4_t,
        scales: float32x4_t,
        factor: f32,
    ) -> float32x4_t {
        neon!(vfmaq_f32(total, vcvtq_f32_s32(sums), vmulq_n_f32(scales, factor)))
    }
}
