//! BERT, as a sentence encoder: learnt positions, biases, and a layer norm after each branch.

use burn::module::Module;
use burn::tensor::Tensor;
use decider_core::plan::{Mask, Pass, TYPE_SHIFT};
use decider_kernels::{
    Activation, AttentionCore, AttentionShape, LayerNorm, Layout, Matrix, Ops, RmsNorm, Rotary,
    Rows,
};

use super::family::Family;
use super::layer::{Entry, Layer, Stage, Stream};
use crate::config::{in_blocks, within};
use crate::linear::Linear;
use crate::weights::Weights;
use crate::{Error, ModelConfig};

/// The rows of the table of positions, and of the table of token types.
pub const POSITIONS: usize = 512;
pub const TOKEN_TYPES: usize = 4;

/// The sizes of a BERT.
#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: usize,
    pub layer_norm_eps: f32,
    pub attention: AttentionShape,
}

impl Config {
    pub(super) fn of(stored: &ModelConfig) -> Self {
        let (heads, kv_heads) = (stored.num_attention_heads, stored.num_key_value_heads);
        Self {
            hidden_size: stored.hidden_size,
            intermediate_size: stored.intermediate_size,
            num_hidden_layers: stored.layer_types.len(),
            layer_norm_eps: stored.rms_norm_eps as f32,
            attention: AttentionShape::new(heads, kv_heads, stored.head_dim),
        }
    }

    fn norm(&self, module: &str, weights: &mut dyn Weights) -> Result<LayerNorm, Error> {
        weights.layer_norm(&format!("{module}.LayerNorm"), self.hidden_size, self.layer_norm_eps)
    }
}

impl Family for Config {
    fn name(&self) -> &'static str {
        "BERT"
    }

    fn check(&self) -> Result<(), String> {
        within("num_attention_heads", self.attention.heads, 48)?;
        in_blocks("hidden_size", self.hidden_size)?;
        in_blocks("intermediate_size", self.intermediate_size)?;
        if !(0.0..1.0).contains(&self.layer_norm_eps) {
            return Err(format!("layer_norm_eps {} is out of range", self.layer_norm_eps));
        }
        self.attention.check()
    }

    fn mask(&self) -> Mask {
        Mask::PrefixBidirectional
    }

    fn layers(&self) -> usize {
        self.num_hidden_layers
    }

    fn attention(&self, _: usize) -> AttentionShape {
        self.attention
    }

    fn has_qk_norm(&self) -> bool {
        false
    }

    /// BERT has no rotary embedding. A GPU cannot bind an empty table, so this gives one pair with
    /// an angle of zero.
    fn rotary(&self, _: usize) -> Rotary {
        Rotary::new(2, 1.0).proportional(0)
    }

    fn mlp_width(&self, _: usize) -> usize {
        self.intermediate_size
    }

    fn layer(&self, index: usize, weights: &mut dyn Weights) -> Result<Box<dyn Layer>, Error> {
        let name = |suffix: &str| format!("encoder.layer.{index}.{suffix}");
        let (hidden, inner, shape) = (self.hidden_size, self.intermediate_size, self.attention);
        let mut linear = |module: &str, shape| Linear::new(&name(module), shape, weights);
        Ok(Box::new(EncoderLayer {
            qkv: linear("attention.self.qkv", [shape.projection_width(), hidden])?,
            core: AttentionCore { qk_norm: None, shape },
            attention_output: linear(
                "attention.output.dense",
                [hidden, shape.heads * shape.head_dim],
            )?,
            intermediate: linear("intermediate.dense", [inner, hidden])?,
            output: linear("output.dense", [hidden, inner])?,
            attention_norm: self.norm(&name("attention.output"), weights)?,
            output_norm: self.norm(&name("output"), weights)?,
        }))
    }

    fn final_norm(&self, _: &mut dyn Weights) -> Result<Option<RmsNorm>, Error> {
        Ok(None)
    }

    fn entry(&self, weights: &mut dyn Weights) -> Result<Option<Box<dyn Entry>>, Error> {
        let mut table = |name: &str, rows: usize| {
            weights.floats(&format!("embeddings.{name}.weight"), &[rows, self.hidden_size])
        };
        Ok(Some(Box::new(Embeddings {
            position_embeddings: table("position_embeddings", POSITIONS)?,
            token_type_embeddings: table("token_type_embeddings", TOKEN_TYPES)?,
            norm: self.norm("embeddings", weights)?,
        })))
    }
}

