//! The sizes of a vision tower: Qwen3.5's, or with one more section, Gemma 4's.

use decider_core::ImageSettings;
use decider_core::limits::IMAGE_LONG_SIDE;
use decider_kernels::AttentionShape;
use serde::{Deserialize, Serialize};

use super::{Gemma4VisionConfig, in_blocks, within};

/// A vision tower's sizes, from the base model's `config.json` and its image processor's settings.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names are the checkpoint's")]
#[non_exhaustive]
pub struct VisionConfig {
    pub depth: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_heads: usize,
    /// The number of learnt positions. In Qwen3.5 they form a square grid.
    pub num_position_embeddings: usize,
    pub patch_size: usize,
    pub temporal_patch_size: usize,
    /// The side, in patches, of the square that becomes one token.
    pub spatial_merge_size: usize,
    pub image_mean: [f32; 3],
    pub image_std: [f32; 3],
    /// A picture with fewer pixels is enlarged.
    pub min_pixels: usize,
    pub vision_start_token_id: u32,
    pub image_token_id: u32,
    pub vision_end_token_id: u32,
    /// How many of the torso's rotary pairs follow time, height and width.
    pub mrope_section: [usize; 3],
    /// The sizes that only Gemma 4's tower has. That tower ignores `temporal_patch_size`,
    /// `min_pixels` and `mrope_section`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gemma4: Option<Gemma4VisionConfig>,
}

impl VisionConfig {
    /// The settings with which a Qwen3.5 prompt resizes and marks its images.
    pub fn settings(&self) -> ImageSettings {
        ImageSettings {
            token_side: self.patch_size * self.spatial_merge_size,
            min_pixels: self.min_pixels,
            vision_start_token_id: self.vision_start_token_id,
            image_token_id: self.image_token_id,
            vision_end_token_id: self.vision_end_token_id,
        }
    }

    /// The number of values in one patch, ordered by channel, frame, row and column.
    pub fn patch_width(&self) -> usize {
        3 * self.temporal_patch_size * self.patch_size.pow(2)
    }

    /// The width of one token's patches laid side by side, which is the merger's input.
    pub fn merged_width(&self) -> usize {
        self.hidden_size * self.spatial_merge_size.pow(2)
    }

    pub(crate) fn attention(&self) -> AttentionShape {
        AttentionShape::new(self.num_heads, self.num_heads, self.hidden_size / self.num_heads)
    }

    /// The same kind of tower with one narrow layer, for a picture of two tokens. Its heads keep
    /// their width, since that is compiled into the shaders.
    pub(crate) fn miniature(mut self) -> Self {
        (self.depth, self.intermediate_size) = (self.depth.min(1), 32);
        if let Some(own) = &mut self.gemma4 {
            (self.hidden_size, self.num_heads) = (32, 2);
            (own.num_key_value_heads, own.max_soft_tokens) = (2, 2);
        } else {
            (self.hidden_size, self.num_heads) = (self.attention().head_dim, 1);
            self.num_position_embeddings = 4;
        }
        self
    }

    pub(super) fn check(&self, vocab_size: usize) -> Result<(), String> {
        let ids = [self.vision_start_token_id, self.image_token_id, self.vision_end_token_id];
        if let Some(id) = ids.iter().find(|&&id| id as usize >= vocab_size) {
            return Err(format!("the tower's token {id} is beyond the vocabulary"));
        }
        if let Some(own) = &self.gemma4 {
            return own.check(self, vocab_size);
        }
        within("the tower's depth", self.depth, 256)?;
        within("the tower's num_heads", self.num_heads, 48)?;
        within("temporal_patch_size", self.temporal_patch_size, 4)?;
        within("spatial_merge_size", self.spatial_merge_size, 4)?;
        within("the least pixels of an image", self.min_pixels, IMAGE_LONG_SIDE.pow(2))?;
        within("num_position_embeddings", self.num_position_embeddings, 4096)?;
        within("the tower's hidden_size", self.hidden_size, 2000)?;
        within("the tower's intermediate_size", self.intermediate_size, 8192)?;
        // Smaller patches would make too many for one pass.
        if !(14..=32).contains(&self.patch_size) {
            return Err(format!("patch_size is {}; 14 to 32 is supported", self.patch_size));
        }
        in_blocks("a patch's width", self.patch_width())?;
        in_blocks("the tower's intermediate_size", self.intermediate_size)?;
        if !self.hidden_size.is_multiple_of(self.num_heads)
            || self.num_position_embeddings.isqrt().pow(2) != self.num_position_embeddings
            || !self.image_std.iter().all(|&deviation| deviation > 0.0)
        {
            return Err("the tower's heads, positions or image_std are inconsistent".to_owned());
        }
        self.attention().check()
    }
}
