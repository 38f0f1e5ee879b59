//! Cuts a token tree into passes, and gives each token its place in the pools.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::ops::Range;

use super::cache::{Anchor, StateKey};
use super::tree::Parent;
use super::{CONV_HISTORY, History, Mask, Pass, Read, Span, StateCache, StatePlace, TokenTree};

/// Walks a [`TokenTree`] depth first, a bounded number of tokens at a time.
///
/// Nothing is ever freed: each pass takes the lowest rows and slots that neither the cache nor an
/// unfinished path holds. So dropping a schedule half way leaks nothing.
#[derive(Debug)]
pub struct Schedule {
    tree: TokenTree,
    max_tokens: usize,
    /// The next token: a run, and an offset in it.
    run: usize,
    offset: usize,
    /// By run: where earlier passes left the runs that are still to be continued.
    anchors: BTreeMap<usize, Anchor>,
    /// States of the latest pass that go into the cache once it has been computed.
    to_cache: Vec<(StateKey, Anchor)>,
}

impl Schedule {
    /// A schedule whose passes hold at most `max_tokens`, or one longer run that cannot be cut.
    pub fn new(tree: TokenTree, max_tokens: NonZeroUsize) -> Self {
        let max_tokens = max_tokens.get();
        Self { tree, max_tokens, run: 0, offset: 0, anchors: BTreeMap::new(), to_cache: Vec::new() }
    }

    /// The tree being walked.
    pub fn tree(&self) -> &TokenTree {
        &self.tree
    }

    /// Whether the last pass has been handed out.
    pub fn is_done(&self) -> bool {
        self.run == self.tree.runs.len()
    }

    /// The next pass, or `None` at the end. Call it only after the previous pass was computed,
    /// and with the cache that the tree was built on: that pass's states enter the cache now.
    pub fn next_pass(&mut self, cache: &mut StateCache) -> Option<Pass> {
        for (state, anchor) in self.to_cache.drain(..) {
            cache.insert(state, anchor);
        }
        if self.is_done() {
            return None;
        }
        let held = || self.anchors.values().chain(cache.anchors());
        let mut free_rows = gaps(held().flat_map(|anchor| anchor.keys.iter().cloned()));
        let free_slots = gaps(held().map(|anchor| anchor.slot..anchor.slot + 1));

        let mut draft = Draft::default();
        draft.pass.mask = self.tree.mask;
        while let room @ 1.. = self.room(draft.pass.tokens.len()) {
            self.add_span(&mut draft, &mut free_rows, room);
        }
        self.anchor_open_runs(&mut draft, free_slots.into_iter().rev().flatten());
        Some(draft.connect())
    }

    /// Ends the schedule after a pass that failed, so that nothing builds on it or caches it.
    pub fn abandon(&mut self) {
        (self.run, self.offset) = (self.tree.runs.len(), 0);
        self.to_cache.clear();
    }

    /// How many tokens of the current run may join a pass that already has `held` tokens.
    fn room(&self, held: usize) -> usize {
        let Some(run) = self.tree.runs.get(self.run) else { return 0 };
        let (left, room) = (run.tokens.len() - self.offset, self.max_tokens.saturating_sub(held));
        match self.tree.mask {
            Mask::Causal => left.min(room),
            Mask::PrefixBidirectional if left <= room || held == 0 || self.offset > 0 => left,
            Mask::PrefixBidirectional => 0,
        }
    }

    /// Appends `wanted` tokens of the current run, or as many as fit the lowest gap in the key rows.
    fn add_span(&mut self, draft: &mut Draft, free_rows: &mut Vec<Range<u32>>, wanted: usize) {
        let run = &self.tree.runs[self.run];
        let continued = match &run.parent {
            _ if self.offset > 0 => Some(self.run),
            Parent::Run(parent) => Some(*parent),
            Parent::None | Parent::Cached(_) => None,
        };
        let source = continued.and_then(|run| draft.last_span.get(&run).copied());
        let anchor = match (continued, &run.parent) {
            (Some(run), _) => self.anchors.get(&run),
            (None, Parent::Cached(anchor)) => Some(anchor),
            (None, _) => None,
        };
        let (mut keys, mut history, load) = match (source, anchor) {
            (Some(span), _) => {
                (draft.pass.spans[span].keys.clone(), draft.tails[span], StatePlace::Carried)
            }
            (None, Some(&Anchor { ref keys, slot })) => {
                let history =
                    std::array::from_fn(|index| History::Slot { slot, index: index as u32 });
                (keys.clone(), history, StatePlace::Slot(slot))
            }
            (None, None) => (Vec::new(), [History::Zero; CONV_HISTORY], StatePlace::Nowhere),
        };

        let own = take(free_rows, wanted as u32);
        let offsets = self.offset..self.offset + own.len();
        let first_row = draft.pass.tokens.len() as u32;
        for (row, offset) in (first_row..).zip(offsets.clone()) {
            draft.pass.tokens.push(run.tokens[offset]);
            draft.pass.history.push(history);
            history.rotate_left(1);
            history[CONV_HISTORY - 1] = History::Row(row);
            draft.pass.reads.extend(run.reads.get(&offset).map(|&id| Read { row, id }));
        }
        let position = keys.iter().map(|range| range.len() as u32).sum();
        match keys.last_mut() {
            Some(last) if last.end == own.start => last.end = own.end,
            _ => keys.push(own),
        }
        let rows = first_row..draft.pass.tokens.len() as u32;
        if self.tree.mask == Mask::PrefixBidirectional {
            // The run's earlier spans, in other gaps, see these keys too.
            let run_start = first_row - self.offset as u32;
            let earlier = draft.pass.spans.iter_mut().filter(|span| span.rows.start >= run_start);
            earlier.for_each(|span| span.keys.clone_from(&keys));
        }
        let (images, store) = (run.images.clone(), StatePlace::Nowhere);
        draft.last_span.insert(self.run, draft.pass.spans.len());
        draft.pass.spans.push(Span { rows, position, keys, images, load, store });
        draft.sources.push(source);
        draft.tails.push(history);

        self.offset = offsets.end;
        if self.offset == run.tokens.len() {
            (self.run, self.offset) = (self.run + 1, 0);
        }
    }

