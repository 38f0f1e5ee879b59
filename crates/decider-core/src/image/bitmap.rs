//! Decoded pixels.

/// An RGB image in row-major order, top row first, with three bytes a pixel.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bitmap {
    /// The width in pixels.
    pub width: usize,
    /// The height in pixels.
    pub height: usize,
    /// The red, green and blue bytes of each pixel.
    pub rgb: Vec<u8>,
}

impl Bitmap {
    /// Composites RGBA `pixels` over a white background.
    pub(super) fn over_white(
        width: usize,
        height: usize,
        pixels: impl Iterator<Item = [u8; 4]>,
    ) -> Self {
        let mut rgb = Vec::with_capacity(width * height * 3);
        for [red, green, blue, alpha] in pixels.map(|pixel| pixel.map(u32::from)) {
            let blend = |value: u32| ((value * alpha + 255 * (255 - alpha) + 127) / 255) as u8;
            rgb.extend([red, green, blue].map(blend));
        }
        Self { width, height, rgb }
    }

    /// The pixel in row `y` and column `x`.
    pub fn pixel(&self, y: usize, x: usize) -> [u8; 3] {
        self.rgb.as_chunks().0[y * self.width + x]
    }
}
