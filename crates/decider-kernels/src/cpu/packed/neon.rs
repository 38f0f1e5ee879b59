//! NEON with the dot product extension: `sdot` multiplies four signed bytes in each lane.

use std::arch::aarch64::*;

use super::{Dot, InstructionSet};

#[derive(Clone, Copy)]
pub(super) struct NeonDot<const BITS: usize>(());

impl<const BITS: usize> NeonDot<BITS> {
    pub fn new(isa: InstructionSet) -> Self {
        assert_eq!(isa, InstructionSet::NeonDot);
        Self(())
    }
}

macro_rules! neon {
    ($code:expr) => {
        // SAFETY: a `NeonDot` exists only where the extension was detected, and every pointer
        // given here comes from an array or slice of a whole vector's length.
        unsafe { $code }
    };
}

/// The intrinsic for this instruction is not stable yet.
#[inline]
#[target_feature(enable = "dotprod")]
fn sdot(mut sums: int32x4_t, left: int32x4_t, right: int32x4_t) -> int32x4_t {
    // SAFETY: the instruction only computes on its three registers.
    unsafe {
        std::arch::asm!(
            "sdot {sums:v}.4s, {left:v}.16b, {right:v}.16b",
            sums = inout(vreg) sums,
            left = in(vreg) left,
            right = in(vreg) right,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

impl<const BITS: usize> Dot for NeonDot<BITS> {
    type Words = int32x4_t;
    type Floats = float32x4_t;
    const LANES: usize = 4;
    const BITS: usize = BITS;
    const PER_LANE: usize = 4;

    #[inline(always)]
    fn transpose<'a>(self, row: impl Fn(usize) -> &'a [u8; 16]) -> [int32x4_t; 4] {
        neon!({
            let [a, b, c, d] =
                [0, 1, 2, 3].map(|lane| vreinterpretq_s32_u8(vld1q_u8(row(lane).as_ptr())));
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
        let scales = [0, 1, 2, 3].map(|lane| half::f16::from_bits(bits(lane)).to_f32());
        neon!(vld1q_f32(scales.as_ptr()))
    }

    #[inline(always)]
    fn unpack(self, words: int32x4_t, step: usize) -> int32x4_t {
        if BITS == 8 {
            return words;
        }
        neon!({
            let bytes = vreinterpretq_s8_s32(words);
            vreinterpretq_s32_s8(vshrq_n_s8::<4>(if step == 0 {
                vshlq_n_s8::<4>(bytes)
            } else {
                bytes
            }))
        })
    }

    #[inline(always)]
    fn splat(self, word: u32) -> int32x4_t {
        neon!(vdupq_n_s32(word as i32))
    }

    #[inline(always)]
    fn accumulate(self, sums: int32x4_t, weights: int32x4_t, activations: int32x4_t) -> int32x4_t {
        neon!(sdot(sums, weights, activations))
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

    #[inline(always)]
    fn zeros(self) -> float32x4_t {
        neon!(vdupq_n_f32(0.0))
    }

    #[inline(always)]
    fn store(self, values: float32x4_t, out: &mut [f32]) {
        neon!(vst1q_f32(out[..4].as_mut_ptr(), values));
    }
}
