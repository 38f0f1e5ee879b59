//! A repository on the Hub whose weights are read in ranges, and never stored.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use decider_convert::{ByteRange, ConvertError, Repository};
use futures_util::future::join_all;

use super::Remote;
use super::ahead::Ahead;
use crate::cache::{Shelf, Shelved};
use crate::conversion::Meter;
use crate::net::{Expected, is_sound};

/// The largest file that is read whole. The 2B model's adapter has 202 MB.
const MAX_WHOLE_BYTES: u64 = 1 << 30;
/// A file up to this size stays in memory, since the converter reads configurations more than once.
const MAX_SMALL_BYTES: usize = 1 << 20;

type Found<T> = Result<Option<T>, ConvertError>;

pub(crate) struct Streamed {
    pub remote: Remote,
    /// Holds the adapter and the head until the conversion is done, so that a second try has them.
    shelf: Rc<Shelf>,
    meter: Rc<Meter>,
    described: RefCell<HashMap<String, Found<Expected>>>,
    fetched: RefCell<HashMap<String, Found<Vec<u8>>>>,
    ahead: Ahead,
}

impl Streamed {
    pub fn new(remote: Remote, shelf: Rc<Shelf>, meter: Rc<Meter>) -> Self {
        let (described, fetched, ahead) = Default::default();
        Self { remote, shelf, meter, described, fetched, ahead }
    }

    /// The bytes of `files` together, as far as the Hub tells.
    pub async fn size(&self, files: &[&str]) -> Result<u64, ConvertError> {
        let described = join_all(files.iter().map(|file| self.expected(file))).await;
        described.into_iter().map(|file| Ok(file?.and_then(|file| file.size).unwrap_or(0))).sum()
    }

    /// Fetches `files` at once. A failure is reported when that file is read.
    pub async fn prefetch(&self, files: &[&str]) {
        let fetch = async |file: &str| {
            if !self.fetched.borrow().contains_key(file) {
                let found = self.fetch(file).await;
                self.fetched.borrow_mut().insert(file.to_owned(), found);
            }
        };
        join_all(files.iter().map(|file| fetch(file))).await;
    }

    async fn expected(&self, file: &str) -> Found<Expected> {
        if let Some(known) = self.described.borrow().get(file) {
            return known.clone();
        }
        let expected = self.remote.describe(file).await.map(|described| described.expected);
        self.described.borrow_mut().insert(file.to_owned(), expected.clone());
        expected
    }

    async fn fetch(&self, file: &str) -> Found<Vec<u8>> {
        let Some(expected) = self.expected(file).await? else { return Ok(None) };
        let url = self.remote.url(file);
        if let Some(size) = expected.size.filter(|&size| size > MAX_WHOLE_BYTES) {
            return Err(ConvertError::io(
                url,
                format!("its {size} bytes are too many to convert here"),
            ));
        }
        // Only at a commit does a URL always mean the same bytes.
        let is_kept = file.ends_with(".safetensors") && self.remote.commit().is_some();
        let name = is_kept.then(|| Shelf::input_name(&url));
        let mut bytes = match &name {
            Some(name) => self.shelf.read_input(name, expected.size).await,
            None => Vec::new(),
        };
        self.meter.add(bytes.len());
        if bytes.is_empty() || !is_sound(file, &bytes, &expected) {
            let on_bytes = |added, _| self.meter.add(added);
            let mut shelved = Shelved::new(&self.shelf, name.as_deref(), bytes, &on_bytes);
            let downloaded = self.remote.download(file, &expected, &mut shelved).await;
            downloaded.map_err(|error| self.remote.failure(file, &error))?;
            bytes = shelved.bytes;
        }
        if let Some(name) = &name {
            self.shelf.finish_input(name, &bytes).await?;
        }
        Ok(Some(bytes))
    }
}

impl Repository for Streamed {
    fn location(&self) -> String {
        self.remote.id.clone()
    }

    async fn read(&self, file: &str) -> Found<Vec<u8>> {
        self.prefetch(&[file]).await;
        let mut fetched = self.fetched.borrow_mut();
        match fetched.get(file) {
            Some(Ok(Some(bytes))) if bytes.len() > MAX_SMALL_BYTES => fetched.remove(file),
            found => found.cloned(),
        }
        .unwrap_or(Ok(None))
    }

    async fn read_range(
        &self,
        file: &str,
        offset: u64,
        length: usize,
    ) -> Result<Vec<u8>, ConvertError> {
        // In wasm, replies to the ranges fetched ahead arrive only while the converter yields.
        self.remote.net.host.runtime.yield_now().await;
        match self.ahead.read(file, offset..offset.saturating_add(length as u64)).await {
            Some(bytes) => bytes,
            None => self.remote.range(file, offset, length as u64).await,
        }
    }

    fn expect(&self, reads: &[ByteRange]) {
        self.ahead.expect(reads, |ByteRange { file, offset, length }| {
            let remote = self.remote.clone();
            Box::pin(async move { remote.range(&file, offset, length).await })
        });
    }
}
