//! A model folder on disk.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::{FileEntry, RangeReader, Source};
use crate::Error;

/// A folder whose files are memory-mapped, so the CPU kernels read weights from the page cache.
/// Its files must not be rewritten in place while an engine uses them.
#[derive(Debug, Clone)]
pub struct LocalFolder(PathBuf);

impl LocalFolder {
    /// The folder at `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    fn map(&self, name: &str) -> Result<Bytes, Error> {
        let path = self.0.join(name);
        map(&path).map_err(|error| Error::Unreadable {
            file: path.display().to_string(),
            reason: error.to_string(),
        })
    }
}

impl Source for LocalFolder {
    async fn read(&self, name: &str) -> Result<Bytes, Error> {
        self.map(name)
    }

    async fn open_listed(&self, entry: &FileEntry) -> Result<Arc<dyn RangeReader>, Error> {
        // Hashing touches every page. That mapping is dropped and a fresh one kept, so that the
        // file does not stay in the process's resident memory.
        self.read_listed(entry).await?;
        Ok(Arc::new(self.map(&entry.file)?))
    }

    fn hold(&self, name: &str) -> Option<Result<Bytes, Error>> {
        Some(self.map(name))
    }
}

fn map(path: &Path) -> io::Result<Bytes> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    // SAFETY: the converter never changes a file once it is in place; it renames whole folders.
    let map = unsafe { memmap2::Mmap::map(&File::open(path)?) }?;
    Ok(Bytes::from_owner(map))
}
