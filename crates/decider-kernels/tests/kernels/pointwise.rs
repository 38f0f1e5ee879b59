//! Activations, and the steps around them.

use decider_kernels::{Activation, Format, Matrix, Operand, Pointwise, parameter};

use crate::{F32_BUDGET, both, check, run};

#[test]
fn pointwise_matches_its_twin() {
    use Activation::{Gelu, GeluTanh, Identity, Silu};
    // One row; more rows than a task has; more columns than threads.
    for [tokens, width] in [[1, 32], [37, 96], [3, 1056]] {
        check(&format!("{tokens}×{width}"), &both(F32_BUDGET), |ops, make| {
            let bias = parameter(make.values(width, 1.0), [width], &make.device);
            let [x, same] = [4.0, 1.0].map(|spread| make.tensor([tokens, width], spread));
            let wider = make.tensor([tokens, 3 * width], 1.0);
            // Every fifth column is pinned to zero, and every seventh has no bounds.
            let most = |column: usize| match column {
                _ if column.is_multiple_of(5) => 0.0,
                _ if column.is_multiple_of(7) => f32::MAX,
                _ => 0.5 + (column % 3) as f32,
            };
            let bounds = (0..width).map(|column| -most(column) / 2.0).chain((0..width).map(most));
            let bounds = make.tensor_of(bounds.collect(), width);
            let steps = [
                (None, Identity, Operand::None, 1.0),
                (Some(&bias), Identity, Operand::Plus(same.clone()), 1.0),
                (Some(&bias), Gelu, Operand::None, 1.0),
                (None, Silu, Operand::Plus(x.clone()), -0.3),
                (None, GeluTanh, Operand::Times(wider.clone(), width), 1.0),
                (Some(&bias), GeluTanh, Operand::Times(wider, 2 * width), 0.7),
                (None, Identity, Operand::Times(same, 0), 2.0),
            ];
            let apply = |(bias, activation, operand, scale)| {
                ops.pointwise(x.clone(), &Pointwise { bias, activation, operand, scale })
            };
            // The input is an output too, to show that no operation wrote over it.
            steps.into_iter().map(apply).chain([ops.clamp(x.clone(), bounds), x.clone()]).collect()
        });
    }
}

#[test]
fn activations_hold_at_the_extremes() {
    const GATES: [f32; 12] =
        [-3e38, -1e13, -100.0, -20.0, -2.0, -1.0, 0.0, 1.0, 3.0, 20.0, 1e13, 3e38];
    let sigmoid = |x: f64| 1.0 / (1.0 + (-x).exp());
    let by_tanh =
        |x: f64| sigmoid((8.0 / std::f64::consts::PI).sqrt() * (x + 0.044_715 * x.powi(3)));
    // The standard normal distribution function at `GATES`, from tables.
    let normal = [
        0.0,
        0.0,
        0.0,
        0.0,
        0.022_750_132,
        0.158_655_254,
        0.5,
        0.841_344_746,
        0.998_650_102,
        1.0,
        1.0,
        1.0,
    ];
    let shares = [
        (Activation::Silu, GATES.map(f64::from).map(sigmoid)),
        (Activation::GeluTanh, GATES.map(f64::from).map(by_tanh)),
        (Activation::Gelu, normal),
    ];
    for (activation, shares) in shares {
        for (accelerator, _) in both(0.0) {
            let found = run(&accelerator, |ops, make| {
                // The gate is the first input and the up value the second, which is 1.
                let row = |gate: f32| [gate, 1.0].into_iter().chain([0.0; 30]);
                let x = make.tensor_of(GATES.into_iter().flat_map(row).collect(), 32);
                let identity: Vec<f32> = (0..64).map(|i| f32::from(i == 0 || i == 33)).collect();
                let weight = Matrix::new(vec![make.matrix_of(Format::F32, &identity, 32)]);
                let steps = Pointwise { activation, ..Pointwise::default() };
                vec![ops.glu(x.clone(), &weight, activation), ops.pointwise(x, &steps)]
            });
            for (index, (gate, share)) in GATES.into_iter().zip(shares).enumerate() {
                let expected = f64::from(gate) * share;
                for found in [found[0][index], found[1][32 * index]] {
                    assert!(
                        (f64::from(found) - expected).abs() <= 1e-5 * expected.abs().max(1e-3),
                        "{}: {activation:?}({gate}) = {found}",
                        accelerator.info().name
                    );
                }
            }
        }
    }
}