/// `norm(word + position + type)`. [`TYPE_SHIFT`] says what the types are.
#[derive(Debug)]
struct Embeddings {
    /// `[POSITIONS, hidden]` and `[TOKEN_TYPES, hidden]`, on the host like the table of words.
    position_embeddings: Vec<f32>,
    token_type_embeddings: Vec<f32>,
    norm: LayerNorm,
}

impl Entry for Embeddings {
    fn add_on_host(&self, pass: &Pass, embedded: &mut [f32]) {
        let width = self.token_type_embeddings.len() / TOKEN_TYPES;
        let tokens = pass.tokens.iter().zip(pass.coordinates());
        for ((token, [position, ..]), row) in tokens.zip(embedded.chunks_exact_mut(width)) {
            // Real prompts stay within the table. The clamp is for token ids that a caller made up.
            let position =
                &self.position_embeddings[(position as usize).min(POSITIONS - 1) * width..];
            let kind = &self.token_type_embeddings[(token >> TYPE_SHIFT) as usize * width..];
            for ((value, position), kind) in row.iter_mut().zip(position).zip(kind) {
                *value += position + kind;
            }
        }
    }

    fn forward(
        &self,
        ops: &dyn Ops,
        _: &Pass,
        embedded: Tensor<2>,
        _: Option<Tensor<2>>,
    ) -> (Tensor<2>, Option<Tensor<2>>) {
        (ops.layer_norm(embedded, &self.norm), None)
    }
}

/// `x = norm(x + attention(x))`, then `x = norm(x + output(gelu(intermediate(x))))`.
#[derive(Module, Debug)]
struct EncoderLayer {
    qkv: Linear,
    core: AttentionCore,
    attention_output: Linear,
    attention_norm: LayerNorm,
    intermediate: Linear,
    output: Linear,
    output_norm: LayerNorm,
}

/// The norm comes after the sum, so the next branch reads the residual stream itself.
fn normed(ops: &dyn Ops, sum: Tensor<2>, norm: &LayerNorm) -> Stream {
    let hidden = ops.layer_norm(sum, norm);
    Stream { normed: hidden.clone(), hidden }
}

impl Layer for EncoderLayer {
    fn input_norm(&self) -> Option<&RmsNorm> {
        None
    }

    fn matrices(&self, stage: Stage) -> Vec<&Matrix> {
        match stage {
            Stage::Project => vec![&self.qkv.weight],
            Stage::Mix => Vec::new(),
            Stage::AddMixed => vec![&self.attention_output.weight],
            Stage::Gate => vec![&self.intermediate.weight],
            Stage::AddGated => vec![&self.output.weight],
        }
    }

    fn project(&self, ops: &dyn Ops, normed: Tensor<2>) -> Tensor<2> {
        self.qkv.forward(ops, normed, Activation::Identity)
    }

    fn mix(
        &self,
        ops: &dyn Ops,
        _: Tensor<2>,
        projected: Tensor<2>,
        pool: Tensor<2>,
        layout: &Layout,
        rows: Rows,
    ) -> (Tensor<2>, Tensor<2>) {
        ops.attention(projected, pool, &self.core, layout, rows)
    }

    fn add_mixed(&self, ops: &dyn Ops, mixed: Tensor<2>, hidden: Tensor<2>) -> Stream {
        normed(ops, self.attention_output.added_to(ops, mixed, hidden), &self.attention_norm)
    }

    fn gate(&self, ops: &dyn Ops, normed: Tensor<2>) -> Tensor<2> {
        self.intermediate.forward(ops, normed, Activation::Gelu)
    }

    fn add_gated(
        &self,
        ops: &dyn Ops,
        gated: Tensor<2>,
        hidden: Tensor<2>,
        _: Option<Tensor<2>>,
        _: Option<&RmsNorm>,
    ) -> Stream {
        normed(ops, self.output.added_to(ops, gated, hidden), &self.output_norm)
    }
}
