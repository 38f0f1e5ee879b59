//! Attention over trees that span several passes. The twin shares its masks and its angles with the
//! kernels, so those are also calculated by hand.

use burn::tensor::Tensor;
use decider_core::plan::{Mask, Pass};
use decider_kernels::{AttentionCore, AttentionShape, Layout, Ops, Rotary, Rows};

use crate::plans::{full_window, group, passes, tree};
use crate::{F32_BUDGET, Maker, both, check, check_by_hand};

fn gated(heads: usize, kv_heads: usize, head_dim: usize) -> AttentionShape {
    let mut shape = AttentionShape::new(heads, kv_heads, head_dim);
    shape.gated = true;
    shape
}

fn gemma(heads: usize, kv_heads: usize, head_dim: usize, window: Option<usize>) -> AttentionShape {
    let mut shape = AttentionShape::new(heads, kv_heads, head_dim);
    (shape.scale, shape.window, shape.norms_values) = (1.7 * shape.scale, window, true);
    shape
}

fn borrowing(mut shape: AttentionShape) -> AttentionCore {
    shape.has_keys = false;
    AttentionCore { qk_norm: None, shape }
}

/// Each pass goes through a layer of `shape`, and then through one that borrows its keys: with all
/// of the pass, and with its reads alone.
fn attend(
    ops: &dyn Ops,
    make: &mut Maker,
    shape: AttentionShape,
    rotary: &Rotary,
    passes: &[Pass],
    rows: Rows,
) -> Vec<Tensor<2>> {
    let [storing, borrower] = [shape, borrowing(shape).shape].map(|shape| {
        let mut norm = || make.rms_norm(shape.head_dim);
        let qk_norm = (shape.gated || shape.norms_values).then(|| (norm(), norm()));
        AttentionCore { qk_norm, shape }
    });
    let (mut pool, mut capacity, mut outputs) = (None, 0, Vec::new());
    for pass in passes {
        capacity = pass.key_rows().max(capacity);
        let mut held = ops.pool(pool, [capacity, 2 * shape.kv_width()]);
        let reads = pass.reads_only();
        for (core, pass, rows) in
            [(&storing, pass, rows), (&borrower, pass, rows), (&borrower, &reads, Rows::All)]
        {
            if !pass.tokens.is_empty() {
                let projected =
                    make.tensor([pass.tokens.len(), core.shape.projection_width()], 2.5);
                let out;
                (out, held) =
                    ops.attention(projected, held, core, &Layout::new(pass, rotary), rows);
                outputs.push(out);
            }
        }
        pool = Some(held);
    }
    outputs
}

fn check_trees(shape: AttentionShape, rotary: &Rotary, mask: Mask) {
    for (size, rows) in [(512, Rows::All), (23, Rows::All), (33, Rows::Read)] {
        check(
            &format!("{shape:?} {mask:?} in passes of {size}"),
            &both(F32_BUDGET),
            |ops, make| attend(ops, make, shape, rotary, &tree(mask, size), rows),
        );
    }
}

#[test]
fn attention_matches_its_twin() {
    // The shapes are Qwen3.5's heads, SmolLM2's, narrow ungrouped ones, and a width that does not
    // divide evenly among a workgroup's threads.
    for (shape, rotary_dim) in [
        (gated(4, 1, 256), 64),
        (AttentionShape::new(9, 3, 64), 64),
        (AttentionShape::new(2, 2, 32), 2),
        (gated(5, 1, 96), 24),
    ] {
        check_trees(shape, &Rotary::new(rotary_dim, 1000.0), Mask::Causal);
    }
}

#[test]
fn gemmas_attention_matches_its_twin() {
    for mask in [Mask::Causal, Mask::PrefixBidirectional] {
        check_trees(gemma(2, 1, 512, None), &Rotary::new(512, 1e6).proportional(128), mask);
        // More query heads share a key head here than a workgroup holds queries.
        check_trees(gemma(17, 1, 32, Some(5)), &Rotary::new(32, 1e4), mask);
        check_trees(gemma(6, 2, 96, Some(33)), &Rotary::new(96, 1e4), mask);
    }
}

#[test]
fn a_window_holds_far_along_a_path() {
    let passes = passes(&[group(0..200, &[&[1, 2, 3], &[4]])], Mask::Causal, 150);
    for window in [1, 63, 64, 65, 203] {
        check(&format!("a window of {window}"), &both(F32_BUDGET), |ops, make| {
            let shape = gemma(3, 1, 32, Some(window));
            attend(ops, make, shape, &Rotary::new(32, 1e4), &passes, Rows::All)
        });
    }
}

#[test]
fn patches_match_their_twin() {
    let core = AttentionCore { qk_norm: None, shape: AttentionShape::new(3, 3, 64) };
    check("patches", &both(F32_BUDGET), |ops, make| {
        let (pass, grid) = (Pass::unordered(132), (0..132).map(|at| [0, at / 22, at % 22]));
        let layout = Layout::at(&pass, &Rotary::axial(64, 1e4), grid);
        let (projected, pool) = (make.tensor([132, 576], 2.5), ops.pool(None, [132, 384]));
        vec![ops.attention(projected, pool, &core, &layout, Rows::All).0]
    });
}

