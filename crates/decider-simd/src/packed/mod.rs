//! Products of packed weights and activations in integer arithmetic.
//!
//! Activations are rounded to 16 bits, with a scale per block like the weights. Eight would be
//! faster, but moved a probability of a full-size model by 0.015. A *panel* of weight rows is
//! rearranged so that each 32-bit lane of a vector holds two values of one row; multiplying it by
//! two of a token's activations then advances as many outputs as there are lanes. The loops are
//! written once, over the `Dot` trait; each instruction set supplies the arithmetic.
//!
//! NEON multiplies bytes, four to a lane. There an activation is split into a high and a low byte,
//! and a block is summed once for each of these *planes*: as many steps, and the same precision.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_feature = "simd128")]
mod simd128;
#[cfg(test)]
mod tests;

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::isa::Kind;
use crate::{BLOCK, InstructionSet, parallel, round_to_bits};

/// Tokens and vectors of a tile. Its eight integer sums stay in registers.
const TOKENS: usize = 4;
const VECTORS: usize = 2;
/// Multiplications that a lane needs for one block.
const STEPS: usize = BLOCK / 2;

/// Integer dot products for one instruction set and one weight format.
trait Dot: Copy + Sync {
    /// A vector of 32-bit lanes, one per weight row.
    type Words: Pod;
    type Floats: Pod;
    const LANES: usize;
    /// Bits of a stored weight.
    const BITS: usize;
    /// Bits of each factor of a multiplication.
    const FIELD_BITS: usize = 16;

    /// Asks for the cache line of `value`, without waiting for it.
    fn prefetch<T>(self, _value: &T) {}
    /// Four words from each row, as four vectors.
    fn transpose<'a>(self, row: impl Fn(usize) -> &'a [u8; 16]) -> [Self::Words; 4];
    /// The f16 scale of each row.
    fn scales(self, bits: impl Fn(usize) -> u16) -> Self::Floats;
    /// Widens value `step` of each field of a stored word to the whole field.
    fn unpack(self, words: Self::Words, step: usize) -> Self::Words;
    /// `sums` plus the products of `weights` and `x[token]`. Sums last for one block.
    fn accumulate(
        self,
        sums: Self::Words,
        weights: Self::Words,
        x: &[u32; TOKENS],
        token: usize,
    ) -> Self::Words;
    /// `sums · 256`, where fields are bytes.
    fn next_plane(self, sums: Self::Words) -> Self::Words {
        sums
    }
    /// `total + sums · scales · factor`.
    fn finish(
        self,
        total: Self::Floats,
        sums: Self::Words,
        scales: Self::Floats,
        factor: f32,
    ) -> Self::Floats;
}

/// The width of a stored weight.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bits {
    /// Two to a byte, the low nibble first.
    Four = 4,
    /// One to a byte.
    Eight = 8,
}

/// The width that activations are rounded to, with a scale for each block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum ActivationBits {
    /// Nearly twice as fast. Only 4-bit weights, whose own error is larger, are multiplied so, and
    /// only by an instruction set that multiplies bytes. Everything else takes 16 bits.
    Eight = 8,
    /// As good as f32, for a quantized weight.
    #[default]
    Sixteen = 16,
}

/// A quantized matrix as stored.
#[derive(Clone, Copy)]
pub struct Weights<'a> {
    values: &'a [[u8; 16]],
    scales: &'a [[u8; 2]],
    bits: Bits,
    blocks: usize,
}

impl<'a> Weights<'a> {
    /// `bytes` holds the values in two's complement, then an f16 scale for each block.
    ///
    /// # Panics
    /// If `bytes` is too short for the values of that shape.
    pub fn new(bytes: &'a [u8], bits: Bits, [rows, columns]: [usize; 2]) -> Self {
        // A count that saturates is far beyond any slice, where one that wraps around might not be.
        let (values, scales) = bytes.split_at(rows.saturating_mul(columns) / 8 * bits as usize);
        Self {
            values: values.as_chunks().0,
            scales: scales.as_chunks().0,
            bits,
            blocks: columns / BLOCK,
        }
    }

    /// The values and scales of `count` rows from `first` on; nothing if the matrix ends before that.
    fn panel(&self, first: usize, count: usize) -> (&'a [[u8; 16]], &'a [[u8; 2]]) {
        let (start, end) = (first * self.blocks, (first + count) * self.blocks);
        let pieces = self.bits as usize / 4;
        let values = self.values.get(start * pieces..end * pieces);
        values.zip(self.scales.get(start..end)).unwrap_or_default()
    }
}

