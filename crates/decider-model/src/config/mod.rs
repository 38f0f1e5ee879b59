//! The sizes of a model, named as in the base model's `config.json`.

mod gemma;
mod vision;

use decider_core::{Dialect, Prompter, TokenizerError};
use decider_kernels::{AttentionShape, BLOCK, DeltaNetShape, Rotary};
use serde::{Deserialize, Serialize};

pub use gemma::Gemma4Config;
pub use vision::VisionConfig;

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
    /// Sliding and full attention, and a norm at both ends of each branch.
    #[serde(rename = "gemma4")]
    Gemma4,
}

/// How a layer mixes its tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LayerType {
    /// Softmax attention.
    FullAttention,
    /// Softmax attention to the latest tokens.
    SlidingAttention,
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

/// Everything that decides the shapes of a model.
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
    /// All zero in any other torso.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gemma4: Gemma4Config,
    /// The vision tower, if the folder has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vision: Option<VisionConfig>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dialect: Dialect,
    /// 0 in a dialect without a pointer head.
    pub pointer_dim: usize,
}

impl ModelConfig {
    /// With every size 0, to be filled in.
    pub fn new(architecture: Architecture) -> Self {
        Self {
            architecture,
            vocab_size: 0,
            hidden_size: 0,
            intermediate_size: 0,
            layer_types: Vec::new(),
            num_attention_heads: 0,
            num_key_value_heads: 0,
            head_dim: 0,
            rotary_dim: 0,
            rope_theta: 0.0,
            rms_norm_eps: 0.0,
            linear_attention: LinearAttentionConfig::default(),
            gemma4: Gemma4Config::default(),
            vision: None,
            dialect: Dialect::Pointer,
            pointer_dim: 0,
        }
    }

    /// The sizes of the released 2B deciders: Qwen3.5-2B-Base under the v1 head.
    pub fn qwen3_5_2b() -> Self {
        use LayerType::{FullAttention, LinearAttention};
        Self {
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
            ..Self::new(Architecture::Qwen3_5)
        }
    }

    /// The prompter for this model, from its `tokenizer.json`.
    pub fn prompter(
        &self,
        tokenizer: &[u8],
        forced_bos: Option<&str>,
    ) -> Result<Prompter, TokenizerError> {
        let prompter = Prompter::new(tokenizer, forced_bos)?.with_dialect(self.dialect)?;
        Ok(prompter.with_images(self.vision.as_ref().map(VisionConfig::settings)))
    }

    /// The sizes of layer `index`, if it is softmax attention.
    pub fn attention(&self, index: usize) -> AttentionShape {
        if self.architecture == Architecture::Gemma4 {
            return self.gemma4.attention(self, index);
        }
        let mut shape =
            AttentionShape::new(self.num_attention_heads, self.num_key_value_heads, self.head_dim);
        shape.gated = self.architecture == Architecture::Qwen3_5;
        shape
    }

    /// Whether attention norms each query head and key head.
    pub fn has_qk_norm(&self) -> bool {
        self.architecture != Architecture::Llama
    }

    /// The width of the MLP of layer `index`.
    pub fn mlp_width(&self, index: usize) -> usize {
        let doubled = self.gemma4.use_double_wide_mlp && index >= self.storing_layers();
        self.intermediate_size * if doubled { 2 } else { 1 }
    }

    /// The width of the per-layer embedding table, or 0.
    pub fn per_layer_width(&self) -> usize {
        self.layer_types.len() * self.gemma4.hidden_size_per_layer_input
    }

    /// How many of the first layers keep keys or a state. The others only read those.
    pub fn storing_layers(&self) -> usize {
        self.layer_types.len().saturating_sub(self.gemma4.num_kv_shared_layers)
    }

    /// The layer whose pool layer `index` works on.
    pub(crate) fn pool_owner(&self, index: usize) -> usize {
        let earlier = &self.layer_types[..self.storing_layers().min(index + 1)];
        earlier.iter().rposition(|&layer| layer == self.layer_types[index]).unwrap_or(index)
    }

    pub(crate) fn rotary(&self, layer: LayerType) -> Rotary {
        let plain = Rotary::new(self.rotary_dim, self.rope_theta);
        match (self.architecture, layer) {
            (_, LayerType::SlidingAttention) => {
                Rotary::new(self.head_dim, self.gemma4.sliding_rope_theta)
            }
            (Architecture::Gemma4, _) => Rotary::new(self.gemma4.global_head_dim, self.rope_theta)
                .proportional(self.rotary_dim),
            _ => plain.interleaved(self.vision.map_or([0; 3], |vision| vision.mrope_section)),
        }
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
    pub(crate) fn pool_width(&self, index: usize) -> usize {
        match self.layer_types[index] {
            LayerType::LinearAttention => self.delta_net().slot_size(),
            _ => 2 * self.attention(index).kv_width(),
        }
    }

    /// Says what, if anything, keeps the kernels from running these sizes.
    pub fn check(&self) -> Result<(), String> {
        within("vocab_size", self.vocab_size, 1 << 22)?;
        within("the number of layers", self.layer_types.len(), 256)?;
        within("num_attention_heads", self.num_attention_heads, 48)?;
        in_blocks("hidden_size", self.hidden_size)?;
        in_blocks("intermediate_size", self.intermediate_size)?;
        self.check_parts()?;
        let mut full_head_dim = self.head_dim;
        if self.architecture == Architecture::Gemma4 {
            self.gemma4.check(self)?;
            full_head_dim = self.gemma4.global_head_dim;
        }
        for index in 0..self.layer_types.len() {
            in_blocks("the width of an MLP", self.mlp_width(index))?;
            self.attention(index).check()?;
        }
        within("the rotary dimension", self.rotary_dim, full_head_dim)?;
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
        self.vision.map_or(Ok(()), |vision| vision.check(self.vocab_size))
    }

    /// Whether the layers, the tower and the head belong with the architecture.
    fn check_parts(&self) -> Result<(), String> {
        use Architecture::{Gemma4, Qwen3_5};
        let has = |layer| self.layer_types.contains(&layer);
        let parts = [
            ("linear attention", has(LayerType::LinearAttention), Qwen3_5),
            ("a vision tower", self.vision.is_some(), Qwen3_5),
            ("sliding attention", has(LayerType::SlidingAttention), Gemma4),
            ("a gemma4 section", !is_default(&self.gemma4), Gemma4),
            ("the version 2 dialect", self.dialect != Dialect::Pointer, Gemma4),
        ];
        let is_foreign = |&(_, found, owner): &_| found && owner != self.architecture;
        if let Some((part, _, owner)) = parts.into_iter().find(is_foreign) {
            return Err(format!("{part} needs the architecture {owner:?}"));
        }
        match self.dialect {
            Dialect::Codes { final_logit_softcapping: cap, .. } if cap.is_normal() && cap > 0.0 => {
                Ok(())
            }
            Dialect::Pointer => within("pointer_dim", self.pointer_dim, 4096),
            _ => Err("final_logit_softcapping must be above 0".to_owned()),
        }
    }
}

fn within(name: &str, value: usize, limit: usize) -> Result<(), String> {
    match value {
        1.. if value <= limit => Ok(()),
        _ => Err(format!("{name} is {value}; 1 to {limit} is supported")),
    }
}

/// Checks the width of a matrix's input.
fn in_blocks(name: &str, width: usize) -> Result<(), String> {
    within(name, width, MAX_WIDTH)?;
    if width.is_multiple_of(BLOCK) {
        return Ok(());
    }
    Err(format!("{name} is {width}, which is not a multiple of {BLOCK}"))
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
