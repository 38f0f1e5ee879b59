//! The self-check against kernels with one planted fault.

use burn::tensor::{Tensor, TensorData};
use decider_kernels::{
    Activation, AttentionCore, BranchNorm, DeltaNetCore, DeviceChoice, Experts, LayerNorm, Layout,
    Matrix, Pointwise, RmsNorm, Rows,
};
use futures_lite::future::block_on;

use super::*;

#[derive(Clone, Copy, PartialEq, Debug)]
enum Fault {
    None,
    /// Products come out doubled.
    Product,
    /// Attention forgets the keys of earlier passes.
    Keys,
    /// The recurrence forgets the state of earlier passes.
    State,
}

#[derive(Clone)]
struct Faulty(Accelerator, Fault);

impl Faulty {
    fn pool_unless(&self, fault: Fault, pool: Tensor<2>) -> Tensor<2> {
        if self.1 != fault {
            return pool;
        }
        let zeros = TensorData::new(vec![0.0_f32; pool.dims().iter().product()], pool.dims());
        Tensor::from_data(zeros, self.0.device())
    }
}

impl Ops for Faulty {
    fn rms_norm(&self, x: Tensor<2>, norm: &RmsNorm) -> Tensor<2> {
        self.0.rms_norm(x, norm)
    }

    fn layer_norm(&self, x: Tensor<2>, norm: &LayerNorm) -> Tensor<2> {
        self.0.layer_norm(x, norm)
    }

    fn linear(&self, x: Tensor<2>, weight: &Matrix) -> Tensor<2> {
        let y = self.0.linear(x, weight);
        if self.1 == Fault::Product { y * 2.0 } else { y }
    }

    fn glu(&self, x: Tensor<2>, weight: &Matrix, activation: Activation) -> Tensor<2> {
        self.0.glu(x, weight, activation)
    }

    fn pointwise(&self, x: Tensor<2>, steps: &Pointwise) -> Tensor<2> {
        self.0.pointwise(x, steps)
    }

    fn experts(&self, x: Tensor<2>, logits: Tensor<2>, experts: &Experts) -> Tensor<2> {
        self.0.experts(x, logits, experts)
    }

    fn add_projection(
        &self,
        x: Tensor<2>,
        weight: &Matrix,
        branch: Option<&BranchNorm>,
        residual: Tensor<2>,
        norm: &RmsNorm,
    ) -> (Tensor<2>, Tensor<2>) {
        self.0.add_projection(x, weight, branch, residual, norm)
    }

    fn attention(
        &self,
        projected: Tensor<2>,
        pool: Tensor<2>,
        core: &AttentionCore,
        layout: &Layout,
        rows: Rows,
    ) -> (Tensor<2>, Tensor<2>) {
        self.0.attention(projected, self.pool_unless(Fault::Keys, pool), core, layout, rows)
    }

    fn delta_net(
        &self,
        x: Tensor<2>,
        projected: Tensor<2>,
        pool: Tensor<2>,
        core: &DeltaNetCore,
        layout: &Layout,
    ) -> (Tensor<2>, Tensor<2>) {
        self.0.delta_net(x, projected, self.pool_unless(Fault::State, pool), core, layout)
    }

    fn select_reads(&self, x: Tensor<2>, layout: &Layout) -> Tensor<2> {
        self.0.select_reads(x, layout)
    }

    fn pool(&self, old: Option<Tensor<2>>, shape: [usize; 2]) -> Tensor<2> {
        self.0.pool(old, shape)
    }
}

fn check(accelerator: &Accelerator, fault: Fault) -> Result<(), Error> {
    let ops = Faulty(accelerator.clone(), fault);
    block_on(check_ops(accelerator, ops, &ModelConfig::qwen3_5_2b(), &Format::ALL.into()))
}

#[test]
fn a_wrong_product_is_caught() {
    let cpu = Accelerator::cpu();
    assert_eq!(check(&cpu, Fault::None), Ok(()));
    let error = check(&cpu, Fault::Product).unwrap_err();
    assert_eq!(error.code(), "self_check_failed");
    assert!(error.to_string().contains("matrix product"), "{error}");
}

/// Each fault is a miscompilation of one expression, and only the named check can notice it.
#[test]
fn miscompiled_shaders_are_caught() {
    let faults = [
        (
            "params.blocks / groups.z;",
            "params.blocks / (2u * groups.z - 1u);",
            "a split q4 matrix product",
        ),
        (".xz * sums.yw", ".yw * sums.xz", "a gated q4 matrix product"),
        ("if peak > 65504.0", "if peak < 0.0", "did not report a value that is too large"),
        ("if peak > 65504.0", "if peak > 0.0", "reported an overflow of small values"),
        // This fault is only in the f32 tiles, with which a pass that overflows is repeated.
        (
            "tiles[PLANE + slot] = values[1]",
            "tiles[PLANE + slot] = values[0]",
            "a q4 matrix product",
        ),
        (
            "first < keys; first += 64u",
            "first < keys; first += 128u",
            "attention over a long state",
        ),
        ("total *= fade;", "", "attention over a long state"),
        ("* kv_fours + group.y * FOURS", "* kv_fours", "a miniature of the model"),
    ];
    let check = |from: &str, to: &str, formats: &[Format]| {
        let gpu = block_on(Accelerator::open(DeviceChoice::Gpu)).unwrap();
        let gpu = gpu.with_variant("rolled-f16".parse().unwrap()).unwrap();
        // SAFETY: each edit keeps loops finite, and only lowers an index or changes a value.
        unsafe { gpu.miscompile(from, to) };
        block_on(run(&gpu, &ModelConfig::qwen3_5_2b(), &formats.iter().copied().collect()))
    };
    assert_eq!(check("fn main", "fn main", &[Format::F32, Format::Q4]), Ok(()));
    for (from, to, symptom) in faults {
        let format = if symptom.contains("miniature") { Format::F32 } else { Format::Q4 };
        let error = check(from, to, &[format]).expect_err(from);
        assert_eq!(error.code(), "self_check_failed", "{from}: {error}");
        assert!(error.to_string().contains(symptom), "{from}: {error}");
    }
}

#[test]
fn wrong_gpu_mixers_are_caught() {
    let gpu = block_on(Accelerator::open(DeviceChoice::Gpu)).unwrap();
    assert_eq!(check(&gpu, Fault::None), Ok(()));
    for fault in [Fault::Keys, Fault::State] {
        let error = check(&gpu, fault).unwrap_err();
        assert!(error.to_string().contains("miniature"), "{fault:?}: {error}");
    }
}
