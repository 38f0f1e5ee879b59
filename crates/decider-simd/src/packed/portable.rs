//! Plain arithmetic, for any processor.

use std::array::from_fn;

use half::f16;

use super::{Dot, TOKENS};

#[derive(Clone, Copy)]
pub(super) struct Portable<const BITS: usize>;

impl<const BITS: usize> Dot for Portable<BITS> {
    type Words = [i32; 4];
    type Floats = [f32; 4];
    const LANES: usize = 4;
    const BITS: usize = BITS;

    #[inline(always)]
    fn transpose<'a>(self, row: impl Fn(usize) -> &'a [u8; 16]) -> [[i32; 4]; 4] {
        from_fn(|word| from_fn(|lane| i32::from_le_bytes(row(lane).as_chunks().0[word])))
    }

    #[inline(always)]
    fn scales(self, bits: impl Fn(usize) -> u16) -> [f32; 4] {
        from_fn(|lane| f16::from_bits(bits(lane)).to_f32())
    }

    #[inline(always)]
    fn unpack(self, words: [i32; 4], step: usize) -> [i32; 4] {
        let fields: [i16; 8] = bytemuck::cast(words);
        bytemuck::cast(fields.map(|field| field << (16 - BITS * (step + 1)) >> (16 - BITS)))
    }

    #[inline(always)]
    fn accumulate(
        self,
        sums: [i32; 4],
        weights: [i32; 4],
        x: &[u32; TOKENS],
        token: usize,
    ) -> [i32; 4] {
        let [weights, activations]: [[i16; 8]; 2] = bytemuck::cast([weights, [x[token] as i32; 4]]);
        let product = |index: usize| i32::from(weights[index]) * i32::from(activations[index]);
        from_fn(|lane| sums[lane] + product(2 * lane) + product(2 * lane + 1))
    }

    #[inline(always)]
    fn finish(self, total: [f32; 4], sums: [i32; 4], scales: [f32; 4], factor: f32) -> [f32; 4] {
        from_fn(|lane| total[lane] + sums[lane] as f32 * (scales[lane] * factor))
    }
}