/// Activations that are ready to be multiplied by any rows of one weight.
pub trait Multiplier: Sync {
    /// Writes each token's sums for `rows` to `sums`, whose rows begin `stride` apart. `stride`
    /// is a multiple of 16; the columns past `rows` hold no meaning.
    fn multiply(&self, rows: Range<usize>, sums: &mut [f32], stride: usize);
}

/// Prepares `x`, `[tokens, columns]`, for products with `weights`.
pub fn multiplier<'a>(
    isa: InstructionSet,
    x: &[f32],
    weights: Weights<'a>,
) -> Box<dyn Multiplier + 'a> {
    multiplier_with(isa, x, weights, ActivationBits::Sixteen)
}

/// Like [`multiplier`], with `x` rounded to `activations`.
pub fn multiplier_with<'a>(
    isa: InstructionSet,
    x: &[f32],
    weights: Weights<'a>,
    _activations: ActivationBits,
) -> Box<dyn Multiplier + 'a> {
    macro_rules! by_format {
        ($q4:expr, $q8:expr) => {
            match weights.bits {
                Bits::Four => Box::new(Product::new(isa, $q4, x, weights)),
                Bits::Eight => Box::new(Product::new(isa, $q8, x, weights)),
            }
        };
    }
    match isa.0 {
        #[cfg(target_arch = "x86_64")]
        Kind::Avx2 => by_format!(avx2::Avx2::<4>::new(isa), avx2::Avx2::<8>::new(isa)),
        #[cfg(target_arch = "aarch64")]
        Kind::NeonDot => by_format!(neon::NeonDot::<4>::new(isa), neon::NeonDot::<8>::new(isa)),
        #[cfg(target_feature = "simd128")]
        Kind::Simd128 => by_format!(simd128::Simd128::<4>, simd128::Simd128::<8>),
        Kind::Portable => by_format!(portable::Portable::<4>, portable::Portable::<8>),
    }
}

struct Product<'a, D> {
    isa: InstructionSet,
    dot: D,
    weights: Weights<'a>,
    /// `[tiles, blocks, STEPS + 1]`: for each step a word per token, then the tokens' scales.
    activations: Vec<[u32; TOKENS]>,
}

impl<'a, D: Dot> Product<'a, D> {
    /// Steps that one stored word feeds.
    const STEPS_PER_WORD: usize = D::FIELD_BITS / D::BITS;
    /// Steps of one plane, each with weights of its own.
    const PLANE: usize = BLOCK * D::FIELD_BITS / 32;

    fn new(isa: InstructionSet, dot: D, x: &[f32], weights: Weights<'a>) -> Self {
        let (width, tile_size) = (weights.blocks * BLOCK, weights.blocks * (STEPS + 1));
        let mut activations = vec![[0; TOKENS]; (x.len() / width).div_ceil(TOKENS) * tile_size];
        parallel::for_each(
            activations.chunks_mut(tile_size).zip(x.chunks(TOKENS * width)),
            |(tile, x)| {
                isa.run(
                    #[inline(always)]
                    || {
                        for (token, row) in x.chunks_exact(width).enumerate() {
                            for (block, out) in
                                row.as_chunks().0.iter().zip(tile.chunks_exact_mut(STEPS + 1))
                            {
                                Self::quantize(block, out, token);
                            }
                        }
                    },
                );
            },
        );
        Self { isa, dot, weights, activations }
    }

    /// Rounds one token's block, and orders its values as [`Dot::unpack`] orders the weights.
    #[inline(always)]
    fn quantize(block: &[f32; BLOCK], out: &mut [[u32; TOKENS]], token: usize) {
        // The largest number whose two bytes, read as signed digits, are both at most 127.
        let limit = if D::FIELD_BITS == 8 { 32_639.0 } else { f32::from(i16::MAX) };
        // Compared as integers, NaN is the largest magnitude, so it reaches the scale and the output.
        let peak = f32::from_bits(block.iter().fold(0, |peak, x| x.abs().to_bits().max(peak)));
        let inverse = if peak > 1e-30 { limit / peak } else { 0.0 };
        let mut levels = [0; BLOCK];
        for index in 0..BLOCK {
            levels[index] = round_to_bits(block[index] * inverse) & 0xffff;
        }
        for step in 0..Self::PLANE {
            let first = step / Self::STEPS_PER_WORD * (32 / D::BITS) + step % Self::STEPS_PER_WORD;
            let level = |field: usize| levels[first + field * Self::STEPS_PER_WORD];
            if D::FIELD_BITS == 16 {
                out[step][token] = level(0) | level(1) << 16;
            } else {
                let high = std::array::from_fn(|field| ((level(field) + 128) >> 8) as u8);
                let low = std::array::from_fn(|field| level(field) as u8);
                out[step][token] = u32::from_le_bytes(high);
                out[Self::PLANE + step][token] = u32::from_le_bytes(low);
            }
        }
        out[STEPS][token] = (peak / limit).to_bits();
    }

