//! The *shelf*: one model's folder in the cache.
//!
//! Every file is written under its SHA-256. One that is shorter than it should be is a download to
//! resume, and any other mismatch is damage, so no write has to be atomic. The manifest enters
//! `entry.json` only once the model has loaded. In [`Layout::ModelFolders`] the files then get their
//! own names.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Display;
use std::sync::Arc;

use bytes::Bytes;
use decider_convert::ConvertError;
use decider_model::folder::{FileEntry, MANIFEST, Manifest, RangeReader, sha256, total_size};

use super::entry::{ENTRY, Entry, Hashed};
use crate::error::size;
use crate::event::Events;
use crate::{Host, Layout, NoticeKind, Phase, Runtime, Store};

/// The prefix of the names of a checkpoint's own files, which are kept until it is converted.
const INPUT: &str = "input-";

pub(crate) struct Shelf {
    store: Option<Arc<dyn Store>>,
    folder: String,
    pub entry: RefCell<Entry>,
    runtime: Arc<dyn Runtime>,
    events: Events,
    cure: &'static str,
    is_writable: Cell<bool>,
    /// The files that storage did not take and that cannot be fetched again, by hash.
    spilled: RefCell<HashMap<String, Arc<dyn RangeReader>>>,
    /// The hashes of the stored files that the engine goes on reading.
    held: RefCell<HashSet<String>>,
}

/// The size of each file in a folder, by name.
pub(crate) struct Sizes(pub BTreeMap<String, u64>);

impl Sizes {
    /// How many bytes of `files` are there, under their hashes or their own names.
    pub fn of<'a>(&self, files: impl IntoIterator<Item = &'a FileEntry>) -> u64 {
        let present =
            |file: &FileEntry| self.0.get(&file.sha256).or(self.0.get(&file.file)).copied();
        files.into_iter().map(|file| present(file).unwrap_or(0).min(file.size as u64)).sum()
    }

    /// Whether a load for text needs no network.
    pub fn has_text(&self, manifest: &Manifest) -> bool {
        self.of(manifest.text_files()) == total_size(manifest.text_files())
    }
}

impl Shelf {
    /// The shelf `folder` of `store`. Without a store, it holds in memory what cannot be fetched
    /// again.
    pub fn new(
        host: &Host,
        events: &Events,
        store: Option<Arc<dyn Store>>,
        folder: String,
        source: String,
    ) -> Self {
        Self {
            is_writable: Cell::new(store.is_some()),
            store,
            folder,
            entry: RefCell::new(Entry::new(source)),
            runtime: Arc::clone(&host.runtime),
            events: events.clone(),
            cure: host.cures.storage,
            spilled: RefCell::default(),
            held: RefCell::default(),
        }
    }

    /// Whether what is written ends up in storage.
    pub fn is_writable(&self) -> bool {
        self.is_writable.get()
    }

    /// The store, if its layout is [`Layout::ModelFolders`], where files have their own names.
    fn named(&self) -> Option<&dyn Store> {
        self.store.as_deref().filter(|store| store.layout() == Layout::ModelFolders)
    }

    pub fn is_model_folder(&self) -> bool {
        self.named().is_some()
    }

    /// Whether `name` is one of the files that describe the folder, which no model's file may replace.
    pub fn is_reserved(name: &str) -> bool {
        [ENTRY, MANIFEST].iter().any(|own| own.eq_ignore_ascii_case(name))
    }

    /// What messages call the folder.
    pub fn locate(&self) -> String {
        self.store.as_ref().map_or("memory".to_owned(), |store| store.locate(&self.folder))
    }

    /// Reads `entry.json` again, since another process may have changed it.
    pub async fn refresh(&self) {
        let Some(store) = self.store.as_deref() else { return };
        let stored = Entry::read(store, &self.folder).await;
        self.entry.replace_with(|own| stored.unwrap_or_else(|| Entry::new(own.source.clone())));
    }

    /// Waits to be the folder's only writer, and reads the entry that the last one left. Where no
    /// lock can be made nothing can be written either, and the first write says so.
    pub async fn lock(&self) -> Option<Box<dyn Any>> {
        let on_wait = || self.events.progress(Phase::Wait, 0, 0);
        let lock = self.store.as_ref()?.lock(&self.folder, &on_wait).await;
        self.refresh().await;
        lock.ok()
    }

    /// Like [`lock`](Self::lock), for a download after the model has loaded. If the stored model
    /// was deleted or replaced since, nothing more is written.
    pub async fn revisit(&self, loaded: &Manifest) -> Option<Box<dyn Any>> {
        let lock = self.lock().await;
        if self.entry.borrow().manifest().is_none_or(|(stored, _)| stored != *loaded) {
            self.is_writable.set(false);
        }
        lock
    }

    pub async fn sizes(&self) -> Sizes {
        let Some(store) = &self.store else { return Sizes(BTreeMap::new()) };
        Sizes(store.sizes(&self.folder).await.unwrap_or_default())
    }

