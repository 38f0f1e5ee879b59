//! A decoder layer. Qwen3.5 and Llama differ only in the mixer and its options.

use burn::module::Module;
use burn::tensor::Tensor;
use decider_core::plan::CONV_HISTORY;
use decider_kernels::{AttentionCore, DeltaNetCore, Layout, Matrix, Ops, RmsNorm, Rows};

use super::Weights;
use crate::{Error, LayerType, ModelConfig};

#[derive(Module, Debug)]
pub(super) struct Layer {
    pub input_layernorm: RmsNorm,
    /// The mixer's projections that share its input, stacked.
    in_proj: Matrix,
    mixer: Mixer,
    out_proj: Matrix,
    post_attention_layernorm: RmsNorm,
    /// `[2 · intermediate, hidden]`: gate and up rows alternate.
    gate_up_proj: Matrix,
    down_proj: Matrix,
}

#[derive(Module, Debug)]
enum Mixer {
    Attention(AttentionCore),
    DeltaNet(DeltaNetCore),
}

/// The residual stream, and its norm for the branch that comes next.
pub(super) struct Stream {
    pub hidden: Tensor<2>,
    pub normed: Tensor<2>,
}

impl Layer {
    pub fn new(
        index: usize,
        config: &ModelConfig,
        weights: &mut impl Weights,
    ) -> Result<Self, Error> {
        let name = |suffix: &str| format!("layers.{index}.{suffix}");
        let (hidden, intermediate) = (config.hidden_size, config.intermediate_size);
        let (in_proj, mixer, out_proj) = match config.layer_types[index] {
            LayerType::FullAttention => attention(&name("self_attn"), config, weights)?,
            LayerType::LinearAttention => delta_net(&name("linear_attn"), config, weights)?,
        };
        Ok(Self {
            input_layernorm: weights.rms_norm(&name("input_layernorm"), hidden, config)?,
            in_proj,
            mixer,
            out_proj,
            post_attention_layernorm: weights.rms_norm(
                &name("post_attention_layernorm"),
                hidden,
                config,
            )?,
            gate_up_proj: weights
                .matrix(&name("mlp.gate_up_proj.weight"), [2 * intermediate, hidden])?,
            down_proj: weights.matrix(&name("mlp.down_proj.weight"), [hidden, intermediate])?,
        })
    }

    /// The half of the layer where tokens meet: takes all of them, gives `rows`, and returns the pool.
    pub fn mix(
        &self,
        ops: &dyn Ops,
        normed: Tensor<2>,
        pool: Tensor<2>,
        layout: &Layout,
        rows: Rows,
    ) -> (Tensor<2>, Tensor<2>) {
        let projected = ops.linear(normed.clone(), &self.in_proj);
        match &self.mixer {
            Mixer::Attention(core) => ops.attention(projected, pool, core, layout, rows),
            Mixer::DeltaNet(core) => {
                let (mixed, pool) = ops.delta_net(normed, projected, pool, core, layout);
                (if rows == Rows::Read { ops.select_reads(mixed, layout) } else { mixed }, pool)
            }
        }
    }

    /// The half that works row by row: both residual additions and the MLP, then `next_norm`.
    pub fn finish(
        &self,
        ops: &dyn Ops,
        mixed: Tensor<2>,
        hidden: Tensor<2>,
        next_norm: &RmsNorm,
    ) -> Stream {
        let Stream { hidden, normed } = self.add_mixed(ops, mixed, hidden);
        self.add_gated(ops, self.gate(ops, normed), hidden, next_norm)
    }

    pub fn add_mixed(&self, ops: &dyn Ops, mixed: Tensor<2>, hidden: Tensor<2>) -> Stream {
        let (hidden, normed) =
            ops.add_projection(mixed, &self.out_proj, hidden, &self.post_attention_layernorm);
        Stream { hidden, normed }
    }

    pub fn gate(&self, ops: &dyn Ops, normed: Tensor<2>) -> Tensor<2> {
        ops.swiglu(normed, &self.gate_up_proj)
    }

    pub fn add_gated(
        &self,
        ops: &dyn Ops,
        gated: Tensor<2>,
        hidden: Tensor<2>,
        next_norm: &RmsNorm,
    ) -> Stream {
        let (hidden, normed) = ops.add_projection(gated, &self.down_proj, hidden, next_norm);
        Stream { hidden, normed }
    }
}

fn attention(
    module: &str,
    config: &ModelConfig,
    weights: &mut impl Weights,
) -> Result<(Matrix, Mixer, Matrix), Error> {
    let (shape, hidden) = (config.attention(), config.hidden_size);
    let mut norm =
        |name: &str| weights.rms_norm(&format!("{module}.{name}"), shape.head_dim, config);
    let qk_norm =
        if config.has_qk_norm() { Some((norm("q_norm")?, norm("k_norm")?)) } else { None };
    Ok((
        weights.matrix(&format!("{module}.qkv_proj.weight"), [shape.projection_width(), hidden])?,
        Mixer::Attention(AttentionCore { qk_norm, shape }),
        weights
            .matrix(&format!("{module}.o_proj.weight"), [hidden, shape.heads * shape.head_dim])?,
    ))
}

fn delta_net(
    module: &str,
    config: &ModelConfig,
    weights: &mut impl Weights,
) -> Result<(Matrix, Mixer, Matrix), Error> {
    let (shape, hidden) = (config.delta_net(), config.hidden_size);
    let name = |suffix: &str| format!("{module}.{suffix}");
    let core = DeltaNetCore {
        conv1d: weights
            .parameter(&name("conv1d.weight"), [shape.conv_width(), CONV_HISTORY + 1])?,
        in_proj_ab: weights
            .parameter(&name("in_proj_ab.weight"), [2 * shape.value_heads, hidden])?,
        decay: weights.parameter(&name("decay"), [2, shape.value_heads])?,
        norm: weights.rms_norm(&name("norm"), shape.value_dim, config)?,
        shape,
    };
    Ok((
        weights.matrix(&name("in_proj_qkvz.weight"), [shape.projection_width(), hidden])?,
        Mixer::DeltaNet(core),
        weights.matrix(&name("out_proj.weight"), [hidden, shape.value_width()])?,
    ))
}
