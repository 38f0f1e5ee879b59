//! `x · Wᵀ` on plain slices, with the weight's rows shared out among threads.
//!
//! The tasks depend on the shapes alone, so the number of threads changes no bit of the result.

use std::ops::Range;

use crate::floats::{self, View};
use crate::math::{self, Activation};
use crate::packed::{self, ActivationBits, Weights};
use crate::{InstructionSet, parallel, vectorized};

/// Rows of a weight that one task takes.
const TASK_ROWS: usize = 32;

/// What a matrix product does with its sums.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Epilogue {
    /// They are stored as they are.
    Store,
    /// Two neighbouring columns become one: `activation(even) · odd`.
    Glu(Activation),
}

impl Epilogue {
    /// How many output columns `rows` rows of a weight give.
    pub fn outputs(self, rows: usize) -> usize {
        if self == Self::Store { rows } else { rows / 2 }
    }
}

/// Where a product goes: into a `[tokens, width]` matrix, from the column `first` on.
pub struct Output<'a> {
    /// The whole matrix.
    pub values: &'a mut [f32],
    /// The length of its rows.
    pub width: usize,
    /// The column that the first of the weight's rows fills.
    pub first: usize,
    /// How sums become columns.
    pub epilogue: Epilogue,
}

/// Multiplies `x`, `[tokens, columns]`, by some `rows` of a quantized weight.
pub fn quantized(
    x: &[f32],
    weights: Weights,
    rows: Range<usize>,
    activations: ActivationBits,
    out: Output,
) {
    let multiplier = packed::multiplier_with(InstructionSet::detect(), x, weights, activations);
    in_tasks(rows, TASK_ROWS, out, |rows, sums| multiplier.multiply(rows, sums, TASK_ROWS));
}

/// Multiplies `x`, `[tokens, columns]`, by some `rows` of an f32 weight with as many columns.
pub fn floats(x: &[f32], weights: &[f32], rows: Range<usize>, out: Output) {
    let tokens = out.values.len() / out.width;
    let columns = x.len() / tokens;
    in_tasks(rows, TASK_ROWS, out, |rows, sums| {
        let weights = View::new(&weights[rows.start * columns..], [rows.len(), columns], columns);
        let x = View::new(x, [tokens, columns], columns);
        floats::product(sums, TASK_ROWS, false, x, weights.transposed());
    });
}

/// Cuts a weight's `rows` into tasks of `size`. For each, `multiply` fills `[tokens, size]` sums,
/// which are then stored in `out`.
///
/// # Panics
/// If `size` is odd, or `out` has too few columns.
pub fn in_tasks(
    rows: Range<usize>,
    size: usize,
    out: Output,
    multiply: impl Fn(Range<usize>, &mut [f32]) + Sync,
) {
    let Output { values, width, first, epilogue } = out;
    let tokens = values.len() / width;
    // These ensure that the tasks' columns do not overlap, and all lie inside the matrix.
    assert!(size.is_multiple_of(2) && first <= width);
    assert!(epilogue.outputs(rows.len()) <= width - first);
    let matrix = &SharedMatrix(values.as_mut_ptr());
    parallel::for_each(parallel::pieces(rows.len(), size), |own| {
        let mut sums = vec![0.0; tokens * size];
        multiply(rows.start + own.start..rows.start + own.end, &mut sums);
        let (column, columns) = (first + epilogue.outputs(own.start), epilogue.outputs(own.len()));
        vectorized!({
            for (token, sums) in sums.chunks_exact(size).enumerate() {
                // SAFETY: `values` has this row and these columns, which are this task's alone.
                let out = unsafe {
                    std::slice::from_raw_parts_mut(matrix.at(token * width + column), columns)
                };
                match epilogue {
                    Epilogue::Store => out.copy_from_slice(&sums[..out.len()]),
                    Epilogue::Glu(activation) => {
                        let pairs: &[[f32; 2]] = sums.as_chunks().0;
                        out.iter_mut().zip(pairs).for_each(|(out, [gate, _])| *out = *gate);
                        math::activate(out, activation);
                        out.iter_mut().zip(pairs).for_each(|(out, [_, up])| *out *= up);
                    }
                }
            }
        });
    });
}

/// A matrix whose columns several tasks write. Cutting it into [stripes](parallel::stripes) takes a
/// step for each task and token, for which all other threads would wait.
struct SharedMatrix(*mut f32);

// SAFETY: no two tasks touch the same column.
unsafe impl Sync for SharedMatrix {}

impl SharedMatrix {
    fn at(&self, index: usize) -> *mut f32 {
        self.0.wrapping_add(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rows 2 to 8 of a weight in tasks of four, for two tokens. A sum is ten times its token plus its row.
    fn columns(width: usize, first: usize, epilogue: Epilogue) -> Vec<f32> {
        let mut values = vec![-1.0; 2 * width];
        in_tasks(2..8, 4, Output { values: &mut values, width, first, epilogue }, |rows, sums| {
            for (token, sums) in sums.chunks_exact_mut(4).enumerate() {
                sums.iter_mut()
                    .zip(rows.clone())
                    .for_each(|(sum, row)| *sum = (10 * token + row) as f32);
            }
        });
        values
    }

    #[test]
    fn tasks_fill_their_own_columns_and_no_others() {
        assert_eq!(columns(8, 1, Epilogue::Store)[8..], [-1., 12., 13., 14., 15., 16., 17., -1.]);
        let gated = columns(4, 1, Epilogue::Glu(Activation::Identity));
        assert_eq!(gated, [-1., 6., 20., 42., -1., 156., 210., 272.]);
    }

    #[test]
    #[should_panic(expected = "width - first")]
    fn an_output_with_too_few_columns_is_refused() {
        columns(8, 3, Epilogue::Store);
    }
}
