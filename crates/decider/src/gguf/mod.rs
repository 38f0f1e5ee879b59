//! A GGUF file as a model: finding the file, and the decider whose head and tokenizer it needs.

mod name;

use std::rc::Rc;

use decider_convert::hub::PINNED;
use decider_convert::{ConvertError, Gguf, Repository};
use decider_model::folder::{Origin, sha256};

pub use name::{GgufFile, GgufLocation};

use crate::conversion::{open_checkpoint, report_unverified};
use crate::hub::Remote;
use crate::net::Net;
use crate::place::{CHECKPOINT_PROBES, FileState, Place, Surroundings, resolve};
use crate::{Error, Layout, Location, Model, NoticeKind};

const HEAD: &str = "head.safetensors";
const TOKENIZER: &str = "tokenizer.json";

/// A file whose header is read, and the checkpoint that goes with it.
pub(crate) struct Pairing {
    pub gguf: Gguf,
    /// Where the file is.
    pub torso: Place,
    pub state: FileState,
    pub decider: Place,
    pub origin: Origin,
    /// A hash of the versions of the file and the head, which tells whether a conversion can be
    /// resumed. It is `None` if a server gives no version.
    pub inputs: Option<String>,
}

impl Pairing {
    pub async fn open(around: &Surroundings, location: &GgufLocation) -> Result<Self, Error> {
        let (file, named) = (location.file_name(), location.named_decider()?);
        let (torso, folder) = open_folder(around, &location.file).await?;
        // The header alone is fetched, so that a model that will be refused costs no download.
        let ranges = torso.in_ranges(&file, around);
        let source = ranges.as_ref().unwrap_or(&torso);
        let state = source.state(&file).await?;
        let state = state.ok_or_else(|| ConvertError::MissingFile {
            repository: torso.location(),
            file: file.clone(),
        })?;
        let unmeasured = || ConvertError::io(location.spelled(false), "its length is not given");
        let size = state.size.ok_or_else(unmeasured)?;
        let published_in = matches!(location.file, GgufFile::Hub { .. })
            .then(|| Origin { repository: folder, revision: torso.commit() });
        let gguf = Gguf::open(source, &file, size, published_in).await?;

        let (decider, repository) = match named {
            Some(named) => open_checkpoint(around, &named).await?,
            None if holds_decider(&torso).await? => {
                open_folder(around, &location.file.at(torso.commit())).await?
            }
            None => open_checkpoint(around, &release_named_in(location)?).await?,
        };
        let origin = Origin { repository, revision: decider.commit() };
        let head = match &decider {
            Place::Bundled(_) => Some(around.net.host.starter.stamp()),
            _ => decider.state(HEAD).await?.and_then(|head| head.version),
        };
        let versions = state.version.as_ref().zip(head);
        let inputs = versions.map(|(file, head)| sha256(format!("{file} {head}").as_bytes()));
        Ok(Self { gguf, torso, state, decider, origin, inputs })
    }
}

/// The folder or repository that holds `file`, and what a manifest calls it.
async fn open_folder(around: &Surroundings, file: &GgufFile) -> Result<(Place, String), Error> {
    Ok(match file {
        GgufFile::Hub { id, revision, path } => {
            let remote = resolve(&around.net, id, revision.as_deref(), &[path]).await?;
            (Place::on_hub(remote, around), id.clone())
        }
        GgufFile::Url(url) => {
            let remote = Remote::beside(&around.net, url);
            let name = remote.id.trim_end_matches('/').rsplit(['/', '@']).next();
            let name = name.unwrap_or_default().to_owned();
            (Place::streamed(remote, around), name)
        }
        #[cfg(not(target_arch = "wasm32"))]
        GgufFile::Path(path) => {
            let folder = path.parent().unwrap_or(path);
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            (Place::Folder(decider_convert::LocalRepository::new(folder)), name)
        }
    })
}

