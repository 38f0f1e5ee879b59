//! Where a conversion reads and writes.

use decider_model::folder::FileEntry;
use serde::de::DeserializeOwned;

use crate::ConvertError;

/// The files of a checkpoint or of a base model: a folder, or a repository on the Hub.
pub trait Repository {
    /// What error messages call it.
    fn location(&self) -> String;

    /// The whole of `file`, or `None` if there is no such file.
    fn read(&self, file: &str) -> impl Future<Output = Result<Option<Vec<u8>>, ConvertError>>;

    /// Exactly `length` bytes of `file` from `offset`.
    fn read_range(
        &self,
        file: &str,
        offset: u64,
        length: usize,
    ) -> impl Future<Output = Result<Vec<u8>, ConvertError>>;

    /// Announces the calls of [`read_range`](Self::read_range) that will make one record, in their
    /// order. Many records are announced before the first is made, so that a repository behind a
    /// network can fetch ahead.
    fn expect(&self, reads: &[ByteRange]) {
        let _ = reads;
    }
}

/// A range of bytes in a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ByteRange {
    /// The file's name.
    pub file: String,
    /// The offset of the first byte.
    pub offset: u64,
    /// The number of bytes.
    pub length: u64,
}

/// Receives the files of a model folder. The manifest comes last.
pub trait Sink {
    /// Stores one file.
    fn write(&mut self, file: &str, bytes: &[u8])
    -> impl Future<Output = Result<(), ConvertError>>;

    /// The record `file`, if it is intact from an earlier try at the same conversion. It is then
    /// not made again.
    fn kept(&mut self, file: &str) -> impl Future<Output = Option<FileEntry>> {
        let _ = file;
        std::future::ready(None)
    }
}

pub(crate) async fn require(
    repository: &impl Repository,
    file: &str,
) -> Result<Vec<u8>, ConvertError> {
    repository.read(file).await?.ok_or_else(|| missing(repository, file))
}

pub(crate) fn missing(repository: &impl Repository, file: &str) -> ConvertError {
    ConvertError::MissingFile { repository: repository.location(), file: file.to_owned() }
}

pub(crate) fn parse_json<T: DeserializeOwned>(file: &str, bytes: &[u8]) -> Result<T, ConvertError> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(bytes).map_err(|error| ConvertError::malformed(file, error))
}