    /// Rearranges the panel that begins at row `first`. Lanes past `last` repeat that row.
    #[inline(always)]
    fn pack(&self, first: usize, last: usize, panel: &mut Panel<D>) {
        let (dot, weights) = (self.dot, self.weights);
        let pieces = D::BITS / 4;
        for vector in 0..VECTORS {
            let row_start =
                |lane: usize| (first + vector * D::LANES + lane).min(last) * weights.blocks;
            let blocks = panel.values.chunks_exact_mut(Self::PLANE).zip(&mut panel.scales);
            for (block, (values, scales)) in blocks.enumerate() {
                scales[vector] =
                    dot.scales(|lane| u16::from_le_bytes(weights.scales[row_start(lane) + block]));
                for piece in 0..pieces {
                    let words = dot.transpose(|lane| {
                        &weights.values[(row_start(lane) + block) * pieces + piece]
                    });
                    for (index, word) in words.into_iter().enumerate() {
                        for step in 0..Self::STEPS_PER_WORD {
                            values[(piece * 4 + index) * Self::STEPS_PER_WORD + step][vector] =
                                dot.unpack(word, step);
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn tile(
        &self,
        panel: &Panel<D>,
        activations: &[[u32; TOKENS]],
    ) -> [[D::Floats; VECTORS]; TOKENS] {
        let dot = self.dot;
        let mut totals = [[D::Floats::zeroed(); VECTORS]; TOKENS];
        let blocks = panel.values.chunks_exact(Self::PLANE).zip(&panel.scales);
        for ((weights, scales), x) in blocks.zip(activations.chunks_exact(STEPS + 1)) {
            let mut sums = [[D::Words::zeroed(); VECTORS]; TOKENS];
            for plane in 0..STEPS / Self::PLANE {
                for sum in sums.as_flattened_mut() {
                    *sum = if plane > 0 { dot.next_plane(*sum) } else { *sum };
                }
                for step in 0..Self::PLANE {
                    for (token, sums) in sums.iter_mut().enumerate() {
                        for (sum, &weights) in sums.iter_mut().zip(&weights[step]) {
                            *sum = dot.accumulate(
                                *sum,
                                weights,
                                &x[plane * Self::PLANE + step],
                                token,
                            );
                        }
                    }
                }
            }
            for token in 0..TOKENS {
                let factor = f32::from_bits(x[STEPS][token]);
                for vector in 0..VECTORS {
                    totals[token][vector] = dot.finish(
                        totals[token][vector],
                        sums[token][vector],
                        scales[vector],
                        factor,
                    );
                }
            }
        }
        totals
    }
}

/// `VECTORS · LANES` weight rows, still integers: `[blocks, PLANE]` values and `[blocks]` scales.
struct Panel<D: Dot> {
    values: Vec<[D::Words; VECTORS]>,
    scales: Vec<[D::Floats; VECTORS]>,
}

impl<D: Dot> Multiplier for Product<'_, D> {
    fn multiply(&self, rows: Range<usize>, sums: &mut [f32], stride: usize) {
        self.isa.run(
            #[inline(always)]
            || {
                let blocks = self.weights.blocks;
                let mut panel = Panel::<D> {
                    values: vec![Zeroable::zeroed(); blocks * Self::PLANE],
                    scales: vec![Zeroable::zeroed(); blocks],
                };
                for first in rows.clone().step_by(VECTORS * D::LANES) {
                    self.pack(first, rows.end - 1, &mut panel);
                    let tiles = self.activations.chunks_exact(blocks * (STEPS + 1));
                    // Packing reads many rows at once, a pattern that the processor does not foresee.
                    // So the next panel is fetched from memory bit by bit, while this one is in use.
                    let (values, scales) =
                        self.weights.panel(first + VECTORS * D::LANES, VECTORS * D::LANES);
                    let share = (values.len() / 4).div_ceil(tiles.len().max(1));
                    let mut lines = values.iter().step_by(4);
                    scales.iter().step_by(32).for_each(|scale| self.dot.prefetch(scale));
                    for (activations, sums) in tiles.zip(sums.chunks_mut(TOKENS * stride)) {
                        lines.by_ref().take(share).for_each(|line| self.dot.prefetch(line));
                        let totals = self.tile(&panel, activations);
                        for (totals, sums) in totals.iter().zip(sums.chunks_exact_mut(stride)) {
                            sums[first - rows.start..][..VECTORS * D::LANES]
                                .copy_from_slice(bytemuck::cast_slice(totals));
                        }
                    }
                }
            },
        );
    }
}
