//! The loops of a product, for any instruction set.

use std::ops::Range;

use bytemuck::Zeroable;

use super::dot::{Dot, Step, TOKENS, Tile, VECTORS};
use super::{Multiplier, Weights};
use crate::{BLOCK, parallel, round_to_bits};

/// The fewest activations that one task rounds. Fewer are not worth waking a thread for.
const VALUES_PER_TASK: usize = 1 << 12;

pub(super) struct Product<'a, D> {
    dot: D,
    weights: Weights<'a>,
    tokens: usize,
    /// The rounded activations, `[tiles, blocks, BLOCK_WORDS]`.
    activations: Vec<u32>,
}

/// `VECTORS · LANES` weight rows, still integers: `[blocks, STEPS]` values and `[blocks]` scales.
struct Panel<D: Dot> {
    values: Vec<Step<D::Words>>,
    scales: Vec<Step<D::Floats>>,
}

impl<'a, D: Dot> Product<'a, D> {
    /// Steps that one stored word feeds.
    const STEPS_PER_WORD: usize = D::FIELD_BITS / D::BITS;
    const PLANES: usize = D::ACTIVATION_BITS.div_ceil(D::FIELD_BITS);
    const PLANE_WORDS: usize = D::STEPS * TOKENS;
    /// Where the scales begin in one block of a tile. The block holds its planes, then each token's
    /// scale, then each token's initial sum.
    const SCALES: usize = Self::PLANES * Self::PLANE_WORDS;
    const STARTS: usize = Self::SCALES + TOKENS;
    const BLOCK_WORDS: usize = Self::STARTS + TOKENS;
    const PANEL_ROWS: usize = VECTORS * D::LANES;
    /// The largest level of an activation. With two planes, both of its bytes are signed digits.
    const LIMIT: f32 = match (D::ACTIVATION_BITS, Self::PLANES) {
        (8, _) => 127.0,
        (_, 1) => 32_767.0,
        _ => 32_639.0,
    };

    pub fn new(dot: D, x: &[f32], weights: Weights<'a>) -> Self {
        let (width, tile_size) = (weights.blocks * BLOCK, weights.blocks * Self::BLOCK_WORDS);
        let mut activations = vec![0; (x.len() / width).div_ceil(TOKENS) * tile_size];
        let tiles = VALUES_PER_TASK.div_ceil(TOKENS * width);
        let tasks = activations.chunks_mut(tiles * tile_size).zip(x.chunks(tiles * TOKENS * width));
        parallel::for_each(tasks, |(tiles, x)| {
            dot.run(
                #[inline(always)]
                || {
                    for (token, row) in x.chunks_exact(width).enumerate() {
                        let tile = &mut tiles[token / TOKENS * tile_size..];
                        let outputs = tile.chunks_exact_mut(Self::BLOCK_WORDS);
                        for (block, out) in row.as_chunks().0.iter().zip(outputs) {
                            Self::quantize(block, out, token % TOKENS);
                        }
                    }
                },
            );
        });
        Self { dot, weights, tokens: x.len() / width, activations }
    }

    /// Rounds one token's block, and orders its values as [`Dot::unpack`] orders the weights.
    #[inline(always)]
    fn quantize(block: &[f32; BLOCK], out: &mut [u32], token: usize) {
        // Compared as integers, NaN is the largest magnitude, so it reaches the scale and the output.
        let peak = f32::from_bits(block.iter().fold(0, |peak, x| x.abs().to_bits().max(peak)));
        let inverse = if peak > 1e-30 { Self::LIMIT / peak } else { 0.0 };
        let mut levels = [0; BLOCK];
        for index in 0..BLOCK {
            levels[index] = round_to_bits(block[index] * inverse) as i16;
        }
        let fields = 32 / D::FIELD_BITS;
        let mut ordered = [0; BLOCK];
        for (index, level) in ordered.iter_mut().enumerate() {
            let (step, field) = (index / fields, index % fields);
            let first = step / Self::STEPS_PER_WORD * (32 / D::BITS) + step % Self::STEPS_PER_WORD;
            *level = levels[first + field * Self::STEPS_PER_WORD];
        }

        let mut store = |plane: usize, words: &[u32]| {
            for (index, run) in words.chunks_exact(D::RUN).enumerate() {
                let first = plane * Self::PLANE_WORDS + (index * TOKENS + token) * D::RUN;
                out[first..][..D::RUN].copy_from_slice(run);
            }
        };
        if D::FIELD_BITS == 16 {
            store(0, &bytemuck::cast::<_, [u32; BLOCK / 2]>(ordered));
        } else {
            let (mut high, mut low) = ([0_u8; BLOCK], [0_u8; BLOCK]);
            for index in 0..BLOCK {
                high[index] = (ordered[index].wrapping_add(128) >> 8) as u8;
                low[index] = ordered[index] as u8;
            }
            if Self::PLANES == 2 {
                store(0, &bytemuck::cast::<_, [u32; BLOCK / 4]>(high));
            }
            store(Self::PLANES - 1, &bytemuck::cast::<_, [u32; BLOCK / 4]>(low));
        }
        out[Self::SCALES + token] = (peak / Self::LIMIT).to_bits();
        if D::OFFSET != 0 {
            // Only 8-bit activations are used with an offset, so the initial sum fits in 16 bits.
            let sum = levels.iter().fold(0_i16, |sum, &level| sum.wrapping_add(level));
            let start = (-D::OFFSET * i32::from(sum)) as u32;
            out[Self::STARTS + token] = if D::HAS_SHORT_SUMS { start & 0xffff } else { start };
        }
    }

