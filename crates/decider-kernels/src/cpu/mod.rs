//! The CPU kernels: threads, and SIMD chosen at run time.

mod attention;
mod delta_net;
mod experts;
mod matmul;
mod pointwise;

use burn::backend::Flex;
use burn::module::Param;
use burn::tensor::{Tensor, TensorData};
use burn_flex::FlexTensor;
use decider_simd::{math, parallel, vectorized};

use crate::context::Context;
use crate::extension::{Epilogue, Kernels, ON_ANOTHER_DEVICE};
use crate::{
    AttentionCore, BranchNorm, DeltaNetCore, Experts, LayerNorm, Layout, Matrix, Pointwise,
    RmsNorm, Rows,
};

/// Tokens that one task of a row-wise kernel takes.
const ROWS_PER_TASK: usize = 16;

fn dims(tensor: &FlexTensor) -> [usize; 2] {
    tensor.layout().shape().dims()
}

fn floats(tensor: &FlexTensor) -> &[f32] {
    tensor.as_slice().expect("the kernels' tensors are contiguous f32")
}

fn tensor(values: Vec<f32>, width: usize) -> FlexTensor {
    let rows = values.len() / width;
    FlexTensor::from_data(TensorData::new(values, [rows, width]))
}

fn primitive<const D: usize>(parameter: &Param<Tensor<D>>) -> FlexTensor {
    parameter.val().try_into_primitive::<Flex>().expect(ON_ANOTHER_DEVICE)
}

impl Kernels for Flex {
    fn rms_norm(x: FlexTensor, norm: &RmsNorm, _: &Context) -> FlexTensor {
        let (width, weight) = (dims(&x)[1], primitive(&norm.weight));
        let mut normed = floats(&x).to_vec();
        for row in normed.chunks_exact_mut(width) {
            math::rms_norm(row, floats(&weight), norm.eps);
        }
        tensor(normed, width)
    }

    fn layer_norm(x: FlexTensor, norm: &LayerNorm, _: &Context) -> FlexTensor {
        let (width, weight, bias) = (dims(&x)[1], primitive(&norm.weight), primitive(&norm.bias));
        let mut normed = floats(&x).to_vec();
        for row in normed.chunks_exact_mut(width) {
            let mean = math::sum(row) / width as f32;
            row.iter_mut().for_each(|value| *value -= mean);
            math::rms_norm(row, floats(&weight), norm.eps);
            math::add(row, floats(&bias));
        }
        tensor(normed, width)
    }

    fn linear(x: FlexTensor, weight: &Matrix, epilogue: Epilogue, on: &Context) -> FlexTensor {
        let y = matmul::product(floats(&x), weight, epilogue, on.activations);
        tensor(y, epilogue.outputs(weight.rows()))
    }

    fn pointwise(x: FlexTensor, steps: &Pointwise, _: &Context) -> FlexTensor {
        let (width, mut values) = (dims(&x)[1], floats(&x).to_vec());
        pointwise::apply(&mut values, width, steps);
        tensor(values, width)
    }

    fn clamp_columns(x: FlexTensor, bounds: FlexTensor, _: &Context) -> FlexTensor {
        let (width, mut values) = (dims(&x)[1], floats(&x).to_vec());
        pointwise::clamp(&mut values, floats(&bounds));
        tensor(values, width)
    }

    fn experts(x: FlexTensor, logits: FlexTensor, experts: &Experts, on: &Context) -> FlexTensor {
        tensor(experts::mix(floats(&x), floats(&logits), experts, on.activations), dims(&x)[1])
    }

    fn add_projection(
        x: FlexTensor,
        weight: &Matrix,
        branch: Option<&BranchNorm>,
        residual: FlexTensor,
        norm: &RmsNorm,
        on: &Context,
    ) -> (FlexTensor, FlexTensor) {
        let (width, scale) = (weight.rows(), primitive(&norm.weight));
        let branch = branch.map(|branch| (branch, primitive(&branch.norm.weight)));
        let mut sum = matmul::product(floats(&x), weight, Epilogue::Store, on.activations);
        let mut normed = vec![0.0; sum.len()];
        let size = ROWS_PER_TASK * width;
        let tasks =
            sum.chunks_mut(size).zip(normed.chunks_mut(size)).zip(floats(&residual).chunks(size));
        parallel::for_each(tasks, |((sum, normed), residual)| {
            vectorized!({
                if let Some((branch, weight)) = &branch {
                    for row in sum.chunks_exact_mut(width) {
                        math::rms_norm(row, floats(weight), branch.norm.eps);
                    }
                    math::add(sum, residual);
                    math::scale(sum, branch.scale);
                } else {
                    math::add(sum, residual);
                }
                normed.copy_from_slice(sum);
                for row in normed.chunks_exact_mut(width) {
                    math::rms_norm(row, floats(&scale), norm.eps);
                }
            });
        });
        (tensor(sum, width), tensor(normed, width))
    }

    fn attention(
        projected: FlexTensor,
        mut pool: FlexTensor,
        core: &AttentionCore,
        layout: &Layout,
        rows: Rows,
        _: &Context,
    ) -> (FlexTensor, FlexTensor) {
        let out = attention::attend(floats(&projected), pool.storage_mut(), core, layout, rows);
        (tensor(out, core.shape.heads * core.shape.head_dim), pool)
    }

    fn delta_net(
        x: FlexTensor,
        projected: FlexTensor,
        mut pool: FlexTensor,
        core: &DeltaNetCore,
        layout: &Layout,
        _: &Context,
    ) -> (FlexTensor, FlexTensor) {
        let out =
            delta_net::mix(floats(&x), floats(&projected), pool.storage_mut(), core, layout.pass);
        (tensor(out, core.shape.value_width()), pool)
    }

    fn select_reads(x: FlexTensor, layout: &Layout, _: &Context) -> FlexTensor {
        let width = dims(&x)[1];
        let rows = layout.read_rows().map(|row| &floats(&x)[row as usize * width..][..width]);
        tensor(rows.collect::<Vec<_>>().concat(), width)
    }

    fn copy_rows(from: FlexTensor, mut into: FlexTensor, _: &Context) -> FlexTensor {
        let from = floats(&from);
        into.storage_mut()[..from.len()].copy_from_slice(from);
        into
    }
}
