//! A model's files as the engine reads them, from a folder on disk or through the cache.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use decider_model::Error as EngineError;
#[cfg(not(target_arch = "wasm32"))]
use decider_model::folder::LocalFolder;
use decider_model::folder::{FileEntry, Manifest, RangeReader, Source};

use crate::cache::Files;
use crate::supply::Supply;
use crate::{Error, Loader};

/// Where a model's files are.
pub(crate) enum Folder {
    #[cfg(not(target_arch = "wasm32"))]
    Local(LocalFolder),
    Cached(Rc<Supply>),
}

impl Folder {
    pub fn supply(&self) -> Option<&Rc<Supply>> {
        match self {
            #[cfg(not(target_arch = "wasm32"))]
            Self::Local(_) => None,
            Self::Cached(supply) => Some(supply),
        }
    }

    pub fn is_on_disk(&self) -> bool {
        self.supply().is_none_or(|supply| supply.is_on_disk())
    }

    /// A source for the engine, whose progress counts to `total` bytes. `loaded` is the manifest,
    /// if the model has loaded already. `fits` is the memory check.
    pub fn reading<'a>(
        &'a self,
        total: u64,
        loaded: Option<&'a Manifest>,
        fits: &'a dyn Fn() -> Result<(), Error>,
    ) -> Reading<'a> {
        match self {
            #[cfg(not(target_arch = "wasm32"))]
            Self::Local(folder) => Reading::Local(folder),
            Self::Cached(supply) => Reading::Cached(supply.files(total, loaded), fits),
        }
    }

    /// Passes on the engine's progress for a local folder. The cache reports its own, which is
    /// finer.
    pub fn report(&self, event: decider_model::LoadEvent, loader: &Loader) {
        if let (None, decider_model::LoadEvent::Read { loaded, total }) = (self.supply(), event) {
            loader.events.progress(crate::Phase::Load, loaded, total);
        }
    }
}

/// A folder as the engine reads it.
pub(crate) enum Reading<'a> {
    #[cfg(not(target_arch = "wasm32"))]
    Local(&'a LocalFolder),
    /// The cache's files, and the memory check, which is repeated after each file in case storage
    /// has filled.
    Cached(Files<'a>, &'a dyn Fn() -> Result<(), Error>),
}

impl Reading<'_> {
    /// Ends the load if the model no longer fits. The engine sees only a cancellation, so the
    /// loader repeats the check to get the real error.
    fn checked<T>(read: T, fits: &dyn Fn() -> Result<(), Error>) -> Result<T, EngineError> {
        fits().map(|()| read).map_err(|_| EngineError::Cancelled)
    }
}

impl Source for Reading<'_> {
    async fn read(&self, name: &str) -> Result<Bytes, EngineError> {
        match self {
            #[cfg(not(target_arch = "wasm32"))]
            Self::Local(folder) => folder.read(name).await,
            Self::Cached(files, _) => files.read(name).await,
        }
    }

    async fn read_listed(&self, entry: &FileEntry) -> Result<Bytes, EngineError> {
        match self {
            #[cfg(not(target_arch = "wasm32"))]
            Self::Local(folder) => folder.read_listed(entry).await,
            Self::Cached(files, fits) => Self::checked(files.read_listed(entry).await?, fits),
        }
    }

    async fn open_listed(&self, entry: &FileEntry) -> Result<Arc<dyn RangeReader>, EngineError> {
        match self {
            #[cfg(not(target_arch = "wasm32"))]
            Self::Local(folder) => folder.open_listed(entry).await,
            Self::Cached(files, fits) => Self::checked(files.open_listed(entry).await?, fits),
        }
    }

    #[cfg(not(target_arch = "wasm32"))]
    fn hold(&self, name: &str) -> Option<Result<Bytes, EngineError>> {
        if let Self::Local(folder) = self { folder.hold(name) } else { None }
    }
}
