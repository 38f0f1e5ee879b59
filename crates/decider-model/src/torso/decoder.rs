//! The pre-norm decoder layer, which Llama and Qwen3.5 use as it is and Gemma 4 builds on.

use burn::module::Module;
use burn::tensor::Tensor;
use decider_kernels::{
    Activation, AttentionCore, AttentionShape, DeltaNetCore, Layout, Matrix, Ops, RmsNorm, Rotary,
    Rows,
};

use super::family::Family;
use super::layer::{Layer, Stage, Stream};
use crate::config::{in_blocks, within};
use crate::weights::Weights;
use crate::{Error, ModelConfig};

/// The sizes that every decoder has. The heads' sizes are those of the full-attention layers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct DecoderConfig {
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_attention_heads: usize,
    pub num_key_value_heads: usize,
    pub head_dim: usize,
    /// How many columns of a head the rotary embedding turns.
    pub rotary_dim: usize,
    pub rope_theta: f64,
    pub rms_norm_eps: f64,
}

impl DecoderConfig {
    pub(super) fn of(stored: &ModelConfig) -> Self {
        Self {
            hidden_size: stored.hidden_size,
            intermediate_size: stored.intermediate_size,
            num_attention_heads: stored.num_attention_heads,
            num_key_value_heads: stored.num_key_value_heads,
            head_dim: stored.head_dim,
            rotary_dim: stored.rotary_dim,
            rope_theta: stored.rope_theta,
            rms_norm_eps: stored.rms_norm_eps,
        }
    }

    pub(super) fn attention(&self) -> AttentionShape {
        AttentionShape::new(self.num_attention_heads, self.num_key_value_heads, self.head_dim)
    }

    pub(super) fn rotary(&self) -> Rotary {
        Rotary::new(self.rotary_dim, self.rope_theta)
    }

    /// Checks these sizes, and the ones that `torso` derives from them for each layer.
    pub(super) fn check(&self, torso: &dyn Family) -> Result<(), String> {
        within("num_attention_heads", self.num_attention_heads, 48)?;
        in_blocks("hidden_size", self.hidden_size)?;
        in_blocks("intermediate_size", self.intermediate_size)?;
        for index in 0..torso.layers() {
            in_blocks("the width of an MLP", torso.mlp_width(index))?;
            torso.attention(index).check()?;
        }
        within("the rotary dimension", self.rotary_dim, self.head_dim)?;
        if !self.rotary_dim.is_multiple_of(2) {
            return Err(format!("the rotary dimension is {}, which is odd", self.rotary_dim));
        }
        if !(self.rope_theta >= 1.0 && (0.0..1.0).contains(&self.rms_norm_eps)) {
            return Err(format!(
                "rope_theta {} or rms_norm_eps {} is out of range",
                self.rope_theta, self.rms_norm_eps
            ));
        }
        Ok(())
    }

    pub(super) fn eps(&self) -> f32 {
        self.rms_norm_eps as f32
    }

    /// The norm `module`, over the hidden state.
    pub(super) fn norm(&self, module: &str, weights: &mut dyn Weights) -> Result<RmsNorm, Error> {
        weights.rms_norm(module, self.hidden_size, self.eps())
    }
}

/// The branch of a layer that mixes tokens: attention or Gated DeltaNet.
#[derive(Module, Debug)]
pub(super) struct Mixer {
    /// The projections that share the branch's input, stacked.
    pub in_proj: Matrix,
    pub core: Core,
    pub out_proj: Matrix,
}

#[derive(Module, Debug)]
pub(super) enum Core {
    Attention(AttentionCore),
    DeltaNet(DeltaNetCore),
}

impl Mixer {
    /// The attention of layer `index` of `torso`.
    pub fn attention(
        torso: &dyn Family,
        config: &DecoderConfig,
        index: usize,
        weights: &mut dyn Weights,
    ) -> Result<Self, Error> {
        let name = |suffix: &str| format!("layers.{index}.self_attn.{suffix}");
        let (shape, hidden) = (torso.attention(index), config.hidden_size);
        let mut norm = |module: &str| weights.rms_norm(&name(module), shape.head_dim, config.eps());
        let mut qk_norm = None;
        if torso.has_qk_norm() {
            let q_norm = norm("q_norm")?;
            // A layer that shares another's keys has no `k_norm`, and never uses this stand-in.
            let k_norm = if shape.has_keys { norm("k_norm")? } else { q_norm.clone() };
            qk_norm = Some((q_norm, k_norm));
        }
        Ok(Self {
            in_proj: weights
                .matrix(&name("qkv_proj.weight"), [shape.projection_width(), hidden])?,
            core: Core::Attention(AttentionCore { qk_norm, shape }),
            out_proj: weights
                .matrix(&name("o_proj.weight"), [hidden, shape.heads * shape.head_dim])?,
        })
    }
}

