//! A pass as the operations see it.

use std::sync::OnceLock;

use decider_core::plan::Pass;

use crate::driver::Tables;

/// Rotary position embedding over the first `dim` columns of a head, paired half with half.
#[derive(Debug, Clone, PartialEq)]
pub struct Rotary {
    /// By pair: its frequency, and the axis of the position that it follows.
    pairs: Vec<(f32, usize)>,
}

impl Rotary {
    /// The plain schedule with base `theta`.
    pub fn new(dim: usize, theta: f64) -> Self {
        // Frequencies are computed in f32, as in training, since late positions magnify the
        // rounding.
        let frequency = |pair: usize| (theta as f32).powf((2 * pair) as f32 / dim as f32).recip();
        Self { pairs: (0..dim / 2).map(|pair| (frequency(pair), 0)).collect() }
    }

    /// Turns only the fastest pairs, `columns` columns in all, and leaves the others unrotated.
    pub fn proportional(mut self, columns: usize) -> Self {
        self.pairs[columns / 2..].fill((0.0, 0));
        self
    }

    /// Interleaved M-RoPE: pairs follow time, height and width in turn, until an axis has had its
    /// share in `sections`. The remaining pairs follow time.
    pub fn interleaved(mut self, sections: [usize; 3]) -> Self {
        for (pair, (_, axis)) in self.pairs.iter_mut().enumerate() {
            *axis = if pair / 3 < sections[pair % 3] { pair % 3 } else { 0 };
        }
        self
    }

    /// The 2D schedule for a grid of patches: half of the pairs follow the second axis and half the
    /// third, with the same frequencies.
    pub fn axial(dim: usize, theta: f64) -> Self {
        let half = Self::new(dim / 2, theta).pairs;
        let along = |axis: usize| half.iter().map(move |&(frequency, _)| (frequency, axis));
        Self { pairs: along(1).chain(along(2)).collect() }
    }

    /// How far each pair turns for tokens at these `positions`.
    pub fn rotation(&self, positions: impl Iterator<Item = [u32; 3]>) -> Rotation {
        let mut values = Vec::new();
        for at in positions {
            let angles = self.pairs.iter().map(|&(frequency, axis)| at[axis] as f32 * frequency);
            values.extend(angles.clone().map(f32::cos).chain(angles.map(f32::sin)));
        }
        Rotation { dim: 2 * self.pairs.len(), values }
    }
}

/// The cosines and sines of a pass's tokens, which are the costly part of a [`Layout`].
#[derive(Debug, Clone, PartialEq)]
pub struct Rotation {
    dim: usize,
    values: Vec<f32>,
}

/// Which rows of a pass an operation must produce.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rows {
    /// One per token.
    All,
    /// Only the rows that the head reads. If it reads none, the first row, since no tensor is
    /// empty.
    Read,
}

/// A [`Pass`] and what every layer derives from it.
pub struct Layout<'a> {
    pub(crate) pass: &'a Pass,
    /// Columns of a head that rotate.
    pub(crate) rotary_dim: usize,
    /// `[tokens, rotary_dim]`: cosines, then sines. The host computes them, because GPUs promise
    /// little accuracy for large angles.
    pub(crate) rotation: Vec<f32>,
    /// The pass as GPU buffers, uploaded by the first kernel that needs them.
    #[cfg_attr(not(feature = "gpu"), expect(dead_code))]
    pub(crate) tables: OnceLock<Tables>,
}

impl<'a> Layout<'a> {
    /// The layout of `pass`.
    pub fn new(pass: &'a Pass, rotary: &Rotary) -> Self {
        Self::at(pass, rotary, pass.coordinates())
    }

    /// Like [`new`](Self::new), with each token at the given position.
    pub fn at(pass: &'a Pass, rotary: &Rotary, positions: impl Iterator<Item = [u32; 3]>) -> Self {
        Self::rotated(pass, rotary.rotation(positions))
    }

    /// The layout of `pass`, whose tokens `rotation` was computed for.
    pub fn rotated(pass: &'a Pass, rotation: Rotation) -> Self {
        Self { pass, rotary_dim: rotation.dim, rotation: rotation.values, tables: OnceLock::new() }
    }

    /// Whether the readout needs any row of this pass.
    pub fn has_reads(&self) -> bool {
        !self.pass.reads.is_empty()
    }

    /// The rows of [`Rows::Read`].
    pub(crate) fn read_rows(&self) -> impl Iterator<Item = u32> {
        self.pass.reads.iter().map(|read| read.row).chain((!self.has_reads()).then_some(0))
    }

    /// How many rows `rows` stands for.
    pub fn count(&self, rows: Rows) -> usize {
        match rows {
            Rows::All => self.pass.tokens.len(),
            Rows::Read => self.read_rows().count(),
        }
    }

    /// Consecutive query rows of one span, at most `height` at a time, in output order.
    pub(crate) fn query_tiles(&self, rows: Rows, height: u32) -> Vec<QueryTile> {
        let mut tiles = Vec::new();
        let mut reads = self.read_rows().peekable();
        for (index, span) in self.pass.spans.iter().enumerate() {
            let tile = |row: u32, count| QueryTile {
                span: index,
                row,
                count,
                position: span.position + row - span.rows.start,
            };
            match rows {
                Rows::All => tiles.extend(
                    span.rows
                        .clone()
                        .step_by(height as usize)
                        .map(|row| tile(row, height.min(span.rows.end - row))),
                ),
                Rows::Read => {
                    while let Some(row) = reads.next_if(|row| span.rows.contains(row)) {
                        tiles.push(tile(row, 1));
                    }
                }
            }
        }
        tiles
    }
}

/// Queries that attend to the same path.
#[derive(Debug, Clone, Copy)]
pub(crate) struct QueryTile {
    pub span: usize,
    /// The first query's row in the pass.
    pub row: u32,
    pub count: u32,
    /// The first query's position on the path.
    pub position: u32,
}
