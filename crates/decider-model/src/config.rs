//! The sizes of a model, named as in the base model's `config.json`.

use decider_kernels::{AttentionShape, BLOCK, DeltaNetShape};
use serde::{Deserialize, Serialize};

/// No width of a supported model comes near this. It keeps a 512-token pass within one GPU binding.
const MAX_WIDTH: usize = 1 << 15;

/// The family of the torso.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Architecture {
    /// Gated DeltaNet layers, and attention with normed queries and keys and an output gate.
    #[serde(rename = "qwen3_5")]
    Qwen3_5,
    /// Plain attention in every layer.
    #[serde(rename = "llama")]
    Llama,
}

/// How a layer mixes its tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LayerType {
    /// Softmax attention.
    FullAttention,
    /// Gated DeltaNet.
    LinearAttention,
}

/// The heads of the Gated DeltaNet layers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names are the checkpoint's")]
pub struct LinearAttentionConfig {
    pub linear_num_key_heads: usize,
    pub linear_num_value_heads: usize,
    pub linear_key_head_dim: usize,
    pub linear_value_head_dim: usize,
}

/// Everything that decides the shapes of a torso and its pointer head.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names are the checkpoint's")]
#[non_exhaustive]
pub struct ModelConfig {
    pub architecture: Architecture,
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub layer_types: Vec<LayerType>,
    pub num_attention_heads: usize,
    pub num_key_value_heads: usize,
    pub head_dim: usize,
    /// Columns of a head that carry the position.
    pub rotary_dim: usize,
    pub rope_theta: f64,
    pub rms_norm_eps: f64,
    /// All zero in a torso without such layers.
    pub linear_attention: LinearAttentionConfig,
    pub pointer_dim: usize,
}

impl ModelConfig {
    /// The sizes of the released 2B deciders: Qwen3.5-2B-Base under the v1 head.
    pub fn qwen3_5_2b() -> Self {
        use LayerType::{FullAttention, LinearAttention};
        Self {
            architecture: Architecture::Qwen3_5,
            vocab_size: 248_320,
            hidden_size: 2048,
            intermediate_size: 6144,
            layer_types: [LinearAttention, LinearAttention, LinearAttention, FullAttention]
                .repeat(6),
            num_attention_heads: 8,
            num_key_value_heads: 2,
            head_dim: 256,
            rotary_dim: 64,
            rope_theta: 1e7,
            rms_norm_eps: 1e-6,
            linear_attention: LinearAttentionConfig {
                linear_num_key_heads: 16,
                linear_num_value_heads: 16,
                linear_key_head_dim: 128,
                linear_value_head_dim: 128,
            },
            pointer_dim: 768,
        }
    }

    /// The sizes of each softmax attention layer.
    pub fn attention(&self) -> AttentionShape {
        AttentionShape {
            heads: self.num_attention_heads,
            kv_heads: self.num_key_value_heads,
            head_dim: self.head_dim,
            gated: self.architecture == Architecture::Qwen3_5,
        }
    }

    /// Whether attention norms each query head and key head.
    pub fn has_qk_norm(&self) -> bool {
        self.architecture == Architecture::Qwen3_5
    }

    /// The sizes of each Gated DeltaNet layer.
    pub fn delta_net(&self) -> DeltaNetShape {
        DeltaNetShape {
            key_heads: self.linear_attention.linear_num_key_heads,
            value_heads: self.linear_attention.linear_num_value_heads,
            key_dim: self.linear_attention.linear_key_head_dim,
            value_dim: self.linear_attention.linear_value_head_dim,
        }
    }

    /// Floats in one row of a layer's pool: a token's key and value, or a whole recurrent state.
    pub(crate) fn pool_width(&self, layer: LayerType) -> usize {
        match layer {
            LayerType::FullAttention => 2 * self.attention().kv_width(),
            LayerType::LinearAttention => self.delta_net().slot_size(),
        }
    }

    /// Says what, if anything, keeps the kernels from running these sizes.
    pub fn check(&self) -> Result<(), String> {
        let within = |name: &str, value: usize, limit: usize| match value {
            1.. if value <= limit => Ok(()),
            _ => Err(format!("{name} is {value}; 1 to {limit} is supported")),
        };
        within("vocab_size", self.vocab_size, 1 << 22)?;
        within("the number of layers", self.layer_types.len(), 256)?;
        within("num_attention_heads", self.num_attention_heads, 48)?;
        within("pointer_dim", self.pointer_dim, 4096)?;
        for (name, width) in
            [("hidden_size", self.hidden_size), ("intermediate_size", self.intermediate_size)]
        {
            within(name, width, MAX_WIDTH)?;
            if !width.is_multiple_of(BLOCK) {
                return Err(format!("{name} is {width}, which is not a multiple of {BLOCK}"));
            }
        }
        self.attention().check()?;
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
        if self.layer_types.contains(&LayerType::LinearAttention) {
            within("linear_num_value_heads", self.delta_net().value_heads, 64)?;
            self.delta_net().check()?;
        }
        Ok(())
    }
}
