//! The torsos: one file for each family of base models, behind [`TorsoConfig`].
//!
//! A family's file holds its configuration, which implements [`Family`], and its layers. The
//! engine asks those traits and never which family it has, so a new torso is one more file and an
//! arm of the enum. This module is public for decider-convert alone, and may change in any release.

pub mod bert;
mod decoder;
mod family;
pub mod gemma4;
mod layer;
pub mod llama;
pub mod qwen3_5;

use std::ops::Deref;

use decider_kernels::AttentionShape;

pub use decoder::DecoderConfig;
pub use family::Family;
pub(crate) use layer::{Entry, Layer, Stage, Stream};

use crate::{Architecture, ModelConfig};

/// The configuration of one torso, with a field for what it has and none for what it lacks.
#[derive(Debug, Clone, PartialEq)]
pub enum TorsoConfig {
    Qwen3_5(qwen3_5::Config),
    Llama(llama::Config),
    Gemma4(gemma4::Config),
    Bert(bert::Config),
}

impl Deref for TorsoConfig {
    type Target = dyn Family;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Qwen3_5(config) => config,
            Self::Llama(config) => config,
            Self::Gemma4(config) => config,
            Self::Bert(config) => config,
        }
    }
}

impl ModelConfig {
    /// The torso's own configuration. It can be relied on once [`check`](Self::check) has passed.
    #[doc(hidden)]
    pub fn torso(&self) -> TorsoConfig {
        match self.architecture {
            Architecture::Qwen3_5 => TorsoConfig::Qwen3_5(qwen3_5::Config::of(self)),
            Architecture::Llama => TorsoConfig::Llama(llama::Config::of(self)),
            Architecture::Gemma4 => TorsoConfig::Gemma4(gemma4::Config::of(self)),
            Architecture::Bert => TorsoConfig::Bert(bert::Config::of(self)),
        }
    }

    /// Says what, if anything, keeps the kernels from running these sizes.
    pub fn check(&self) -> Result<(), String> {
        self.check_around_torso()?;
        self.torso().check()
    }

    /// The sizes of layer `index`, if it is softmax attention.
    pub fn attention(&self, index: usize) -> AttentionShape {
        self.torso().attention(index)
    }

    /// Whether attention norms each query head and key head.
    pub fn has_qk_norm(&self) -> bool {
        self.torso().has_qk_norm()
    }

    /// The width of the MLP of layer `index`.
    pub fn mlp_width(&self, index: usize) -> usize {
        self.torso().mlp_width(index)
    }

    /// The width of the per-layer embedding table, or 0.
    pub fn per_layer_width(&self) -> usize {
        self.torso().per_layer_width().unwrap_or(0)
    }

    /// How many of the first layers store keys or a state. Later layers read an earlier layer's
    /// keys.
    pub fn storing_layers(&self) -> usize {
        self.torso().storing_layers()
    }
}
