//! The arithmetic that an instruction set supplies to a product.

use std::hint::black_box;

use bytemuck::{Pod, Zeroable};

use crate::BLOCK;

/// Tokens and vectors of a tile. Its eight integer sums stay in registers.
pub(super) const TOKENS: usize = 4;
pub(super) const VECTORS: usize = 2;

/// One value for each vector of a panel, such as the weights of one multiplication.
pub(super) type Step<T> = [T; VECTORS];
/// One value for each token and vector.
pub(super) type Tile<T> = [Step<T>; TOKENS];

/// Integer dot products for one instruction set, one weight format and one width of activations.
///
/// A 32-bit lane is divided into *fields* of 16 or 8 bits, and one *step* multiplies each field of
/// a weight row by that of a token. Where fields are narrower than activations, an activation is
/// split into a high and a low byte, and a block is summed once for each of these *planes*.
pub(super) trait Dot: Copy + Send + Sync {
    /// A vector of 32-bit lanes, one per weight row.
    type Words: Pod;
    type Floats: Pod;
    const LANES: usize;
    /// Bits of a stored weight.
    const BITS: usize;
    /// Bits of a rounded activation.
    const ACTIVATION_BITS: usize;
    /// Bits of each factor of a multiplication.
    const FIELD_BITS: usize;
    /// What [`unpack`](Self::unpack) adds to a weight, where one factor must be unsigned. A block's
    /// sums then start at `−OFFSET · Σx`, which takes it away again.
    const OFFSET: i32 = 0;
    /// Whether a lane keeps two sums of 16 bits until [`settle`](Self::settle). They may wrap
    /// around on the way, since the 16 products of each come to at most 16 · 8 · 127.
    const HAS_SHORT_SUMS: bool = false;
    /// Steps of one plane.
    const STEPS: usize = BLOCK * Self::FIELD_BITS / 32;
    /// A plane of activations is `[STEPS / RUN, TOKENS, RUN]` words.
    const RUN: usize = Self::STEPS;

    /// Runs `work` with the instruction set enabled, for the code that is inlined into it.
    fn run<T>(self, work: impl FnOnce() -> T) -> T;
    /// Asks for the cache line of `value`, without waiting for it.
    fn prefetch<T>(self, _value: &T) {}
    /// `word` in every lane.
    fn splat(self, word: u32) -> Self::Words;
    /// Four words from each row, as four vectors.
    fn transpose<'a>(self, row: impl Fn(usize) -> &'a [u8; 16]) -> [Self::Words; 4];
    /// The f16 scale of each row.
    fn scales(self, bits: impl Fn(usize) -> u16) -> Self::Floats;
    /// Widens value `step` of each field of a stored word to the whole field.
    fn unpack(self, words: Self::Words, step: usize) -> Self::Words;
    /// The weights of two consecutive steps, as [`accumulate`](Self::accumulate) wants them.
    #[inline(always)]
    fn arrange(self, steps: [Self::Words; 2]) -> [Self::Words; 2] {
        steps
    }
    /// Adds the products of a block's `weights` and one plane `x` to `sums`.
    fn accumulate(self, sums: &mut Tile<Self::Words>, weights: &[Step<Self::Words>], x: &[u32]);
    /// Returns `sums` unchanged, but keeps the compiler from regrouping the additions behind them.
    #[inline(always)]
    fn pin(self, sums: Step<Self::Words>) -> Step<Self::Words> {
        sums
    }
    /// `sums · 256`, between two planes.
    fn next_plane(self, sums: Self::Words) -> Self::Words {
        sums
    }
    /// A block's sums, with 32 bits for each token and row.
    #[inline(always)]
    fn settle(self, sums: Tile<Self::Words>) -> Tile<Self::Words> {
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

/// [`Dot::accumulate`] for an instruction set whose `step(sums, weights, x)` wants a token's word
/// in every lane.
#[inline(always)]
pub(super) fn by_broadcast<D: Dot>(
    dot: D,
    sums: &mut Tile<D::Words>,
    weights: &[Step<D::Words>],
    x: &[u32],
    step: impl Fn(D::Words, D::Words, D::Words) -> D::Words,
) {
    for index in 0..D::STEPS {
        for token in 0..TOKENS {
            let x = dot.splat(x[token * D::STEPS + index]);
            for vector in 0..VECTORS {
                sums[token][vector] = step(sums[token][vector], weights[index][vector], x);
            }
            sums[token] = dot.pin(sums[token]);
        }
    }
}

/// Accumulates one block `rounds` times to measure the peak rate, and returns the operations done.
pub(super) fn multiply_idly<D: Dot>(dot: D, rounds: usize) -> f64 {
    let (weights, x) = ([[dot.splat(1); VECTORS]; BLOCK / 2], [1; TOKENS * BLOCK / 2]);
    dot.run(
        #[inline(always)]
        || {
            let mut sums = Tile::<D::Words>::zeroed();
            for _ in 0..rounds * D::ACTIVATION_BITS.div_ceil(D::FIELD_BITS) {
                dot.accumulate(&mut sums, &black_box(&weights)[..], &black_box(&x)[..]);
            }
            black_box(sums);
        },
    );
    2.0 * rounds as f64 * (BLOCK * TOKENS * VECTORS * D::LANES) as f64
}
