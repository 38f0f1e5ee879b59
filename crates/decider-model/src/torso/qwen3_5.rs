//! Qwen3.5: Gated DeltaNet in most layers, and in the others attention with normed queries and keys
//! and a gate on its output.

use decider_core::plan::{CONV_HISTORY, Mask};
use decider_kernels::{AttentionShape, DeltaNetCore, DeltaNetShape, RmsNorm, Rotary};

use super::decoder::{Core, DecoderConfig, DecoderLayer, Mixer};
use super::family::Family;
use super::layer::Layer;
use crate::config::within;
use crate::weights::Weights;
use crate::{Error, LayerType, ModelConfig};

/// The sizes of a Qwen3.5.
#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    pub decoder: DecoderConfig,
    /// By layer: the sizes of its Gated DeltaNet, or `None` where it has attention.
    pub linear_attention: Vec<Option<DeltaNetShape>>,
    /// How many rotary pairs follow time, height and width, in a model that is shown pictures.
    pub mrope_section: Option<[usize; 3]>,
}

impl Config {
    pub(super) fn of(stored: &ModelConfig) -> Self {
        let delta_net = |&layer| (layer == LayerType::LinearAttention).then(|| stored.delta_net());
        Self {
            decoder: DecoderConfig::of(stored),
            linear_attention: stored.layer_types.iter().map(delta_net).collect(),
            mrope_section: stored.vision.map(|vision| vision.mrope_section),
        }
    }

    fn delta_net_mixer(
        &self,
        index: usize,
        shape: DeltaNetShape,
        weights: &mut dyn Weights,
    ) -> Result<Mixer, Error> {
        let name = |suffix: &str| format!("layers.{index}.linear_attn.{suffix}");
        let hidden = self.decoder.hidden_size;
        let core = DeltaNetCore {
            conv1d: weights
                .parameter(&name("conv1d.weight"), [shape.conv_width(), CONV_HISTORY + 1])?,
            in_proj_ab: weights
                .parameter(&name("in_proj_ab.weight"), [2 * shape.value_heads, hidden])?,
            decay: weights.parameter(&name("decay"), [2, shape.value_heads])?,
            norm: weights.rms_norm(&name("norm"), shape.value_dim, self.decoder.eps())?,
            shape,
        };
        Ok(Mixer {
            in_proj: weights
                .matrix(&name("in_proj_qkvz.weight"), [shape.projection_width(), hidden])?,
            core: Core::DeltaNet(core),
            out_proj: weights.matrix(&name("out_proj.weight"), [hidden, shape.value_width()])?,
        })
    }
}

impl Family for Config {
    fn name(&self) -> &'static str {
        "Qwen3.5"
    }

    fn check(&self) -> Result<(), String> {
        self.decoder.check(self)?;
        self.linear_attention.iter().flatten().try_for_each(|shape| {
            within("linear_num_value_heads", shape.value_heads, 64)?;
            shape.check()
        })
    }

    fn mask(&self) -> Mask {
        Mask::Causal
    }

    fn layers(&self) -> usize {
        self.linear_attention.len()
    }

    fn attention(&self, _: usize) -> AttentionShape {
        let mut shape = self.decoder.attention();
        shape.gated = true;
        shape
    }

    fn has_qk_norm(&self) -> bool {
        true
    }

    fn rotary(&self, _: usize) -> Rotary {
        match self.mrope_section {
            Some(sections) => self.decoder.rotary().interleaved(sections),
            None => self.decoder.rotary(),
        }
    }

    fn mlp_width(&self, _: usize) -> usize {
        self.decoder.intermediate_size
    }

    fn layer(&self, index: usize, weights: &mut dyn Weights) -> Result<Box<dyn Layer>, Error> {
        let mixer = match self.delta_net(index) {
            Some(shape) => self.delta_net_mixer(index, shape, weights)?,
            None => Mixer::attention(self, &self.decoder, index, weights)?,
        };
        let mlp_norm = "post_attention_layernorm";
        Ok(Box::new(DecoderLayer::new(&self.decoder, index, mixer, mlp_norm, weights)?))
    }

    fn final_norm(&self, weights: &mut dyn Weights) -> Result<Option<RmsNorm>, Error> {
        self.decoder.norm("norm", weights).map(Some)
    }

    fn delta_net(&self, index: usize) -> Option<DeltaNetShape> {
        self.linear_attention[index]
    }

    fn can_have_tower(&self) -> bool {
        true
    }

    fn why_text_only(&self) -> &'static str {
        "this model was converted without a vision tower, so it reads text only"
    }
}
