//! How each tensor is stored: all alike when rounding to nearest, and one by one after GPTQ
//! calibration.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use decider_kernels::Format;

use crate::affine::Affine;
use crate::recipe::{EMBEDDING, Kind, Recipe};
use crate::records::{Piece, part_ranges};

pub(crate) struct Storage {
    pub format: Format,
    /// The matrices that get 8 bits.
    pub widened: BTreeSet<String>,
    /// How many of the embedding's first rows get 8 bits.
    pub widened_rows: usize,
    /// The packed bytes of each matrix that GPTQ has rounded, by name.
    pub rounded: BTreeMap<String, Vec<u8>>,
    /// The scaling of each tensor, by name. The factors of neighbouring tensors cancel, so the
    /// model computes the same function.
    pub scalings: BTreeMap<String, Scaling>,
    /// The columns' statistics, if the embedding is stored standardized.
    pub table: Option<Affine>,
}

/// Factors for a tensor's rows and for its last dimension. Either may be empty.
#[derive(Default, Clone)]
pub(crate) struct Scaling {
    pub rows: Vec<f32>,
    pub columns: Vec<f32>,
}

impl Scaling {
    /// Multiplies `values` by the factors. They are whole rows of `width`, from `first_row` on.
    pub fn apply(&self, first_row: usize, width: usize, values: &mut [f32]) {
        for (index, row) in values.chunks_exact_mut(width).enumerate() {
            row.iter_mut().zip(&self.columns).for_each(|(value, factor)| *value *= factor);
            if let Some(factor) = self.rows.get(first_row + index) {
                row.iter_mut().for_each(|value| *value *= factor);
            }
        }
    }
}

impl Storage {
    pub fn nearest(format: Format) -> Self {
        Self {
            format,
            widened: BTreeSet::new(),
            widened_rows: 0,
            rounded: BTreeMap::new(),
            scalings: BTreeMap::new(),
            table: None,
        }
    }

    /// The pieces of a tensor of the torso.
    pub fn pieces<'a>(&self, recipe: &'a Recipe) -> Vec<Piece<'a>> {
        if let Kind::Floats { .. } = recipe.kind {
            return vec![Piece::Rows(recipe, 0..1, Format::F32)];
        }
        let format = if self.widened.contains(&recipe.name) { Format::Q8 } else { self.format };
        parts(recipe, 0..recipe.matrix_shape()[0], recipe.format(format)).collect()
    }

    /// The pieces of an embedding table.
    pub fn table_pieces<'a>(&self, table: &'a Recipe) -> impl Iterator<Item = Piece<'a>> {
        let rest = self.wide_rows(table)..table.matrix_shape()[0];
        parts(table, 0..rest.start, Format::Q8).chain(parts(table, rest, self.format))
    }

    /// The statistics that standardize `recipe`, if it is an embedding that is stored so.
    pub fn affine(&self, recipe: &Recipe) -> Option<&Affine> {
        self.table.as_ref().filter(|_| recipe.name == EMBEDDING)
    }

    /// Whether the scales of 4-bit weights that are not in `rounded` are searched for, as they are
    /// after GPTQ calibration.
    pub fn searches_scales(&self) -> bool {
        self.table.is_some()
    }

    /// The format of a token's row of `table`.
    pub fn row_format(&self, table: &Recipe, token: usize) -> Format {
        if token < self.wide_rows(table) { Format::Q8 } else { self.format }
    }

    /// How many of the first rows of `table` get 8 bits. Gemma's per-layer table gets none, since
    /// its rows are many times as long as the embedding's.
    fn wide_rows(&self, table: &Recipe) -> usize {
        if table.name == EMBEDDING { self.widened_rows } else { 0 }
    }
}

fn parts(recipe: &Recipe, rows: Range<usize>, format: Format) -> impl Iterator<Item = Piece<'_>> {
    part_ranges(format, [rows.len(), recipe.matrix_shape()[1]]).map(move |part| {
        Piece::Rows(recipe, rows.start + part.start..rows.start + part.end, format)
    })
}