    /// Gives a slot to each run that a later pass continues or that the cache wants.
    fn anchor_open_runs(&mut self, draft: &mut Draft, mut free_slots: impl Iterator<Item = u32>) {
        let first_unstarted = self.run + usize::from(self.offset > 0);
        let is_open = |tree: &TokenTree, run: usize| {
            run == self.run
                || tree.runs[run].last_child.is_some_and(|child| child >= first_unstarted)
        };
        self.anchors.retain(|&run, _| is_open(&self.tree, run));
        for (&run, &span) in &draft.last_span {
            let open = is_open(&self.tree, run);
            let keep = self.tree.runs[run].keep.take_if(|_| run != self.run);
            if !open && keep.is_none() {
                continue;
            }
            let span = &mut draft.pass.spans[span];
            let anchor =
                Anchor { keys: span.keys.clone(), slot: free_slots.next().unwrap_or(u32::MAX) };
            span.store = StatePlace::Slot(anchor.slot);
            self.to_cache.extend(keep.map(|state| (state, anchor.clone())));
            if open {
                self.anchors.insert(run, anchor);
            }
        }
    }
}

/// A pass under construction.
#[derive(Default)]
struct Draft {
    pass: Pass,
    /// By span: the span of this pass that it continues.
    sources: Vec<Option<usize>>,
    /// By span: the history that a continuation starts with.
    tails: Vec<[History; CONV_HISTORY]>,
    /// By run: its latest span.
    last_span: BTreeMap<usize, usize>,
}

impl Draft {
    /// Routes a fork's state through scratch to the children that do not directly follow it.
    fn connect(mut self) -> Pass {
        let spans = &mut self.pass.spans;
        let mut last_reader: Vec<usize> = (0..spans.len()).collect();
        for (span, source) in self.sources.iter().enumerate() {
            if let Some(source) = *source {
                last_reader[source] = span;
            }
        }
        // By scratch slot: the last span that reads what it holds.
        let mut busy_until: Vec<usize> = Vec::new();
        for span in 0..spans.len() {
            if let Some(source) = self.sources[span].filter(|source| source + 1 != span) {
                spans[span].load = spans[source].store;
            }
            if spans[span].store == StatePlace::Nowhere && last_reader[span] > span + 1 {
                let slot =
                    busy_until.iter().position(|&until| until <= span).unwrap_or(busy_until.len());
                busy_until.resize(busy_until.len().max(slot + 1), 0);
                busy_until[slot] = last_reader[span];
                spans[span].store = StatePlace::Scratch(slot as u32);
            }
        }
        self.pass
    }
}

/// The ranges that `used` leaves free, highest first. The highest reaches to `u32::MAX`.
fn gaps(used: impl Iterator<Item = Range<u32>>) -> Vec<Range<u32>> {
    let mut used: Vec<_> = used.collect();
    used.sort_unstable_by_key(|range| range.start);
    let mut gaps = Vec::new();
    let mut next = 0;
    for range in used {
        if range.start > next {
            gaps.push(next..range.start);
        }
        next = next.max(range.end);
    }
    gaps.push(next..u32::MAX);
    gaps.reverse();
    gaps
}

/// Allocates up to `wanted` consecutive numbers from the lowest gap.
fn take(gaps: &mut Vec<Range<u32>>, wanted: u32) -> Range<u32> {
    let gap = gaps.pop().unwrap_or_default();
    let end = gap.end.min(gap.start + wanted);
    if end < gap.end {
        gaps.push(end..gap.end);
    }
    gap.start..end
}
