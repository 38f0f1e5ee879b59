//! Checkpoints that were converted on first use.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use decider_convert::hub::is_id;
use decider_convert::{Sink, StagedFolder};
use decider_core::Dialect;
use decider_model::Format;
use decider_model::folder::{MANIFEST, Manifest, Method, VERSION, sha256};
use futures_lite::future::block_on;

use serde::Serialize;

use super::{CheckpointSource, Conversion, disk, hub};
use crate::error::Error;
use crate::terminal;

/// Says which state of its checkpoint a cached folder was made from.
const STAMP: &str = "source.stamp";

/// Raised when conversion comes to record more, so that cached folders are made again.
const CONTENTS: u32 = 2;

const KEY_LENGTH: usize = 12;

/// The cached conversion of `source`, made or remade if need be.
pub fn converted(source: &CheckpointSource, conversion: &Conversion) -> Result<PathBuf, Error> {
    let Conversion { format, calibration, .. } = conversion;
    let variant = if calibration.is_some() { " calibrated" } else { "" };
    let key = &sha256((source.identity() + variant).as_bytes())[..KEY_LENGTH];
    let folder = root()?.join("models").join(format!("{}-{key}-{format}", source.name()));
    let stamp = format!("{VERSION}.{CONTENTS}\n{}\n{}", source.identity(), source.stamp()?);
    // A model that cannot be calibrated is cached here too, for those who leave the method open.
    let is_current = || {
        fs::read_to_string(folder.join(STAMP)).is_ok_and(|found| found == stamp)
            && !(conversion.insists
                && manifest_of(&folder).is_some_and(|it| it.quantization.method == Method::Nearest))
    };
    if is_current() {
        return Ok(folder);
    }
    let mut staged = StagedFolder::create(&folder)?;
    // Another process may have done the work while this one waited for the lock.
    if !is_current() {
        terminal::notice(format!(
            "Converting {} to {format}, once, into {}",
            source.name(),
            folder.display()
        ));
        source.convert(conversion, &mut staged)?;
        block_on(staged.write(STAMP, stamp.as_bytes()))?;
        staged.commit()?;
    }
    Ok(folder)
}

fn manifest_of(folder: &Path) -> Option<Manifest> {
    Manifest::parse(&fs::read(folder.join(MANIFEST)).ok()?).ok()
}

/// Marks `folder` to be converted again, if it is one of the cache's. Returns whether it was.
pub fn discard(folder: &Path) -> bool {
    root().is_ok_and(|root| folder.starts_with(root)) && fs::remove_file(folder.join(STAMP)).is_ok()
}

/// One folder of the cache.
#[derive(Serialize)]
pub struct Cached {
    pub name: String,
    /// A Hub id, a checkpoint's folder, or `starter`.
    pub source: String,
    pub revision: Option<String>,
    /// `None` if the folder is damaged or unfinished.
    pub quant: Option<Format>,
    pub method: Option<Method>,
    pub folder: PathBuf,
    pub bytes: u64,
    /// What its checkpoint and base take in the Hub cache.
    pub download_bytes: u64,
    #[serde(skip)]
    downloads: Vec<PathBuf>,
}

pub fn list() -> Result<Vec<Cached>, Error> {
    let models = root()?.join("models");
    let entries = match fs::read_dir(&models) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(Error::io(format!("cannot read {}", models.display())))?,
    };
    let folders = entries.flatten().filter(|entry| entry.path().is_dir());
    let names = folders.filter_map(|entry| entry.file_name().into_string().ok());
    // A conversion that was killed leaves only `.NAME.partial`.
    let finished = |name: String| {
        name.strip_prefix('.')
            .and_then(|name| name.strip_suffix(".partial"))
            .unwrap_or(&name)
            .to_owned()
    };
    let names: BTreeSet<String> = names.map(finished).filter(|name| is_ours(name)).collect();
    Ok(names.into_iter().map(|name| Cached::read(models.join(&name), name)).collect())
}

/// The cache may have been pointed at a folder that holds other things.
fn is_ours(name: &str) -> bool {
    let mut parts = name.rsplit('-');
    parts.next().is_some_and(|last| Format::ALL.iter().any(|format| format.name() == last))
        && parts.next().is_some_and(|key| {
            key.len() == KEY_LENGTH && key.bytes().all(|byte| byte.is_ascii_hexdigit())
        })
}

impl Cached {
    fn read(folder: PathBuf, folder_name: String) -> Self {
        let manifest = manifest_of(&folder);
        let stamp = fs::read_to_string(folder.join(STAMP)).unwrap_or_default();
        let source = stamp.lines().nth(1).and_then(|identity| identity.rsplit_once('@'));
        let origins = manifest.iter().flat_map(|manifest| {
            // A version 2 checkpoint holds its own torso, so its base was never downloaded for it.
            let base = Some(&manifest.base).filter(|_| manifest.config.dialect == Dialect::Pointer);
            base.into_iter().chain([&manifest.checkpoint])
        });
        let on_the_hub =
            origins.filter(|origin| origin.revision.is_some() && is_id(&origin.repository));
        let downloads: Vec<_> =
            on_the_hub.filter_map(|origin| hub::cache_folder(&origin.repository)).collect();
        Self {
            source: source.map_or(folder_name.clone(), |(location, _)| location.to_owned()),
            name: manifest.as_ref().map_or(folder_name, |manifest| manifest.name.clone()),
            revision: manifest.as_ref().and_then(|manifest| manifest.checkpoint.revision.clone()),
            quant: manifest.as_ref().map(|manifest| manifest.quantization.format),
            method: manifest.map(|manifest| manifest.quantization.method),
            bytes: disk::usage(&folder),
            download_bytes: downloads.iter().map(|folder| disk::usage(folder)).sum(),
            downloads,
            folder,
        }
    }

    pub fn is_called(&self, name: &str) -> bool {
        let same = |path: &Path| {
            fs::canonicalize(name)
                .is_ok_and(|named| fs::canonicalize(path).is_ok_and(|path| path == named))
        };
        name == self.name || name == self.source || same(&self.folder) || same(self.source.as_ref())
    }

    /// Waits for any conversion into the folder.
    pub fn remove(&self, with_downloads: bool) -> Result<(), Error> {
        let _lock = StagedFolder::create(&self.folder)?;
        // First, so that a folder that is only half removed is never taken for whole.
        discard(&self.folder);
        for folder in self.downloads.iter().filter(|_| with_downloads).chain([&self.folder]) {
            match fs::remove_dir_all(folder) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                removed => {
                    removed.map_err(Error::io(format!("cannot delete {}", folder.display())))?
                }
            }
        }
        Ok(())
    }
}

fn root() -> Result<PathBuf, Error> {
    let chosen =
        env::var_os("DECIDER_WGPU_CACHE").filter(|path| !path.is_empty()).map(PathBuf::from);
    chosen
        .or_else(|| Some(dirs::cache_dir()?.join("decider-wgpu")))
        .ok_or_else(|| Error::Usage("there is no cache folder; set DECIDER_WGPU_CACHE".to_owned()))
}
