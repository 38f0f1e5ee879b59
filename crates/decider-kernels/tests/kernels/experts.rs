//! A mixture of experts.

use decider_kernels::{Experts, Format, Matrix, parameter};

use crate::{Maker, both, check, multipliers, run};

/// `[experts, top_k, hidden, intermediate]`.
type Sizes = [usize; 4];

/// Each matrix is cut every `part_rows` rows, wherever that falls among the experts.
pub fn experts(make: &mut Maker, formats: &[Format], sizes: Sizes, part_rows: usize) -> Experts {
    let [count, top_k, hidden, intermediate] = sizes;
    let mut matrix = |rows: usize, columns| {
        let heights = (0..rows).step_by(part_rows).map(|first| part_rows.min(rows - first));
        make.matrix(&formats.iter().copied().cycle().zip(heights).collect::<Vec<_>>(), columns)
    };
    let gate_up_proj = matrix(count * 2 * intermediate, hidden);
    let down_proj = matrix(count * hidden, intermediate);
    let per_expert_scale = make.rms_norm(count).weight;
    Experts { gate_up_proj, down_proj, per_expert_scale, top_k }
}

fn check_experts(formats: &[Format], sizes: Sizes, tokens: usize, part_rows: usize) {
    let what = format!("{formats:?} {sizes:?}, {tokens} tokens, parts of {part_rows}");
    // A gated product, which has the error of three sums, and then one more sum.
    check(&what, &multipliers(formats[0], 4.0), |ops, make| {
        let [x, logits] = [sizes[2], sizes[0]].map(|width| make.tensor([tokens, width], 2.0));
        vec![ops.experts(x, logits, &experts(make, formats, sizes, part_rows))]
    });
}

#[test]
fn experts_match_their_twin() {
    for format in Format::ALL {
        // The cases: some experts get no token; every expert gets every token, in two tiles; there
        // are more experts and more tokens than a workgroup has threads.
        check_experts(&[format], [7, 1, 96, 32], 1, usize::MAX);
        check_experts(&[format], [3, 3, 32, 96], 65, usize::MAX);
        check_experts(&[format], [67, 8, 32, 32], 70, usize::MAX);
    }
    check_experts(&[Format::F32], [2, 1, 288, 32], 5, usize::MAX);
}

#[test]
fn parts_may_end_inside_an_expert() {
    // Several parts to an expert, one each, and several experts to a part.
    for part_rows in [26, 96, 250] {
        check_experts(&[Format::F32], [5, 2, 96, 96], 37, part_rows);
        check_experts(&[Format::Q4, Format::F32, Format::Q8], [5, 2, 96, 96], 37, part_rows);
    }
}

/// The plain twin would choose all of several equal logits, so the expected values are calculated
/// by hand.
#[test]
fn the_first_of_equal_logits_wins_and_extremes_hold() {
    let logits =
        [[1.0, 1.0, 1.0, 1.0], [0.0, 5.0, 0.0, 0.0], [-3e38, -3e38, 3e38, 0.0], [f32::NAN; 4]];
    let second = 1.0 / (1.0 + 5_f32.exp());
    // Every expert gives GELU(16) · 16 = 256, times its scale.
    let (scales, blends) = ([1.0, 2.0, 4.0, 8.0], [1.5, 2.0 * (1.0 - second) + second, 4.0]);
    for (accelerator, _) in both(0.0) {
        let found = run(&accelerator, |ops, make| {
            let filled = |value, rows: usize| {
                Matrix::new(vec![make.matrix_of(Format::F32, &vec![value; 32 * rows], 32)])
            };
            let experts = Experts {
                gate_up_proj: filled(0.5, 4 * 64),
                down_proj: filled(1.0 / 32.0, 4 * 32),
                per_expert_scale: parameter(scales.to_vec(), [4], &make.device),
                top_k: 2,
            };
            let x = make.tensor_of(vec![1.0; 4 * 32], 32);
            vec![ops.experts(x, make.tensor_of(logits.concat(), 4), &experts)]
        });
        let (name, (finite, last)) = (&accelerator.info().name, found[0].split_at(3 * 32));
        for (index, found) in finite.iter().enumerate() {
            let expected = 256.0 * blends[index / 32];
            assert!((found / expected - 1.0).abs() < 1e-5, "{name}: {found}, not {expected}");
        }
        assert!(last.iter().all(|value| value.is_nan()), "{name}: {last:?}");
    }
}
