//! `x · Wᵀ`, a part of the weight at a time.

use std::ops::Range;

use burn::backend::Flex;
use decider_simd::offload;
use decider_simd::packed::{self, ActivationBits, Bits};
use decider_simd::product::{self, Output};

use crate::dense::{self, View};
use crate::extension::{Epilogue, ON_ANOTHER_DEVICE};
use crate::{Format, Matrix};

/// Rows of an f32 weight that one task takes. They are many, as `gemm` repacks `x` for each task.
const FLOAT_ROWS: usize = 256;

pub(super) fn product(
    x: &[f32],
    weight: &Matrix,
    epilogue: Epilogue,
    activations: ActivationBits,
) -> Vec<f32> {
    product_of_rows(x, weight, 0..weight.rows(), epilogue, activations)
}

/// Like [`product`], with only the `wanted` rows of `weight`.
pub(super) fn product_of_rows(
    x: &[f32],
    weight: &Matrix,
    wanted: Range<usize>,
    epilogue: Epilogue,
    activations: ActivationBits,
) -> Vec<f32> {
    let inputs = weight.parts[0].columns;
    let (tokens, width) = (x.len() / inputs, epilogue.outputs(wanted.len()));
    let mut y = vec![0.0; tokens * width];
    for (first_row, part) in weight.placed_parts() {
        let [start, end] =
            [wanted.start, wanted.end].map(|row| row.saturating_sub(first_row).min(part.rows));
        if start >= end {
            continue;
        }
        let first = epilogue.outputs(first_row + start - wanted.start);
        let out = Output { values: &mut y, width, first, epilogue };
        let words = part.words.val().try_into_primitive::<Flex>().expect(ON_ANOTHER_DEVICE);
        let bits = match part.format {
            Format::F32 => None,
            Format::Q8 => Some(Bits::Eight),
            Format::Q4 => Some(Bits::Four),
        };
        if let Some(buffer) = &part.offloaded {
            let weights = (&**buffer, bits, part.shape());
            offload::product::run(x, weights, start..end, activations, out);
        } else if let Some(bits) = bits {
            let weights = packed::Weights::new(words.bytes(), bits, part.shape());
            product::quantized(x, weights, start..end, activations, out);
        } else if cfg!(target_arch = "wasm32") {
            // This is the CPU module's kernel, so that both wasm modules give the same bits.
            product::floats(x, bytemuck::cast_slice(words.bytes()), start..end, out);
        } else {
            let weights: &[f32] = bytemuck::cast_slice(words.bytes());
            product::in_tasks(start..end, FLOAT_ROWS, out, |rows, sums| {
                let x = View::new(x, [tokens, inputs], inputs);
                let weights =
                    View::new(&weights[rows.start * inputs..], [rows.len(), inputs], inputs);
                dense::product(sums, FLOAT_ROWS, false, x, weights.transposed());
            });
        }
    }
    y
}
