//! The model folder: a manifest, a tokenizer and burnpack records.

mod fit;
#[cfg(not(target_arch = "wasm32"))]
mod local;
mod manifest;

use std::sync::Arc;

use bytes::Bytes;

pub use fit::FIT;
#[cfg(not(target_arch = "wasm32"))]
pub use local::LocalFolder;
pub use manifest::{
    Case, EMBEDDING_AFFINE, EmbeddingEntry, EmbeddingPart, FileEntry, GgufOrigin, MANIFEST,
    MAX_RECORD_BYTES, MAX_WINDOW, Manifest, Method, Origin, Probabilities, Quantization, VERSION,
    hex, part_name, sha256, total_size,
};

use crate::Error;

/// Where a model folder's bytes come from.
pub trait Source {
    /// The whole of the file `name`. Reads are made one at a time.
    fn read(&self, name: &str) -> impl Future<Output = Result<Bytes, Error>>;

    /// A file that the manifest lists, with its size and hash checked. A source overrides this if
    /// it can check faster, or can fetch a damaged file again.
    fn read_listed(&self, entry: &FileEntry) -> impl Future<Output = Result<Bytes, Error>> {
        async {
            let bytes = self.read(&entry.file).await?;
            entry.verify(&bytes).map(|()| bytes)
        }
    }

    /// Checks a listed file and opens it, to be read in small pieces for as long as the engine
    /// lives. A source with a disk overrides this, so that the file stays out of memory.
    fn open_listed(
        &self,
        entry: &FileEntry,
    ) -> impl Future<Output = Result<Arc<dyn RangeReader>, Error>> {
        async { Ok(Arc::new(self.read_listed(entry).await?) as _) }
    }

    /// The file `name`, unchecked, if the source can keep it for later at no cost, as a memory map
    /// can.
    fn hold(&self, name: &str) -> Option<Result<Bytes, Error>> {
        let _ = name;
        None
    }
}

/// An open file.
pub trait RangeReader: Send + Sync {
    /// Exactly `length` bytes from `offset`. They lie within the file's listed size.
    fn read_range(&self, offset: usize, length: usize) -> Result<Bytes, Error>;
}

impl RangeReader for Bytes {
    fn read_range(&self, offset: usize, length: usize) -> Result<Bytes, Error> {
        let whole = offset.checked_add(length).filter(|&end| end <= self.len());
        let short = || Error::InvalidModel("an embedding table is cut short".to_owned());
        Ok(self.slice(offset..whole.ok_or_else(short)?))
    }
}
