//! The vision towers: from a picture's pixels to the embeddings of its tokens.

mod clipped;
mod gemma4;
mod gemma4_parts;
mod gemma4_unified;
mod qwen3_5;

use decider_core::Bitmap;
use decider_kernels::{Accelerator, DeviceError};

use super::Weights;
use crate::{Error, VisionConfig};

#[derive(Debug)]
pub(crate) enum Tower {
    Qwen3_5(qwen3_5::Tower),
    Gemma4(gemma4::Tower),
    Gemma4Unified(gemma4_unified::Embedder),
}

impl Tower {
    /// `output` is the width of the torso.
    pub fn new(
        config: &VisionConfig,
        output: usize,
        weights: &mut dyn Weights,
    ) -> Result<Self, Error> {
        Ok(match &config.gemma4 {
            None => Self::Qwen3_5(qwen3_5::Tower::new(config, output, weights)?),
            Some(own) if own.unified => {
                Self::Gemma4Unified(gemma4_unified::Embedder::new(config, own, output, weights)?)
            }
            Some(own) => Self::Gemma4(gemma4::Tower::new(config, own, output, weights)?),
        })
    }

    /// The embeddings `[tokens, output]` of a picture whose sides are whole numbers of tokens.
    pub async fn encode(&self, on: &Accelerator, bitmap: &Bitmap) -> Result<Vec<f32>, DeviceError> {
        match self {
            Self::Qwen3_5(tower) => on.compute(|| Some(tower.encode(on, bitmap))).await,
            Self::Gemma4(tower) => tower.encode(on, bitmap).await,
            Self::Gemma4Unified(embedder) => on.compute(|| Some(embedder.encode(on, bitmap))).await,
        }
    }
}
