//! Cameras store a photo as the sensor saw it, with an orientation tag that says how to turn it.

use super::Bitmap;

/// The orientation tag, 1 to 8, from EXIF or else from XMP.
pub(super) fn find(exif: Option<&[u8]>, xmp: Option<&[u8]>) -> u32 {
    exif.and_then(in_exif).or_else(|| in_xmp(&String::from_utf8_lossy(xmp?))).unwrap_or(1)
}

fn in_exif(block: &[u8]) -> Option<u32> {
    let tiff = block.strip_prefix(b"Exif\0\0").unwrap_or(block);
    // An unreadable field, such as a MakerNote, must not hide the orientation.
    let read = exif::Reader::new().continue_on_error(true).read_raw(tiff.to_vec());
    let fields = read.or_else(|error| error.distill_partial_result(drop)).ok()?;
    fields.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?.value.get_uint(0)
}

fn in_xmp(text: &str) -> Option<u32> {
    text.split("tiff:Orientation").skip(1).find_map(|after| {
        after.strip_prefix("=\"").or(after.strip_prefix('>'))?.chars().next()?.to_digit(10)
    })
}

pub(super) fn upright(stored: Bitmap, orientation: u32) -> Bitmap {
    let (transposed, bottom_up, mirrored) = match orientation {
        2 => (false, false, true),
        3 => (false, true, true),
        4 => (false, true, false),
        5 => (true, false, false),
        6 => (true, true, false),
        7 => (true, true, true),
        8 => (true, false, true),
        _ => return stored,
    };
    let (width, height) =
        if transposed { (stored.height, stored.width) } else { (stored.width, stored.height) };
    let mut rgb = Vec::with_capacity(stored.rgb.len());
    for y in 0..height {
        for x in 0..width {
            let (row, column) = if transposed { (x, y) } else { (y, x) };
            rgb.extend(stored.pixel(
                if bottom_up { stored.height - 1 - row } else { row },
                if mirrored { stored.width - 1 - column } else { column },
            ));
        }
    }
    Bitmap { width, height, rgb }
}
