//! Matrix products and norms.

use decider_kernels::{Accelerator, Format, LayerNorm, Matrix, parameter};

use crate::{F32_BUDGET, GPU, both, check, run};

/// Tiles in f16 round both factors to 11 bits.
const F16_BUDGET: f32 = 4e-3;
/// The CPU rounds activations to 16 bits.
const ROUNDED_BUDGET: f32 = 2e-4;

fn devices(format: Format) -> [(Accelerator, f32); 3] {
    let [cpu, half] =
        if format == Format::F32 { [F32_BUDGET; 2] } else { [ROUNDED_BUDGET, F16_BUDGET] };
    [(Accelerator::cpu(), cpu), (GPU.clone(), half), (GPU.clone().without_f16(), F32_BUDGET)]
}

#[test]
fn linear_matches_its_twin() {
    // Each tile height, one past a tile, and an odd number of scales.
    let shapes = [
        [1, 3, 32],
        [16, 64, 64],
        [17, 65, 96],
        [33, 7, 160],
        [64, 130, 32],
        [65, 33, 224],
        [131, 259, 64],
    ];
    for format in Format::ALL {
        for [tokens, rows, columns] in shapes {
            check(
                &format!("{format} {tokens}×{rows}×{columns}"),
                &devices(format),
                |ops, make| {
                    vec![ops.linear(
                        make.tensor([tokens, columns], 2.0),
                        &make.matrix(&[(format, rows)], columns),
                    )]
                },
            );
        }
    }
}

#[test]
fn parts_of_any_format_stack() {
    let parts = [(Format::Q8, 66), (Format::F32, 2), (Format::Q4, 38)];
    check("parts", &devices(Format::Q4), |ops, make| {
        let (x, weight) = (make.tensor([5, 96], 1.0), make.matrix(&parts, 96));
        vec![ops.linear(x, &weight)]
    });
}

#[test]
fn swiglu_matches_its_twin() {
    for format in Format::ALL {
        // Each output is the product of two sums, and so is its error.
        let devices = devices(format).map(|(device, budget)| (device, 3.0 * budget));
        check(format.name(), &devices, |ops, make| {
            vec![ops.swiglu(
                make.tensor([19, 64], 2.0),
                &make.matrix(&[(format, 70), (format, 64)], 64),
            )]
        });
    }
}

#[test]
fn add_projection_matches_its_twin() {
    // One stretch of the inner dimension; five uneven ones; more columns than threads.
    for [tokens, rows, columns] in [[70, 96, 64], [3, 32, 1376], [2, 1056, 544]] {
        for format in Format::ALL {
            check(
                &format!("{format} {tokens}×{rows}×{columns}"),
                &devices(format),
                |ops, make| {
                    let (x, residual) =
                        (make.tensor([tokens, columns], 1.0), make.tensor([tokens, rows], 1.0));
                    let (sum, normed) = ops.add_projection(
                        x,
                        &make.matrix(&[(format, rows)], columns),
                        residual,
                        &make.rms_norm(rows),
                    );
                    vec![sum, normed]
                },
            );
        }
    }
}

#[test]
fn norms_match_their_twins() {
    for [tokens, width] in [[1, 32], [5, 576], [3, 2080]] {
        check(&format!("{tokens}×{width}"), &both(F32_BUDGET), |ops, make| {
            let off_centre =
                make.values(tokens * width, 0.1).iter().map(|value| value + 0.3).collect();
            let x = make.tensor_of(off_centre, width);
            let bias = parameter(make.values(width, 1.0), [width], &make.device);
            let layer_norm = LayerNorm { weight: make.rms_norm(width).weight, bias, eps: 1e-3 };
            vec![ops.rms_norm(x.clone(), &make.rms_norm(width)), ops.layer_norm(x, &layer_norm)]
        });
    }
}

#[test]
fn silu_holds_at_the_extremes() {
    let gates = [-3e38_f32, -100.0, -20.0, -1.0, 0.0, 1.0, 20.0, 100.0, 3e38];
    for (accelerator, _) in both(0.0) {
        let found = run(&accelerator, |ops, make| {
            // The gate is the first input and the up value the second, which is 1.
            let x =
                gates.iter().flat_map(|&gate| [gate, 1.0].into_iter().chain([0.0; 30])).collect();
            let identity: Vec<f32> = (0..64).map(|i| f32::from(i == 0 || i == 33)).collect();
            vec![ops.swiglu(
                make.tensor_of(x, 32),
                &Matrix::new(vec![make.matrix_of(Format::F32, &identity, 32)]),
            )]
        });
        for (&gate, &found) in gates.iter().zip(&found[0]) {
            let expected = f64::from(gate) / (1.0 + f64::from(-gate).exp());
            let error = (f64::from(found) - expected).abs();
            assert!(
                error <= 1e-5 * expected.abs().max(1e-3),
                "{}: silu({gate}) = {found}",
                accelerator.info().name
            );
        }
    }
}

#[test]
fn large_values_are_right_or_not_finite() {
    // Sums pass the f16 range and cancel; then an input itself is beyond it.
    for (accelerator, _) in devices(Format::Q4) {
        let found = run(&accelerator, |ops, make| {
            let x = [[32_768.0; 32], [-32_768.0; 32], [1.0; 32], [1e5; 32], [0.0; 32], [0.0; 32]]
                .concat();
            vec![ops.linear(
                make.tensor_of(x, 96),
                &Matrix::new(vec![make.matrix_of(Format::Q4, &[8.0; 96], 96)]),
            )]
        });
        let [cancelled, beyond] = found[0][..] else { panic!("two outputs") };
        assert!((cancelled - 256.0).abs() <= 1.0, "{cancelled}");
        assert!((beyond / 2.56e7 - 1.0).abs() < 1e-4 || beyond.is_nan(), "{beyond}");
    }
}
