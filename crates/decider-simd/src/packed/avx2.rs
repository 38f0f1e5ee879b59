//! AVX2, on `vpmaddwd`.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{Dot, InstructionSet, Kind, TOKENS};

#[derive(Clone, Copy)]
pub(super) struct Avx2<const BITS: usize>(());

impl<const BITS: usize> Avx2<BITS> {
    pub fn new(isa: InstructionSet) -> Self {
        assert_eq!(isa.0, Kind::Avx2);
        Self(())
    }
}

/// Intrinsics that neither read nor write memory.
macro_rules! avx2 {
    ($code:expr) => {
        // SAFETY: an `Avx2` exists only where AVX2, FMA and F16C were detected.
        unsafe { $code }
    };
}

impl<const BITS: usize> Dot for Avx2<BITS> {
    type Words = __m256i;
    type Floats = __m256;
    const LANES: usize = 8;
    const BITS: usize = BITS;

    #[inline(always)]
    fn prefetch<T>(self, value: &T) {
        avx2!(_mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(value).cast()));
    }

    #[inline(always)]
    fn transpose<'a>(self, row: impl Fn(usize) -> &'a [u8; 16]) -> [__m256i; 4] {
        avx2!({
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
        let bits: [u16; 8] = std::array::from_fn(bits);
        avx2!(_mm256_cvtph_ps(cast(bits)))
    }

    #[inline(always)]
    fn unpack(self, words: __m256i, step: usize) -> __m256i {
        avx2!({
            let top = _mm256_sll_epi16(words, _mm_cvtsi32_si128((16 - BITS * (step + 1)) as i32));
            _mm256_sra_epi16(top, _mm_cvtsi32_si128(16 - BITS as i32))
        })
    }

    #[inline(always)]
    fn accumulate(
        self,
        sums: __m256i,
        weights: __m256i,
        x: &[u32; TOKENS],
        token: usize,
    ) -> __m256i {
        avx2!(_mm256_add_epi32(
            sums,
            _mm256_madd_epi16(weights, _mm256_set1_epi32(x[token] as i32))
        ))
    }

    #[inline(always)]
    fn finish(self, total: __m256, sums: __m256i, scales: __m256, factor: f32) -> __m256 {
        avx2!({
            _mm256_fmadd_ps(
                _mm256_cvtepi32_ps(sums),
                _mm256_mul_ps(scales, _mm256_set1_ps(factor)),
                total,
            )
        })
    }
}