/// Whether `place` has a checkpoint's configuration and its tokenizer. The base model's tokenizer
/// would not do, since it may split text differently.
async fn holds_decider(place: &Place) -> Result<bool, ConvertError> {
    for config in &CHECKPOINT_PROBES[..2] {
        if place.state(config).await?.is_some() {
            return Ok(place.state(TOKENIZER).await?.is_some());
        }
    }
    Ok(false)
}

/// The known release whose name is part of the file's, or of its repository's.
fn release_named_in(location: &GgufLocation) -> Result<Location, Error> {
    let (file, whole) = (location.file_name(), location.spelled(false));
    let within = |name: &str| {
        let name = name.to_ascii_lowercase();
        let own = |id: &str| id.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
        PINNED.iter().find(|release| name.contains(&own(release.id)))
    };
    let release = within(&file).or_else(|| within(&whole)).ok_or_else(|| {
        Error::InvalidOption(format!(
            "{file} is only a torso. Put its decider's strands_decider_config.json, {HEAD} and \
             {TOKENIZER} beside it, or name the decider: {file}#org/name"
        ))
    })?;
    Ok(Location::Hub { id: release.id.to_owned(), revision: None })
}

/// Prepares `location` for naming a folder of the cache: in [`Layout::ModelFolders`], its branches
/// are replaced by commits. Returns a fingerprint of the local or bundled files that it names, if
/// any, since those can change under one name.
pub(crate) async fn settle(
    net: &Rc<Net>,
    location: &mut GgufLocation,
    layout: Layout,
) -> Result<Option<String>, Error> {
    let (follows, name) = (layout == Layout::ModelFolders, location.file_name());
    let mut stamp = String::new();
    match &mut location.file {
        GgufFile::Hub { id, revision, path } if follows => {
            *revision = Some(resolve(net, id, revision.as_deref(), &[path]).await?.revision);
        }
        GgufFile::Url(url) if url.starts_with("file:") => {
            let folder = Remote::beside(net, url);
            for file in [&name, HEAD, TOKENIZER, CHECKPOINT_PROBES[0], CHECKPOINT_PROBES[1]] {
                stamp += &folder.describe(file).await?.version.unwrap_or_default();
            }
        }
        #[cfg(not(target_arch = "wasm32"))]
        GgufFile::Path(path) => {
            stamp = crate::native::stamp_of_files(path.parent().unwrap_or(path), [path.clone()]);
        }
        _ => {}
    }
    match location.named_decider()? {
        Some(Location::Starter) => stamp += &net.host.starter.stamp(),
        Some(Location::Hub { id, revision }) if follows => {
            let remote = resolve(net, &id, revision.as_deref(), &CHECKPOINT_PROBES).await?;
            location.decider = Some(format!("{id}@{}", remote.revision));
        }
        #[cfg(not(target_arch = "wasm32"))]
        Some(Location::Checkpoint(folder)) => {
            stamp += &crate::native::stamp_of_files(&folder, []);
            location.decider = Some(folder.display().to_string());
        }
        _ => {}
    }
    Ok(Some(stamp).filter(|stamp| !stamp.is_empty()))
}

/// Compares a model that was just made from a GGUF file with its release's published answers.
/// Nothing else shows that a third party merged the right adapter, so this runs even on a slow
/// device.
pub(crate) async fn check_published(model: &mut Model) -> Result<(), Error> {
    let check = model.engine().verify_published(&mut async || true).await?;
    let name = model.engine().manifest().name.clone();
    let events = &model.loader.events;
    match check.passed {
        Some(true) => events.notice(NoticeKind::Info, format!("As published: {}.", check.detail)),
        Some(false) => report_unverified(&name, &check.detail, events),
        None => events.notice(
            NoticeKind::Info,
            format!("No answers are published for {name}'s decider, so nothing shows that the file belongs with its head."),
        ),
    }
    Ok(())
}
