//! A decoder layer. The families differ in the mixer, and in what Gemma puts around the branches.

use burn::module::Module;
use burn::tensor::Tensor;
use decider_core::plan::CONV_HISTORY;
use decider_kernels::{
    Activation, AttentionCore, DeltaNetCore, Layout, Matrix, Ops, RmsNorm, Rows,
};

use super::Weights;
use super::gemma::GemmaParts;
use crate::{Architecture, Error, LayerType, ModelConfig};

#[derive(Module, Debug)]
pub(super) struct Layer {
    pub input_layernorm: RmsNorm,
    /// The mixer's projections that share its input, stacked.
    in_proj: Matrix,
    mixer: Mixer,
    out_proj: Matrix,
    /// `pre_feedforward_layernorm` in Gemma, and `post_attention_layernorm` in the others.
    mlp_norm: RmsNorm,
    /// `[2 · intermediate, hidden]`: gate and up rows alternate.
    gate_up_proj: Matrix,
    down_proj: Matrix,
    gemma: Option<GemmaParts>,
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

impl From<(Tensor<2>, Tensor<2>)> for Stream {
    fn from((hidden, normed): (Tensor<2>, Tensor<2>)) -> Self {
        Self { hidden, normed }
    }
}

impl Layer {
    pub fn new(
        index: usize,
        config: &ModelConfig,
        weights: &mut impl Weights,
    ) -> Result<Self, Error> {
        let name = |suffix: &str| format!("layers.{index}.{suffix}");
        let (hidden, intermediate) = (config.hidden_size, config.mlp_width(index));
        let (in_proj, mixer, out_proj) = match config.layer_types[index] {
            LayerType::LinearAttention => delta_net(&name("linear_attn"), config, weights)?,
            _ => attention(&name("self_attn"), index, config, weights)?,
        };
        let is_gemma = config.architecture == Architecture::Gemma4;
        let mlp_norm =
            if is_gemma { "pre_feedforward_layernorm" } else { "post_attention_layernorm" };
        Ok(Self {
            input_layernorm: weights.rms_norm(&name("input_layernorm"), hidden, config)?,
            in_proj,
            mixer,
            out_proj,
            mlp_norm: weights.rms_norm(&name(mlp_norm), hidden, config)?,
            gate_up_proj: weights
                .matrix(&name("mlp.gate_up_proj.weight"), [2 * intermediate, hidden])?,
            down_proj: weights.matrix(&name("mlp.down_proj.weight"), [hidden, intermediate])?,
            gemma: is_gemma.then(|| GemmaParts::new(index, config, weights)).transpose()?,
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

    /// The half that works row by row: the residual additions and the MLP, then `next_norm`.
    pub fn finish(
        &self,
        ops: &dyn Ops,
        mixed: Tensor<2>,
        hidden: Tensor<2>,
        per_layer: Option<&Tensor<2>>,
        next_norm: &RmsNorm,
    ) -> Stream {
        let Stream { hidden, normed } = self.add_mixed(ops, mixed, hidden);
        self.add_gated(ops, self.gate(ops, normed), hidden, per_layer, next_norm)
    }

    pub fn add_mixed(&self, ops: &dyn Ops, mixed: Tensor<2>, hidden: Tensor<2>) -> Stream {
        let branch = self.gemma.as_ref().map(|gemma| &gemma.post_attention_layernorm);
        ops.add_projection(mixed, &self.out_proj, branch, hidden, &self.mlp_norm).into()
    }

    pub fn gate(&self, ops: &dyn Ops, normed: Tensor<2>) -> Tensor<2> {
        let activation = if self.gemma.is_some() { Activation::GeluTanh } else { Activation::Silu };
        ops.glu(normed, &self.gate_up_proj, activation)
    }

    pub fn add_gated(
        &self,
        ops: &dyn Ops,
        gated: Tensor<2>,
        hidden: Tensor<2>,
        per_layer: Option<&Tensor<2>>,
        next_norm: &RmsNorm,
    ) -> Stream {
        let Some(gemma) = &self.gemma else {
            return ops.add_projection(gated, &self.down_proj, None, hidden, next_norm).into();
        };
        let stream = gemma.add_mlp(ops, gated, &self.down_proj, hidden, next_norm);
        gemma.add_per_layer(ops, stream, per_layer, next_norm)
    }
}

fn attention(
    module: &str,
    index: usize,
    config: &ModelConfig,
    weights: &mut impl Weights,
) -> Result<(Matrix, Mixer, Matrix), Error> {
    let (shape, hidden) = (config.attention(index), config.hidden_size);
    let mut norm =
        |name: &str| weights.rms_norm(&format!("{module}.{name}"), shape.head_dim, config);
    let mut qk_norm = None;
    if config.has_qk_norm() {
        let q_norm = norm("q_norm")?;
        // A layer without keys never uses the second.
        let k_norm = if shape.has_keys { norm("k_norm")? } else { q_norm.clone() };
        qk_norm = Some((q_norm, k_norm));
    }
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
