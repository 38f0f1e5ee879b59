//! Which folder of the cache a model has. These names are stored, so they never change.

use decider_model::Format;
use decider_model::folder::{MANIFEST, sha256};

use crate::location::{MINI, STARTER, revision_of};
use crate::{Conversion, Error, GgufLocation, Host, Layout, Location, tuning};

/// The digits of a hash in a folder's name, in each layout.
const HASHED_DIGITS: usize = 24;
const NAMED_DIGITS: usize = 12;
/// The last part of the folder's name for a model that was downloaded already converted. Other
/// folders end in their format.
pub(crate) const DOWNLOADED: &str = "url";
/// The last part of the folder's name for a GGUF file at its default precision, which is not known
/// until its header is read.
const GGUF: &str = "gguf";

/// The folder's name, and the model as lists show it. The tower is no part of either, so that a
/// model that gains one keeps its other records. In [`Layout::ModelFolders`], `location` must name
/// a commit.
pub(crate) fn folder_of(
    host: &Host,
    layout: Layout,
    location: &Location,
    conversion: Option<&Conversion>,
) -> Result<(String, String), Error> {
    let (source, revision) = match location {
        Location::Starter => (STARTER.to_owned(), None),
        Location::Mini => (MINI.to_owned(), None),
        Location::Hub { id, revision } => (id.clone(), Some(revision_of(id, revision.as_deref())?)),
        Location::Gguf(gguf) => return Ok(gguf_folder(host, layout, gguf, conversion)),
        Location::Url(url) => (url.replacen(&format!("/{MANIFEST}"), "/", 1), None),
        #[cfg(not(target_arch = "wasm32"))]
        Location::Converted(path) | Location::Checkpoint(path) => {
            (path.display().to_string(), None)
        }
    };
    let format = conversion.map_or(DOWNLOADED, |conversion| conversion.format.name());
    let is_calibrated = conversion.is_some_and(|conversion| conversion.calibration.is_some());
    let variant = if is_calibrated { " calibrated" } else { "" };
    let hash = |identity: String| sha256((identity + variant).as_bytes());

    if layout == Layout::ModelFolders {
        let hash = hash(format!("{source}@{}", revision.unwrap_or_default()));
        let name = if conversion.is_some() { last_part(&source) } else { "download" };
        return Ok((format!("{name}-{}-{format}", &hash[..NAMED_DIGITS]), source));
    }
    let (source, identity) = match location {
        Location::Url(_) => (source, String::new()),
        Location::Starter => (source, format!("{} {} {format}", host.hub, host.starter.stamp())),
        Location::Mini => (source, format!("{} {format}", host.mini.stamp())),
        Location::Hub { revision: Some(named), .. } => {
            (format!("{source}@{named}"), format!("{} {named} {format}", host.hub))
        }
        _ => (source, format!("{} {} {format}", host.hub, revision.unwrap_or_default())),
    };
    Ok((hash(format!("{source} {identity}"))[..HASHED_DIGITS].to_owned(), source))
}

fn gguf_folder(
    host: &Host,
    layout: Layout,
    gguf: &GgufLocation,
    conversion: Option<&Conversion>,
) -> (String, String) {
    let chosen = conversion.filter(|conversion| conversion.format != Format::Q8);
    let format = chosen.map_or(GGUF, |conversion| conversion.format.name());
    let is_calibrated = chosen.is_some_and(|conversion| conversion.calibration.is_some());
    let (name, variant) = (gguf.spelled(true), if is_calibrated { " calibrated" } else { "" });
    if layout == Layout::Hashed {
        let hash = sha256(format!("{name} {} {format}{variant}", host.hub).as_bytes());
        return (hash[..HASHED_DIGITS].to_owned(), name);
    }
    let hash = sha256((name + variant).as_bytes());
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || "._-".contains(*c);
    let file = gguf.file_name();
    let stem = last_part(&file).rsplit_once('.').unwrap_or_default().0;
    let stem: String = stem.trim_start_matches('.').chars().filter(is_plain).take(64).collect();
    (format!("{stem}-{}-{format}", &hash[..NAMED_DIGITS]), gguf.spelled(false))
}

fn last_part(source: &str) -> &str {
    source.rsplit(['/', std::path::MAIN_SEPARATOR]).next().unwrap_or_default()
}

/// Whether `folder` is named as the cache names a model's. The user may have pointed a native cache
/// at a place that holds other things.
pub(super) fn is_ours(layout: Layout, folder: &str) -> bool {
    let mut parts = folder.rsplit('-');
    let is_kind = |last: &str| {
        [DOWNLOADED, GGUF].contains(&last) || Format::ALL.iter().any(|it| it.name() == last)
    };
    let is_hash = |hash: &str| {
        hash.len() == NAMED_DIGITS && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    layout == Layout::Hashed && folder != tuning::FOLDER
        || parts.next().is_some_and(is_kind) && parts.next().is_some_and(is_hash)
}
