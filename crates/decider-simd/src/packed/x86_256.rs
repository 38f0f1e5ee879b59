//! AVX2, and AVX-VNNI, which multiplies and adds in one instruction.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::dot::{Dot, Step, Tile, by_broadcast};
use crate::InstructionSet;
use crate::isa::{Kind, with};

#[derive(Clone, Copy)]
pub(super) struct Avx<const BITS: usize, const ACTIVATION_BITS: usize, const VNNI: bool>(());

impl<const BITS: usize, const ACTIVATION_BITS: usize, const VNNI: bool>
    Avx<BITS, ACTIVATION_BITS, VNNI>
{
    pub fn new(isa: InstructionSet) -> Self {
        assert_eq!(isa.0, if VNNI { Kind::AvxVnni } else { Kind::Avx2 });
        Self(())
    }
}

/// Intrinsics that neither read nor write memory.
macro_rules! avx {
    ($code:expr) => {
        // SAFETY: an `Avx` exists only where AVX2, FMA and F16C were detected, and AVX-VNNI too if
        // `VNNI` is set.
        unsafe { $code }
    };
}

/// An optimization barrier: returns both vectors, but hides from the compiler how they were
/// computed.
#[cfg(not(miri))]
#[inline]
#[target_feature(enable = "avx2")]
fn opaque([mut a, mut b]: [__m256i; 2]) -> [__m256i; 2] {
    // SAFETY: the assembly is only a comment, and executes nothing.
    unsafe {
        std::arch::asm!(
            "/* {} {} */",
            inout(ymm_reg) a,
            inout(ymm_reg) b,
            options(nomem, nostack, preserves_flags),
        );
    }
    [a, b]
}

impl<const BITS: usize, const ACTIVATION_BITS: usize, const VNNI: bool> Dot
    for Avx<BITS, ACTIVATION_BITS, VNNI>
{
    type Words = __m256i;
    type Floats = __m256;
    const LANES: usize = 8;
    const BITS: usize = BITS;
    const ACTIVATION_BITS: usize = ACTIVATION_BITS;
    const FIELD_BITS: usize = ACTIVATION_BITS;
    const OFFSET: i32 = if ACTIVATION_BITS == 8 { 8 } else { 0 };
    const HAS_SHORT_SUMS: bool = ACTIVATION_BITS == 8 && !VNNI;

    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        avx!(if VNNI { with::avx_vnni(work) } else { with::avx2(work) })
    }

    #[inline(always)]
    fn prefetch<T>(self, value: &T) {
        avx!(_mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(value).cast()));
    }

    #[inline(always)]
    fn splat(self, word: u32) -> __m256i {
        avx!(_mm256_set1_epi32(word as i32))
    }

    #[inline(always)]
    fn transpose<'a>(self, row: impl Fn(usize) -> &'a [u8; 16]) -> [__m256i; 4] {
        avx!({
            let a = _mm256_set_m128i(cast(*row(4)), cast(*row(0)));
            let b = _mm256_set_m128i(cast(*row(5)), cast(*row(1)));
            let c = _mm256_set_m128i(cast(*row(6)), cast(*row(2)));
            let d = _mm256_set_m128i(cast(*row(7)), cast(*row(3)));
            let (ab_low, ab_high) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
            let (cd_low, cd_high) = (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
            [
                _mm256_unpacklo_epi64(ab_low, cd_low),
                _mm256_unpackhi_epi64(ab_low, cd_low),
                _mm256_unpacklo_epi64(ab_high, cd_high),
                _mm256_unpackhi_epi64(ab_high, cd_high),
            ]
        })
    }

    #[inline(always)]
    fn scales(self, bits: impl Fn(usize) -> u16) -> __m256 {
        let mut halves = [0; 8];
        for (lane, half) in halves.iter_mut().enumerate() {
            *half = bits(lane);
        }
        avx!(_mm256_cvtph_ps(cast(halves)))
    }

    #[inline(always)]
    fn unpack(self, words: __m256i, step: usize) -> __m256i {
        avx!(if ACTIVATION_BITS == 8 {
            // Flipping the sign bit of a nibble adds 8 to it.
            let raised = _mm256_xor_si256(words, self.splat(0x8888_8888));
            let nibbles = if step == 0 { raised } else { _mm256_srli_epi16::<4>(raised) };
            _mm256_and_si256(nibbles, self.splat(0x0f0f_0f0f))
        } else {
            let top = _mm256_sll_epi16(words, _mm_cvtsi32_si128((16 - BITS * (step + 1)) as i32));
            _mm256_sra_epi16(top, _mm_cvtsi32_si128(16 - BITS as i32))
        })
    }

    #[inline(always)]
    fn accumulate(self, sums: &mut Tile<__m256i>, weights: &[Step<__m256i>], x: &[u32]) {
        by_broadcast(
            self,
            sums,
            weights,
            x,
            #[inline(always)]
            |sums, weights, x| {
                avx!(match (ACTIVATION_BITS, VNNI) {
                    (8, true) => _mm256_dpbusd_avx_epi32(sums, weights, x),
                    (8, false) => _mm256_add_epi16(sums, _mm256_maddubs_epi16(weights, x)),
                    // With VNNI, the compiler makes one `vpdpwssd` of these two.
                    _ => _mm256_add_epi32(sums, _mm256_madd_epi16(weights, x)),
                })
            },
        );
    }

    /// Without this barrier, the compiler finishes one output after another and spills a block's
    /// weights to the stack.
    #[cfg(not(miri))]
    #[inline(always)]
    fn pin(self, sums: Step<__m256i>) -> Step<__m256i> {
        avx!(opaque(sums))
    }

    #[inline(always)]
    fn settle(self, mut sums: Tile<__m256i>) -> Tile<__m256i> {
        if Self::HAS_SHORT_SUMS {
            for sum in sums.as_flattened_mut() {
                *sum = avx!(_mm256_madd_epi16(*sum, _mm256_set1_epi16(1)));
            }
        }
        sums
    }

    #[inline(always)]
    fn finish(self, total: __m256, sums: __m256i, scales: __m256, factor: f32) -> __m256 {
        avx!({
            _mm256_fmadd_ps(
                _mm256_cvtepi32_ps(sums),
                _mm256_mul_ps(scales, _mm256_set1_ps(factor)),
                total,
            )
        })
    }
}
