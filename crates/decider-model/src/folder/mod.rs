//! The model folder: a manifest, a tokenizer and burnpack records.

#[cfg(not(target_arch = "wasm32"))]
mod local;
mod manifest;
mod records;

use bytes::Bytes;

#[cfg(not(target_arch = "wasm32"))]
pub use local::LocalFolder;
pub use manifest::{
    EmbeddingEntry, EmbeddingPart, FileEntry, MANIFEST, MAX_RECORD_BYTES, MAX_WINDOW, Manifest,
    Method, Origin, Quantization, VERSION, part_name, sha256,
};
pub(crate) use records::Records;

use crate::Error;

/// Where a model folder's bytes come from. The engine checks them against the manifest.
pub trait Source {
    /// The whole of the file `name`. Reads are made one at a time.
    fn read(&self, name: &str) -> impl Future<Output = Result<Bytes, Error>>;
}
