//! What the engine and the converter ask of a torso's configuration.

use decider_core::plan::Mask;
use decider_kernels::{AttentionShape, DeltaNetShape, RmsNorm, Rotary};

use super::layer::{Entry, Layer};
use crate::Error;
use crate::weights::Weights;

/// The sizes and properties of one torso, and how its modules are built. `index` numbers the
/// layers.
///
/// The defaults describe the simplest torso, in which every layer is attention with its own keys.
pub trait Family {
    /// The family's name in messages.
    fn name(&self) -> &'static str;

    /// Says what, if anything, keeps the kernels from running these sizes.
    fn check(&self) -> Result<(), String>;

    /// Which tokens attend to which.
    fn mask(&self) -> Mask;

    /// How many layers there are.
    fn layers(&self) -> usize;

    /// The sizes of a layer's attention, unless it has a [`delta_net`](Self::delta_net).
    fn attention(&self, index: usize) -> AttentionShape;

    /// Whether attention norms each query head and key head.
    fn has_qk_norm(&self) -> bool;

    /// How a layer's queries and keys turn with their position.
    fn rotary(&self, index: usize) -> Rotary;

    /// The width of a layer's MLP.
    fn mlp_width(&self, index: usize) -> usize;

    /// Builds a layer.
    fn layer(&self, index: usize, weights: &mut dyn Weights) -> Result<Box<dyn Layer>, Error>;

    /// Builds the norm that follows the last layer, if there is one.
    fn final_norm(&self, weights: &mut dyn Weights) -> Result<Option<RmsNorm>, Error>;

    /// Builds what lies between the embedding tables and the first layer, if anything does.
    fn entry(&self, _weights: &mut dyn Weights) -> Result<Option<Box<dyn Entry>>, Error> {
        Ok(None)
    }

    /// The sizes of a layer that mixes its tokens by a recurrence instead of attention.
    fn delta_net(&self, _index: usize) -> Option<DeltaNetShape> {
        None
    }

    /// How many of the first layers store keys or a state. Later layers read an earlier layer's
    /// keys.
    fn storing_layers(&self) -> usize {
        self.layers()
    }

    /// The layer whose pool a layer works on.
    fn pool_owner(&self, index: usize) -> usize {
        index
    }

    /// Floats in one row of a layer's pool: a token's key and value, or a whole recurrent state.
    fn pool_width(&self, index: usize) -> usize {
        match self.delta_net(index) {
            Some(shape) => shape.slot_size(),
            None => 2 * self.attention(index).kv_width(),
        }
    }

    /// The width of a second embedding table, which gives each layer an input of its own.
    fn per_layer_width(&self) -> Option<usize> {
        None
    }

    /// Whether the layers route tokens to experts.
    fn has_experts(&self) -> bool {
        false
    }

    /// Whether the activations stay within the range of f16, so that a GPU may use it for tiles.
    fn fits_f16(&self) -> bool {
        true
    }

    /// Whether the engine implements a vision tower for this family.
    fn can_have_tower(&self) -> bool {
        false
    }

    /// The error message for a request with an image, if the model has no vision tower.
    fn why_text_only(&self) -> &'static str {
        "this model reads text only"
    }
}
