//! The tower of the 12B, which has no encoder: each token's pixels go through one matrix.

use burn::tensor::{Device, Tensor};
use decider_core::Bitmap;
use decider_kernels::{Activation, LayerNorm, Operand, Ops, Pointwise};

use super::gemma4_parts::{Patcher, Projection};
use crate::linear::Linear;
use crate::model::Weights;
use crate::{Error, Gemma4VisionConfig, VisionConfig};

/// PyTorch's default epsilon, which this architecture keeps.
const LAYER_NORM_EPS: f32 = 1e-5;

#[derive(Debug)]
pub(crate) struct Embedder {
    device: Device,
    patcher: Patcher,
    patch_ln1: LayerNorm,
    patch_dense: Linear,
    patch_ln2: LayerNorm,
    pos_norm: LayerNorm,
    projection: Projection,
}

impl Embedder {
    /// `output` is the width of the torso.
    pub fn new(
        config: &VisionConfig,
        own: &Gemma4VisionConfig,
        output: usize,
        weights: &mut dyn Weights,
    ) -> Result<Self, Error> {
        let name = |suffix: &str| format!("vision_embedder.{suffix}");
        let patcher = Patcher::new(config, own, &name("pos_embedding"), weights)?;
        let (hidden, patch) = (config.hidden_size, patcher.width());
        Ok(Self {
            device: weights.device().clone(),
            patcher,
            patch_ln1: weights.layer_norm(&name("patch_ln1"), patch, LAYER_NORM_EPS)?,
            patch_dense: Linear::new(&name("patch_dense"), [hidden, patch], weights)?,
            patch_ln2: weights.layer_norm(&name("patch_ln2"), hidden, LAYER_NORM_EPS)?,
            pos_norm: weights.layer_norm(&name("pos_norm"), hidden, LAYER_NORM_EPS)?,
            projection: Projection::new([output, hidden], own.rms_norm_eps, weights)?,
        })
    }

    /// The embeddings `[tokens, output]` of a picture whose sides are whole numbers of tokens.
    pub fn encode(&self, ops: &dyn Ops, bitmap: &Bitmap) -> Tensor<2> {
        let [patches, positions] = self.patcher.cut(bitmap, &self.device);
        let x = ops.layer_norm(patches, &self.patch_ln1);
        let x = self.patch_dense.forward(ops, x, Activation::Identity);
        let placing = Pointwise { operand: Operand::Plus(positions), ..Pointwise::default() };
        let x = ops.pointwise(ops.layer_norm(x, &self.patch_ln2), &placing);
        self.projection.forward(ops, ops.layer_norm(x, &self.pos_norm))
    }
}
