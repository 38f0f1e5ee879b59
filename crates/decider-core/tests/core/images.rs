//! Decoding and resizing against Pillow, and files that are not what they claim.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use decider_core::limits::MAX_IMAGE_BYTES;
use decider_core::{Bitmap, Image, ImageError, Picture};
use proptest::prelude::*;
use serde_json::json;

use crate::{fixture, image, image_settings, lines, sha256};

fn decode(file: &[u8]) -> Result<Bitmap, ImageError> {
    Image::new(file)?.decode()
}

fn file(name: &str) -> Vec<u8> {
    fixture(&format!("images/{name}"))
}

fn files() -> Vec<(String, Vec<u8>)> {
    let names = lines("images/decoded.jsonl", 50).into_iter();
    let names = names.map(|case| case["file"].as_str().unwrap().to_owned());
    names.map(|name| (name.clone(), file(&name))).collect()
}

#[test]
fn files_decode_to_pillows_pixels() {
    for case in lines("images/decoded.jsonl", 50) {
        let name = case["file"].as_str().unwrap();
        let bitmap = image(name).decode().unwrap_or_else(|error| panic!("{name}: {error}"));
        assert_eq!(json!([bitmap.width, bitmap.height]), case["size"], "{name}");
        // A lossy file comes with its pixels, since its format lets decoders round differently.
        if let Some(rgb) = case["rgb"].as_str() {
            let expected = BASE64_STANDARD.decode(rgb).unwrap();
            let gap = expected.iter().zip(&bitmap.rgb).map(|(a, b)| a.abs_diff(*b)).max();
            assert!(matches!(gap, Some(0 | 1)), "{name} is off by {gap:?}");
        } else {
            assert_eq!(sha256(&bitmap.rgb), case["sha256"], "{name}");
        }
    }
}

#[test]
fn pictures_are_resized_to_the_references_pixels() {
    for case in lines("images/resized.jsonl", 20) {
        let settings = image_settings(case["min_pixels"].as_u64().unwrap() as usize);
        let image = Image::new(file(case["file"].as_str().unwrap()));
        let picture = image.and_then(|image| Picture::new(&image, &settings)).ok();
        let found = picture.map(|picture| (picture.grid(), sha256(&picture.bitmap().rgb))).unzip();
        assert_eq!(json!(found), json!([case["grid"], case["sha256"]]), "{case}");
    }
}

/// A file of each format whose header claims `[width, height]`.
fn claiming(size: [u16; 2]) -> [Vec<u8>; 4] {
    let patched = |name: &str, marker: &[u8], offset: usize, bytes: &[u8]| {
        let mut file = file(name);
        let at = file.windows(marker.len()).position(|window| window == marker).unwrap() + offset;
        file[at..at + bytes.len()].copy_from_slice(bytes);
        file
    };
    let [width, height] = size.map(u32::from);
    let mut png = Vec::new();
    png::Encoder::new(&mut png, width, height)
        .write_header()
        .unwrap()
        .write_chunk(png::chunk::IDAT, &[])
        .unwrap();
    let canvas = [width - 1, height - 1].map(u32::to_le_bytes);
    [
        png,
        patched(
            "grey.jpg",
            &[0xff, 0xc0],
            5,
            [size[1], size[0]].map(u16::to_be_bytes).as_flattened(),
        ),
        patched("lossy-alpha.webp", b"VP8X", 12, &[&canvas[0][..3], &canvas[1][..3]].concat()),
        patched("grey.gif", b"GIF", 6, size.map(u16::to_le_bytes).as_flattened()),
    ]
}

#[test]
fn limits_hold_exactly_and_before_decoding() {
    for file in claiming([4096, 4096]) {
        assert_eq!(Image::new(file).err(), None);
    }
    for size in [[4097, 4096], [4096, 4097], [65_535, 65_535]] {
        for file in claiming(size) {
            let message = Image::new(file).unwrap_err().to_string();
            assert!(message.contains(&format!("{} × {} pixels", size[0], size[1])), "{message}");
        }
    }
    for file in claiming([16_000, 40]) {
        let picture = Picture::new(&Image::new(file).unwrap(), &image_settings(4096));
        assert!(picture.unwrap_err().to_string().contains("200 times"));
    }
    for (extra, accepted) in [(0, true), (1, false)] {
        let mut padded = file("rgb.png");
        padded.resize(MAX_IMAGE_BYTES + extra, 0);
        assert_eq!(decode(&padded).is_ok(), accepted);
    }
}

