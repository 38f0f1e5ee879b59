//! Plain arithmetic, for any processor.

use std::array::from_fn;

use half::f16;

use super::dot::{Dot, Step, Tile, by_broadcast};
use crate::InstructionSet;
use crate::isa::with;

#[derive(Clone, Copy)]
pub(super) struct Portable<const BITS: usize>;

impl<const BITS: usize> Portable<BITS> {
    pub fn new(_: InstructionSet) -> Self {
        Self
    }
}

impl<const BITS: usize> Dot for Portable<BITS> {
    type Words = [i32; 4];
    type Floats = [f32; 4];
    const LANES: usize = 4;
    const BITS: usize = BITS;
    const ACTIVATION_BITS: usize = 16;
    const FIELD_BITS: usize = 16;

    #[inline(always)]
    fn run<T>(self, work: impl FnOnce() -> T) -> T {
        with::baseline(work)
    }

    #[inline(always)]
    fn splat(self, word: u32) -> [i32; 4] {
        [word as i32; 4]
    }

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
    fn accumulate(self, sums: &mut Tile<[i32; 4]>, weights: &[Step<[i32; 4]>], x: &[u32]) {
        by_broadcast(self, sums, weights, x, |sums, weights, x| {
            let [weights, x]: [[i16; 8]; 2] = bytemuck::cast([weights, x]);
            let product = |index: usize| i32::from(weights[index]) * i32::from(x[index]);
            from_fn(|lane| sums[lane] + product(2 * lane) + product(2 * lane + 1))
        });
    }

    #[inline(always)]
    fn finish(self, total: [f32; 4], sums: [i32; 4], scales: [f32; 4], factor: f32) -> [f32; 4] {
        from_fn(|lane| total[lane] + sums[lane] as f32 * (scales[lane] * factor))
    }
}
