//! From an image file to the pixels that a vision tower reads, as Pillow and the reference make them.

mod bitmap;
mod decode;
mod orientation;
mod resize;

use std::fmt;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde::Deserialize;
use sha2::{Digest, Sha256};

pub use bitmap::Bitmap;

use crate::limits::{IMAGE_LONG_SIDE, MAX_IMAGE_ASPECT, MAX_IMAGE_BYTES};

/// Why a file cannot be used as an image.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ImageError(String);

/// A PNG, JPEG, WebP or GIF file whose header is within the limits. Its pixels are not decoded yet.
#[derive(Clone, PartialEq, Eq)]
pub struct Image(Arc<[u8]>);

impl Image {
    /// Checks the file's size and header.
    pub fn new(file: impl Into<Arc<[u8]>>) -> Result<Self, ImageError> {
        let file = file.into();
        if file.len() > MAX_IMAGE_BYTES {
            return Err(ImageError(format!(
                "the file is over the limit of {MAX_IMAGE_BYTES} bytes"
            )));
        }
        let [first, second] = shrunk(decode::size(&file)?);
        if first.max(second) > MAX_IMAGE_ASPECT * first.min(second) {
            let reason = format!("one side is over {MAX_IMAGE_ASPECT} times as long as the other");
            return Err(ImageError(reason));
        }
        Ok(Self(file))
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
        decode::decode(&self.0)
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Image({} bytes)", self.0.len())
    }
}

/// How one model takes images.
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
}

impl Picture {
    /// The reference resizes twice: down to its long side, then to whole tokens.
    pub fn new(image: &Image, settings: &ImageSettings) -> Result<Self, ImageError> {
        let bitmap = image.decode()?;
        let shrunk = shrunk([bitmap.height, bitmap.width]);
        let grid = token_grid(shrunk, settings);
        let bitmap = bitmap.resized(shrunk).resized(grid.map(|count| count * settings.token_side));
        let hash = Sha256::new().chain_update(bitmap.width.to_le_bytes()).chain_update(&bitmap.rgb);
        Ok(Self { hash: hash.finalize().into(), grid: grid.map(|count| count as u32), bitmap })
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

/// `sides`, scaled down until the longer is within [`IMAGE_LONG_SIDE`].
fn shrunk(sides: [usize; 2]) -> [usize; 2] {
    let scale = (IMAGE_LONG_SIDE as f64 / sides[0].max(sides[1]) as f64).min(1.0);
    sides.map(|side| ((side as f64 * scale).round_ties_even() as usize).max(1))
}

/// The nearest whole tokens to `sides`, or if those have too few pixels, the next that have enough.
fn token_grid(sides: [usize; 2], settings: &ImageSettings) -> [usize; 2] {
    let unit = settings.token_side;
    let nearest = sides.map(|side| (side as f64 / unit as f64).round_ties_even() as usize);
    if nearest[0] * nearest[1] * unit * unit >= settings.min_pixels {
        return nearest;
    }
    let scale = (settings.min_pixels as f64 / (sides[0] * sides[1]) as f64).sqrt();
    sides.map(|side| (side as f64 * scale / unit as f64).ceil() as usize)
}
