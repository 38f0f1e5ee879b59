//! Every instruction set of this machine against exact integer arithmetic.

use super::*;

/// Packs whole-number weights with a scale of 1/2.
fn pack(levels: &[i32], bits: Bits) -> Vec<u8> {
    let mut bytes: Vec<u8> = match bits {
        Bits::Four => levels.chunks(2).map(|pair| (pair[0] & 0xf | pair[1] << 4) as u8).collect(),
        Bits::Eight => levels.iter().map(|&level| level as u8).collect(),
    };
    bytes.extend([0x00, 0x38].repeat(levels.len() / BLOCK));
    bytes
}

fn check(
    bits: Bits,
    [tokens, rows, columns]: [usize; 3],
    weight: impl Fn(usize) -> i32,
    x: impl Fn(usize) -> i32,
) {
    let levels: Vec<i32> = (0..rows * columns).map(weight).collect();
    let bytes = pack(&levels, bits);
    let inputs: Vec<f32> = (0..tokens * columns).map(|i| x(i) as f32).collect();
    let stride = rows.next_multiple_of(16);
    for isa in [InstructionSet::detect(), InstructionSet(Kind::Portable)] {
        let mut sums = vec![f32::NAN; tokens * stride];
        multiplier(isa, &inputs, Weights::new(&bytes, bits, [rows, columns])).multiply(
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
                "{isa:?} {bits:?} [{token}, {row}]: {found}, not {expected}"
            );
        }
    }
}

#[test]
fn awkward_shapes_match_integer_arithmetic() {
    let x = |i: usize| (i * 7919 % 255) as i32 - 127;
    for shape in [[1, 1, 32], [5, 17, 96], [8, 32, 64], [3, 7, 160]] {
        check(Bits::Four, shape, |i| (i * 104_729 % 251 % 16) as i32 - 8, x);
        check(Bits::Eight, shape, |i| (i * 104_729 % 257 % 256) as i32 - 128, x);
    }
}

#[test]
fn extreme_blocks_do_not_overflow() {
    for x in [127, -127] {
        for (bits, weight) in
            [(Bits::Four, -8), (Bits::Four, 7), (Bits::Eight, -128), (Bits::Eight, 127)]
        {
            check(bits, [2, 3, 64], |_| weight, |_| x);
        }
    }
}

#[test]
fn a_nan_activation_reaches_its_token_alone() {
    let bytes = pack(&[1; BLOCK], Bits::Four);
    let mut x = [1.0; 2 * BLOCK];
    x[40] = f32::NAN;
    let mut sums = [0.0; 32];
    multiplier(InstructionSet::detect(), &x, Weights::new(&bytes, Bits::Four, [1, BLOCK]))
        .multiply(0..1, &mut sums, 16);
    assert!((sums[0] - 16.0).abs() < 1e-4);
    assert!(sums[16].is_nan());
}

/// An emulator's processor may lack the extension, and the tests above would then pass without it.
#[test]
fn the_instruction_set_is_the_one_that_the_caller_expects() {
    let detected = InstructionSet::detect().name();
    match std::env::var("EXPECTED_INSTRUCTION_SET") {
        Ok(expected) => assert_eq!(detected, expected),
        Err(_) => assert!(["avx2", "neon-dotprod", "portable"].contains(&detected)),
    }
}

#[test]
#[should_panic(expected = "mid > len")]
fn a_shape_that_wraps_around_does_not_fit_its_bytes() {
    // Modulo the size of a usize, this is one block.
    Weights::new(&pack(&[1; BLOCK], Bits::Four), Bits::Four, [usize::MAX / BLOCK + 2, BLOCK]);
}
