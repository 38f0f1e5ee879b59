//! Every instruction set of this machine against exact integer arithmetic.

use super::*;

/// Packs whole-number weights with a scale of 1/2, without going through `Format::encode`.
fn pack(levels: &[i32], format: Format) -> Vec<u8> {
    let mut bytes: Vec<u8> = match format {
        Format::Q4 => levels.chunks(2).map(|pair| (pair[0] & 0xf | pair[1] << 4) as u8).collect(),
        _ => levels.iter().map(|&level| level as u8).collect(),
    };
    bytes.extend([0x00, 0x38].repeat(levels.len() / BLOCK));
    bytes
}

fn check(
    format: Format,
    [tokens, rows, columns]: [usize; 3],
    weight: impl Fn(usize) -> i32,
    x: impl Fn(usize) -> i32,
) {
    let levels: Vec<i32> = (0..rows * columns).map(weight).collect();
    let bytes = pack(&levels, format);
    let inputs: Vec<f32> = (0..tokens * columns).map(|i| x(i) as f32).collect();
    let stride = rows.next_multiple_of(16);
    for isa in [InstructionSet::detect(), InstructionSet::Portable] {
        let mut sums = vec![f32::NAN; tokens * stride];
        multiplier(isa, &inputs, Weights::new(&bytes, format, [rows, columns])).multiply(
            0..rows,
            &mut sums,
            stride,
        );
        for (token, row) in (0..tokens).flat_map(|token| (0..rows).map(move |row| (token, row))) {
            let terms = (0..columns).map(|i| levels[row * columns + i] * x(token * columns + i));
            let expected = terms.clone().sum::<i32>() as f32 / 2.0;
            // An activation is off by up to half a level of 32,767.
            let budget = levels[row * columns..][..columns].iter().map(|w| w.abs()).sum::<i32>()
                as f32
                * 1e-3;
            let found = sums[token * stride + row];
            assert!(
                (found - expected).abs() <= budget,
                "{isa:?} {format} [{token}, {row}]: {found}, not {expected}"
            );
        }
    }
}

#[test]
fn awkward_shapes_match_integer_arithmetic() {
    let x = |i: usize| (i * 7919 % 255) as i32 - 127;
    for shape in [[1, 1, 32], [5, 17, 96], [8, 32, 64], [3, 7, 160]] {
        check(Format::Q4, shape, |i| (i * 104_729 % 251 % 16) as i32 - 8, x);
        check(Format::Q8, shape, |i| (i * 104_729 % 257 % 256) as i32 - 128, x);
    }
}

#[test]
fn extreme_blocks_do_not_overflow() {
    for x in [127, -127] {
        for (format, weight) in
            [(Format::Q4, -8), (Format::Q4, 7), (Format::Q8, -128), (Format::Q8, 127)]
        {
            check(format, [2, 3, 64], |_| weight, |_| x);
        }
    }
}

#[test]
fn a_nan_activation_reaches_its_token_alone() {
    let bytes = pack(&[1; BLOCK], Format::Q4);
    let mut x = [1.0; 2 * BLOCK];
    x[40] = f32::NAN;
    let mut sums = [0.0; 32];
    multiplier(InstructionSet::detect(), &x, Weights::new(&bytes, Format::Q4, [1, BLOCK]))
        .multiply(0..1, &mut sums, 16);
    assert!((sums[0] - 16.0).abs() < 1e-4);
    assert!(sums[16].is_nan());
}
