//! A model's files for the engine, each checked against its hash: from the cache, or else
//! downloaded.

use std::cell::Cell;
use std::sync::Arc;

use bytes::Bytes;
use decider_convert::ConvertError;
use decider_model::Error;
use decider_model::folder::{FileEntry, Manifest, RangeReader, Source};

use super::{Shelf, Shelved};
use crate::location::beside;
use crate::net::{Extent, Net, NetError, Wanted};
use crate::{NoticeKind, Phase};

/// The largest file that is downloaded. Records have at most 32 MiB and a tokenizer somewhat more,
/// so a manifest that claims more than this is taken to be damaged.
const MAX_FILE_BYTES: usize = 256 << 20;

/// The source of a model's files for one load, of its text weights or its vision tower, with that
/// load's progress.
pub(crate) struct Files<'a> {
    pub net: &'a Net,
    pub shelf: &'a Shelf,
    /// The manifest's URL, if the files can be fetched.
    pub url: Option<&'a str>,
    /// The Hub token, if `url` is on the Hub.
    pub token: Option<&'a str>,
    /// The error to give in place of a download, when the Hub must not be contacted.
    pub offline: Option<ConvertError>,
    /// The model's manifest, once it has loaded. The shelf's lock is then taken anew for each
    /// download.
    pub loaded: Option<&'a Manifest>,
    /// The bytes that will be read. With 0, no progress is reported.
    pub total: u64,
    pub done: Cell<u64>,
}

impl Files<'_> {
    fn report(&self, phase: Phase, bytes: usize) {
        let done = self.done.get() + bytes as u64;
        if self.total > 0 && (self.loaded.is_some() || done >= self.net.head_start.get()) {
            self.net.events.progress(phase, done, self.total);
        }
    }

    fn count(&self, entry: &FileEntry) {
        self.done.set(self.done.get() + entry.size as u64);
    }

    async fn stored(&self, entry: &FileEntry) -> Option<Bytes> {
        self.shelf.read(entry).await.inspect(|_| self.report(Phase::Load, entry.size))
    }

    async fn fetch(&self, entry: &FileEntry) -> Result<Bytes, Error> {
        let damaged = |file, reason| Error::Damaged { file, reason };
        let mismatch = "its size or SHA-256 is not the one in the manifest".to_owned();
        let Some(url) = self.url.filter(|_| entry.size <= MAX_FILE_BYTES) else {
            return Err(damaged(format!("{}/{}", self.shelf.locate(), entry.file), mismatch));
        };
        if let Some(error) = &self.offline {
            return Err(Error::Unreadable { file: entry.file.clone(), reason: error.to_string() });
        }
        let mut _lock = None;
        if let Some(manifest) = self.loaded {
            _lock = self.shelf.revisit(manifest).await;
            if let Some(bytes) = self.stored(entry).await {
                return Ok(bytes);
            }
        }
        let mut bytes = Vec::with_capacity(entry.size);
        match self.shelf.read_raw(&entry.sha256).await {
            Some(start) if start.len() < entry.size => bytes.extend_from_slice(&start),
            _ if self.shelf.sizes().await.of([entry]) == 0 => {}
            _ => self.net.events.notice(
                NoticeKind::Repaired,
                format!("the stored {} is damaged, and is being fetched again", entry.file),
            ),
        }
        let (url, on_bytes) =
            (beside(url, &entry.file), |_, have| self.report(Phase::Download, have));
        let extent = Extent::Listed(entry.size as u64);
        let wanted = Wanted { url: &url, token: self.token, extent };
        let mut shelved = Shelved::new(self.shelf, Some(&entry.sha256), bytes, &on_bytes);
        let is_intact = async |found: &Shelved| self.shelf.is_intact(&found.bytes, entry).await;
        match self.net.download_until(&wanted, &mut shelved, is_intact).await {
            Ok(()) => Ok(shelved.bytes.into()),
            Err(NetError::Mismatch) => Err(damaged(url, mismatch)),
            Err(error @ NetError::WebPage) => Err(damaged(url, self.net.explain(&error))),
            Err(error) => Err(Error::Unreadable { file: url, reason: self.net.explain(&error) }),
        }
    }

    /// Opens the file in place, for reading by row: in a folder on this machine, or in the cache.
    async fn open(&self, entry: &FileEntry) -> Option<Arc<dyn RangeReader>> {
        let url = self.url.map(|url| beside(url, &entry.file));
        match url.and_then(|url| self.net.host.fetch.open_local(&url)) {
            Some(local) => self.shelf.reads_intact(&*local, entry).await.then_some(local),
            None => self.shelf.open(entry).await,
        }
    }
}

impl Source for Files<'_> {
    async fn read(&self, name: &str) -> Result<Bytes, Error> {
        let reason = "the cache gives only the files that a manifest lists".to_owned();
        Err(Error::Unreadable { file: name.to_owned(), reason })
    }

    async fn read_listed(&self, entry: &FileEntry) -> Result<Bytes, Error> {
        let bytes = match self.stored(entry).await {
            Some(bytes) => bytes,
            None => self.fetch(entry).await?,
        };
        self.count(entry);
        Ok(bytes)
    }

    async fn open_listed(&self, entry: &FileEntry) -> Result<Arc<dyn RangeReader>, Error> {
        if let Some(reader) = self.open(entry).await {
            self.report(Phase::Load, entry.size);
            self.count(entry);
            return Ok(reader);
        }
        let bytes = self.read_listed(entry).await?;
        Ok(self.open(entry).await.unwrap_or_else(|| self.net.host.runtime.hold(bytes)))
    }
}
