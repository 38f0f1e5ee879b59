//! Attention and Gated DeltaNet over trees that span several passes.

use std::num::NonZeroUsize;

use burn::tensor::Tensor;
use decider_core::plan::{Pass, Schedule, StateCache, TokenTree};
use decider_core::{PromptGroup, QuestionTokens};
use decider_kernels::{
    AttentionCore, AttentionShape, DeltaNetCore, DeltaNetShape, Layout, Ops, Rotary, Rows,
    parameter,
};

use crate::{F32_BUDGET, Maker, both, check};

fn group(state: impl Iterator<Item = u32>, questions: &[&[u32]]) -> PromptGroup {
    let question = |ids: &&[u32]| QuestionTokens { ids: ids.to_vec(), options: vec![0] };
    PromptGroup { state: state.collect(), questions: questions.iter().map(question).collect() }
}

fn passes(groups: &[PromptGroup], size: usize) -> Vec<Pass> {
    let mut cache = StateCache::default();
    let mut schedule =
        Schedule::new(TokenTree::new(groups, &mut cache), NonZeroUsize::new(size).unwrap());
    std::iter::from_fn(|| schedule.next_pass(&mut cache)).collect()
}

/// Nested forks, runs shorter than the convolution, and a path that ends just past 64 keys.
fn tree(size: usize) -> Vec<Pass> {
    let questions: [&[u32]; 5] = [&[1, 2, 3, 4, 5], &[1, 2, 9], &[1, 8, 8, 8], &[1], &[7, 7]];
    passes(
        &[group(0..62, &questions), group([0, 50].into_iter(), &questions), group(90..91, &[&[3]])],
        size,
    )
}

fn attend(
    ops: &dyn Ops,
    make: &mut Maker,
    shape: AttentionShape,
    rotary_dim: usize,
    passes: &[Pass],
    rows: Rows,
) -> Vec<Tensor<2>> {
    let qk_norm =
        shape.gated.then(|| (make.rms_norm(shape.head_dim), make.rms_norm(shape.head_dim)));
    let (core, rotary) = (AttentionCore { qk_norm, shape }, Rotary::new(rotary_dim, 1000.0));
    let (mut pool, mut capacity, mut outputs) = (None, 0, Vec::new());
    for pass in passes {
        capacity = pass.key_rows().max(capacity);
        let grown = ops.pool(pool, [capacity, 2 * shape.kv_width()]);
        let projected = make.tensor([pass.tokens.len(), shape.projection_width()], 2.5);
        let (out, filled) =
            ops.attention(projected, grown, &core, &Layout::new(pass, &rotary), rows);
        pool = Some(filled);
        outputs.push(out);
    }
    outputs
}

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
fn attention_matches_its_twin() {
    // Qwen3.5's heads, SmolLM2's, ungrouped narrow ones, and a width between two thread shares.
    for (heads, kv_heads, head_dim, gated, rotary_dim) in
        [(4, 1, 256, true, 64), (9, 3, 64, false, 64), (2, 2, 32, false, 2), (5, 1, 96, true, 24)]
    {
        let shape = AttentionShape { heads, kv_heads, head_dim, gated };
        for (size, rows) in [(512, Rows::All), (23, Rows::All), (33, Rows::Read)] {
            check(&format!("{shape:?} in passes of {size}"), &both(F32_BUDGET), |ops, make| {
                attend(ops, make, shape, rotary_dim, &tree(size), rows)
            });
        }
    }
}

#[test]
fn delta_net_matches_its_twin() {
    for (key_heads, value_heads, key_dim, value_dim) in
        [(2, 2, 128, 128), (2, 6, 32, 64), (1, 1, 96, 32)]
    {
        let shape = DeltaNetShape { key_heads, value_heads, key_dim, value_dim };
        for size in [512, 32] {
            check(&format!("{shape:?} in passes of {size}"), &both(F32_BUDGET), |ops, make| {
                recall(ops, make, shape, -3.0, &tree(size))
            });
        }
    }
}

#[test]
fn delta_net_holds_in_tiny_passes_and_at_extreme_decays() {
    let shape = DeltaNetShape { key_heads: 1, value_heads: 2, key_dim: 32, value_dim: 32 };
    for (size, dt_bias) in [(2, -3.0), (512, -20.0), (512, 20.0), (512, 100.0)] {
        check(&format!("passes of {size}, dt_bias {dt_bias}"), &both(F32_BUDGET), |ops, make| {
            recall(ops, make, shape, dt_bias, &tree(size))
        });
    }
}

#[test]
#[ignore = "slow: a full window on a software GPU"]
fn a_full_window_matches_the_twins() {
    let passes = passes(&[group(0..4090, &[&[1, 2, 3], &[1, 5, 6]])], 512);
    let shape = AttentionShape { heads: 2, kv_heads: 1, head_dim: 256, gated: true };
    check("attention", &both(4.0 * F32_BUDGET), |ops, make| {
        attend(ops, make, shape, 64, &passes, Rows::All)
    });
    let shape = DeltaNetShape { key_heads: 1, value_heads: 1, key_dim: 128, value_dim: 128 };
    check("DeltaNet", &both(4.0 * F32_BUDGET), |ops, make| recall(ops, make, shape, -8.0, &passes));
}
