//! Every variant of the matrix product that the adapter offers.
//!
//! Few adapters have matrix units. `scripts/test` runs this file a second time on one that does,
//! and names in `DECIDER_TEST_VARIANT` the variant that must then be offered and is tested alone.

use decider_kernels::{Accelerator, Activation, DeviceError, Format, Matrix, Ops, Variant};
use futures_lite::future::block_on;

use crate::experts::experts;
use crate::{GPU, Maker, check, gpu_in, product_budget};

fn offered() -> Vec<Accelerator> {
    match std::env::var("DECIDER_TEST_VARIANT") {
        Ok(name) => vec![gpu_in(&name)],
        Err(_) => GPU.variants().iter().map(|variant| gpu_in(variant.name())).collect(),
    }
}

/// Each variant with its error budget for an output that combines `sums` sums.
fn budgeted(format: Format, sums: f32) -> Vec<(Accelerator, f32)> {
    offered().into_iter().map(|gpu| (gpu.clone(), sums * product_budget(&gpu, format))).collect()
}

#[test]
fn an_adapter_offers_every_variant_that_needs_no_matrix_units() {
    assert_eq!(GPU.info().variant, Some(Variant::DEFAULT));
    for variant in Variant::all() {
        let is_offered = GPU.variants().contains(&variant);
        assert!(is_offered || variant.name().starts_with("cooperative"), "{variant}");
        let chosen = GPU.clone().with_variant(variant).map(|gpu| gpu.info().variant);
        assert_eq!(chosen.ok(), is_offered.then_some(Some(variant)));
        assert!(Accelerator::cpu().with_variant(variant).is_err());
    }
    let exact = GPU.clone().without_f16().with_variant("wide-f16".parse().unwrap()).unwrap();
    assert_eq!(exact.info().variant.map(Variant::name), Some("wide-f32"));
}

#[test]
fn each_variant_multiplies_ragged_shapes() {
    // The shapes cover a single thread's outputs, one token more than a band, one row more than
    // each width of tile, and an odd number of scales.
    let shapes = [[1, 3, 32], [17, 65, 96], [55, 7, 160], [64, 128, 32], [131, 259, 64]];
    for (format, [tokens, rows, columns]) in
        Format::ALL.into_iter().flat_map(|f| shapes.map(|s| (f, s)))
    {
        check(
            &format!("{format} {tokens}×{rows}×{columns}"),
            &budgeted(format, 1.0),
            |ops, make| {
                let x = make.tensor([tokens, columns], 2.0);
                vec![ops.linear(x, &make.matrix(&[(format, rows)], columns))]
            },
        );
    }
}

#[test]
fn each_variant_gates_and_splits() {
    for format in Format::ALL {
        // Each output is the product of two sums, and so is its error.
        check(&format!("{format}, gated"), &budgeted(format, 3.0), |ops, make| {
            let x = make.tensor([19, 64], 2.0);
            vec![ops.glu(x, &make.matrix(&[(format, 70), (format, 134)], 64), Activation::Silu)]
        });
        check(
            &format!("{format}, in three uneven stretches"),
            &budgeted(format, 1.0),
            |ops, make| {
                let [x, residual] = [800, 32].map(|width| make.tensor([67, width], 1.0));
                let (weight, norm) = (make.matrix(&[(format, 32)], 800), make.rms_norm(32));
                <[_; 2]>::from(ops.add_projection(x, &weight, None, residual, &norm)).to_vec()
            },
        );
    }
}

#[test]
fn each_variant_routes_to_experts() {
    // Parts of all formats end inside experts, and an expert gets about one tile of tokens.
    let formats = [Format::Q4, Format::F32, Format::Q8];
    check("experts", &budgeted(Format::Q4, 4.0), |ops, make| {
        let [x, logits] = [96, 3].map(|width| make.tensor([97, width], 2.0));
        vec![ops.experts(x, logits, &experts(make, &formats, [3, 2, 96, 96], 138))]
    });
}

#[test]
fn each_variant_is_right_on_large_values_or_says_that_they_overflow() {
    for accelerator in offered().into_iter().chain([Accelerator::cpu()]) {
        let variant = accelerator.info().variant;
        // Three blocks of one token, each filled with one value, by a row of equal weights.
        let dot = |x: [f32; 3], weight: f32| {
            let make = Maker::new(accelerator.device());
            block_on(accelerator.compute(|| {
                let row = Matrix::new(vec![make.matrix_of(Format::Q4, &[weight; 96], 96)]);
                Some(accelerator.linear(make.tensor_of(x.map(|x| [x; 32]).concat(), 96), &row))
            }))
        };
        for (x, weight, sum) in
            [([0.0, -1e5, 0.0], 8.0, -2.56e7), ([1.0, 0.0, 0.0], 131_072.0, 4_194_304.0)]
        {
            let found = dot(x, weight);
            if variant.is_some_and(Variant::has_half_tiles) {
                assert_eq!(found, Err(DeviceError::Overflow), "{variant:?}");
            } else {
                assert!((found.unwrap()[0] / sum - 1.0).abs() < 1e-4, "{variant:?}");
            }
            // Sums may pass the range of f16, and an overflow leaves no trace.
            let cancelled = dot([32_768.0, -32_768.0, 1.0], 8.0).unwrap()[0];
            assert!((cancelled - 256.0).abs() <= 1.0, "{variant:?}: {cancelled}");
        }
    }
}
