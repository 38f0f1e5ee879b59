//! From an image to the pixels that a vision tower reads, as Pillow and the reference make them.

mod bitmap;
mod decode;
mod orientation;
mod resize;
mod soft_tokens;

use std::fmt;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::Deserialize;
use sha2::{Digest, Sha256};

pub use bitmap::Bitmap;
pub use soft_tokens::SoftTokenSettings;

use crate::limits::{IMAGE_LONG_SIDE, MAX_IMAGE_ASPECT, MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS};

/// Why a file or a block of pixels cannot be used as an image.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ImageError(String);

/// A PNG, JPEG, WebP or GIF file, or raw pixels, of a size that is within the limits. Nothing is
/// decoded or resized until the image becomes a [`Picture`].
#[derive(Clone, PartialEq, Eq)]
pub struct Image {
    bytes: Arc<[u8]>,
    layout: Layout,
    /// Width and height as stored. A file's orientation may swap them.
    size: [usize; 2],
}

/// What an image's bytes hold.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    File,
    Rgba,
}

impl Image {
    /// The file, or the pixels.
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Checks the file's size and header.
    pub fn new(file: impl Into<Arc<[u8]>>) -> Result<Self, ImageError> {
        let bytes = file.into();
        if bytes.len() > MAX_IMAGE_BYTES {
            return Err(ImageError(format!(
                "the file is over the limit of {MAX_IMAGE_BYTES} bytes"
            )));
        }
        let size = decode::size(&bytes)?;
        Ok(Self { bytes, layout: Layout::File, size })
    }

    /// From rows of sRGB pixels, top row first, with a byte each for red, green, blue and alpha.
    /// The colours are not premultiplied. The model sees what it would see in a PNG of them.
    pub fn from_rgba(
        width: u32,
        height: u32,
        rgba: impl Into<Arc<[u8]>>,
    ) -> Result<Self, ImageError> {
        let size = [width as usize, height as usize];
        check_area(size)?;
        let (bytes, expected) = (rgba.into(), 4 * size[0] * size[1]);
        if bytes.len() != expected {
            return Err(ImageError(format!(
                "expected {expected} bytes for {width} × {height} RGBA pixels, found {}",
                bytes.len()
            )));
        }
        Ok(Self { bytes, layout: Layout::Rgba, size })
    }

    /// From base64, which may be behind `data:image/…;base64,`.
    pub fn from_base64(text: &str) -> Result<Self, ImageError> {
        const LENIENT: GeneralPurposeConfig = GeneralPurposeConfig::new()
            .with_decode_allow_trailing_bits(true)
            .with_decode_padding_mode(DecodePaddingMode::Indifferent);
        let text = text.trim();
        let in_uri = text.strip_prefix("data:").and_then(|uri| uri.split_once(";base64,"));
        let file = GeneralPurpose::new(&base64::alphabet::STANDARD, LENIENT)
            .decode(in_uri.map_or(text, |(_, payload)| payload))
            .map_err(|_| {
                ImageError("expected base64 or a data URI; no address is fetched".into())
            })?;
        Self::new(file)
    }

    /// The first frame, upright, with white behind whatever is transparent.
    pub fn decode(&self) -> Result<Bitmap, ImageError> {
        let [width, height] = self.size;
        match self.layout {
            Layout::File => decode::decode(&self.bytes),
            Layout::Rgba => {
                Ok(Bitmap::over_white(width, height, self.bytes.as_chunks().0.iter().copied()))
            }
        }
    }

    /// How many tokens its [`Picture`] will have. The stored size is enough to tell: turning an
    /// image upright can swap the rows and columns of tokens, but cannot change their product.
    pub(crate) fn tokens(&self, settings: &ImageSettings) -> Result<usize, ImageError> {
        check_aspect(self.size)?;
        Ok(token_grid(shrunk(self.size), settings).iter().product())
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Image({} bytes)", self.bytes.len())
    }
}

/// How a Qwen3.5 model takes images.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub struct ImageSettings {
    /// The side, in pixels, of the square that becomes one token.
    pub token_side: usize,
    /// A picture with fewer pixels is enlarged.
    pub min_pixels: usize,
    /// The token before an image.
    pub vision_start_token_id: u32,
    /// The token that holds the place of each square.
    pub image_token_id: u32,
    /// The token after an image.
    pub vision_end_token_id: u32,
}

