//! Responses to recent bodies, so that a client's retry costs nothing. No body is kept.

use decider_core::Response;
use indexmap::IndexMap;
use sha2::{Digest, Sha256};

use super::body::Content;

const ENTRIES: usize = 512;
/// A response whose JSON is longer than this is not kept.
const MAX_BYTES: usize = 8 << 10;

pub type Key = [u8; 32];

pub fn key(Content { json, parts }: &Content) -> Key {
    let pieces = parts.iter().flat_map(|(name, file)| [name.as_bytes(), file]).chain([&json[..]]);
    pieces
        .fold(Sha256::new(), |all, piece| all.chain_update(Sha256::digest(piece)))
        .finalize()
        .into()
}

/// Responses by the hash of their request, the least recently used first.
#[derive(Default)]
pub struct Recent(IndexMap<Key, Response>);

impl Recent {
    pub fn get(&mut self, key: &Key) -> Option<Response> {
        let response = self.0.shift_remove(key)?;
        self.0.insert(*key, response.clone());
        Some(response)
    }

    pub fn put(&mut self, key: Key, response: &Response) {
        if serde_json::to_vec(response).is_ok_and(|json| json.len() <= MAX_BYTES) {
            self.0.insert(key, response.clone());
        }
        if self.0.len() > ENTRIES {
            self.0.shift_remove_index(0);
        }
    }
}
