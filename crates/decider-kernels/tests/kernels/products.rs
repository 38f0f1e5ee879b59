//! Matrix products and norms.

use decider_kernels::{Activation, BranchNorm, Format, LayerNorm, RmsNorm, parameter};

use crate::{F32_BUDGET, both, check, multipliers};

#[test]
fn linear_matches_its_twin() {
    // The shapes cover partial tiles, one more than a whole tile, and an odd number of scales.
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
                &multipliers(format, 1.0),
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
    check("parts", &multipliers(Format::Q4, 1.0), |ops, make| {
        let (x, weight) = (make.tensor([5, 96], 1.0), make.matrix(&parts, 96));
        vec![ops.linear(x, &weight)]
    });
}

#[test]
fn glu_matches_its_twin() {
    for format in Format::ALL {
        for activation in [Activation::Silu, Activation::GeluTanh, Activation::Gelu] {
            // Each output is the product of two sums, and so is its error.
            check(&format!("{format} {activation:?}"), &multipliers(format, 3.0), |ops, make| {
                let x = make.tensor([19, 64], 2.0);
                vec![ops.glu(x, &make.matrix(&[(format, 70), (format, 64)], 64), activation)]
            });
        }
    }
}

#[test]
fn add_projection_matches_its_twin() {
    // The inner dimension is not split; it is split into five uneven parts; the output has more
    // columns than a workgroup has threads.
    for [tokens, rows, columns] in [[70, 96, 64], [3, 32, 1376], [2, 1056, 544]] {
        for (format, scale) in Format::ALL.into_iter().flat_map(|f| [(f, None), (f, Some(0.7))]) {
            let what = format!("{format} {tokens}×{rows}×{columns}, branch {scale:?}");
            check(&what, &multipliers(format, 1.0), |ops, make| {
                let [x, residual] = [columns, rows].map(|width| make.tensor([tokens, width], 1.0));
                let (weight, norm) = (make.matrix(&[(format, rows)], columns), make.rms_norm(rows));
                let own = RmsNorm { eps: 0.05, ..make.rms_norm(rows) };
                let branch = scale.map(|scale| BranchNorm { norm: own, scale });
                let (sum, normed) =
                    ops.add_projection(x, &weight, branch.as_ref(), residual, &norm);
                vec![sum, normed]
            });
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
