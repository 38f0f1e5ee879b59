//! One forward pass: which tokens it holds and how they depend on each other.

use std::ops::Range;

/// Earlier tokens that the short convolution of a recurrent layer reads.
pub const CONV_HISTORY: usize = 3;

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
}

/// Consecutive tokens of one path.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Span {
    /// Its rows in the pass.
    pub rows: Range<u32>,
    /// The position of its first token along the path.
    pub position: u32,
    /// Key rows of the whole path in order, ending with the span's own, which are consecutive.
    pub keys: Vec<Range<u32>>,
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

/// A row that the readout needs.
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
        self.keys.last().map_or(0, |own| own.end - self.rows.len() as u32)
    }
}

impl Pass {
    /// Each token's position along its own path.
    pub fn positions(&self) -> impl Iterator<Item = u32> {
        self.spans.iter().flat_map(|span| (span.position..).take(span.rows.len()))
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
