//! `x · Wᵀ`, with the weight's rows shared out among threads.

use std::ops::Range;

use burn::backend::Flex;
use decider_simd::packed::{self, ActivationBits, Bits};
use decider_simd::parallel::{self, Stripe};
use decider_simd::{InstructionSet, vectorized};

use super::math;
use crate::dense::{self, View};
use crate::extension::{Epilogue, ON_ANOTHER_DEVICE};
use crate::{Format, Matrix, MatrixPart};

/// Weight rows that one task takes. `gemm` repacks the activations for each, so its tasks are larger.
const PACKED_ROWS: usize = 32;
const FLOAT_ROWS: usize = 256;

pub(super) fn product(
    x: &[f32],
    weight: &Matrix,
    epilogue: Epilogue,
    activations: ActivationBits,
) -> Vec<f32> {
    product_of_rows(x, weight, 0..weight.rows(), epilogue, activations)
}

/// With only the `wanted` rows of `weight`.
pub(super) fn product_of_rows(
    x: &[f32],
    weight: &Matrix,
    wanted: Range<usize>,
    epilogue: Epilogue,
    activations: ActivationBits,
) -> Vec<f32> {
    let inputs = weight.parts[0].columns;
    let (tokens, outputs) = (x.len() / inputs, epilogue.outputs(wanted.len()));
    // The parts that hold any of them, each with its tasks' rows.
    let mut parts: Vec<(&MatrixPart, Vec<Range<usize>>)> = Vec::new();
    for (first, part) in weight.placed_parts() {
        let [start, end] =
            [wanted.start, wanted.end].map(|row| row.saturating_sub(first).min(part.rows));
        let size = if part.format == Format::F32 { FLOAT_ROWS } else { PACKED_ROWS };
        let tasks =
            parallel::pieces(end - start, size).map(|rows| start + rows.start..start + rows.end);
        parts.extend((start < end).then(|| (part, tasks.collect())));
    }
    let task_rows = parts.iter().flat_map(|(_, tasks)| tasks);
    let widths: Vec<usize> = task_rows.map(|rows| epilogue.outputs(rows.len())).collect();
    let mut y = vec![0.0; tokens * outputs];
    let mut stripes = parallel::stripes(&mut y, outputs, &widths).into_iter();

    for (part, tasks) in parts {
        let words = part.words.val().try_into_primitive::<Flex>().expect(ON_ANOTHER_DEVICE);
        let tasks = tasks.into_iter().zip(&mut stripes);
        if part.format == Format::F32 {
            let weights: &[f32] = bytemuck::cast_slice(words.bytes());
            run(tasks, tokens, FLOAT_ROWS, epilogue, |rows, sums| {
                let weights =
                    View::new(&weights[rows.start * inputs..], [rows.len(), inputs], inputs);
                dense::product(
                    sums,
                    FLOAT_ROWS,
                    false,
                    View::new(x, [tokens, inputs], inputs),
                    weights.transposed(),
                );
            });
        } else {
            let bits = if part.format == Format::Q4 { Bits::Four } else { Bits::Eight };
            let weights = packed::Weights::new(words.bytes(), bits, part.shape());
            let multiplier =
                packed::multiplier_with(InstructionSet::detect(), x, weights, activations);
            run(tasks, tokens, PACKED_ROWS, epilogue, |rows, sums| {
                multiplier.multiply(rows, sums, PACKED_ROWS)
            });
        }
    }
    y
}

/// Has `multiply` fill `[tokens, stride]` sums for each task's weight rows, and stores them.
fn run<'a>(
    tasks: impl Iterator<Item = (Range<usize>, Stripe<'a>)>,
    tokens: usize,
    stride: usize,
    epilogue: Epilogue,
    multiply: impl Fn(Range<usize>, &mut [f32]) + Sync,
) {
    parallel::for_each(tasks, |(rows, stripe)| {
        let mut sums = vec![0.0; tokens * stride];
        multiply(rows, &mut sums);
        vectorized!({
            for (out, sums) in stripe.into_iter().zip(sums.chunks_exact(stride)) {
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
