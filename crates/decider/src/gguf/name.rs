//! How a GGUF file is named: `org/name/FILE.gguf[@revision]`, a URL or a path, and after `#` the
//! decider whose head and tokenizer go with it.

use decider_convert::hub::{is_id, is_revision};

use crate::{Error, Location};

const EXTENSION: &str = ".gguf";

/// A GGUF file, which holds a decider's torso with its adapter merged in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GgufLocation {
    /// Where the file is.
    pub file: GgufFile,
    /// The checkpoint that has its head and tokenizer: `starter`, a Hub id or, natively, a folder.
    /// Without one they are taken from beside the file, or else from the release that it is named
    /// after.
    pub decider: Option<String>,
}

/// Where a GGUF file is.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum GgufFile {
    /// On the Hub.
    Hub {
        /// `org/name`.
        id: String,
        /// A branch, tag or commit. Without one, `main`.
        revision: Option<String>,
        /// Its path in the repository.
        path: String,
    },
    /// On a web server that answers range requests.
    Url(String),
    /// On disk.
    #[cfg(not(target_arch = "wasm32"))]
    Path(std::path::PathBuf),
}

impl GgufLocation {
    /// Parses `name` as `org/name/FILE.gguf[@revision][#decider]`.
    pub(crate) fn on_hub(name: &str) -> Option<Location> {
        let (name, decider) = split(name, '#');
        let (name, revision) = split(name, '@');
        let (id, path) = name.split_at(name.match_indices('/').nth(1)?.0);
        let path = path[1..].to_owned();
        // `is_revision` also suits a path: it refuses `..`, so the path cannot leave its
        // repository.
        (is_id(id) && is_revision(&path) && is_gguf(&path))
            .then(|| Self::at(GgufFile::Hub { id: id.to_owned(), revision, path }, decider))
    }

    /// The file at `url`, if its path ends like a GGUF file's.
    pub(crate) fn on_web(url: &str) -> Option<Location> {
        let (url, decider) = split(url, '#');
        is_gguf(split(url, '?').0).then(|| Self::at(GgufFile::Url(url.to_owned()), decider))
    }

    /// The file that `name` is the path of, if it is there.
    #[cfg(not(target_arch = "wasm32"))]
    pub(crate) fn on_disk(name: &str) -> Option<Location> {
        let lower = name.to_ascii_lowercase();
        let end = lower.find(".gguf#").map_or(name.len(), |at| at + EXTENSION.len());
        let (path, decider) = (&name[..end], split(&name[end..], '#').1);
        // The file's own name is kept, since in the Hub cache it is a link to a hash.
        let path = std::path::absolute(path).ok().filter(|it| is_gguf(path) && it.is_file())?;
        let path = path.parent()?.canonicalize().ok()?.join(path.file_name()?);
        Some(Self::at(GgufFile::Path(path), decider))
    }

    fn at(file: GgufFile, decider: Option<String>) -> Location {
        Location::Gguf(Self { file, decider: decider.filter(|name| !name.is_empty()) })
    }

    /// The checkpoint that [`decider`](Self::decider) names.
    pub(crate) fn named_decider(&self) -> Result<Option<Location>, Error> {
        let Some(name) = &self.decider else { return Ok(None) };
        #[cfg(not(target_arch = "wasm32"))]
        let location = Location::parse(name).ok();
        #[cfg(target_arch = "wasm32")]
        let location = Location::named(name);
        match location {
            Some(Location::Starter | Location::Hub { .. }) => Ok(location),
            #[cfg(not(target_arch = "wasm32"))]
            Some(Location::Checkpoint(_)) => Ok(location),
            _ => Err(Error::InvalidOption(format!(
                "{name:?}, after the #, is not a decider's checkpoint with a head for a GGUF file"
            ))),
        }
    }

    /// Its path in its repository, or else the file's name.
    pub(crate) fn file_name(&self) -> String {
        match &self.file {
            GgufFile::Hub { path, .. } => path.clone(),
            GgufFile::Url(url) => split(url, '?').0.rsplit('/').next().unwrap_or_default().into(),
            #[cfg(not(target_arch = "wasm32"))]
            GgufFile::Path(path) => path.file_name().unwrap_or_default().to_string_lossy().into(),
        }
    }

    /// This location as a user would write it. Unless `with_revisions`, each `@revision` is left
    /// out.
    pub(crate) fn spelled(&self, with_revisions: bool) -> String {
        let mut name = match &self.file {
            GgufFile::Hub { id, revision: Some(revision), path } if with_revisions => {
                format!("{id}/{path}@{revision}")
            }
            GgufFile::Hub { id, path, .. } => format!("{id}/{path}"),
            GgufFile::Url(url) => url.clone(),
            #[cfg(not(target_arch = "wasm32"))]
            GgufFile::Path(path) => path.display().to_string(),
        };
        if let Some(decider) = &self.decider {
            let (id, _) = split(decider, '@');
            name.push('#');
            name += if with_revisions || !is_id(id) { decider } else { id };
        }
        name
    }
}

impl GgufFile {
    /// The same file at `commit`, if that is known.
    pub(crate) fn at(&self, commit: Option<String>) -> Self {
        let mut file = self.clone();
        if let (Self::Hub { revision, .. }, Some(_)) = (&mut file, &commit) {
            *revision = commit;
        }
        file
    }
}

fn is_gguf(path: &str) -> bool {
    path.to_ascii_lowercase().ends_with(EXTENSION)
}

/// What comes before the first `mark`, and what comes after it.
fn split(text: &str, mark: char) -> (&str, Option<String>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after.to_owned())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_a_file_and_may_have_a_revision_and_a_decider() {
        let name = "a/b/8/c.GGUF@refs/pr/1#d/e@v2";
        let Some(Location::Gguf(found)) = Location::named(name) else { panic!() };
        let (id, revision) = ("a/b".to_owned(), Some("refs/pr/1".to_owned()));
        assert_eq!(found.file, GgufFile::Hub { id, revision, path: "8/c.GGUF".to_owned() });
        assert_eq!([true, false].map(|all| found.spelled(all)), [name, "a/b/8/c.GGUF#d/e"]);
        for other in ["a/b/../c.gguf", "./a/b/c.gguf", "a/b/c.bin", "/a/b.gguf", "a/b/.gguf"] {
            assert_eq!(Location::named(other), None, "{other}");
        }

        let Location::Gguf(found) = Location::url("http://h/m.gguf?key=a/b#starter") else {
            panic!()
        };
        assert_eq!(found.file, GgufFile::Url("http://h/m.gguf?key=a/b".to_owned()));
        assert_eq!(found.named_decider(), Ok(Some(Location::Starter)));
        assert_eq!(found.file_name(), "m.gguf");
    }
}
