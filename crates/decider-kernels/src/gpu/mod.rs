//! The WGSL kernels, and how each operation maps onto them.
//!
//! Every kernel fits WebGPU's default limits. Token counts are run-time values, so no shader is
//! compiled for a new length. No invocation may loop 65,535 times, after which lavapipe ends
//! loops in silence; attention over the longest window comes nearest, at about 49,000.

mod attention;
mod delta_net;
mod experts;
mod launch;
mod matmul;
mod tables;

use burn_cubecl::CubeBackend;
use burn_cubecl::tensor::CubeTensor;

use launch::{Launch, dims, output, primitive};

use crate::context::Context;
use crate::extension::{Epilogue, Kernels};
use crate::shader::Shader;
use crate::shader::params::{self, fours};
use crate::{
    AttentionCore, BranchNorm, DeltaNetCore, Experts, LayerNorm, Layout, Matrix, Operand,
    Pointwise, RmsNorm, Rows,
};

/// The uniforms of a norm alone, with no branch to add.
fn norm_params(width: usize, eps: f32) -> params::Norm {
    params::Norm { fours: fours(width), eps, splits: 0, branch_eps: 0.0, scale: 0.0 }
}

impl Kernels for CubeBackend {
    fn rms_norm(x: CubeTensor, norm: &RmsNorm, on: &Context) -> CubeTensor {
        let [tokens, width] = dims(&x);
        let normed = output(&x, [tokens, width], on);
        Launch::new(Shader::RmsNorm, &x).parameter(&norm.weight).tensor(&normed).run(
            [tokens, 1, 1],
            norm_params(width, norm.eps),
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
            .run([tokens, 1, 1], norm_params(width, norm.eps), on);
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
        let params = params::Pointwise {
            fours: fours(width),
            biased: steps.bias.is_some().into(),
            activation: steps.activation as u32,
            combine,
            operand_fours: fours(dims(&other)[1]),
            operand_first: fours(first),
            scale: steps.scale,
        };
        let out = output(&x, [tokens, width], on);
        let launch = Launch::new(Shader::Pointwise, &x).tensor(&bias).tensor(&other).tensor(&out);
        launch.run([tokens, 1, 1], params, on);
        out
    }

    fn clamp_columns(x: CubeTensor, bounds: CubeTensor, on: &Context) -> CubeTensor {
        let [tokens, width] = dims(&x);
        let params = params::Pointwise {
            fours: fours(width),
            biased: 0,
            activation: crate::Activation::Identity as u32,
            combine: 3,
            operand_fours: fours(width),
            operand_first: 0,
            scale: 1.0,
        };
        let out = output(&x, [tokens, width], on);
        // `x` also fills the binding of the bias, which is not read.
        let launch = Launch::new(Shader::Pointwise, &x).tensor(&x).tensor(&bounds).tensor(&out);
        launch.run([tokens, 1, 1], params, on);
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
        let splits = matmul::splits(dims(&x), weight, on);
        let partial_sums = matmul::product(&x, weight, Epilogue::Store, splits, on);
        let (sum, normed) = (output(&x, [tokens, width], on), output(&x, [tokens, width], on));
        let mut launch = Launch::new(Shader::AddRmsNorm { normed: branch.is_some() }, &residual)
            .parameter(&norm.weight)
            .tensor(&normed)
            .tensor(&partial_sums)
            .tensor(&sum);
        let mut params = params::Norm { splits: splits as u32, ..norm_params(width, norm.eps) };
        if let Some(BranchNorm { norm, scale }) = branch {
            launch = launch.parameter(&norm.weight);
            (params.branch_eps, params.scale) = (norm.eps, *scale);
        }
        launch.run([tokens, 1, 1], params, on);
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
            .buffer(&tables::of(layout, on).plan)
            .run([reads, 1, 1], params::CopyRows { fours: fours(width) }, on);
        selected
    }

    fn copy_rows(from: CubeTensor, into: CubeTensor, on: &Context) -> CubeTensor {
        let [rows, width] = dims(&from);
        Launch::new(Shader::CopyRows { reads_only: false }, &from).tensor(&into).run(
            [rows, 1, 1],
            params::CopyRows { fours: fours(width) },
            on,
        );
        into
    }
}
