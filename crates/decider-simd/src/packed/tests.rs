//! Every instruction set of this machine against exact integer arithmetic.

use super::*;

const KERNELS: [(Bits, ActivationBits); 3] = [
    (Bits::Four, ActivationBits::Eight),
    (Bits::Four, ActivationBits::Sixteen),
    (Bits::Eight, ActivationBits::Sixteen),
];

/// Packs whole-number weights. Blocks have the scales 1/2, −1 and 2 in turn.
fn pack(levels: &[i32], bits: Bits) -> Vec<u8> {
    let mut bytes: Vec<u8> = match bits {
        Bits::Four => levels.chunks(2).map(|pair| (pair[0] & 0xf | pair[1] << 4) as u8).collect(),
        Bits::Eight => levels.iter().map(|&level| level as u8).collect(),
    };
    bytes.extend((0..levels.len() / BLOCK).flat_map(|block| [0, [0x38, 0xbc, 0x40][block % 3]]));
    bytes
}

fn scale(weight: usize) -> f32 {
    [0.5, -1.0, 2.0][weight / BLOCK % 3]
}

/// The product of `x` and the weights `levels` on `isa`, as `[tokens, rows]`.
fn multiply(
    isa: InstructionSet,
    (bits, activations): (Bits, ActivationBits),
    levels: &[i32],
    x: &[f32],
    columns: usize,
) -> Vec<f32> {
    let (bytes, rows) = (pack(levels, bits), levels.len() / columns);
    let stride = rows.next_multiple_of(16);
    let mut sums = vec![f32::NAN; x.len() / columns * stride];
    multiplier_with(isa, x, Weights::new(&bytes, bits, [rows, columns]), activations).multiply(
        0..rows,
        &mut sums,
        stride,
    );
    sums.chunks(stride).flat_map(|row| &row[..rows]).copied().collect()
}

/// Each block of `x` must have 127 as its largest magnitude, so that 8 bits hold it exactly.
fn check(
    kernel: (Bits, ActivationBits),
    [tokens, rows, columns]: [usize; 3],
    weight: impl Fn(usize) -> i32,
    x: impl Fn(usize) -> i32,
) {
    let levels: Vec<i32> = (0..rows * columns).map(weight).collect();
    let x: Vec<f32> = (0..tokens * columns).map(|i| x(i) as f32).collect();
    let weights: Vec<f32> = (0..levels.len()).map(|i| levels[i] as f32 * scale(i)).collect();
    let mut expected = Vec::new();
    for (x, row) in x.chunks(columns).flat_map(|x| weights.chunks(columns).map(move |w| (x, w))) {
        let sum: f32 = x.iter().zip(row).map(|(x, weight)| x * weight).sum();
        expected.push((sum, row.iter().map(|weight| weight.abs()).sum::<f32>()));
    }
    for isa in InstructionSet::available() {
        // At 16 bits an activation is off by up to half a level of 32,767.
        let error = if kernel.1.on(isa) == ActivationBits::Eight { 0.0 } else { 2e-3 };
        let sums = multiply(isa, kernel, &levels, &x, columns);
        for (index, (found, (sum, magnitude))) in sums.iter().zip(&expected).enumerate() {
            assert!(
                (found - sum).abs() <= magnitude * error,
                "{isa:?} {kernel:?} at {index}: {found}, not {sum}"
            );
        }
    }
}

#[test]
fn awkward_shapes_match_integer_arithmetic() {
    let x =
        |i: usize| if i % BLOCK == i / BLOCK % BLOCK { 127 } else { (i * 7919 % 255) as i32 - 127 };
    let shapes = [[1, 1, 32], [5, 35, 64], [5, 17, 96], [8, 32, 64], [3, 7, 160]];
    for shape in shapes.into_iter().take(if cfg!(miri) { 2 } else { shapes.len() }) {
        for kernel in KERNELS {
            let levels = 1 << kernel.0 as usize;
            check(kernel, shape, |i| (i * 104_729 % 257 % levels) as i32 - levels as i32 / 2, x);
        }
    }
}

#[test]
fn extreme_blocks_do_not_overflow() {
    for (kernel, x) in KERNELS.into_iter().flat_map(|kernel| [(kernel, 127), (kernel, -127)]) {
        let lowest = -(1 << (kernel.0 as i32 - 1));
        for weight in [lowest, -lowest - 1] {
            check(kernel, [2, 3, 64], |_| weight, |_| x);
        }
    }
}

#[test]
fn only_four_bit_weights_get_eight_bit_activations() {
    // Beside a peak of 127, 8 bits round 0.25 to nothing. The weights are 1 · 1/2.
    let mut x = [0.25; BLOCK];
    x[0] = 127.0;
    for isa in InstructionSet::available() {
        let sum = |kernel| multiply(isa, kernel, &[1; BLOCK], &x, BLOCK)[0];
        let coarse = if isa.name() == "portable" { 67.375 } else { 63.5 };
        assert!((sum((Bits::Four, ActivationBits::Eight)) - coarse).abs() < 0.04, "{isa:?}");
        assert!((sum((Bits::Four, ActivationBits::Sixteen)) - 67.375).abs() < 0.04, "{isa:?}");
        assert!((sum((Bits::Eight, ActivationBits::Eight)) - 67.375).abs() < 0.04, "{isa:?}");
    }
}

#[test]
fn the_simd_kernels_of_one_architecture_give_the_same_bits() {
    let levels: Vec<i32> = (0..5 * 64).map(|i| i * 37 % 16 - 8).collect();
    let x: Vec<f32> = (0..3 * 64).map(|i| 1.0 / (i as f32 - 80.7)).collect();
    let mut isas = InstructionSet::available();
    // The portable kernel is left out, because it does not fuse its last multiply-add. If it is the
    // only one, it is compared with itself.
    isas.truncate((isas.len() - 1).max(1));
    for kernel in KERNELS {
        let expected = multiply(isas[isas.len() - 1], kernel, &levels, &x, 64);
        for &isa in &isas {
            assert_eq!(multiply(isa, kernel, &levels, &x, 64), expected, "{isa:?} {kernel:?}");
        }
    }
}

#[test]
fn a_nan_activation_reaches_its_token_alone() {
    let mut x = [1.0; 2 * BLOCK];
    x[40] = f32::NAN;
    for isa in InstructionSet::available() {
        for kernel in KERNELS {
            let sums = multiply(isa, kernel, &[1; BLOCK], &x, BLOCK);
            assert!((sums[0] - 16.0).abs() < 1e-4 && sums[1].is_nan(), "{isa:?} {kernel:?}");
        }
    }
}

#[test]
#[should_panic(expected = "mid > len")]
fn a_shape_that_wraps_around_does_not_fit_its_bytes() {
    // Modulo the size of a usize, this is one block.
    Weights::new(&pack(&[1; BLOCK], Bits::Four), Bits::Four, [usize::MAX / BLOCK + 2, BLOCK]);
}
