//! The model folder: a manifest, a tokenizer and burnpack records.

#[cfg(not(target_arch = "wasm32"))]
mod local;
mod manifest;
mod records;

use bytes::Bytes;

#[cfg(not(target_arch = "wasm32"))]
pub use local::LocalFolder;
pub use manifest::{
    EMBEDDING_AFFINE, EmbeddingEntry, EmbeddingPart, FileEntry, MANIFEST, MAX_RECORD_BYTES,
    MAX_WINDOW, Manifest, Method, Origin, Quantization, VERSION, hex, part_name, sha256,
};
pub(crate) use records::Records;

use crate::Error;

/// Where a model folder's bytes come from.
pub trait Source {
    /// The whole of the file `name`. Reads are made one at a time.
    fn read(&self, name: &str) -> impl Future<Output = Result<Bytes, Error>>;

    /// A file that the manifest lists, with its size and hash checked. A source that can check them
    /// faster, or fetch a damaged file again, does it itself.
    fn read_listed(&self, entry: &FileEntry) -> impl Future<Output = Result<Bytes, Error>> {
        async {
            let bytes = self.read(&entry.file).await?;
            entry.verify(&bytes).map(|()| bytes)
        }
    }
}