/// `x += mixer(norm(x))`, then `x += down(silu(gate(norm(x))) · up(norm(x)))`.
#[derive(Module, Debug)]
pub(super) struct DecoderLayer {
    pub input_layernorm: RmsNorm,
    pub mixer: Mixer,
    pub mlp_norm: RmsNorm,
    /// `[2 · intermediate, hidden]`: gate and up rows alternate.
    pub gate_up_proj: Matrix,
    pub down_proj: Matrix,
}

impl DecoderLayer {
    /// Layer `index` around `mixer`. The families differ in the name of the norm before the MLP.
    pub fn new(
        config: &DecoderConfig,
        index: usize,
        mixer: Mixer,
        mlp_norm: &str,
        weights: &mut dyn Weights,
    ) -> Result<Self, Error> {
        let name = |suffix: &str| format!("layers.{index}.{suffix}");
        let (hidden, intermediate) = (config.hidden_size, config.intermediate_size);
        Ok(Self {
            input_layernorm: config.norm(&name("input_layernorm"), weights)?,
            mixer,
            mlp_norm: config.norm(&name(mlp_norm), weights)?,
            gate_up_proj: weights
                .matrix(&name("mlp.gate_up_proj.weight"), [2 * intermediate, hidden])?,
            down_proj: weights.matrix(&name("mlp.down_proj.weight"), [hidden, intermediate])?,
        })
    }

    /// `next_norm`, or else the layer's input norm. The kernel that ends a branch always applies a
    /// norm, and when the layer runs alone nothing reads that result, so any norm will do.
    pub fn or_own<'a>(&'a self, next_norm: Option<&'a RmsNorm>) -> &'a RmsNorm {
        next_norm.unwrap_or(&self.input_layernorm)
    }
}

impl Layer for DecoderLayer {
    fn input_norm(&self) -> Option<&RmsNorm> {
        Some(&self.input_layernorm)
    }

    fn matrices(&self, stage: Stage) -> Vec<&Matrix> {
        match stage {
            Stage::Project => vec![&self.mixer.in_proj],
            Stage::Mix => Vec::new(),
            Stage::AddMixed => vec![&self.mixer.out_proj],
            Stage::Gate => vec![&self.gate_up_proj],
            Stage::AddGated => vec![&self.down_proj],
        }
    }

    fn project(&self, ops: &dyn Ops, normed: Tensor<2>) -> Tensor<2> {
        ops.linear(normed, &self.mixer.in_proj)
    }

    fn mix(
        &self,
        ops: &dyn Ops,
        normed: Tensor<2>,
        projected: Tensor<2>,
        pool: Tensor<2>,
        layout: &Layout,
        rows: Rows,
    ) -> (Tensor<2>, Tensor<2>) {
        match &self.mixer.core {
            Core::Attention(core) => ops.attention(projected, pool, core, layout, rows),
            Core::DeltaNet(core) => {
                let (mixed, pool) = ops.delta_net(normed, projected, pool, core, layout);
                (if rows == Rows::Read { ops.select_reads(mixed, layout) } else { mixed }, pool)
            }
        }
    }

    fn add_mixed(&self, ops: &dyn Ops, mixed: Tensor<2>, hidden: Tensor<2>) -> Stream {
        ops.add_projection(mixed, &self.mixer.out_proj, None, hidden, &self.mlp_norm).into()
    }

    fn gate(&self, ops: &dyn Ops, normed: Tensor<2>) -> Tensor<2> {
        ops.glu(normed, &self.gate_up_proj, Activation::Silu)
    }

    fn add_gated(
        &self,
        ops: &dyn Ops,
        gated: Tensor<2>,
        hidden: Tensor<2>,
        _: Option<Tensor<2>>,
        next_norm: Option<&RmsNorm>,
    ) -> Stream {
        ops.add_projection(gated, &self.down_proj, None, hidden, self.or_own(next_norm)).into()
    }
}