/// An image at the size that the model reads. Pictures with the same pixels are equal.
pub struct Picture {
    bitmap: Bitmap,
    grid: [u32; 2],
    hash: [u8; 32],
    /// Whether the torso places its tokens on their grid. Otherwise they count on like text.
    pub(crate) has_grid_positions: bool,
}

impl Picture {
    /// Decodes `image` and resizes it twice, as the reference does: down to [`IMAGE_LONG_SIDE`],
    /// and then to a whole number of tokens.
    pub fn new(image: &Image, settings: &ImageSettings) -> Result<Self, ImageError> {
        check_aspect(image.size)?;
        let bitmap = image.decode()?;
        let shrunk = shrunk([bitmap.height, bitmap.width]);
        let grid = token_grid(shrunk, settings);
        let bitmap = bitmap.resized(shrunk).resized(grid.map(|count| count * settings.token_side));
        Ok(Self::of(bitmap, grid))
    }

    fn of(bitmap: Bitmap, grid: [usize; 2]) -> Self {
        let hash = Sha256::new().chain_update(bitmap.width.to_le_bytes()).chain_update(&bitmap.rgb);
        let grid = grid.map(|count| count as u32);
        Self { hash: hash.finalize().into(), grid, bitmap, has_grid_positions: true }
    }

    /// The pixels.
    pub fn bitmap(&self) -> &Bitmap {
        &self.bitmap
    }

    /// Rows and columns of tokens.
    pub fn grid(&self) -> [u32; 2] {
        self.grid
    }

    /// How many tokens it becomes.
    pub fn tokens(&self) -> u32 {
        self.grid[0] * self.grid[1]
    }

    /// The SHA-256 of its pixels.
    pub fn hash(&self) -> [u8; 32] {
        self.hash
    }
}

impl PartialEq for Picture {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

impl Eq for Picture {}

impl fmt::Debug for Picture {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Picture({:?}, {:02x?})", self.grid, &self.hash[..4])
    }
}

/// A picture in a state.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PlacedImage {
    /// The index of its first placeholder among the state's tokens.
    pub start: u32,
    /// What those placeholders stand for.
    pub picture: Arc<Picture>,
}

fn check_area([width, height]: [usize; 2]) -> Result<(), ImageError> {
    if (1..=MAX_IMAGE_PIXELS).contains(&width.saturating_mul(height)) {
        return Ok(());
    }
    Err(ImageError(format!(
        "it has {width} × {height} pixels, and 1 to {MAX_IMAGE_PIXELS} are accepted"
    )))
}

/// Refuses an image that is too thin. Like the reference, it compares the sides after scaling down.
fn check_aspect(sides: [usize; 2]) -> Result<(), ImageError> {
    let [first, second] = shrunk(sides);
    if first.max(second) <= MAX_IMAGE_ASPECT * first.min(second) {
        return Ok(());
    }
    Err(ImageError(format!("one side is over {MAX_IMAGE_ASPECT} times as long as the other")))
}

/// `sides`, scaled down until the longer is within [`IMAGE_LONG_SIDE`].
fn shrunk(sides: [usize; 2]) -> [usize; 2] {
    let scale = (IMAGE_LONG_SIDE as f64 / sides[0].max(sides[1]) as f64).min(1.0);
    sides.map(|side| ((side as f64 * scale).round_ties_even() as usize).max(1))
}

/// The rows and columns of tokens nearest to `sides`, enlarged if they would cover under
/// `min_pixels`.
fn token_grid(sides: [usize; 2], settings: &ImageSettings) -> [usize; 2] {
    let unit = settings.token_side;
    let nearest = sides.map(|side| (side as f64 / unit as f64).round_ties_even() as usize);
    if nearest[0] * nearest[1] * unit * unit >= settings.min_pixels {
        return nearest;
    }
    let scale = (settings.min_pixels as f64 / (sides[0] * sides[1]) as f64).sqrt();
    sides.map(|side| (side as f64 * scale / unit as f64).ceil() as usize)
}
