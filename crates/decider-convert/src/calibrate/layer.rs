//! GPTQ rounding of the four large matrices of one layer.

use decider_kernels::Format;
use decider_model::folder::part_name;
use decider_model::stepwise::Trace;

use super::moments::Moments;
use super::rounding;
use crate::recipe::{Kind, Recipe};
use crate::storage::{Scaling, Storage};
use crate::{ConvertError, records};

/// The extra weight of a token whose hidden state the head reads, since no later layer can average
/// its error out.
const READ_WEIGHT: f32 = 4.0;

/// The indices of a layer's large matrices, in the order of [`Trace::inputs`].
const IN: usize = 0;
const OUT: usize = 1;
const GATE_UP: usize = 2;
const DOWN: usize = 3;

/// The second moments (GPTQ's Hessian) of the inputs of each large matrix.
pub(super) struct Statistics {
    moments: [Moments; 4],
    norms_branches: bool,
}

impl Statistics {
    pub fn new(recipes: &[Recipe]) -> Self {
        Self {
            moments: matrices(recipes).map(|recipe| Moments::new(recipe.matrix_shape()[1])),
            norms_branches: norms_branches(recipes),
        }
    }

    pub fn add(&mut self, Trace { inputs, residuals, reads }: Trace, hidden: usize) {
        let mut weights = vec![1.0; residuals[0].len() / hidden];
        reads.iter().for_each(|&row| weights[row] = READ_WEIGHT);
        // An error that is added to the residual stream matters relative to the stream's size,
        // since a norm comes next. Without this weighting the first token, whose stream is
        // enormous, would dominate.
        let [mut mixer, mut mlp]: [Vec<f32>; 2] = residuals.map(|stream| {
            let rows = stream.chunks_exact(hidden).zip(&weights);
            rows.map(|(row, weight)| weight / energy(row)).collect()
        });
        // Gemma norms each branch's output, which discards its size, so only its relative error
        // counts.
        if self.norms_branches {
            for (weights, inputs) in [(&mut mixer, &inputs[OUT]), (&mut mlp, &inputs[DOWN])] {
                let rows = inputs.chunks_exact(inputs.len() / weights.len());
                weights.iter_mut().zip(rows).for_each(|(weight, row)| *weight /= energy(row));
            }
        }
        let weights = [&weights, &mixer, &weights, &mlp];
        for ((moments, inputs), weights) in self.moments.iter_mut().zip(inputs).zip(weights) {
            moments.add(inputs, weights);
        }
    }
}

/// The sum of squares of `row`, kept above 0 so that it can be a divisor.
pub(super) fn energy(row: &[f32]) -> f32 {
    row.iter().fold(1e-12, |sum, value| sum + value * value)
}

pub(super) fn all_matrices(recipes: &[Recipe]) -> impl Iterator<Item = &Recipe> {
    recipes.iter().filter(|recipe| !matches!(recipe.kind, Kind::Floats { .. }))
}

/// A layer's four large matrices: the input and output projections of its mixer (attention or
/// DeltaNet) and of its MLP. They come first among its recipes.
pub(super) fn matrices(recipes: &[Recipe]) -> [&Recipe; 4] {
    let mut found = all_matrices(recipes);
    [(); 4].map(|()| found.next().expect("a layer has four matrices"))
}

/// The two matrices of Gemma's per-layer input branch. They are small, so their inputs are not
/// recorded for GPTQ.
pub(super) fn small_matrices(recipes: &[Recipe]) -> impl Iterator<Item = &Recipe> {
    all_matrices(recipes).skip(4)
}

/// Whether the layer has a norm at both ends of each branch, as Gemma's has.
fn norms_branches(recipes: &[Recipe]) -> bool {
    recipes.iter().any(|recipe| recipe.name.ends_with(".post_feedforward_layernorm.weight"))
}

/// One matrix in f32, in a single part.
pub(super) fn float_part(
    recipe: &Recipe,
    values: &[f32],
) -> Result<burn_pack::Tensor, ConvertError> {
    records::tensor(part_name(&recipe.name, 0), Format::F32, recipe.matrix_shape().into(), values)
}

/// Rounds the `values` of the layer's large matrices into `storage`. Returns each one dequantized
/// and with its column scaling undone, so that it can replace its original in an otherwise
/// unrounded layer.
pub(super) fn round(
    recipes: &[Recipe],
    values: [Vec<f32>; 4],
    Statistics { moments, norms_branches }: Statistics,
    storage: &mut Storage,
) -> Result<[Vec<f32>; 4], ConvertError> {
    let (matrices, mut scalings) = (matrices(recipes), [(); 4].map(|()| Scaling::default()));
    let mut read_back = [(); 4].map(|()| Vec::new());
    // The matrices go last to first, since the column factors of `down_proj` are undone in the rows
    // of `up_proj`.
    for (index, (mut values, moments)) in values.into_iter().zip(moments).enumerate().rev() {
        let (recipe, factor) = (matrices[index], moments.factor());
        let (width, count) = (factor.order.len(), values.len());
        // The mixer's output projection is not scaled. Heads share the weights before it, so those
        // could not undo the factors.
        let factors = if index == OUT {
            vec![1.0; width]
        } else {
            rounding::column_factors(&values, &factor)
        };
        if index == DOWN {
            scalings[GATE_UP].rows = factors.iter().flat_map(|by| [1.0, by.recip()]).collect();
        }
        scalings[index].columns = factors;
        let scaling = &scalings[index];
        scaling.apply(0, width, &mut values);
        let rounded = rounding::round(values, &factor, &scaling.columns)
            .map_err(|_| ConvertError::NotFinite(recipe.name.clone()))?;

        read_back[index].resize(count, 0.0);
        Format::Q4.decode_all(&rounded, &mut read_back[index]);
        inverse(scaling).apply(0, width, &mut read_back[index]);
        storage.rounded.insert(recipe.name.clone(), rounded);
    }

    let columns = |index: usize| Scaling { rows: Vec::new(), ..scalings[index].clone() };
    // In Gemma, `post_attention_layernorm` ends the first branch and does not feed the second.
    let mlp_norm = match norms_branches {
        true => ".pre_feedforward_layernorm.weight",
        false => ".post_attention_layernorm.weight",
    };
    for Recipe { name, .. } in recipes {
        let scaling = match matrices.iter().position(|matrix| matrix.name == *name) {
            Some(index) => scalings[index].clone(),
            None if name.ends_with(".input_layernorm.weight") => inverse(&columns(IN)),
            None if name.ends_with(".in_proj_ab.weight") => columns(IN),
            None if name.ends_with(mlp_norm) => inverse(&columns(GATE_UP)),
            None => continue,
        };
        storage.scalings.insert(name.clone(), scaling);
    }
    Ok(read_back)
}

fn inverse(Scaling { rows, columns }: &Scaling) -> Scaling {
    let [rows, columns] = [rows, columns].map(|all| all.iter().map(|by| by.recip()).collect());
    Scaling { rows, columns }
}
