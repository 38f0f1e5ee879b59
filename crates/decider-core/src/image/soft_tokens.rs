//! How Gemma 4 sizes an image, as version 2's specification defines it.
//!
//! Every image is scaled, up or down, to the most whole tokens that keep its shape within a budget.

use super::{Image, ImageError, Picture};
use crate::limits::MAX_IMAGE_SIDE;

/// How a Gemma 4 model takes images.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SoftTokenSettings {
    /// The side, in pixels, of the square that becomes one token.
    pub token_side: usize,
    /// The most tokens of one image.
    pub max_soft_tokens: usize,
    /// The token before an image.
    pub boi_token_id: u32,
    /// The token that holds the place of each square.
    pub image_token_id: u32,
    /// The token after an image.
    pub eoi_token_id: u32,
}

impl SoftTokenSettings {
    /// The rows and columns of tokens for an image of `[height, width]` pixels.
    pub fn grid(&self, sides: [usize; 2]) -> [usize; 2] {
        let [height, width] = sides.map(|side| side.max(1) as f64);
        let (unit, most) = (self.token_side as f64, self.max_soft_tokens as f64);
        // The order of these operations is the specification's. At shapes such as 35:2 the last bit
        // of the product decides how many tokens there are.
        let factor = (most * unit * unit / (height * width)).sqrt();
        match [height, width].map(|side| (factor * side / unit) as usize) {
            [0, _] => [1, (width / height).min(most) as usize],
            [_, 0] => [(height / width).min(most) as usize, 1],
            grid => grid,
        }
    }

    /// How many tokens `image` will have. Turning it upright cannot change that.
    pub(crate) fn tokens(&self, image: &Image) -> Result<usize, ImageError> {
        if image.size.iter().any(|&side| side > MAX_IMAGE_SIDE) {
            return Err(ImageError(format!("one side is over {MAX_IMAGE_SIDE} pixels long")));
        }
        Ok(self.grid(image.size).iter().product())
    }

    /// `image` at the size that the model reads.
    pub fn picture(&self, image: &Image) -> Result<Picture, ImageError> {
        self.tokens(image)?;
        let bitmap = image.decode()?;
        let grid = self.grid([bitmap.height, bitmap.width]);
        let bitmap = bitmap.resized_width_first(grid.map(|count| count * self.token_side));
        Ok(Picture { has_grid_positions: false, ..Picture::of(bitmap, grid) })
    }
}
