//! Bias, activation and a second operand, a row at a time.

use burn::backend::Flex;
use burn::tensor::Tensor;

use super::{ROWS_PER_TASK, dims, floats, math, parallel, primitive, vectorized};
use crate::extension::ON_ANOTHER_DEVICE;
use crate::{Operand, Pointwise};

/// What an [`Operand`] does, without its tensor.
enum Combine {
    Plus,
    Times(usize),
    Within,
}

/// Clamps `row`. `bounds` has the minimum of each column, and then the maximum of each.
#[inline(always)]
fn clamp(row: &mut [f32], bounds: &[f32]) {
    let (least, most) = bounds.split_at(row.len());
    for ((value, &least), &most) in row.iter_mut().zip(least).zip(most) {
        // Unlike `max` and `min`, comparisons keep a NaN, which must reach the check on the logits.
        let raised = if *value < least { least } else { *value };
        *value = if raised > most { most } else { raised };
    }
}

pub(super) fn apply(values: &mut [f32], width: usize, steps: &Pointwise) {
    let flex = |x: &Tensor<2>| x.clone().try_into_primitive::<Flex>().expect(ON_ANOTHER_DEVICE);
    let other = match &steps.operand {
        Operand::None => None,
        Operand::Plus(other) => Some((flex(other), Combine::Plus)),
        Operand::Times(other, first) => Some((flex(other), Combine::Times(*first))),
        Operand::Within(bounds) => Some((flex(bounds), Combine::Within)),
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
                if let Some((other, combine)) = &other {
                    let (start, other) = (index * dims(other)[1], floats(other));
                    match combine {
                        Combine::Plus => math::add(row, &other[start..]),
                        Combine::Times(first) => math::multiply(row, &other[start + first..]),
                        Combine::Within => clamp(row, other),
                    }
                }
                math::scale(row, scale);
            }
        });
    });
}
