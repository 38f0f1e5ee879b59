//! The sizes of a model as a manifest stores them, named as in the base model's `config.json`.
//!
//! One flat form serves every architecture, so it has zeros for what a torso lacks. The engine and
//! the converter work on the torso's own configuration, which [`crate::torso`] derives from it.

mod gemma;
mod gemma_vision;
mod vision;

use decider_core::{Dialect, Prompter, TokenizerError};
use decider_kernels::{BLOCK, DeltaNetShape};
use serde::{Deserialize, Serialize};

pub use gemma::Gemma4Config;
pub use gemma_vision::Gemma4VisionConfig;
pub use vision::VisionConfig;

use crate::folder::GgufOrigin;

/// The widest layer that is accepted, so that a pass of 512 tokens fits one GPU binding. No
/// supported model comes near it.
pub(crate) const MAX_WIDTH: usize = 1 << 15;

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
    /// An encoder with learnt positions, and a layer norm after each branch.
    #[serde(rename = "bert")]
    Bert,
}

/// How a layer mixes its tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LayerType {
    /// Softmax attention.
    FullAttention,
    /// Softmax attention within a sliding window.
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
    /// How many columns of a head the rotary embedding turns.
    pub rotary_dim: usize,
    pub rope_theta: f64,
    /// The epsilon of the norms. In a BERT, this holds `layer_norm_eps`.
    pub rms_norm_eps: f64,
    /// The Gated DeltaNet sizes, which are all zero in a torso without such layers.
    pub linear_attention: LinearAttentionConfig,
    /// Gemma 4's own sizes, which are all zero in any other torso.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gemma4: Gemma4Config,
    /// The vision tower, if the folder has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vision: Option<VisionConfig>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dialect: Dialect,
    /// The width of the pointer head's query and key, or 0 in a dialect without that head.
    pub pointer_dim: usize,
    /// The GGUF file that these sizes and the torso's weights were read from, in place of a base
    /// model and an adapter.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gguf: Option<GgufOrigin>,
}

impl ModelConfig {
    /// A configuration with every size 0, to be filled in.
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
            gguf: None,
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
        match &self.vision {
            Some(tower @ VisionConfig { gemma4: Some(own), .. }) => {
                prompter.with_soft_tokens(own.settings(tower))
            }
            tower => Ok(prompter.with_images(tower.as_ref().map(VisionConfig::settings))),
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

    /// Checks the vocabulary, the head and the tower. The torso's family checks the rest.
    pub(crate) fn check_around_torso(&self) -> Result<(), String> {
        within("vocab_size", self.vocab_size, 1 << 22)?;
        within("the number of layers", self.layer_types.len(), 256)?;
        self.check_parts()?;
        self.vision.map_or(Ok(()), |vision| vision.check(self.vocab_size))
    }

    /// Whether the layers, the tower and the head belong with the architecture.
    fn check_parts(&self) -> Result<(), String> {
        use Architecture::{Bert, Gemma4, Qwen3_5};
        let has = |layer| self.layer_types.contains(&layer);
        let is_gemmas_tower = self.vision.map(|tower| tower.gemma4.is_some());
        let parts = [
            ("linear attention", has(LayerType::LinearAttention), Qwen3_5),
            ("a vision tower", is_gemmas_tower == Some(false), Qwen3_5),
            ("a tower with a gemma4 section", is_gemmas_tower == Some(true), Gemma4),
            ("sliding attention", has(LayerType::SlidingAttention), Gemma4),
            ("a gemma4 section", !is_default(&self.gemma4), Gemma4),
            ("the version 2 dialect", matches!(self.dialect, Dialect::Codes { .. }), Gemma4),
            ("the dialect of sentences", self.dialect == Dialect::Sentences, Bert),
        ];
        let is_foreign = |&(_, found, owner): &_| found && owner != self.architecture;
        if let Some((part, _, owner)) = parts.into_iter().find(is_foreign) {
            return Err(format!("{part} needs the architecture {owner:?}"));
        }
        match self.dialect {
            Dialect::Sentences => Ok(()),
            _ if self.architecture == Bert => {
                Err("a BERT needs the dialect of sentences".to_owned())
            }
            Dialect::Codes { final_logit_softcapping: cap, .. } if cap.is_normal() && cap > 0.0 => {
                Ok(())
            }
            Dialect::Pointer if is_gemmas_tower == Some(true) => {
                Err("Gemma's tower needs the version 2 dialect".to_owned())
            }
            Dialect::Pointer => within("pointer_dim", self.pointer_dim, 4096),
            _ => Err("final_logit_softcapping must be above 0".to_owned()),
        }
    }
}

pub(crate) fn within(name: &str, value: usize, limit: usize) -> Result<(), String> {
    match value {
        1.. if value <= limit => Ok(()),
        _ => Err(format!("{name} is {value}; 1 to {limit} is supported")),
    }
}

/// Checks that a matrix's input is within `MAX_WIDTH` and a whole number of quantization blocks.
pub(crate) fn in_blocks(name: &str, width: usize) -> Result<(), String> {
    within(name, width, MAX_WIDTH)?;
    if width.is_multiple_of(BLOCK) {
        return Ok(());
    }
    Err(format!("{name} is {width}, which is not a multiple of {BLOCK}"))
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
