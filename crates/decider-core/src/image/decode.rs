//! Decoding PNG, JPEG, WebP and GIF. Where a format leaves a choice, this module chooses as Pillow
//! does.

use std::io::Cursor;

use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use super::{Bitmap, ImageError, check_area, orientation};
use crate::guard::{self, Suspect};

type Fault = Box<dyn std::error::Error>;

/// A file whose header has been read.
trait Opened {
    /// Width and height, as stored.
    fn size(&self) -> (usize, usize);

    /// The stored pixels, and their orientation.
    fn pixels(self: Box<Self>) -> Result<(Bitmap, u32), Fault>;
}

/// Width and height as stored, from the header alone.
pub(super) fn size(file: &[u8]) -> Result<[usize; 2], ImageError> {
    guarded(|| Ok(open(file)?.size().into()))
}

pub(super) fn decode(file: &[u8]) -> Result<Bitmap, ImageError> {
    let (stored, orientation) = guarded(|| {
        let opened = open(file)?;
        let declared = opened.size();
        let (stored, orientation) = opened.pixels().map_err(damaged)?;
        // The prompt was given its placeholders by the header's size.
        if (stored.width, stored.height) != declared {
            return Err(damaged("its first frame does not have the size in its header".into()));
        }
        Ok((stored, orientation))
    })?;
    Ok(orientation::upright(stored, orientation))
}

fn guarded<T>(read: impl FnOnce() -> Result<T, ImageError>) -> Result<T, ImageError> {
    guard::guarded(Suspect::Image, read).unwrap_or_else(|| Err(damaged(guard::REASON.into())))
}

fn open(file: &[u8]) -> Result<Box<dyn Opened + '_>, ImageError> {
    let opened = match file {
        [0x89, b'P', b'N', b'G', ..] => Png::open(file),
        [0xff, 0xd8, 0xff, ..] => Jpeg::open(file),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => WebP::open(file),
        [b'G', b'I', b'F', b'8', ..] => Gif::open(file),
        _ => return Err(ImageError("it is not a PNG, JPEG, WebP or GIF file".to_owned())),
    };
    let opened = opened.map_err(damaged)?;
    check_area(opened.size().into())?;
    Ok(opened)
}

fn damaged(fault: Fault) -> ImageError {
    ImageError(format!("the file cannot be decoded: {}", fault.to_string().trim()))
}

struct Png<'a>(png::Decoder<Cursor<&'a [u8]>>, (u32, u32));

impl<'a> Png<'a> {
    fn open(file: &'a [u8]) -> Result<Box<dyn Opened + 'a>, Fault> {
        let mut decoder = png::Decoder::new(Cursor::new(file));
        decoder.set_transformations(png::Transformations::EXPAND);
        decoder.set_ignore_iccp_chunk(true);
        let size = decoder.read_header_info()?.size();
        Ok(Box::new(Self(decoder, size)))
    }
}

impl Opened for Png<'_> {
    fn size(&self) -> (usize, usize) {
        (self.1.0 as usize, self.1.1 as usize)
    }

    fn pixels(self: Box<Self>) -> Result<(Bitmap, u32), Fault> {
        use png::ColorType::{Grayscale, Rgb};
        let mut reader = self.0.read_info()?;
        let mut samples = vec![0; reader.output_buffer_size().ok_or("it is too large")?];
        let frame = reader.next_frame(&mut samples)?;
        // This reads the metadata that follows the pixels. The image is usable even if that fails.
        let _ = reader.finish();
        let info = reader.info();
        let (channels, bytes) = (frame.color_type.samples(), frame.bit_depth as usize / 8);
        // The reference ignores a colour that is declared transparent, and clips 16-bit grey.
        let opaque = matches!(info.color_type, Grayscale | Rgb);
        let clipped = info.color_type == Grayscale && bytes == 2;
        let pixels = samples[..frame.buffer_size()].chunks_exact(channels * bytes).map(|pixel| {
            let sample = |channel: usize| match &pixel[channel * bytes..] {
                &[0, low, ..] if clipped => low,
                _ if clipped => 255,
                high => high[0],
            };
            let [red, green, blue] = if channels < 3 { [0; 3] } else { [0, 1, 2] }.map(sample);
            [red, green, blue, if opaque || channels == 3 { 255 } else { sample(channels - 1) }]
        });
        let exif = info.exif_metadata.as_deref().map(<[u8]>::to_vec);
        let exif = exif.or_else(|| raw_profile(&png_text(info, "Raw profile type exif")?));
        let xmp = png_text(info, "XML:com.adobe.xmp");
        Ok((
            Bitmap::over_white(frame.width as usize, frame.height as usize, pixels),
            orientation::find(exif.as_deref(), xmp.as_deref().map(str::as_bytes)),
        ))
    }
}