#[test]
fn raw_pixels_are_laid_over_white() {
    let rgba = [[10, 20, 30, 255], [10, 20, 30, 0], [0, 100, 255, 51]];
    let bitmap = Image::from_rgba(1, 3, rgba.as_flattened()).unwrap().decode().unwrap();
    assert_eq!((bitmap.width, bitmap.height), (1, 3));
    // An alpha of 51 is a fifth of the colour and four fifths of 255.
    assert_eq!(bitmap.rgb, [10, 20, 30, 255, 255, 255, 204, 224, 255]);
}

#[test]
fn raw_pixels_give_the_picture_that_a_png_of_them_gives() {
    for [width, height] in [[1, 1], [20, 14], [449, 301], [6, 900], [400, 2]] {
        let byte = |at: u32| (at.wrapping_mul(2_654_435_761) >> 24) as u8;
        let rgba: Vec<u8> = (0..4 * width * height).map(byte).collect();
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, width, height);
        encoder.set_color(png::ColorType::Rgba);
        encoder.write_header().unwrap().write_image_data(&rgba).unwrap();
        let [raw, encoded] = [Image::from_rgba(width, height, rgba), Image::new(file)]
            .map(|image| Picture::new(&image.unwrap(), &image_settings(4096)).unwrap());
        assert_eq!((raw.grid(), raw.hash()), (encoded.grid(), encoded.hash()));
    }
}

#[test]
fn raw_pixels_have_the_limits_of_a_file_and_must_fill_their_size() {
    assert_eq!(Image::from_rgba(4096, 4096, vec![0; 4 * 4096 * 4096]).err(), None);
    for size in [[4097, 4096], [4096, 4097]] {
        let [png, ..] = claiming(size);
        let refusal = Image::from_rgba(size[0].into(), size[1].into(), []).unwrap_err();
        assert_eq!(refusal, Image::new(png).unwrap_err());
    }
    for (width, height, bytes, reason) in [
        (0, 5, 0, "it has 0 × 5 pixels"),
        (u32::MAX, u32::MAX, 4, "it has 4294967295 × 4294967295 pixels"),
        (2, 3, 23, "expected 24 bytes for 2 × 3 RGBA pixels, found 23"),
        (2, 3, 25, "expected 24 bytes for 2 × 3 RGBA pixels, found 25"),
    ] {
        let message = Image::from_rgba(width, height, vec![0; bytes]).unwrap_err().to_string();
        assert!(message.starts_with(reason), "{message}");
    }
}

#[test]
fn a_webp_stream_larger_than_its_canvas_or_frame_is_not_decoded() {
    // WebP stores a canvas's and a frame's sides less one, in three bytes each.
    for (name, chunk, offset) in
        [("lossy-alpha.webp", b"VP8X", 12), ("animated-lossy-alpha.webp", b"ANMF", 14)]
    {
        let mut file = file(name);
        let at = file.windows(4).position(|window| window == chunk).unwrap() + offset;
        file[at..at + 6].fill(0);
        assert!(decode(&file).err().unwrap().to_string().contains("the size that is declared"));
    }
}

#[test]
fn a_png_note_is_inflated_only_within_a_limit() {
    let turned_after = |padding: usize| {
        let text = " ".repeat(padding) + r#"tiff:Orientation="6""#;
        let mut note = png::text_metadata::ITXtChunk::new("XML:com.adobe.xmp", text);
        note.compress_text().unwrap();
        note.compressed = true;
        let mut file = Vec::new();
        let mut writer = png::Encoder::new(&mut file, 2, 1).write_header().unwrap();
        writer.write_text_chunk(&note).unwrap();
        writer.write_image_data(&[0, 255]).unwrap();
        writer.finish().unwrap();
        decode(&file).unwrap().width == 1
    };
    assert_eq!([1 << 10, 3 << 20].map(turned_after), [true, false]);
}

#[test]
fn a_file_that_is_cut_short_is_refused_unless_all_of_its_pixels_came() {
    for (name, file) in files() {
        // The pixels are sorted, since an orientation tag at the end may be lost without an error.
        let sorted = |bitmap: Bitmap| {
            let mut pixels = bitmap.rgb.as_chunks::<3>().0.to_vec();
            pixels.sort_unstable();
            pixels
        };
        let whole = sorted(decode(&file).unwrap());
        for length in (0..file.len()).filter(|length| length % 7 == 0 || *length < 64) {
            let found = decode(&file[..length]).ok().map(sorted);
            assert!(found.is_none_or(|found| found == whole), "{name} cut to {length}");
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(60))]

    #[test]
    fn a_damaged_file_is_refused_or_gives_a_whole_bitmap(
        damage in proptest::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        for (name, mut file) in files() {
            for (place, byte) in &damage {
                *place.get_mut(&mut file) = *byte;
            }
            if let Ok(bitmap) = decode(&file) {
                prop_assert_eq!(bitmap.rgb.len(), 3 * bitmap.width * bitmap.height, "{}", name);
            }
        }
    }
}
