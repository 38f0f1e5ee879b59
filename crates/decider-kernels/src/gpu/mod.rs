//! The WGSL kernels, and how each operation maps onto them.
//!
//! Every kernel fits WebGPU's default limits. Token counts are run-time values, so no shader is
//! compiled for a new length. No invocation may loop 65,535 times, after which lavapipe ends
//! loops in silence; attention over the longest window comes nearest, at about 49,000.

mod attention;
mod buffers;
mod delta_net;
mod experts;
mod launch;
mod matmul;
mod recorder;
mod shader;
mod tables;
mod timer;

use burn::backend::DispatchDevice;
use burn::tensor::Device;
use burn_cubecl::CubeBackend;
use burn_cubecl::tensor::CubeTensor;

use launch::{Launch, dims, output, primitive};
pub(crate) use recorder::Recorder;
use shader::Shader;
pub(crate) use tables::Tables;

use crate::context::Context;
use crate::extension::{Epilogue, Kernels};
use crate::{
    AttentionCore, BranchNorm, DeltaNetCore, Experts, LayerNorm, Layout, Matrix, Operand,
    Pointwise, RmsNorm, Rows,
};

/// Runs `allocate` outside the pool of activations: its tensors get buffers of their exact size,
/// which go back to the driver when they are dropped.
pub(crate) fn long_lived<T: Send>(device: &Device, allocate: impl FnOnce() -> T + Send) -> T {
    match device.as_dispatch() {
        DispatchDevice::Cube(device) => {
            device.client().memory_dedicated_allocation((), |()| allocate())
        }
        _ => allocate(),
    }
}

/// Waits for all issued work.
pub(crate) async fn finish(device: &Device) -> Result<(), String> {
    match device.as_dispatch() {
        DispatchDevice::Cube(device) => {
            device.client().sync().await.map_err(|error| error.to_string())
        }
        _ => Ok(()),
    }
}

impl Kernels for CubeBackend {
    fn rms_norm(x: CubeTensor, norm: &RmsNorm, on: &Context) -> CubeTensor {
        let [tokens, width] = dims(&x);
        let normed = output(&x, [tokens, width], on);
        Launch::new(Shader::RmsNorm, &x).parameter(&norm.weight).tensor(&normed).run(
            [tokens, 1, 1],
            &[width / 4, norm.eps.to_bits() as usize],
            on,
        );
        normed
    }

    fn layer_norm(x: CubeTensor, norm: &LayerNorm, on: &Context) -> CubeTensor {
        let [tokens, width] = dims(&x);
        let normed = output(&x, [tokens, width], on);
        Launch::new(Shader::LayerNorm, &x)
            .parameter(&norm.weight)
            .tensor(&normed)
            .parameter(&norm.bias)
            .run([tokens, 1, 1], &[width / 4, norm.eps.to_bits() as usize], on);
        normed
    }

    fn linear(x: CubeTensor, weight: &Matrix, epilogue: Epilogue, on: &Context) -> CubeTensor {
        matmul::product(&x, weight, epilogue, 1, on)
    }

    fn pointwise(x: CubeTensor, steps: &Pointwise, on: &Context) -> CubeTensor {
        let [tokens, width] = dims(&x);
        let (combine, other, first) = match &steps.operand {
            Operand::None => (0, x.clone(), 0),
            Operand::Plus(other) => (1, primitive(other.clone()), 0),
            Operand::Times(other, first) => (2, primitive(other.clone()), *first),
        };
        let bias = steps.bias.map_or(x.clone(), |bias| primitive(bias.val()));
        let uniforms = [
            width / 4,
            usize::from(steps.bias.is_some()),
            steps.activation as usize,
            combine,
            dims(&other)[1] / 4,
            first / 4,
            steps.scale.to_bits() as usize,
        ];
        let out = output(&x, [tokens, width], on);
        let launch = Launch::new(Shader::Pointwise, &x).tensor(&bias).tensor(&other).tensor(&out);
        launch.run([tokens, 1, 1], &uniforms, on);
        out
    }

    fn experts(x: CubeTensor, logits: CubeTensor, experts: &Experts, on: &Context) -> CubeTensor {
        experts::mix(&x, &logits, experts, on)
    }

    fn add_projection(
        x: CubeTensor,
        weight: &Matrix,
        branch: Option<&BranchNorm>,
        residual: CubeTensor,
        norm: &RmsNorm,
        on: &Context,
    ) -> (CubeTensor, CubeTensor) {
        let [tokens, width] = dims(&residual);
        let splits = matmul::splits(dims(&x), width);
        let partial_sums = matmul::product(&x, weight, Epilogue::Store, splits, on);
        let (sum, normed) = (output(&x, [tokens, width], on), output(&x, [tokens, width], on));
        let mut launch = Launch::new(Shader::AddRmsNorm { normed: branch.is_some() }, &residual)
            .parameter(&norm.weight)
            .tensor(&normed)
            .tensor(&partial_sums)
            .tensor(&sum);
        let mut uniforms = vec![width / 4, norm.eps.to_bits() as usize, splits];
        if let Some(BranchNorm { norm, scale }) = branch {
            launch = launch.parameter(&norm.weight);
            uniforms.extend([norm.eps, *scale].map(|value| value.to_bits() as usize));
        }
        launch.run([tokens, 1, 1], &uniforms, on);
        (sum, normed)
    }

    fn attention(
        projected: CubeTensor,
        pool: CubeTensor,
        core: &AttentionCore,
        layout: &Layout,
        rows: Rows,
        on: &Context,
    ) -> (CubeTensor, CubeTensor) {
        (attention::attend(&projected, &pool, core, layout, rows, on), pool)
    }

    fn delta_net(
        x: CubeTensor,
        projected: CubeTensor,
        pool: CubeTensor,
        core: &DeltaNetCore,
        layout: &Layout,
        on: &Context,
    ) -> (CubeTensor, CubeTensor) {
        (delta_net::mix(&x, &projected, &pool, core, layout, on), pool)
    }

    fn select_reads(x: CubeTensor, layout: &Layout, on: &Context) -> CubeTensor {
        let [reads, width] = [layout.count(Rows::Read), dims(&x)[1]];
        let selected = output(&x, [reads, width], on);
        Launch::new(Shader::CopyRows { reads_only: true }, &x)
            .tensor(&selected)
            .buffer(&Tables::of(layout, on).plan)
            .run([reads, 1, 1], &[width / 4], on);
        selected
    }

    fn copy_rows(from: CubeTensor, into: CubeTensor, on: &Context) -> CubeTensor {
        let [rows, width] = dims(&from);
        Launch::new(Shader::CopyRows { reads_only: false }, &from).tensor(&into).run(
            [rows, 1, 1],
            &[width / 4],
            on,
        );
        into
    }
}
