//! Decoded pixels.

/// Rows from the top, three bytes to a pixel.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bitmap {
    /// In pixels.
    pub width: usize,
    /// In pixels.
    pub height: usize,
    /// Red, green and blue.
    pub rgb: Vec<u8>,
}

impl Bitmap {
    /// From red, green, blue and alpha, laid over white.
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
