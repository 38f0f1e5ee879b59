//! Rounding the four large matrices of one layer.

use decider_kernels::Format;
use decider_model::folder::part_name;
use decider_model::stepwise::Trace;

use super::moments::Moments;
use super::rounding;
use crate::recipe::{Kind, Recipe};
use crate::storage::{Scaling, Storage};
use crate::{ConvertError, records};

/// How much more a row counts if the readout needs it: nothing later can average its error out.
const READ_WEIGHT: f32 = 4.0;

/// A layer's matrices, in the order of [`Trace::inputs`].
const IN: usize = 0;
const OUT: usize = 1;
const GATE_UP: usize = 2;
const DOWN: usize = 3;

/// The moments of each matrix's inputs.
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
        // What is added to the residual stream matters in proportion to it, since a norm comes next.
        // Otherwise the first token, whose stream is enormous, would be all that counts.
        let [mut mixer, mut mlp]: [Vec<f32>; 2] = residuals.map(|stream| {
            let rows = stream.chunks_exact(hidden).zip(&weights);
            rows.map(|(row, weight)| weight / energy(row)).collect()
        });
        // A branch that ends in a norm loses its size, so there its relative error is what counts.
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

/// The sum of squares, and never 0.
pub(super) fn energy(row: &[f32]) -> f32 {
    row.iter().fold(1e-12, |sum, value| sum + value * value)
}

pub(super) fn all_matrices(recipes: &[Recipe]) -> impl Iterator<Item = &Recipe> {
    recipes.iter().filter(|recipe| !matches!(recipe.kind, Kind::Floats { .. }))
}

/// The mixer's two and the MLP's two, which come first.
pub(super) fn matrices(recipes: &[Recipe]) -> [&Recipe; 4] {
    let mut found = all_matrices(recipes);
    [(); 4].map(|()| found.next().expect("a layer has four matrices"))
}

/// The two of Gemma's per-layer branch. They are small, and no inputs are recorded for them.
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

/// Rounds the `values` of the layer's matrices into `storage`. Returns what each reads back as, with
/// its factors taken out again, so that it can stand in for the original alone.
pub(super) fn round(
    recipes: &[Recipe],
    values: [Vec<f32>; 4],
    Statistics { moments, norms_branches }: Statistics,
    storage: &mut Storage,
) -> Result<[Vec<f32>; 4], ConvertError> {
    let (matrices, mut scalings) = (matrices(recipes), [(); 4].map(|()| Scaling::default()));
    let mut read_back = [(); 4].map(|()| Vec::new());
    // Backwards, since the factors of `down_proj` are undone in the rows of `up_proj`.
    for (index, (mut values, moments)) in values.into_iter().zip(moments).enumerate().rev() {
        let (recipe, factor) = (matrices[index], moments.factor());
        let (width, count) = (factor.order.len(), values.len());
        // Nothing before the mixer's output could undo its factors: heads share their weights.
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