/// The text chunk called `keyword`. `decompress_text` comes first because it stops at 2 MiB,
/// whereas `get_text` would decompress without a limit.
fn png_text(info: &png::Info, keyword: &str) -> Option<String> {
    if let Some(note) = info.uncompressed_latin1_text.iter().find(|note| note.keyword == keyword) {
        return Some(note.text.clone());
    }
    if let Some(note) = info.compressed_latin1_text.iter().find(|note| note.keyword == keyword) {
        let mut note = note.clone();
        return note.decompress_text().and_then(|()| note.get_text()).ok();
    }
    let mut note = info.utf8_text.iter().find(|note| note.keyword == keyword)?.clone();
    note.decompress_text().and_then(|()| note.get_text()).ok()
}

/// Decodes a "raw profile", in which ImageMagick stores EXIF: three header lines, then hexadecimal.
fn raw_profile(text: &str) -> Option<Vec<u8>> {
    let digits = text.splitn(4, '\n').nth(3)?.chars().filter_map(|digit| digit.to_digit(16));
    let digits: Vec<_> = digits.collect();
    Some(digits.as_chunks().0.iter().map(|[high, low]| (16 * high + low) as u8).collect())
}

struct Jpeg<'a>(JpegDecoder<ZCursor<&'a [u8]>>, &'a [u8]);

impl<'a> Jpeg<'a> {
    fn open(file: &'a [u8]) -> Result<Box<dyn Opened + 'a>, Fault> {
        let options = DecoderOptions::default()
            .set_strict_mode(false)
            .set_max_width(usize::MAX)
            .set_max_height(usize::MAX)
            .jpeg_set_out_colorspace(ColorSpace::RGB);
        let mut decoder = JpegDecoder::new_with_options(ZCursor::new(file), options);
        decoder.decode_headers()?;
        Ok(Box::new(Self(decoder, file)))
    }

    /// Whether the markers lead to the end of the image. The decoder would fill a truncated file
    /// with grey and report no error.
    fn is_whole(&self) -> bool {
        let mut rest = self.1;
        loop {
            rest = match rest {
                [] => return false,
                [0xff, 0xd9, ..] => return true,
                // Segments are skipped by their length, since a thumbnail in one has its own end
                // marker.
                &[0xff, 0xc0..=0xcf | 0xda..=0xfe, high, low, ..] => {
                    rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default()
                }
                [_, after @ ..] => after,
            };
        }
    }
}

impl Opened for Jpeg<'_> {
    fn size(&self) -> (usize, usize) {
        self.0.info().map_or((0, 0), |info| (info.width.into(), info.height.into()))
    }

    fn pixels(mut self: Box<Self>) -> Result<(Bitmap, u32), Fault> {
        if !self.is_whole() {
            return Err("it is cut short".into());
        }
        let ((width, height), rgb) = (self.size(), self.0.decode()?);
        if rgb.len() != width * height * 3 {
            return Err("its colours cannot be made RGB".into());
        }
        let [exif, xmp] = [self.0.exif(), self.0.xmp()].map(|block| block.map(Vec::as_slice));
        Ok((Bitmap { width, height, rgb }, orientation::find(exif, xmp)))
    }
}

struct WebP<'a>(image_webp::WebPDecoder<Cursor<&'a [u8]>>, &'a [u8]);

