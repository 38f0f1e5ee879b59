//! What a model's name stands for.

use decider_convert::hub::{default_revision, is_id, is_revision};
use decider_model::folder::MANIFEST;

use crate::{Error, GgufLocation};

/// The name of the model that answers when none is named. Its base model comes from the Hub.
pub const STARTER: &str = "starter";
/// The name of the smallest model. All of it comes with the product.
pub const MINI: &str = "mini";

/// Where a model is.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// The starter.
    Starter,
    /// A checkpoint or a converted folder on the Hub.
    Hub {
        /// `org/name`.
        id: String,
        /// A branch, tag or commit. Without one, a known release's pinned commit, or else `main`.
        revision: Option<String>,
    },
    /// A converted folder on a web server, by the URL of its manifest.
    Url(String),
    /// A converted folder on disk.
    #[cfg(not(target_arch = "wasm32"))]
    Converted(std::path::PathBuf),
    /// A checkpoint's folder on disk.
    #[cfg(not(target_arch = "wasm32"))]
    Checkpoint(std::path::PathBuf),
    /// `mini`.
    Mini,
    /// A GGUF file.
    Gguf(GgufLocation),
}

impl Location {
    /// Reads `mini`, `starter`, a folder, a Hub id (`org/name[@revision]`), the URL of a converted
    /// folder, or [a GGUF file](GgufLocation). A folder on disk comes before a Hub id of the same
    /// spelling, and a folder named `mini` comes before the bundled model if it holds a model.
    #[cfg(not(target_arch = "wasm32"))]
    pub fn parse(name: &str) -> Result<Self, Error> {
        let path = std::path::Path::new(name);
        if name == MINI && !holds_decider(path) {
            return Ok(Self::Mini);
        }
        if name != STARTER && path.join(MANIFEST).exists() {
            return Ok(Self::Converted(path.to_owned()));
        }
        if let Some(file) = GgufLocation::on_disk(name) {
            return Ok(file);
        }
        match std::fs::canonicalize(path) {
            Ok(folder) if name != STARTER && folder.is_dir() => Ok(Self::Checkpoint(folder)),
            _ if name.starts_with("http://") || name.starts_with("https://") => Ok(Self::url(name)),
            _ => Self::named(name).filter(|_| name == STARTER || !path.exists()).ok_or_else(|| {
                Error::InvalidOption(format!(
                    "{name:?} is neither a folder nor a Hub id (org/name[@revision]), nor a .gguf file"
                ))
            }),
        }
    }

    /// `mini`, the starter or a model on the Hub, if `name` spells one.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            STARTER => return Some(Self::Starter),
            MINI => return Some(Self::Mini),
            _ => {}
        }
        if let Some(file) = GgufLocation::on_hub(name) {
            return Some(file);
        }
        let (id, revision) =
            name.split_once('@').map_or((name, None), |(id, revision)| (id, Some(revision)));
        (is_id(id) && !id.ends_with(&format!("/{MANIFEST}")))
            .then(|| Self::Hub { id: id.to_owned(), revision: revision.map(str::to_owned) })
    }

    /// The converted folder at `url`, which may also name its manifest. A query, such as a
    /// signature, is sent with every file. A path that ends in `.gguf` is such a file.
    pub fn url(url: &str) -> Self {
        if let Some(file) = GgufLocation::on_web(url) {
            return file;
        }
        let url = url.split_once('#').map_or(url, |(url, _)| url);
        let (path, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let folder = path.strip_suffix(&format!("/{MANIFEST}")).or(path.strip_suffix('/'));
        Self::Url(format!("{}/{MANIFEST}{query}", folder.unwrap_or(path)))
    }
}

/// Whether `folder` has a checkpoint or a converted model. Other programs have manifests too.
#[cfg(not(target_arch = "wasm32"))]
fn holds_decider(folder: &std::path::Path) -> bool {
    let manifest = std::fs::read_to_string(folder.join(MANIFEST)).unwrap_or_default();
    let kinds = ["strands_decider", "hobson", "decision", "sentence_decider"];
    manifest.contains("\"format_version\"")
        || kinds.iter().any(|kind| folder.join(format!("{kind}_config.json")).exists())
}

/// The URL of `file`, beside the manifest at `manifest_url`.
pub(crate) fn beside(manifest_url: &str, file: &str) -> String {
    let (path, query) = manifest_url.split_at(manifest_url.find('?').unwrap_or(manifest_url.len()));
    format!("{}{file}{query}", path.strip_suffix(MANIFEST).unwrap_or(path))
}

/// The revision to ask the Hub for.
pub(crate) fn revision_of<'a>(id: &str, revision: Option<&'a str>) -> Result<&'a str, Error> {
    match revision.unwrap_or(default_revision(id)) {
        _ if !is_id(id) => Err(Error::InvalidName(format!("{id:?} is not a Hub id (org/name)"))),
        revision if is_revision(revision) => Ok(revision),
        revision => Err(Error::InvalidName(format!("{id}: {revision:?} is not a revision"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_folders_url_names_its_manifest() {
        for url in ["http://h/m", "http://h/m/", "http://h/m/manifest.json", "http://h/m#top"] {
            assert_eq!(Location::url(url), Location::Url("http://h/m/manifest.json".to_owned()));
        }
        let signed = "http://h/m/manifest.json?key=a/b";
        assert_eq!(Location::url("http://h/m/?key=a/b"), Location::Url(signed.to_owned()));
        assert_eq!(beside(signed, "weights-000.bpk"), "http://h/m/weights-000.bpk?key=a/b");
    }

    #[test]
    fn a_hub_id_has_two_parts_and_is_no_manifest() {
        let hub = Location::Hub { id: "a/b".to_owned(), revision: Some("refs/pr/1".to_owned()) };
        assert_eq!(Location::named("a/b@refs/pr/1"), Some(hub));
        for name in ["a", "./a", "a/b/c", "a/manifest.json", "/a", ""] {
            assert_eq!(Location::named(name), None, "{name}");
        }
    }
}
