//! Choosing the scale of each block of 4-bit weights by trying several.

use decider_kernels::{BLOCK, Format, NotFinite};
use decider_simd::{ROUNDER, parallel, vectorized};
use half::f16;

/// The candidate levels for a block's largest weight. Each implies a scale. Beyond −8 and 7 that
/// weight is clipped.
const PEAK_LEVELS: [f32; 14] =
    [-8.0, -7.0, -7.25, -7.5, -7.75, -8.25, -8.5, -8.8, -9.2, -9.7, 6.7, 7.0, 7.3, 7.7];

/// The nearest of the sixteen levels.
#[inline(always)]
pub(crate) fn level(x: f32) -> f32 {
    (x.clamp(-8.0, 7.0) + ROUNDER) - ROUNDER
}

/// `1 / scale`, or 0 for a block of zeros.
#[inline(always)]
pub(crate) fn inverse(scale: f32) -> f32 {
    if scale == 0.0 { 0.0 } else { scale.recip() }
}

/// The scale with the least squared error, each weight's counted by its `importance`.
#[inline(always)]
fn search(block: &[f32; BLOCK], importance: &[f32; BLOCK]) -> f32 {
    let peak = block.iter().fold(0.0_f32, |peak, &x| if x.abs() > peak.abs() { x } else { peak });
    let (mut least, mut best) = (f32::INFINITY, peak / PEAK_LEVELS[0]);
    for scale in PEAK_LEVELS.map(|level| peak / level) {
        let (step, mut sums) = (inverse(scale), [0.0; 8]);
        for (xs, weights) in block.as_chunks::<8>().0.iter().zip(importance.as_chunks::<8>().0) {
            for lane in 0..8 {
                let error = xs[lane] - scale * level(xs[lane] * step);
                sums[lane] += weights[lane] * error * error;
            }
        }
        let cost: f32 = sums.iter().sum();
        if cost < least {
            (least, best) = (cost, scale);
        }
    }
    f16::from_f32(best).to_f32()
}

/// One scale for each block of `weights`, whose rows are as long as `importance`.
pub(crate) fn search_all(weights: &[f32], importance: &[f32]) -> Vec<f32> {
    const BLOCKS_PER_TASK: usize = 4096;
    let (blocks, importance) = (weights.as_chunks().0, importance.as_chunks().0);
    let mut scales = vec![0.0; blocks.len()];
    parallel::for_each(scales.chunks_mut(BLOCKS_PER_TASK).enumerate(), |(task, scales)| {
        vectorized!({
            for (index, scale) in (task * BLOCKS_PER_TASK..).zip(scales) {
                *scale = search(&blocks[index], &importance[index % importance.len()]);
            }
        });
    });
    scales
}

/// Nearest rounding with searched scales, for weights that have no recorded inputs to go by.
pub(crate) fn encode_searched(weights: &[f32]) -> Result<Vec<u8>, NotFinite> {
    Format::Q4.encode_with(weights, &search_all(weights, &[1.0; BLOCK]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decoded(bytes: &[u8], count: usize) -> Vec<f32> {
        let mut values = vec![0.0; count];
        Format::Q4.decode_all(bytes, &mut values);
        values
    }

    #[test]
    fn the_search_finds_a_scale_that_nearest_rounding_misses() {
        // Whole numbers up to 7 are exact at a scale of ±1, but not at −7/8.
        let weights: Vec<f32> = (0..32).map(|index| (index % 15 - 7) as f32).collect();
        assert_eq!(decoded(&encode_searched(&weights).unwrap(), 32), weights);
        assert_ne!(decoded(&Format::Q4.encode(&weights).unwrap(), 32), weights);
    }
}
