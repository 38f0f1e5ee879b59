//! A download that goes to memory and to the cache at once.

use super::Shelf;
use crate::net::{Contents, Destination, NetError};

pub(crate) struct Shelved<'a> {
    shelf: &'a Shelf,
    /// The file's name in the cache. Without a name, nothing is stored.
    name: Option<&'a str>,
    pub bytes: Vec<u8>,
    /// Called with the number of bytes that have just arrived, and the number so far.
    on_bytes: &'a dyn Fn(usize, usize),
}

impl<'a> Shelved<'a> {
    /// Resumes after `bytes`, which the shelf has under `name` already.
    pub fn new(
        shelf: &'a Shelf,
        name: Option<&'a str>,
        bytes: Vec<u8>,
        on_bytes: &'a dyn Fn(usize, usize),
    ) -> Self {
        Self { shelf, name, bytes, on_bytes }
    }
}

impl Contents for Shelved<'_> {
    fn length(&self) -> u64 {
        self.bytes.length()
    }

    fn piece(&self, offset: u64, length: usize) -> Option<Vec<u8>> {
        self.bytes.piece(offset, length)
    }
}

impl Destination for Shelved<'_> {
    async fn put(&mut self, offset: u64, bytes: &[u8]) -> Result<(), NetError> {
        if let Some(name) = self.name {
            let written = self.shelf.write(name, offset, bytes).await;
            written.map_err(|error| NetError::Fatal(error.to_string()))?;
        }
        self.bytes.put(offset, bytes).await?;
        (self.on_bytes)(bytes.len(), self.bytes.len());
        Ok(())
    }
}