/// With scores of zero and each token's id as its value, a token gets the mean of the ids it sees.
/// All slices of a pass store their keys first. Then they attend, or only their reads do.
fn check_means(passes: &[Pass], window: Option<usize>, slice: usize, rows: Rows, means: &[f32]) {
    let mut shape = AttentionShape::new(1, 1, 32);
    shape.window = window;
    let expected: Vec<f32> = means.iter().flat_map(|&mean| [mean; 32]).collect();
    check_by_hand(&format!("window {window:?}, slices of {slice}"), &expected, |ops, make| {
        let (rotary, mut outputs) = (Rotary::new(32, 10.0), Vec::new());
        let mut pool = make.tensor_of(vec![1e3; 256 * 64], 64);
        for slices in passes.iter().map(|pass| pass.clone().slices(slice)) {
            for pass in &slices {
                let row = |&id: &u32| [[0.0; 32], [0.0; 32], [id as f32; 32]].concat();
                let projected = make.tensor_of(pass.tokens.iter().flat_map(row).collect(), 96);
                let (core, layout) =
                    (AttentionCore { qk_norm: None, shape }, Layout::new(pass, &rotary));
                pool = ops.attention(projected, pool, &core, &layout, Rows::Read).1;
            }
            let wanted = |pass: Pass| if rows == Rows::Read { pass.reads_only() } else { pass };
            for pass in slices.into_iter().map(wanted).filter(|pass| !pass.tokens.is_empty()) {
                let (queries, layout) =
                    (make.tensor([pass.tokens.len(), 32], 1.0), Layout::new(&pass, &rotary));
                let attended = ops.attention(queries, pool, &borrowing(shape), &layout, Rows::All);
                outputs.push(attended.0);
                pool = attended.1;
            }
        }
        outputs
    });
}

#[test]
fn each_token_sees_what_its_mask_says() {
    let groups = [group([2, 4, 6].into_iter(), &[&[8, 10, 30], &[8, 20]])];
    for (size, slice) in [(512, 512), (512, 2), (4, 3)] {
        // The questions share their first token.
        let causal = passes(&groups, Mask::Causal, size);
        check_means(&causal, None, slice, Rows::All, &[2.0, 3.0, 4.0, 5.0, 6.0, 10.0, 8.0]);
        check_means(&causal, Some(2), slice, Rows::All, &[2.0, 3.0, 5.0, 7.0, 9.0, 20.0, 14.0]);
        check_means(&causal, Some(2), slice, Rows::Read, &[7.0, 20.0, 14.0]);
        // A bidirectional mask ignores the sliding window.
        let whole = passes(&groups, Mask::PrefixBidirectional, size);
        check_means(
            &whole,
            Some(2),
            slice,
            Rows::All,
            &[4.0, 4.0, 4.0, 10.0, 10.0, 10.0, 8.0, 8.0],
        );
        check_means(&whole, Some(2), slice, Rows::Read, &[10.0, 10.0, 8.0, 8.0]);
    }
    let patches = Pass { tokens: (0..131).collect(), ..Pass::unordered(131) };
    check_means(&[patches], None, 50, Rows::All, &[65.0; 131]);
}

#[test]
fn each_pair_turns_by_its_own_angle() {
    const AT: [u32; 3] = [2, 3, 5];
    // With six pairs and a base of 64, each is half as fast as the one before.
    let plain = || Rotary::new(12, 64.0);
    let schedules = [
        (plain(), [2.0_f32, 1.0, 0.5, 0.25, 0.125, 0.0625]),
        (plain().proportional(4), [2.0, 1.0, 0.0, 0.0, 0.0, 0.0]),
        // The pairs follow time, height, width, time, height, and time again, since width has had
        // its one pair.
        (plain().interleaved([3, 2, 1]), [2.0, 1.5, 1.25, 0.25, 0.1875, 0.0625]),
        (Rotary::axial(12, 8.0), [3.0, 1.5, 0.75, 5.0, 2.5, 1.25]),
    ];
    let mut shape = AttentionShape::new(6, 6, 32);
    shape.scale = 1.0;
    // Head n has the query (0, 1) and the key (1, 0) in pair n, so its score is the sine of the
    // angle between their positions. Only the second token has values, so the output is that
    // token's softmax weight: the sigmoid of the difference between the two scores.
    let ones = |offset: usize| (0..192).map(move |at| f32::from(at % 32 == at / 32 + offset));
    let token = |value: f32| ones(6).chain(ones(0)).chain([value; 192]);
    for (rotary, angles) in schedules {
        let row = angles.map(|angle| [1.0 / (1.0 + (-angle.sin()).exp()); 32]).concat();
        check_by_hand(&format!("{angles:?}"), &row.repeat(2), |ops, make| {
            let projected = make.tensor_of(token(0.0).chain(token(1.0)).collect(), 576);
            let (pass, core) = (Pass::unordered(2), AttentionCore { qk_norm: None, shape });
            let layout = Layout::at(&pass, &rotary, [[0; 3], AT].into_iter());
            vec![ops.attention(projected, ops.pool(None, [2, 384]), &core, &layout, Rows::All).0]
        });
    }
}

#[test]
#[ignore = "slow: a full window on a software GPU"]
fn a_full_window_matches_the_twin() {
    check("attention", &both(4.0 * F32_BUDGET), |ops, make| {
        attend(ops, make, gated(2, 1, 256), &Rotary::new(64, 1000.0), &full_window(), Rows::All)
    });
}