impl<'a> WebP<'a> {
    fn open(file: &'a [u8]) -> Result<Box<dyn Opened + 'a>, Fault> {
        let mut decoder = image_webp::WebPDecoder::new(Cursor::new(file))?;
        // The limit bounds the metadata chunks, whose declared lengths cannot be trusted.
        decoder.set_memory_limit(file.len());
        Ok(Box::new(Self(decoder, file)))
    }

    /// Whether each lossy stream has the size of its canvas or frame. The decoder checks that
    /// only after decoding the stream, however large, and never in an animation with transparency.
    fn has_its_sizes(&self) -> bool {
        let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |n, &byte| n << 8 | byte as usize);
        let (canvas, mut rest) = (self.size(), self.1.get(12..).unwrap_or_default());
        // The current frame's size, and how many bytes of the file follow that frame.
        let mut frame = (canvas, usize::MAX);
        while let Some((head, body)) = rest.split_at_checked(8) {
            let after = body.get(number(&head[4..]).saturating_add(1) & !1..).unwrap_or_default();
            let expected = if rest.len() > frame.1 { frame.0 } else { canvas };
            rest = match (&head[..4], body) {
                (b"ANMF", _) if body.len() >= 16 => {
                    let size = (number(&body[6..9]) + 1, number(&body[9..12]) + 1);
                    if size.0 > canvas.0 || size.1 > canvas.1 || rest.len() > frame.1 {
                        return false;
                    }
                    frame = (size, after.len());
                    &body[16..]
                }
                (_, [_, _, _, 0x9d, 0x01, 0x2a, a, b, c, d, ..])
                    if (number(&[*a, *b]) & 0x3fff, number(&[*c, *d]) & 0x3fff) != expected =>
                {
                    return false;
                }
                _ => after,
            };
        }
        true
    }
}

impl Opened for WebP<'_> {
    fn size(&self) -> (usize, usize) {
        let (width, height) = self.0.dimensions();
        (width as usize, height as usize)
    }

    fn pixels(mut self: Box<Self>) -> Result<(Bitmap, u32), Fault> {
        if !self.has_its_sizes() {
            return Err("a frame does not have the size that is declared for it".into());
        }
        let (width, height) = self.size();
        let mut samples = vec![0; self.0.output_buffer_size().ok_or("it is too large")?];
        self.0.read_image(&mut samples)?;
        let bitmap = if self.0.has_alpha() {
            Bitmap::over_white(width, height, samples.as_chunks().0.iter().copied())
        } else {
            Bitmap { width, height, rgb: samples }
        };
        let (exif, xmp) = (self.0.exif_metadata()?, self.0.xmp_metadata()?);
        Ok((bitmap, orientation::find(exif.as_deref(), xmp.as_deref())))
    }
}

/// A GIF decoder, and the header of the first frame.
struct Gif<'a>(gif::Decoder<&'a [u8]>, gif::Frame<'static>);

impl<'a> Gif<'a> {
    fn open(file: &'a [u8]) -> Result<Box<dyn Opened + 'a>, Fault> {
        let mut decoder = gif::DecodeOptions::new().read_info(file)?;
        let frame = decoder.next_frame_info()?.ok_or("it has no frame")?.clone();
        Ok(Box::new(Self(decoder, frame)))
    }

    /// The frame's left, top, width and height.
    fn frame(&self) -> [usize; 4] {
        [self.1.left, self.1.top, self.1.width, self.1.height].map(usize::from)
    }
}

impl Opened for Gif<'_> {
    /// A frame may reach beyond the screen that the file declares.
    fn size(&self) -> (usize, usize) {
        let [left, top, width, height] = self.frame();
        ((left + width).max(self.0.width().into()), (top + height).max(self.0.height().into()))
    }

    fn pixels(mut self: Box<Self>) -> Result<(Bitmap, u32), Fault> {
        let ((width, height), [left, top, columns, rows]) = (self.size(), self.frame());
        let mut indices = vec![0; columns * rows];
        self.0.read_into_buffer(&mut indices)?;
        let (palette, transparent) = (self.0.palette()?.as_chunks().0, self.1.transparent);
        let pixels = (0..width * height).map(|at| {
            let (y, x) = ((at / width).wrapping_sub(top), (at % width).wrapping_sub(left));
            let inside = y < rows && x < columns;
            let index = if inside { indices[y * columns + x] } else { transparent.unwrap_or(0) };
            let [red, green, blue] = palette.get(usize::from(index)).copied().unwrap_or_default();
            [red, green, blue, if transparent == Some(index) { 0 } else { 255 }]
        });
        Ok((Bitmap::over_white(width, height, pixels), 1))
    }
}