    /// Whether storage has room for `bytes` more, as far as it tells.
    pub async fn has_room(&self, bytes: u64) -> bool {
        let Some(store) = &self.store else { return false };
        store.free_bytes().await.is_none_or(|free| free >= bytes)
    }

    /// Fails early if there is no room for `bytes`, in a layout where a failed write fails the
    /// load.
    pub async fn require_room(&self, bytes: u64) -> Result<(), ConvertError> {
        let Some(store) = self.named() else { return Ok(()) };
        match store.free_bytes().await.filter(|&free| free < bytes) {
            Some(free) => Err(no_room(self.locate(), bytes, free, self.cure)),
            None => Ok(()),
        }
    }

    /// The stored bytes of the file `name`, not checked against any hash.
    pub async fn read_raw(&self, name: &str) -> Option<Bytes> {
        self.store.as_ref()?.read(&self.folder, name).await.ok()
    }

    /// `file`, if it is here and intact.
    pub async fn read(&self, file: &FileEntry) -> Option<Bytes> {
        if let Some(spilled) = self.spilled.borrow().get(&file.sha256) {
            return spilled.read_range(0, file.size).ok();
        }
        for name in self.names(file) {
            if let Some(bytes) = self.read_raw(name).await
                && self.is_intact(&bytes, file).await
            {
                return Some(bytes);
            }
        }
        None
    }

    /// Like [`read`](Self::read), but the file stays where it lies, and is kept from removal.
    pub async fn open(&self, file: &FileEntry) -> Option<Arc<dyn RangeReader>> {
        if let Some(spilled) = self.spilled.borrow().get(&file.sha256) {
            return Some(Arc::clone(spilled));
        }
        for name in self.names(file) {
            if let Ok(reader) = self.store.as_ref()?.open(&self.folder, name).await
                && self.reads_intact(&*reader, file).await
            {
                self.held.borrow_mut().insert(file.sha256.clone());
                return Some(reader);
            }
        }
        None
    }

