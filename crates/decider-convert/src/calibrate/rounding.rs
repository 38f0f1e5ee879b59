//! Rounding a matrix to 4 bits so that its outputs, rather than its weights, stay close (GPTQ).
//!
//! With `H = Uᵀ D U`, a row's cost is `Σⱼ Dⱼ (eⱼ + Σᵢ₌ⱼ₊₁ Uⱼᵢ eᵢ)²`. Going from the last column to the
//! first, each weight is aimed at what cancels the errors already made, and only its own remains.

use decider_kernels::dense::{View, product};
use decider_kernels::{BLOCK, Format, NotFinite};
use decider_simd::{parallel, vectorized};

use super::moments::Factor;
use crate::scale_search::{inverse, level, search_all};

/// Rows that are rounded together, as the lanes of vectors.
const LANES: usize = 64;
/// Columns that are rounded between two matrix products.
const PANEL: usize = 32;
/// A column's input is divided by its factor, and on a GPU must stay well inside f16.
const MAX_ACTIVATION: f32 = 4096.0;
const MAX_FACTOR: f32 = 8.0;

/// Scaling factors for the columns of `weights`. A block's weights share one quantization step, so
/// a column that is scaled up is rounded more finely. The cost is least at `(variance / mean
/// square)^¼`.
pub(super) fn column_factors(weights: &[f32], factor: &Factor) -> Vec<f32> {
    let mut squares = vec![f32::MIN_POSITIVE; factor.variances.len()];
    for row in weights.chunks_exact(squares.len()) {
        squares.iter_mut().zip(row).for_each(|(sum, weight)| *sum += weight * weight);
    }
    let logs = factor.variances.iter().zip(squares).map(|(d, square)| (d.ln() - square.ln()) / 4.0);
    let logs: Vec<f32> = logs.collect();
    let mut sorted = logs.clone();
    sorted.sort_by(f32::total_cmp);
    let bounded = |(log, peak): (&f32, &f32)| {
        let wanted = (log - sorted[logs.len() / 2]).exp();
        wanted.max(peak / MAX_ACTIVATION).clamp(MAX_FACTOR.recip(), MAX_FACTOR)
    };
    logs.iter().zip(&factor.peaks).map(bounded).collect()
}

/// Rounds `weights` to `q4` and packs them. Their columns have been multiplied by `factors`, and
/// `factor` is from before that scaling.
pub(super) fn round(
    mut weights: Vec<f32>,
    factor: &Factor,
    factors: &[f32],
) -> Result<Vec<u8>, NotFinite> {
    let width = factors.len();
    let importance: Vec<f32> =
        factor.variances.iter().zip(factors).map(|(d, by)| d / (by * by)).collect();
    // The blocks' scales are chosen first, because columns are not rounded in the order of their
    // blocks.
    let scales = search_all(&weights, &importance);
    let tasks = weights.chunks_mut(LANES * width).zip(scales.chunks(LANES * width / BLOCK));
    parallel::for_each(tasks, |(rows, scales)| round_rows(rows, scales, factor, factors));
    Format::Q4.encode_with(&weights, &scales)
}

/// Replaces each weight of up to [`LANES`] rows by a 4-bit level times its block's scale.
fn round_rows(rows: &mut [f32], scales: &[f32], factor: &Factor, factors: &[f32]) {
    let (Factor { order, upper, .. }, width) = (factor, factors.len());
    let transposed = |values: &[f32], width: usize| {
        let mut columns = vec![[0.0; LANES]; width];
        for (lane, row) in values.chunks_exact(width).enumerate() {
            columns.iter_mut().zip(row).for_each(|(column, &value)| column[lane] = value);
        }
        columns
    };
    let (mut columns, scales) = (transposed(rows, width), transposed(scales, width / BLOCK));
    // The rounding errors so far. Like `upper`, they are in `order` and without the column factors.
    let mut errors = vec![[0.0; LANES]; width];
    for first in (0..width).step_by(PANEL).rev() {
        let (end, mut owed) = (first + PANEL, [[0.0; LANES]; PANEL]);
        if end < width {
            let feedback = View::new(&upper[first * width + end..], [PANEL, width - end], width);
            let made = View::new(errors[end..].as_flattened(), [width - end, LANES], LANES);
            product(owed.as_flattened_mut(), LANES, false, feedback, made);
        }
        vectorized!({
            for place in (first..end).rev() {
                let mut owed = owed[place - first];
                for later in place + 1..end {
                    let share = upper[place * width + later];
                    owed.iter_mut().zip(&errors[later]).for_each(|(sum, e)| *sum += share * e);
                }
                let column = order[place];
                let (weights, scales) = (&mut columns[column], &scales[column / BLOCK]);
                let (by, errors) = (factors[column], &mut errors[place]);
                for lane in 0..LANES {
                    let aim = weights[lane] + by * owed[lane];
                    let rounded = scales[lane] * level(aim * inverse(scales[lane]));
                    errors[lane] = (weights[lane] - rounded) / by;
                    weights[lane] = rounded;
                }
            }
        });
    }
    for (lane, row) in rows.chunks_exact_mut(width).enumerate() {
        row.iter_mut().zip(&columns).for_each(|(value, column)| *value = column[lane]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_inputs_keep_the_sum_of_their_weights() {
        // All 96 inputs are one signal, so every column owes all the errors made so far: U is ones.
        let width = 96;
        let factor = Factor {
            order: (0..width).collect(),
            upper: vec![1.0; width * width],
            variances: vec![1.0; width],
            peaks: Vec::new(),
        };
        let mut rows: Vec<f32> = [0.25, -1.375].iter().flat_map(|&w| vec![w; width]).collect();
        round_rows(&mut rows, &[1.0; 6], &factor, &vec![1.0; width]);
        // Nearest rounding would give 0 and −96.
        let sums: Vec<f32> = rows.chunks(width).map(|row| row.iter().sum()).collect();
        assert_eq!(sums, [24.0, -132.0]);
        assert!(rows.iter().all(|weight| weight.fract() == 0.0));
    }
}
