//! States kept from earlier requests, so that new questions about them start where they ended.

use std::ops::Range;

use crate::PromptGroup;

/// A shorter state is cheaper to compute again than to keep.
const MIN_TOKENS: usize = 16;

/// What tells one state from another. All images have the same placeholders, so their hashes count.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct StateKey {
    ids: Vec<u32>,
    images: Vec<[u8; 32]>,
}

impl StateKey {
    pub fn of(group: &PromptGroup) -> Self {
        let images = group.images.iter().map(|image| image.picture.hash()).collect();
        Self { ids: group.state.clone(), images }
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }
}

/// Where the pools hold a computed path: its rows of the KV cache, and its recurrent state's slot.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Anchor {
    pub keys: Vec<Range<u32>>,
    pub slot: u32,
}

/// How much of the pools the cache may hold. The default, nothing, turns it off.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct CacheLimits {
    /// States, each of which takes a slot.
    pub states: usize,
    /// Tokens of all states together, each of which takes a key row.
    pub tokens: usize,
}

/// The prefix cache of computed states. The least recently used are evicted first.
#[derive(Debug, Default)]
pub struct StateCache {
    limits: CacheLimits,
    /// Oldest first.
    entries: Vec<(StateKey, Anchor)>,
}

impl StateCache {
    /// An empty cache.
    pub fn new(limits: CacheLimits) -> Self {
        Self { limits, entries: Vec::new() }
    }

    /// Forgets every state.
    pub fn clear(&mut self) {
        self.entries.clear();
    }

    /// States and tokens held now.
    pub fn held(&self) -> CacheLimits {
        CacheLimits {
            states: self.entries.len(),
            tokens: self.entries.iter().map(|(state, _)| state.len()).sum(),
        }
    }

    /// Looks `state` up and marks it as just used.
    pub(super) fn touch(&mut self, state: &StateKey) -> Option<Anchor> {
        let index = self.entries.iter().position(|(held, _)| held == state)?;
        self.entries[index..].rotate_left(1);
        self.entries.last().map(|(_, anchor)| anchor.clone())
    }

    /// Says which new states to keep, and evicts for them. The `in_use` newest entries stay.
    pub(super) fn admit(
        &mut self,
        lengths: impl Iterator<Item = usize>,
        in_use: usize,
    ) -> Vec<bool> {
        let evictable = self.entries.len() - in_use;
        let mut room = self.limits;
        let mut take = |tokens: usize| {
            let fits = room.states > 0 && room.tokens >= tokens;
            if fits {
                room = CacheLimits { states: room.states - 1, tokens: room.tokens - tokens };
            }
            fits
        };
        for (state, _) in &self.entries[evictable..] {
            take(state.len());
        }
        let admitted = lengths.map(|tokens| tokens >= MIN_TOKENS && take(tokens)).collect();
        let newest_first = self.entries[..evictable].iter().rev();
        let survivors = newest_first.take_while(|(state, _)| take(state.len())).count();
        self.entries.drain(..evictable - survivors);
        admitted
    }

    pub(super) fn insert(&mut self, state: StateKey, anchor: Anchor) {
        self.entries.push((state, anchor));
    }

    pub(super) fn anchors(&self) -> impl Iterator<Item = &Anchor> {
        self.entries.iter().map(|(_, anchor)| anchor)
    }
}
