//! NEON with the dot product extension: `sdot` multiplies four signed bytes in each lane.

use std::arch::aarch64::*;
use std::arch::asm;

use bytemuck::cast;

use super::{Dot, InstructionSet, Kind, TOKENS};

#[derive(Clone, Copy)]
pub(super) struct NeonDot<const BITS: usize>(());

impl<const BITS: usize> NeonDot<BITS> {
    pub fn new(isa: InstructionSet) -> Self {
        assert_eq!(isa.0, Kind::NeonDot);
        Self(())
    }
}

/// Instructions that only compute on registers.
macro_rules! neon {
    ($code:expr) => {
        // SAFETY: a `NeonDot` exists only where the extension was detected.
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

impl<const BITS: usize> Dot for NeonDot<BITS> {
    type Words = int32x4_t;
    type Floats = float32x4_t;
    const LANES: usize = 4;
    const BITS: usize = BITS;
    const FIELD_BITS: usize = 8;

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
    fn accumulate(
        self,
        sums: int32x4_t,
        weights: int32x4_t,
        x: &[u32; TOKENS],
        token: usize,
    ) -> int32x4_t {
        neon!(match token {
            0 => sdot::<0>(sums, weights, cast(*x)),
            1 => sdot::<1>(sums, weights, cast(*x)),
            2 => sdot::<2>(sums, weights, cast(*x)),
            _ => sdot::<3>(sums, weights, cast(*x)),
        })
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
