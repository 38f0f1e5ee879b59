//! The part of a tower's sizes that only Gemma 4 has.

use decider_core::SoftTokenSettings;
use decider_kernels::{AttentionShape, BLOCK};
use serde::{Deserialize, Serialize};

use super::{VisionConfig, in_blocks, within};

/// The most patches in a picture. Their activations fit one GPU binding even in the widest MLP that
/// `check` accepts.
const MAX_PATCHES: usize = 2560;

/// The sizes that only Gemma 4's vision tower has. In the enclosing [`VisionConfig`],
/// `spatial_merge_size` is the checkpoint's `pooling_kernel_size`, and `num_position_embeddings`
/// counts the positions along one axis.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names are the checkpoint's")]
#[non_exhaustive]
pub struct Gemma4VisionConfig {
    /// Whether each token's pixels are embedded at once, with no encoder, as in the 12B. The sizes
    /// of layers are then 0.
    pub unified: bool,
    pub max_soft_tokens: usize,
    /// The token whose row of the per-layer table an image's tokens get.
    pub pad_token_id: u32,
    pub rms_norm_eps: f32,
    pub head_dim: usize,
    pub num_key_value_heads: usize,
    pub rope_theta: f64,
    /// Whether each projection clamps its input and its output.
    pub use_clipped_linears: bool,
    /// Whether each column of the pooled patches is shifted and scaled.
    pub standardize: bool,
}

impl Gemma4VisionConfig {
    /// For each column of a head as a folder stores it, the checkpoint's column, or `None` for a
    /// zero that pads the head to whole blocks.
    ///
    /// The checkpoint rotates each half of a head by itself, pairing its first quarter with its
    /// second and its third with its fourth. The kernels pair a head's halves, so the middle
    /// quarters change places. Scores do not depend on the order of the columns.
    pub fn head_columns(&self) -> Vec<Option<usize>> {
        let quarter = self.head_dim / 4;
        let own = [0, 2, 1, 3].into_iter().flat_map(|at| at * quarter..(at + 1) * quarter);
        let mut columns: Vec<_> = own.map(Some).collect();
        columns.resize(self.head_dim.next_multiple_of(BLOCK), None);
        columns
    }

    /// The side, in pixels, of the patches that `tower` embeds.
    pub fn patch_side(&self, tower: &VisionConfig) -> usize {
        tower.patch_size * if self.unified { tower.spatial_merge_size } else { 1 }
    }

    /// The most patches along one side of a picture. A folder stores only that many position
    /// embeddings.
    pub fn positions(&self, tower: &VisionConfig) -> usize {
        self.max_soft_tokens * if self.unified { 1 } else { tower.spatial_merge_size }
    }

    pub(crate) fn settings(&self, tower: &VisionConfig) -> SoftTokenSettings {
        SoftTokenSettings {
            token_side: tower.patch_size * tower.spatial_merge_size,
            max_soft_tokens: self.max_soft_tokens,
            boi_token_id: tower.vision_start_token_id,
            image_token_id: tower.image_token_id,
            eoi_token_id: tower.vision_end_token_id,
        }
    }

    /// The shape of the tower's attention, with each head padded to whole blocks.
    pub(crate) fn attention(&self, tower: &VisionConfig) -> AttentionShape {
        let width = self.head_dim.next_multiple_of(BLOCK);
        let mut shape = AttentionShape::new(tower.num_heads, self.num_key_value_heads, width);
        (shape.scale, shape.norms_values) = (1.0, true);
        shape
    }

    pub(super) fn check(&self, tower: &VisionConfig, vocab_size: usize) -> Result<(), String> {
        if self.pad_token_id as usize >= vocab_size {
            return Err(format!("pad_token_id {} is beyond the vocabulary", self.pad_token_id));
        }
        within("the tower's patch_size", tower.patch_size, 16)?;
        within("pooling_kernel_size", tower.spatial_merge_size, 3)?;
        let most = MAX_PATCHES / tower.spatial_merge_size.pow(2);
        within("max_soft_tokens", self.max_soft_tokens, most)?;
        in_blocks("a patch's width", 3 * self.patch_side(tower).pow(2))?;
        within("the tower's hidden_size", tower.hidden_size, 8192)?;
        in_blocks("the tower's hidden_size", tower.hidden_size)?;
        let (found, needed) = (tower.num_position_embeddings, self.positions(tower));
        if !(needed..=1 << 20).contains(&found) {
            return Err(format!("the tower has {found} positions, and a picture needs {needed}"));
        }
        if !(self.rms_norm_eps > 0.0 && tower.image_std.iter().all(|&deviation| deviation > 0.0)) {
            return Err("the tower's rms_norm_eps and image_std must be above 0".to_owned());
        }
        if self.unified {
            return Ok(());
        }
        within("the tower's num_hidden_layers", tower.depth, 256)?;
        within("the tower's intermediate_size", tower.intermediate_size, 8192)?;
        within("the tower's num_attention_heads", tower.num_heads, 32)?;
        within("the tower's head_dim", self.head_dim, 128)?;
        within("the tower's rope_theta", self.rope_theta as usize, usize::MAX)?;
        if !self.head_dim.is_multiple_of(4) {
            return Err(format!("the tower's head_dim {} is not a multiple of 4", self.head_dim));
        }
        self.attention(tower).check()
    }
}
