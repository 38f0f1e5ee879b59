//! Gated DeltaNet over trees that span several passes.

use burn::tensor::Tensor;
use decider_core::plan::{Mask, Pass};
use decider_kernels::{DeltaNetCore, DeltaNetShape, Layout, Ops, Rotary, parameter};

use crate::plans::{full_window, tree};
use crate::{F32_BUDGET, Maker, both, check};

/// `dt_bias` shifts every head's decay: −20 hardly forgets, +20 forgets at once.
fn recall(
    ops: &dyn Ops,
    make: &mut Maker,
    shape: DeltaNetShape,
    dt_bias: f32,
    passes: &[Pass],
) -> Vec<Tensor<2>> {
    const HIDDEN: usize = 544;
    let (heads, device) = (shape.value_heads, make.device.clone());
    let core = DeltaNetCore {
        conv1d: parameter(
            make.values(shape.conv_width() * 4, 1.0),
            [shape.conv_width(), 4],
            &device,
        ),
        in_proj_ab: parameter(make.values(2 * heads * HIDDEN, 0.15), [2 * heads, HIDDEN], &device),
        decay: parameter(
            [make.values(heads, 1.5), vec![dt_bias; heads]].concat(),
            [2, heads],
            &device,
        ),
        norm: make.rms_norm(shape.value_dim),
        shape,
    };
    let (mut pool, mut capacity, mut outputs) = (None, 1, Vec::new());
    for pass in passes {
        capacity = pass.slots().max(capacity);
        let grown = ops.pool(pool, [capacity, shape.slot_size()]);
        let [x, projected] = [HIDDEN, shape.projection_width()]
            .map(|width| make.tensor([pass.tokens.len(), width], 1.5));
        let layout = Layout::new(pass, &Rotary::new(2, 10.0));
        let (out, filled) = ops.delta_net(x, projected, grown, &core, &layout);
        pool = Some(filled);
        outputs.push(ops.select_reads(out.clone(), &layout));
        outputs.push(out);
    }
    outputs
}

#[test]
fn delta_net_matches_its_twin() {
    for (key_heads, value_heads, key_dim, value_dim) in
        [(2, 2, 128, 128), (2, 6, 32, 64), (1, 1, 96, 32)]
    {
        let shape = DeltaNetShape { key_heads, value_heads, key_dim, value_dim };
        for size in [512, 32] {
            check(&format!("{shape:?} in passes of {size}"), &both(F32_BUDGET), |ops, make| {
                recall(ops, make, shape, -3.0, &tree(Mask::Causal, size))
            });
        }
    }
}

#[test]
fn delta_net_holds_in_tiny_passes_and_at_extreme_decays() {
    let shape = DeltaNetShape { key_heads: 1, value_heads: 2, key_dim: 32, value_dim: 32 };
    for (size, dt_bias) in [(2, -3.0), (512, -20.0), (512, 20.0), (512, 100.0)] {
        check(&format!("passes of {size}, dt_bias {dt_bias}"), &both(F32_BUDGET), |ops, make| {
            recall(ops, make, shape, dt_bias, &tree(Mask::Causal, size))
        });
    }
}

#[test]
#[ignore = "slow: a full window on a software GPU"]
fn a_full_window_matches_the_twin() {
    let shape = DeltaNetShape { key_heads: 1, value_heads: 1, key_dim: 128, value_dim: 128 };
    check("DeltaNet", &both(4.0 * F32_BUDGET), |ops, make| {
        recall(ops, make, shape, -8.0, &full_window())
    });
}
