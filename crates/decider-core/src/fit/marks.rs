//! How a fit knows its own rows again without holding their text.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::prompt::render;
use crate::{Image, Json, stored};

const MARK_BYTES: usize = 3;
const SAMPLED_ROWS: usize = 64;

/// A hash of a state and its images. Texts that differ only in letter case, spacing or ASCII
/// punctuation share it, because a model that has learned one of them has learned the others.
pub fn state_key(state: &Json, images: &[Image]) -> u64 {
    let text = render::state(state).to_lowercase();
    let is_gap = |character: char| character.is_whitespace() || character.is_ascii_punctuation();
    let words: Vec<_> = text.split(is_gap).filter(|word| !word.is_empty()).collect();
    let mut hasher = Sha256::new_with_prefix(words.join(" "));
    images.iter().for_each(|image| hasher.update(image.bytes()));
    key_of(hasher)
}

/// A hash of a [`state_key`] together with the option that is its label.
pub fn label_key(state_key: u64, option: &str) -> u64 {
    key_of(Sha256::new_with_prefix(state_key.to_be_bytes()).chain_update(option))
}

fn key_of(hasher: Sha256) -> u64 {
    hasher.finalize()[..8].iter().fold(0, |key, &byte| key << 8 | u64::from(byte))
}

/// A set of rows, stored as the first three bytes of each row's hash, sorted. That is too little to
/// recover a text. In a set of 10,000 rows, an unseen state gives a false match 0.06 % of the time.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marks(#[serde(with = "stored::base64_bytes")] Vec<u8>);

fn mark(key: u64) -> [u8; MARK_BYTES] {
    std::array::from_fn(|index| key.to_be_bytes()[index])
}

impl Marks {
    /// The 64 lowest hashes. Hashes are as good as random, so they are a fair sample of the rows.
    #[must_use]
    pub fn sample(&self) -> Self {
        Self(self.0.iter().take(SAMPLED_ROWS * MARK_BYTES).copied().collect())
    }

    /// The share of these marks that `others` has too. It is zero if there are none.
    pub fn share_in(&self, others: &Self) -> f64 {
        let own = self.0.as_chunks::<MARK_BYTES>().0;
        let shared = own.iter().filter(|mark| others.0.as_chunks().0.binary_search(mark).is_ok());
        shared.count() as f64 / own.len().max(1) as f64
    }

    pub(super) fn contains(&self, key: u64) -> bool {
        self.0.as_chunks().0.binary_search(&mark(key)).is_ok()
    }
}

impl FromIterator<u64> for Marks {
    fn from_iter<Keys: IntoIterator<Item = u64>>(keys: Keys) -> Self {
        let mut marks: Vec<_> = keys.into_iter().map(mark).collect();
        marks.sort_unstable();
        marks.dedup();
        Self(marks.concat())
    }
}
