//! A *place* holds the files of a checkpoint or of a base model: in the product itself, on the Hub,
//! in the Hub cache or in a folder.

use std::rc::Rc;

use decider_convert::{ByteRange, ConvertError, Repository};

use crate::Error;
use crate::bundled::Bundled;
use crate::cache::Shelf;
use crate::conversion::Meter;
use crate::hub::{Remote, Streamed};
use crate::location::revision_of;
#[cfg(not(target_arch = "wasm32"))]
use crate::native::Snapshot;
use crate::net::Net;

/// Configuration files, of which every checkpoint has at least one.
pub(crate) const CHECKPOINT_PROBES: [&str; 3] =
    ["strands_decider_config.json", "hobson_config.json", "config.json"];

/// What the places of one conversion share.
#[derive(Clone)]
pub(crate) struct Surroundings {
    pub net: Rc<Net>,
    pub shelf: Rc<Shelf>,
    pub meter: Rc<Meter>,
}

/// A file's size and version, which tell whether it has changed.
#[derive(PartialEq)]
pub(crate) struct FileState {
    pub size: Option<u64>,
    /// A commit, or else the size with an ETag or a modification time. `None` if a server gives
    /// none of those.
    pub version: Option<String>,
}

pub(crate) enum Place {
    Bundled(Bundled),
    Streamed(Box<Streamed>),
    #[cfg(not(target_arch = "wasm32"))]
    Snapshot(Snapshot),
    #[cfg(not(target_arch = "wasm32"))]
    Folder(decider_convert::LocalRepository),
}

/// The repository `id` at the commit that the Hub names, or without the Hub at the last commit that
/// the Hub cache recorded.
pub(crate) async fn resolve(
    net: &Rc<Net>,
    id: &str,
    revision: Option<&str>,
    probes: &[&str],
) -> Result<Remote, Error> {
    let remote = Remote::new(net, id, revision_of(id, revision)?);
    #[cfg(not(target_arch = "wasm32"))]
    if let Some(cache) = &net.host.hub_cache {
        return Ok(Snapshot::resolve(cache, remote, probes).await?);
    }
    Ok(remote.resolved(probes).await?)
}

impl Place {
    pub fn on_hub(remote: Remote, around: &Surroundings) -> Self {
        #[cfg(not(target_arch = "wasm32"))]
        if let Some(cache) = &around.net.host.hub_cache {
            return Self::Snapshot(Snapshot::new(cache, remote));
        }
        Self::streamed(remote, around)
    }

    pub fn streamed(remote: Remote, around: &Surroundings) -> Self {
        let Surroundings { shelf, meter, .. } = around.clone();
        Self::Streamed(Box::new(Streamed::new(remote, shelf, meter)))
    }

    /// The same repository read in ranges, if reading `file` here would first download all of it.
    #[cfg_attr(target_arch = "wasm32", expect(unused_variables, reason = "all are read in ranges"))]
    pub fn in_ranges(&self, file: &str, around: &Surroundings) -> Option<Self> {
        match self {
            #[cfg(not(target_arch = "wasm32"))]
            Self::Snapshot(snapshot) if !snapshot.has(file) => {
                Some(Self::streamed(snapshot.remote.clone(), around))
            }
            _ => None,
        }
    }

    /// The state of `file`, or `None` if there is no such file. In the Hub cache this downloads the
    /// file.
    pub async fn state(&self, file: &str) -> Result<Option<FileState>, ConvertError> {
        #[cfg(not(target_arch = "wasm32"))]
        let on_disk = |folder: &decider_convert::LocalRepository| {
            let found = folder.path().join(file).metadata().ok()?;
            Some((Some(found.len()), found.modified().ok().map(|time| format!("{time:?}"))))
        };
        let found = match self {
            Self::Bundled(_) => None,
            Self::Streamed(streamed) => {
                let described = streamed.remote.describe(file).await?;
                described.expected.map(|expected| (expected.size, described.version))
            }
            #[cfg(not(target_arch = "wasm32"))]
            Self::Snapshot(snapshot) => snapshot.fetch(file).await?.as_ref().and_then(on_disk),
            #[cfg(not(target_arch = "wasm32"))]
            Self::Folder(folder) => on_disk(folder),
        };
        Ok(found.map(|(size, tag)| FileState {
            size,
            version: self.commit().or(tag.map(|tag| format!("{size:?} {tag}"))),
        }))
    }

    /// The remote repository, if the files are fetched over HTTP.
    pub fn remote(&self) -> Option<&Remote> {
        match self {
            Self::Streamed(streamed) => Some(&streamed.remote),
            #[cfg(not(target_arch = "wasm32"))]
            Self::Snapshot(snapshot) => Some(&snapshot.remote),
            _ => None,
        }
    }

    pub fn commit(&self) -> Option<String> {
        self.remote()?.commit().map(str::to_owned)
    }

    /// The bytes of `files` that a conversion fetches itself. The Hub cache counts its own.
    pub async fn size(&self, files: &[&str]) -> Result<u64, ConvertError> {
        match self {
            Self::Streamed(streamed) => streamed.size(files).await,
            Self::Bundled(bundled) => Ok(files.iter().map(|file| bundled.asset_size(file)).sum()),
            #[cfg(not(target_arch = "wasm32"))]
            _ => Ok(0),
        }
    }

    /// Fetches `files` together, where they would otherwise be fetched in turn.
    pub async fn prefetch(&self, files: &[&str]) {
        if let Self::Streamed(streamed) = self {
            streamed.prefetch(files).await;
        }
    }
}

impl Repository for Place {
    fn location(&self) -> String {
        match self {
            #[cfg(not(target_arch = "wasm32"))]
            Self::Folder(folder) => folder.location(),
            Self::Bundled(bundled) => bundled.name.to_owned(),
            _ => self.remote().map(|remote| remote.id.clone()).unwrap_or_default(),
        }
    }

    async fn read(&self, file: &str) -> Result<Option<Vec<u8>>, ConvertError> {
        match self {
            Self::Bundled(bundled) => Ok(bundled.read(file).await?.map(Vec::from)),
            Self::Streamed(streamed) => streamed.read(file).await,
            #[cfg(not(target_arch = "wasm32"))]
            Self::Snapshot(snapshot) => snapshot.read(file).await,
            #[cfg(not(target_arch = "wasm32"))]
            Self::Folder(folder) => folder.read(file).await,
        }
    }

    async fn read_range(
        &self,
        file: &str,
        offset: u64,
        length: usize,
    ) -> Result<Vec<u8>, ConvertError> {
        match self {
            Self::Bundled(bundled) => bundled.read_range(file, offset, length).await,
            Self::Streamed(streamed) => streamed.read_range(file, offset, length).await,
            #[cfg(not(target_arch = "wasm32"))]
            Self::Snapshot(snapshot) => snapshot.read_range(file, offset, length).await,
            #[cfg(not(target_arch = "wasm32"))]
            Self::Folder(folder) => folder.read_range(file, offset, length).await,
        }
    }

    fn expect(&self, reads: &[ByteRange]) {
        if let Self::Streamed(streamed) = self {
            streamed.expect(reads);
        }
    }
}
