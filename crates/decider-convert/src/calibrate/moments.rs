//! The second moments of a matrix's inputs, `H = Σ x xᵀ`, and their factorization.
//!
//! An error `e` in a row of weights costs `e H eᵀ` in the squared error of that row's outputs.

use decider_kernels::dense::{View, product};
use decider_simd::{parallel, vectorized};

/// Rows of `H` that one task takes.
const BAND: usize = 128;
/// Rows that are factorized between two matrix products.
const PANEL: usize = 64;

pub(super) struct Moments {
    width: usize,
    tokens: usize,
    /// `H`, as `[width, width]`. Only the upper triangle is updated.
    sums: Vec<f32>,
    peaks: Vec<f32>,
}

/// `H = Uᵀ D U`, with columns in ascending order of their energy and a unit diagonal in `U`.
pub(super) struct Factor {
    /// The input's column index at each position of that order.
    pub order: Vec<usize>,
    /// `U`, as `[width, width]`. What lies under its diagonal means nothing.
    pub upper: Vec<f32>,
    /// `D`, by the input's column: the energy that the earlier columns do not predict.
    pub variances: Vec<f32>,
    /// The largest magnitude that each of the input's columns had.
    pub peaks: Vec<f32>,
}

impl Moments {
    pub fn new(width: usize) -> Self {
        Self { width, tokens: 0, sums: vec![0.0; width * width], peaks: vec![0.0; width] }
    }

    /// Adds the rows of `inputs`, each with its weight.
    pub fn add(&mut self, mut inputs: Vec<f32>, weights: &[f32]) {
        let (width, tokens) = (self.width, weights.len());
        for (row, weight) in inputs.chunks_exact_mut(width).zip(weights) {
            for (value, peak) in row.iter_mut().zip(&mut self.peaks) {
                *peak = peak.max(value.abs());
                *value *= weight.sqrt();
            }
        }
        self.tokens += tokens;
        parallel::for_each(self.sums.chunks_mut(BAND * width).enumerate(), |(band, sums)| {
            let (first, rows) = (band * BAND, sums.len() / width);
            let left = View::new(&inputs[first..], [tokens, rows], width).transposed();
            let right = View::new(&inputs[first..], [tokens, width - first], width);
            product(&mut sums[first..], width, true, left, right);
        });
    }

    pub fn factor(self) -> Factor {
        let Self { width, tokens, sums, peaks } = self;
        let energy = |column: usize| sums[column * (width + 1)];
        let mut order: Vec<usize> = (0..width).collect();
        order.sort_by(|&a, &b| energy(a).total_cmp(&energy(b)));
        // With few tokens per column most correlations are noise, so the diagonal is damped more.
        // The floor keeps `H` positive definite where no token used a column.
        let damping = 0.005 + 0.1 * width as f32 / tokens.max(1) as f32;
        let floor = 0.01 * energy(order[width / 2]) + 1e-6 * energy(order[width - 1]) + 1e-20;
        let added: Vec<f32> =
            order.iter().map(|&column| damping * energy(column) + floor).collect();

        let mut upper = vec![0.0; width * width];
        parallel::for_each(upper.chunks_mut(width).enumerate(), |(place, row)| {
            let own = order[place];
            for (value, &other) in row.iter_mut().zip(&order).skip(place) {
                *value = sums[own.min(other) * width + own.max(other)];
            }
            row[place] += added[place];
        });
        drop(sums);
        cholesky(&mut upper, &added);

        let mut variances = vec![0.0; width];
        for (place, row) in upper.chunks_exact_mut(width).enumerate() {
            let pivot = row[place];
            variances[order[place]] = pivot * pivot;
            row[place..].iter_mut().for_each(|value| *value /= pivot);
        }
        Factor { order, upper, variances, peaks }
    }
}

/// Replaces the upper triangle of `A` with `R`, where `A = Rᵀ R`. No squared pivot is below its
/// entry in `floors`: in exact arithmetic that holds anyway, since they were added to the diagonal.
fn cholesky(matrix: &mut [f32], floors: &[f32]) {
    let width = floors.len();
    for rows in parallel::pieces(width, PANEL) {
        let (done, rest) = matrix.split_at_mut(rows.start * width);
        let panel = &mut rest[..rows.len() * width];
        if rows.start > 0 {
            subtract_done(panel, done, width);
        }
        for (index, place) in rows.clone().enumerate() {
            let (above, row) = panel.split_at_mut(index * width);
            let row = &mut row[place..width];
            vectorized!({
                for earlier in above.chunks_exact(width).map(|earlier| &earlier[place..]) {
                    row.iter_mut().zip(earlier).for_each(|(value, e)| *value -= earlier[0] * e);
                }
            });
            let pivot = row[0].max(floors[place]).sqrt();
            row.iter_mut().for_each(|value| *value /= pivot);
            row[0] = pivot;
        }
    }
}

/// `panel −= done[:, panel's places]ᵀ · done`, from the panel's first place on.
fn subtract_done(panel: &mut [f32], done: &[f32], width: usize) {
    let (first, rows) = (done.len() / width, panel.len() / width);
    let rest =
        parallel::pieces(width - first, 4 * BAND).map(|span| first + span.start..first + span.end);
    let spans: Vec<_> = std::iter::once(0..first).chain(rest).collect();
    let widths: Vec<_> = spans.iter().map(|span| span.len()).collect();
    let tasks = spans.into_iter().zip(parallel::stripes(panel, width, &widths)).skip(1);
    parallel::for_each(tasks, |(span, stripe)| {
        let mut sums = vec![0.0; rows * span.len()];
        let left = View::new(&done[first..], [first, rows], width).transposed();
        let right = View::new(&done[span.start..], [first, span.len()], width);
        product(&mut sums, span.len(), false, left, right);
        for (row, sums) in stripe.into_iter().zip(sums.chunks_exact(span.len())) {
            row.iter_mut().zip(sums).for_each(|(value, sum)| *value -= sum);
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_matrix_has_the_factor_worked_by_hand() {
        let mut matrix = [4.0, 2.0, 6.0, 0.0, 10.0, 9.0, 0.0, 0.0, 14.0];
        cholesky(&mut matrix, &[0.0; 3]);
        assert_eq!(matrix, [2.0, 1.0, 3.0, 0.0, 3.0, 2.0, 0.0, 0.0, 1.0]);
    }

    #[test]
    fn a_matrix_of_many_panels_has_its_known_factor() {
        // A[i][j] = min(i, j) + 1 is Rᵀ R for an R of ones.
        let width = 650;
        let entry = |at: usize| ((at / width).min(at % width) + 1) as f32;
        let mut matrix: Vec<f32> = (0..width * width).map(entry).collect();
        cholesky(&mut matrix, &vec![0.0; width]);
        assert!((0..width * width).all(|at| at / width > at % width || matrix[at] == 1.0));
    }
}
