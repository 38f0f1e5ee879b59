use decider_kernels::{BLOCK, Format, NotFinite};

use crate::Maker;

fn block(start: &[f32]) -> Vec<f32> {
    let mut block = start.to_vec();
    block.resize(BLOCK, 0.0);
    block
}

#[test]
fn q4_bytes_are_as_documented() {
    // The peak 4 becomes level −8, so the scale is −0.5 (0xb800); −4 would need +8 and gets 7.
    let bytes = Format::Q4.encode(&block(&[4.0, -1.0, 0.74, -4.0])).unwrap();
    assert_eq!(bytes, [&[0x28, 0x7f][..], &[0; 14], &[0x00, 0xb8]].concat());
}

#[test]
fn q8_bytes_are_as_documented() {
    // The peak 254 becomes level 127, so the scale is 2 (0x4000).
    let bytes = Format::Q8.encode(&block(&[-254.0, 6.9, 254.0])).unwrap();
    assert_eq!(bytes, [&[0x81, 3, 127][..], &[0; 29], &[0x00, 0x40]].concat());
}

#[test]
fn decoding_is_within_a_step_of_the_original() {
    let mut values = Maker::new(&burn::tensor::Device::flex()).values(7 * BLOCK, 1.0);
    values[..BLOCK].fill(0.0);
    for (format, step) in [(Format::F32, 0.0), (Format::Q8, 0.51 / 127.0), (Format::Q4, 1.01 / 8.0)]
    {
        let bytes = format.encode(&values).unwrap();
        let (packed, scales) = bytes.split_at(format.value_bytes(values.len()));
        let mut decoded = vec![f32::NAN; values.len()];
        format.decode(packed, scales, &mut decoded);
        assert!(values.iter().zip(&decoded).all(|(a, b)| (a - b).abs() <= step), "{format}");
    }
}

#[test]
fn what_cannot_be_stored_is_refused() {
    for format in Format::ALL {
        assert_eq!(format.encode(&block(&[f32::NAN])), Err(NotFinite));
    }
    assert_eq!(Format::Q8.encode(&block(&[1e8])), Err(NotFinite));
}
