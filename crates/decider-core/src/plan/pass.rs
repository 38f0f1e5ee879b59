//! One forward pass: which tokens it holds and how they depend on each other.

use std::ops::Range;
use std::sync::Arc;

use crate::PlacedImage;

/// Earlier tokens that the short convolution of a recurrent layer reads.
pub const CONV_HISTORY: usize = 3;

/// Which tokens of its path a token attends to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Mask {
    /// Itself and those before it.
    #[default]
    Causal,
    /// A state sees all of itself, and a question all of its state and of itself. No window applies.
    PrefixBidirectional,
}

/// Token runs laid end to end, with no padding. A span comes after the one that it continues.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Pass {
    /// Token ids, one per row of the activations.
    pub tokens: Vec<u32>,
    /// For each token, where its predecessors are, oldest first.
    pub history: Vec<[History; CONV_HISTORY]>,
    /// The runs, or parts of runs, that cover `tokens`.
    pub spans: Vec<Span>,
    /// The rows whose final hidden state is wanted, in ascending order.
    pub reads: Vec<Read>,
    /// How much of a span's keys each of its tokens sees.
    pub mask: Mask,
}

/// Consecutive tokens of one path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Span {
    /// Its rows in the pass.
    pub rows: Range<u32>,
    /// The position of its first token along the path.
    pub position: u32,
    /// The rows of the KV cache that the span attends to, in path order. Its own rows are
    /// consecutive.
    pub keys: Vec<Range<u32>>,
    /// The images on the path.
    pub images: Arc<[PlacedImage]>,
    /// Where its recurrent state starts from.
    pub load: StatePlace,
    /// Where its final recurrent state goes.
    pub store: StatePlace,
}

/// A place that holds a recurrent state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StatePlace {
    /// To load: zeros. To store: nothing is written.
    Nowhere,
    /// To load only: the state that the previous span ended with.
    Carried,
    /// A slot that lasts for one layer of this pass.
    Scratch(u32),
    /// A slot of the layer's pool, which also keeps the convolution's history.
    Slot(u32),
}

/// Where the convolution finds an earlier token.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum History {
    /// Before the start of the prompt.
    Zero,
    /// A row of this pass.
    Row(u32),
    /// In a slot of the pool.
    Slot {
        /// The slot.
        slot: u32,
        /// Which of its [`CONV_HISTORY`] tokens, oldest first.
        index: u32,
    },
}

/// A row whose final hidden state the head needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Read {
    /// Its row in the pass.
    pub row: u32,
    /// Its number in the [`TokenTree`](super::TokenTree).
    pub id: usize,
}

impl Span {
    /// The key row of the span's first token.
    pub fn first_key(&self) -> u32 {
        self.keys.iter().cloned().flatten().nth(self.position as usize).unwrap_or(0)
    }

    /// The rotary position of the path's token at `position`: in time, down and across. In Qwen3.5
    /// an image's tokens share one time and spread over its grid, and the text goes on from its
    /// longer side.
    fn coordinates(&self, position: u32) -> [u32; 3] {
        let mut skipped = 0;
        let on_grids = self.images.iter().filter(|image| image.picture.has_grid_positions);
        for PlacedImage { start, picture } in on_grids {
            let Some(index) = position.checked_sub(*start) else { break };
            let ([rows, columns], first) = (picture.grid(), start - skipped);
            if index < picture.tokens() {
                return [first, first + index / columns, first + index % columns];
            }
            skipped += picture.tokens() - rows.max(columns);
        }
        [position - skipped; 3]
    }

    /// Some of this span's `rows` as a span of another pass, where they begin at row `first`.
    fn part(&self, rows: Range<u32>, first: u32) -> Self {
        Self {
            rows: first..first + rows.len() as u32,
            position: self.position + rows.start - self.rows.start,
            load: StatePlace::Nowhere,
            store: StatePlace::Nowhere,
            ..self.clone()
        }
    }
}

impl Pass {
    /// A pass of `tokens` tokens that all attend to each other, as an image's patches do.
    pub fn unordered(tokens: usize) -> Self {
        let rows = 0..tokens as u32;
        let span = Span {
            keys: vec![rows.clone()],
            rows,
            position: 0,
            images: Arc::default(),
            load: StatePlace::Nowhere,
            store: StatePlace::Nowhere,
        };
        Self {
            tokens: vec![0; tokens],
            history: vec![[History::Zero; CONV_HISTORY]; tokens],
            spans: vec![span],
            reads: Vec::new(),
            mask: Mask::PrefixBidirectional,
        }
    }

    /// Each token's rotary position on three axes. They are equal where there is no image.
    pub fn coordinates(&self) -> impl Iterator<Item = [u32; 3]> {
        self.spans.iter().flat_map(|span| {
            (span.position..).take(span.rows.len()).map(|position| span.coordinates(position))
        })
    }

    /// The positions that `span`'s token at `position` attends to, in a layer with a sliding `window`.
    pub fn visible(&self, span: &Span, position: u32, window: Option<usize>) -> Range<usize> {
        let end = position as usize + 1;
        match self.mask {
            Mask::Causal => window.map_or(0, |window| end.saturating_sub(window))..end,
            Mask::PrefixBidirectional => 0..span.keys.iter().map(|keys| keys.len()).sum(),
        }
    }

    /// The pass in pieces of at most `tokens`, for layers without recurrent state. In each layer
    /// all pieces must store their keys before any attends.
    pub fn slices(self, tokens: usize) -> Vec<Self> {
        let end = self.tokens.len();
        if end <= tokens {
            return vec![self];
        }
        let slice = |first: usize| self.select(Some(first as u32..end.min(first + tokens) as u32));
        (0..end).step_by(tokens).map(slice).collect()
    }

    /// A pass of only the rows that are read, for the last layers, which store no keys.
    pub fn reads_only(&self) -> Self {
        self.select(self.reads.iter().map(|read| read.row..read.row + 1))
    }

    fn select(&self, stretches: impl IntoIterator<Item = Range<u32>>) -> Self {
        let mut part = Self { mask: self.mask, ..Self::default() };
        for wanted in stretches {
            for span in &self.spans {
                let rows = span.rows.start.max(wanted.start)..span.rows.end.min(wanted.end);
                if rows.is_empty() {
                    continue;
                }
                let first = part.tokens.len() as u32;
                let reads = self.reads.iter().filter(|read| rows.contains(&read.row));
                part.reads
                    .extend(reads.map(|read| Read { row: first + read.row - rows.start, ..*read }));
                part.tokens.extend(&self.tokens[rows.start as usize..rows.end as usize]);
                part.spans.push(span.part(rows, first));
            }
        }
        part.history = vec![[History::Zero; CONV_HISTORY]; part.tokens.len()];
        part
    }

    /// Key rows that the pools must have.
    pub fn key_rows(&self) -> usize {
        let ends = self.spans.iter().flat_map(|span| &span.keys).map(|range| range.end);
        ends.max().unwrap_or(0) as usize
    }

    /// Slots that the pools must have.
    pub fn slots(&self) -> usize {
        self.count(|place| if let StatePlace::Slot(slot) = place { slot + 1 } else { 0 })
    }

    /// Scratch slots that a layer uses.
    pub fn scratch_slots(&self) -> usize {
        self.count(|place| if let StatePlace::Scratch(slot) = place { slot + 1 } else { 0 })
    }

    fn count(&self, needed: impl Fn(StatePlace) -> u32) -> usize {
        let places = self.spans.iter().flat_map(|span| [span.load, span.store]);
        places.map(needed).max().unwrap_or(0) as usize
    }
}
