//! Bias, activation and a second operand, a row at a time.

use burn::backend::Flex;
use burn::tensor::Tensor;

use super::{ROWS_PER_TASK, dims, floats, math, parallel, primitive, vectorized};
use crate::extension::ON_ANOTHER_DEVICE;
use crate::{Operand, Pointwise};

/// Clamps each column of `values`. `bounds` has a row of lower bounds, then a row of upper ones.
pub(super) fn clamp(values: &mut [f32], bounds: &[f32]) {
    let (least, most) = bounds.split_at(bounds.len() / 2);
    parallel::for_each(values.chunks_mut(ROWS_PER_TASK * least.len()), |rows| {
        vectorized!({
            for row in rows.chunks_exact_mut(least.len()) {
                for ((value, &least), &most) in row.iter_mut().zip(least).zip(most) {
                    // Unlike `max` and `min`, comparisons keep a NaN for the check on the logits.
                    let raised = if *value < least { least } else { *value };
                    *value = if raised > most { most } else { raised };
                }
            }
        });
    });
}

pub(super) fn apply(values: &mut [f32], width: usize, steps: &Pointwise) {
    let flex = |x: &Tensor<2>| x.clone().try_into_primitive::<Flex>().expect(ON_ANOTHER_DEVICE);
    let (other, first) = match &steps.operand {
        Operand::None => (None, None),
        Operand::Plus(other) => (Some(flex(other)), None),
        Operand::Times(other, first) => (Some(flex(other)), Some(*first)),
    };
    let (bias, activation, scale) = (steps.bias.map(primitive), steps.activation, steps.scale);
    let tasks = (0..).step_by(ROWS_PER_TASK).zip(values.chunks_mut(ROWS_PER_TASK * width));
    parallel::for_each(tasks, |(first_row, rows): (usize, &mut [f32])| {
        vectorized!({
            for (index, row) in (first_row..).zip(rows.chunks_exact_mut(width)) {
                if let Some(bias) = &bias {
                    math::add(row, floats(bias));
                }
                math::activate(row, activation);
                if let Some(other) = &other {
                    let other = &floats(other)[index * dims(other)[1]..];
                    match first {
                        Some(first) => math::multiply(row, &other[first..]),
                        None => math::add(row, other),
                    }
                }
                math::scale(row, scale);
            }
        });
    });
}
