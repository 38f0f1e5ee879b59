//! AVX-512 with VNNI.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::dot::{Dot, Step, Tile, by_broadcast};
use crate::InstructionSet;
use crate::isa::{Kind, with};

#[derive(Clone, Copy)]
pub(super) struct Avx512<const BITS: usize, const ACTIVATION_BITS: usize>(());

impl<const BITS: usize, const ACTIVATION_BITS: usize> Avx512<BITS, ACTIVATION_BITS> {
    pub fn new(isa: InstructionSet) -> Self {
        assert_eq!(isa.0, Kind::Avx512Vnni);
        Self(())
    }
}

/// Intrinsics that neither read nor write memory.
macro_rules! avx512 {
    ($code:expr) => {
        // SAFETY: an `Avx512` exists only where its features were detected.
        unsafe { $code }
    };
}

impl<const BITS: usize, const ACTIVATION_BITS: usize> Dot for Avx512<BITS, ACTIVATION_BITS> {
    type Words = __m512i;
    type Floats = __m512;
    const LANES: usize = 16;
    const BITS: usize = BITS;
    const ACTIVATION_BITS: usize = ACTIVATION_BITS;
    const FIELD_BITS: usize = ACTIVATION_BITS;
    const OFFSET: i32 = if ACTIVATION_BITS == 8 { 8 } else { 0 };

    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        avx512!(with::avx512_vnni(work))
    }

    #[inline(always)]
    fn prefetch<T>(self, value: &T) {
        avx512!(_mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(value).cast()));
    }

    #[inline(always)]
    fn splat(self, word: u32) -> __m512i {
        avx512!(_mm512_set1_epi32(word as i32))
    }

    #[inline(always)]
    fn transpose<'a>(self, row: impl Fn(usize) -> &'a [u8; 16]) -> [__m512i; 4] {
        // Each quarter of a vector is transposed by itself, and serves four consecutive rows.
        let mut rows = [self.splat(0); 4];
        for (first, rows) in rows.iter_mut().enumerate() {
            *rows = avx512!({
                let low = _mm256_set_m128i(cast(*row(first + 4)), cast(*row(first)));
                let high = _mm256_set_m128i(cast(*row(first + 12)), cast(*row(first + 8)));
                _mm512_inserti64x4::<1>(_mm512_castsi256_si512(low), high)
            });
        }
        let [a, b, c, d] = rows;
        avx512!({
            let (ab_low, ab_high) = (_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b));
            let (cd_low, cd_high) = (_mm512_unpacklo_epi32(c, d), _mm512_unpackhi_epi32(c, d));
            [
                _mm512_unpacklo_epi64(ab_low, cd_low),
                _mm512_unpackhi_epi64(ab_low, cd_low),
                _mm512_unpacklo_epi64(ab_high, cd_high),
                _mm512_unpackhi_epi64(ab_high, cd_high),
            ]
        })
    }

    #[inline(always)]
    fn scales(self, bits: impl Fn(usize) -> u16) -> __m512 {
        let mut halves = [[0; 8]; 2];
        for (lane, half) in halves.as_flattened_mut().iter_mut().enumerate() {
            *half = bits(lane);
        }
        // The conversion is done in two halves, because Miri lacks the instruction for all sixteen.
        cast(avx512!([_mm256_cvtph_ps(cast(halves[0])), _mm256_cvtph_ps(cast(halves[1]))]))
    }

    #[inline(always)]
    fn unpack(self, words: __m512i, step: usize) -> __m512i {
        avx512!(if ACTIVATION_BITS == 8 {
            // Flipping the sign bit of a nibble adds 8 to it.
            let raised = _mm512_xor_si512(words, self.splat(0x8888_8888));
            let nibbles = if step == 0 { raised } else { _mm512_srli_epi16::<4>(raised) };
            _mm512_and_si512(nibbles, self.splat(0x0f0f_0f0f))
        } else {
            let top = _mm512_sllv_epi16(words, _mm512_set1_epi16((16 - BITS * (step + 1)) as i16));
            _mm512_srav_epi16(top, _mm512_set1_epi16(16 - BITS as i16))
        })
    }

    #[inline(always)]
    fn accumulate(self, sums: &mut Tile<__m512i>, weights: &[Step<__m512i>], x: &[u32]) {
        by_broadcast(
            self,
            sums,
            weights,
            x,
            #[inline(always)]
            |sums, weights, x| {
                avx512!(match ACTIVATION_BITS {
                    8 => _mm512_dpbusd_epi32(sums, weights, x),
                    // The compiler makes one `vpdpwssd` of these two, whose intrinsic Miri lacks.
                    _ => _mm512_add_epi32(sums, _mm512_madd_epi16(weights, x)),
                })
            },
        );
    }

    #[inline(always)]
    fn finish(self, total: __m512, sums: __m512i, scales: __m512, factor: f32) -> __m512 {
        avx512!({
            _mm512_fmadd_ps(
                _mm512_cvtepi32_ps(sums),
                _mm512_mul_ps(scales, _mm512_set1_ps(factor)),
                total,
            )
        })
    }
}
