//! Llama: plain causal attention in every layer.

use decider_core::plan::Mask;
use decider_kernels::{AttentionShape, RmsNorm, Rotary};

use super::decoder::{DecoderConfig, DecoderLayer, Mixer};
use super::family::Family;
use super::layer::Layer;
use crate::weights::Weights;
use crate::{Error, ModelConfig};

/// The sizes of a Llama.
#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    pub decoder: DecoderConfig,
    pub num_hidden_layers: usize,
}

impl Config {
    pub(super) fn of(stored: &ModelConfig) -> Self {
        Self { decoder: DecoderConfig::of(stored), num_hidden_layers: stored.layer_types.len() }
    }
}

impl Family for Config {
    fn name(&self) -> &'static str {
        "Llama"
    }

    fn check(&self) -> Result<(), String> {
        self.decoder.check(self)
    }

    fn mask(&self) -> Mask {
        Mask::Causal
    }

    fn layers(&self) -> usize {
        self.num_hidden_layers
    }

    fn attention(&self, _: usize) -> AttentionShape {
        self.decoder.attention()
    }

    fn has_qk_norm(&self) -> bool {
        false
    }

    fn rotary(&self, _: usize) -> Rotary {
        self.decoder.rotary()
    }

    fn mlp_width(&self, _: usize) -> usize {
        self.decoder.intermediate_size
    }

    fn layer(&self, index: usize, weights: &mut dyn Weights) -> Result<Box<dyn Layer>, Error> {
        let mixer = Mixer::attention(self, &self.decoder, index, weights)?;
        let mlp_norm = "post_attention_layernorm";
        Ok(Box::new(DecoderLayer::new(&self.decoder, index, mixer, mlp_norm, weights)?))
    }

    fn final_norm(&self, weights: &mut dyn Weights) -> Result<Option<RmsNorm>, Error> {
        self.decoder.norm("norm", weights).map(Some)
    }
}