    /// Rearranges the panel that begins at row `first`. Lanes past `last` repeat that row.
    #[inline(always)]
    fn pack(&self, first: usize, last: usize, panel: &mut Panel<D>) {
        let (dot, weights) = (self.dot, self.weights);
        let pieces = D::BITS / 4;
        let end = (last + 1).saturating_mul(weights.blocks);
        assert!(end <= weights.scales.len() && end * pieces <= weights.values.len());
        assert_eq!(panel.scales.len(), weights.blocks);
        for vector in 0..VECTORS {
            let row_start =
                |lane: usize| (first + vector * D::LANES + lane).min(last) * weights.blocks;
            let blocks = panel.values.chunks_exact_mut(D::STEPS).zip(&mut panel.scales);
            for (block, (values, scales)) in blocks.enumerate() {
                // Bounds checks on these indices would make packing take half as long again.
                scales[vector] = dot.scales(|lane| {
                    // SAFETY: the index is below `end`.
                    u16::from_le_bytes(unsafe {
                        *weights.scales.get_unchecked(row_start(lane) + block)
                    })
                });
                for piece in 0..pieces {
                    // SAFETY: the index is below `end * pieces`.
                    let words = dot.transpose(|lane| unsafe {
                        weights.values.get_unchecked((row_start(lane) + block) * pieces + piece)
                    });
                    let steps = 4 * Self::STEPS_PER_WORD;
                    for pair in 0..steps / 2 {
                        let [even, odd] = [2 * pair, 2 * pair + 1];
                        let [even, odd] = dot.arrange([
                            dot.unpack(
                                words[even / Self::STEPS_PER_WORD],
                                even % Self::STEPS_PER_WORD,
                            ),
                            dot.unpack(
                                words[odd / Self::STEPS_PER_WORD],
                                odd % Self::STEPS_PER_WORD,
                            ),
                        ]);
                        values[piece * steps + 2 * pair][vector] = even;
                        values[piece * steps + 2 * pair + 1][vector] = odd;
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn tile(&self, panel: &Panel<D>, activations: &[u32]) -> Tile<D::Floats> {
        let dot = self.dot;
        let mut totals = Tile::<D::Floats>::zeroed();
        let blocks = panel.values.chunks_exact(D::STEPS).zip(&panel.scales);
        for ((weights, scales), x) in blocks.zip(activations.chunks_exact(Self::BLOCK_WORDS)) {
            let mut sums = Tile::<D::Words>::zeroed();
            if D::OFFSET != 0 {
                for token in 0..TOKENS {
                    sums[token] = [dot.splat(x[Self::STARTS + token]); VECTORS];
                }
            }
            for plane in 0..Self::PLANES {
                for sum in sums.as_flattened_mut() {
                    *sum = if plane > 0 { dot.next_plane(*sum) } else { *sum };
                }
                let x = &x[plane * Self::PLANE_WORDS..][..Self::PLANE_WORDS];
                dot.accumulate(&mut sums, weights, x);
            }
            let sums = dot.settle(sums);
            for token in 0..TOKENS {
                let factor = f32::from_bits(x[Self::SCALES + token]);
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

impl<D: Dot> Multiplier for Product<'_, D> {
    fn multiply(&self, rows: Range<usize>, sums: &mut [f32], stride: usize) {
        self.dot.run(
            #[inline(always)]
            || {
                let (blocks, tokens) = (self.weights.blocks, self.tokens.min(sums.len() / stride));
                let mut panel = Panel::<D> {
                    values: vec![Zeroable::zeroed(); blocks * D::STEPS],
                    scales: vec![Zeroable::zeroed(); blocks],
                };
                for first in rows.clone().step_by(Self::PANEL_ROWS) {
                    self.pack(first, rows.end - 1, &mut panel);
                    let tiles = self.activations.chunks_exact(blocks * Self::BLOCK_WORDS);
                    // Packing reads many rows at once, which the hardware prefetcher does not
                    // predict. So the next panel is prefetched a little at a time, while this one
                    // is in use.
                    let (values, scales) =
                        self.weights.panel(first + Self::PANEL_ROWS, Self::PANEL_ROWS);
                    let share = (values.len() / 4).div_ceil(tiles.len().max(1));
                    let mut lines = values.iter().step_by(4);
                    scales.iter().step_by(32).for_each(|scale| self.dot.prefetch(scale));
                    let column = first - rows.start;
                    // The widest panel is 32 rows, and a stride may end after 16 of them.
                    let vectors = (stride - column) / D::LANES;
                    for (index, activations) in tiles.enumerate() {
                        lines.by_ref().take(share).for_each(|line| self.dot.prefetch(line));
                        let totals = self.tile(&panel, activations);
                        for (token, totals) in (index * TOKENS..tokens).zip(&totals) {
                            for (vector, total) in totals.iter().enumerate().take(vectors) {
                                let start = token * stride + column + vector * D::LANES;
                                sums[start..][..D::LANES]
                                    .copy_from_slice(bytemuck::cast_slice(&[*total]));
                            }
                        }
                    }
                }
            },
        );
    }
}