    /// The names that `file` may be stored under: its hash, and after [`settle`](Self::settle) its
    /// own name.
    fn names<'a>(&self, file: &'a FileEntry) -> impl Iterator<Item = &'a str> + use<'a> {
        [file.sha256.as_str()].into_iter().chain(self.named().map(|_| file.file.as_str()))
    }

    pub async fn is_intact(&self, bytes: &[u8], file: &FileEntry) -> bool {
        bytes.len() == file.size && self.runtime.sha256(bytes).await == file.sha256
    }

    /// Whether `reader` gives the listed `file`. The hash is taken through the handle that will
    /// read its rows, so that the file cannot be replaced in between.
    pub async fn reads_intact(&self, reader: &dyn RangeReader, file: &FileEntry) -> bool {
        let Ok(bytes) = reader.read_range(0, file.size) else { return false };
        self.is_intact(&bytes, file).await
    }

    /// Stores part of a file. Where storage fails and the layout allows, it says so once, and from
    /// then on writes nothing.
    pub async fn write(&self, name: &str, offset: u64, bytes: &[u8]) -> Result<(), ConvertError> {
        let Some(store) = self.store.as_ref().filter(|_| self.is_writable()) else { return Ok(()) };
        let mut written = store.write(&self.folder, name, offset, bytes).await;
        if written.is_err() && !name.starts_with(INPUT) {
            // The checkpoint's files are kept only to save a retry their download, so they are
            // deleted for room.
            self.drop_inputs().await;
            written = store.write(&self.folder, name, offset, bytes).await;
        }
        let Err(error) = written else { return Ok(()) };
        if self.is_model_folder() {
            return Err(self.unwritable(error));
        }
        if self.is_writable.replace(false) {
            uncached(&self.events, format!("{}: {error}", self.locate()), self.cure);
        }
        Ok(())
    }

    fn unwritable(&self, error: impl Display) -> ConvertError {
        ConvertError::io(self.locate(), format!("it cannot be written: {error}; {}", self.cure))
    }

    pub async fn update(&self, change: impl FnOnce(&mut Entry)) -> Result<(), ConvertError> {
        change(&mut self.entry.borrow_mut());
        let json = serde_json::to_vec(&*self.entry.borrow());
        self.write(ENTRY, 0, &json.map_err(|error| self.unwritable(error))?).await
    }

    /// Keeps a file that a conversion has made: in storage, or else in memory.
    pub async fn keep(&self, name: &str, bytes: &[u8]) -> Result<(), ConvertError> {
        let hashed = Hashed { size: bytes.len(), sha256: self.runtime.sha256(bytes).await };
        // Another tab may be reading the same file of an earlier conversion.
        if self.read_raw(&hashed.sha256).await.is_none_or(|stored| stored != bytes) {
            self.write(&hashed.sha256, 0, bytes).await?;
            if !self.is_writable() {
                let held = self.runtime.hold(Bytes::copy_from_slice(bytes));
                self.spilled.borrow_mut().insert(hashed.sha256.clone(), held);
            }
        }
        let note = |entry: &mut Entry| {
            entry.conversion.get_or_insert_default().files.insert(name.to_owned(), hashed);
        };
        self.update(note).await
    }

    /// The file `name` of the conversion in progress, if it was finished. It may be damaged since.
    pub fn finished(&self, name: &str) -> Option<FileEntry> {
        let entry = self.entry.borrow();
        let Hashed { size, sha256 } = entry.conversion.as_ref()?.files.get(name)?.clone();
        Some(FileEntry { file: name.to_owned(), size, sha256 })
    }

    /// The name that the checkpoint's file at `url` is stored under.
    pub fn input_name(url: &str) -> String {
        format!("{INPUT}{}", &sha256(url.as_bytes())[..32])
    }

    /// What an earlier try fetched of a checkpoint's file of `size` bytes: an unfinished download,
    /// or the whole file if it still has its recorded hash.
    pub async fn read_input(&self, name: &str, size: Option<u64>) -> Vec<u8> {
        let bytes = self.read_raw(name).await.unwrap_or_default();
        let is_usable = match self.read_raw(&format!("{name}.sha256")).await {
            Some(hash) => hash == self.runtime.sha256(&bytes).await,
            None => Some(bytes.len() as u64) < size,
        };
        if is_usable { bytes.into() } else { Vec::new() }
    }

    /// Records the hash of a checkpoint's file that is complete. The hash gets a file of its own,
    /// because several downloads may finish at once.
    pub async fn finish_input(&self, name: &str, bytes: &[u8]) -> Result<(), ConvertError> {
        self.write(&format!("{name}.sha256"), 0, self.runtime.sha256(bytes).await.as_bytes()).await
    }

    /// Removes the checkpoint's files, for room, or because one of them may be why it was refused.
    pub async fn drop_inputs(&self) {
        self.remove(|name| name.starts_with(INPUT)).await;
    }

    async fn remove(&self, is_unwanted: impl Fn(&str) -> bool) {
        let Some(store) = &self.store else { return };
        for name in self.sizes().await.0.keys().filter(|name| is_unwanted(name)) {
            // A file that cannot be removed only wastes room.
            let _ = store.remove(&self.folder, Some(name)).await;
        }
    }

    /// Whether [`settle`](Self::settle) has nothing left to do for the manifest `text`.
    pub async fn is_settled(&self, text: &str) -> bool {
        self.named().is_none() || self.read_raw(MANIFEST).await.is_some_and(|own| own == text)
    }

    /// Ends a load that held the lock: records `manifest`, and removes every file that it does not
    /// list. If not all of the model could be stored, only what the engine still reads is left.
    pub async fn settle(
        &self,
        (manifest, text): (&Manifest, &str),
        stamp: Option<String>,
        revision: Option<String>,
    ) -> Result<(), ConvertError> {
        let mut settled = self.entry.borrow().clone();
        settled.revision = revision;
        settled.set_manifest(text.to_owned(), stamp);
        settled.quant = Some(manifest.quantization.format);
        if settled != *self.entry.borrow() {
            self.update(|entry| *entry = settled).await?;
        }
        // The goldens are read again by `verify`, and are small.
        let goldens = manifest.goldens.as_ref().map(|file| &file.sha256);
        self.spilled.borrow_mut().retain(|hash, _| Some(hash) == goldens);

        let sizes = self.sizes().await;
        if let Some(store) = self.named() {
            for file in manifest
                .files()
                .filter(|file| sizes.0.get(&file.sha256) == Some(&(file.size as u64)))
            {
                let renamed = store.rename(&self.folder, &file.sha256, &file.file);
                renamed.map_err(|error| self.unwritable(error))?;
            }
            if !self.is_settled(text).await {
                self.write(MANIFEST, 0, text.as_bytes()).await?;
            }
        }
        let wanted: HashSet<String> = match self.is_writable() || sizes.has_text(manifest) {
            true => manifest.files().flat_map(|file| self.names(file)).map(str::to_owned).collect(),
            false => self.held.borrow().clone(),
        };
        match &self.store {
            Some(store) if wanted.is_empty() => drop(store.remove(&self.folder, None).await),
            _ => self.remove(|name| !Self::is_reserved(name) && !wanted.contains(name)).await,
        }
        Ok(())
    }
}

pub(crate) fn uncached(events: &Events, cause: impl Display, cure: &str) {
    let message = format!(
        "the model cannot be stored, and will be fetched again next time ({cause}); {cure}"
    );
    events.notice(NoticeKind::Uncached, message);
}

pub(crate) fn no_room(place: impl ToString, needed: u64, free: u64, cure: &str) -> ConvertError {
    let (needed, free) = (size(needed), size(free));
    ConvertError::io(place, format!("{needed} of disk is needed, and {free} is free; {cure}"))
}
