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
    /// Output columns for so many rows of a weight.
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
pub fn in_tasks(
    rows: Range<usize>,
    size: usize,
    out: Output,
    multiply: impl Fn(Range<usize>, &mut [f32]) + Sync,
) {
    let Output { values, width, first, epilogue } = out;
    let tokens = values.len() / width;
    let tasks = || {
        parallel::pieces(rows.len(), size).map(|own| rows.start + own.start..rows.start + own.end)
    };
    // The first stripe holds the columns before `first`, which are left alone.
    let widths: Vec<usize> =
        [first].into_iter().chain(tasks().map(|rows| epilogue.outputs(rows.len()))).collect();
    let stripes = parallel::stripes(values, width, &widths).into_iter().skip(1);
    parallel::for_each(tasks().zip(stripes), |(rows, stripe)| {
        let mut sums = vec![0.0; tokens * size];
        multiply(rows, &mut sums);
        vectorized!({
            for (out, sums) in stripe.into_iter().zip(sums.chunks_exact(size)) {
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
