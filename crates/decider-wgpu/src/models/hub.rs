//! Repositories on the Hugging Face Hub, kept in the cache that the Python tools use.
//!
//! There a file is `blobs/HASH`, linked from `snapshots/COMMIT/NAME` and locked by
//! `.locks/REPOSITORY/HASH.lock`.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use decider_convert::ConvertError;
use decider_convert::hub::{ENDPOINT, default_revision, is_commit, is_revision};
use decider_model::folder::sha256;

use super::download::{self, Described};
use super::http::{Client, HttpError};
use crate::terminal;

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn home() -> Option<PathBuf> {
    let chosen = variable("HF_HOME").map(PathBuf::from);
    chosen
        .or_else(|| Some(Path::new(&variable("XDG_CACHE_HOME")?).join("huggingface")))
        .or_else(|| Some(dirs::home_dir()?.join(".cache/huggingface")))
}

/// The repository's folder in the cache.
pub fn cache_folder(id: &str) -> Option<PathBuf> {
    let cache =
        variable("HF_HUB_CACHE").map(PathBuf::from).or_else(|| Some(home()?.join("hub")))?;
    Some(cache.join(format!("models--{}", id.replace('/', "--"))))
}

fn token() -> Option<String> {
    let file =
        || variable("HF_TOKEN_PATH").map(PathBuf::from).or_else(|| Some(home()?.join("token")));
    let token = variable("HF_TOKEN").or_else(|| fs::read_to_string(file()?).ok())?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// One repository at one commit.
pub struct HubRepository {
    id: String,
    commit: String,
    cache: PathBuf,
    endpoint: String,
    /// `None` when `HF_HUB_OFFLINE` is set.
    client: Option<Client>,
    /// Files whose hash this process has checked.
    verified: RefCell<HashSet<String>>,
}

impl HubRepository {
    /// Resolves `revision` to a commit, by asking about the file `probe` unless it is one already.
    pub fn open(id: &str, revision: Option<&str>, probe: &str) -> Result<Self, ConvertError> {
        let revision = revision.unwrap_or(default_revision(id));
        if !is_revision(revision) {
            return Err(ConvertError::io(id, format!("{revision:?} is not a revision")));
        }
        let offline = variable("HF_HUB_OFFLINE").is_some_and(|value| {
            ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str())
        });
        let mut repository = Self {
            id: id.to_owned(),
            commit: revision.to_owned(),
            cache: cache_folder(id).ok_or_else(|| {
                ConvertError::io(id, "there is no folder for downloads; set HF_HOME")
            })?,
            endpoint: variable("HF_ENDPOINT").unwrap_or_else(|| ENDPOINT.to_owned()),
            client: (!offline).then(|| Client::new(token())),
            verified: RefCell::default(),
        };
        if !is_commit(revision) {
            repository.commit = repository.resolve(revision, probe)?;
        }
        Ok(repository)
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn commit(&self) -> &str {
        &self.commit
    }

    /// The folder that holds `file`, downloading it if need be; `None` if there is no such file.
    pub fn fetch(&self, file: &str) -> Result<Option<PathBuf>, ConvertError> {
        let snapshot = self.cache.join("snapshots").join(&self.commit);
        let (path, absent) =
            (snapshot.join(file), self.cache.join(".no_exist").join(&self.commit).join(file));
        let present = path.is_file();
        if self.verified.borrow().contains(file) || (present && is_intact(&path)) {
            self.verified.borrow_mut().insert(file.to_owned());
            return Ok(Some(snapshot));
        }
        if present {
            terminal::notice(format!(
                "{} is damaged, and has to be downloaded again",
                path.display()
            ));
        }
        // Offline, a snapshot that the Python tools made is all that there is to go by. But it may
        // be incomplete, and a tokenizer taken for absent would be replaced by the base's.
        let taken_as_whole = self.client.is_none() && snapshot.is_dir() && file != "tokenizer.json";
        if !present && (absent.exists() || taken_as_whole) {
            return Ok(None);
        }
        let url = self.url(&self.commit, file);
        let found = download::describe(self.client()?, &url)?;
        if !found.exists {
            // Without a commit, the answer may be about the repository or come from a mirror.
            if found.commit.is_some() {
                remember(&absent, "");
            }
            return Ok(None);
        }
        self.place(&url, &found, file, &path)?;
        self.verified.borrow_mut().insert(file.to_owned());
        Ok(Some(snapshot))
    }

    /// Makes `path` hold the file, downloading it unless another revision or process has.
    fn place(
        &self,
        url: &str,
        found: &Described,
        file: &str,
        path: &Path,
    ) -> Result<(), ConvertError> {
        let on_disk = |error: io::Error| ConvertError::io(self.cache.display(), error);
        // Without a hash from the Hub, the name must not look like one.
        let name = found.hash.clone().unwrap_or_else(|| sha256(url.as_bytes())[..32].to_owned());
        let locks =
            self.cache.with_file_name(".locks").join(self.cache.file_name().unwrap_or_default());
        let blob = self.cache.join("blobs").join(&name);
        for folder in [Some(locks.as_path()), blob.parent(), path.parent()].into_iter().flatten() {
            fs::create_dir_all(folder).map_err(on_disk)?;
        }
        let lock = File::create(locks.join(format!("{name}.lock"))).map_err(on_disk)?;
        if lock.try_lock().is_err() {
            terminal::notice(format!("Waiting for another process, which is downloading {url}"));
            lock.lock().map_err(on_disk)?;
        }
        if path.is_file() && is_intact(path) {
            return Ok(());
        }
        if !(blob.is_file() && is_intact(&blob)) {
            download::download(self.client()?, url, found, &blob)?;
        }
        let _ = fs::remove_file(path);
        let target = format!("{}blobs/{name}", "../".repeat(2 + file.matches('/').count()));
        link(&target, path).or_else(|_| fs::rename(&blob, path)).map_err(on_disk)
    }

    /// The commit behind a branch or tag: the Hub's word, or without a network the last one heard.
    fn resolve(&self, revision: &str, probe: &str) -> Result<String, ConvertError> {
        let reference = self.cache.join("refs").join(revision);
        match self
            .client()
            .and_then(|client| download::describe(client, &self.url(revision, probe)))
        {
            Ok(found) => {
                let unknown = format!(
                    "no such folder here, and at revision {revision}, {}",
                    HttpError::status(404)
                );
                let commit = found
                    .commit
                    .filter(|commit| is_commit(commit))
                    .ok_or_else(|| ConvertError::io(&self.id, unknown))?;
                remember(&reference, &commit);
                Ok(commit)
            }
            Err(error) => {
                let known = fs::read_to_string(&reference).unwrap_or_default();
                if is_commit(known.trim()) { Ok(known.trim().to_owned()) } else { Err(error) }
            }
        }
    }

    fn client(&self) -> Result<&Client, ConvertError> {
        self.client.as_ref().ok_or_else(|| {
            ConvertError::io(&self.id, "it is not in the cache, and HF_HUB_OFFLINE is set")
        })
    }

    fn url(&self, revision: &str, file: &str) -> String {
        format!(
            "{}/{}/resolve/{}/{file}",
            self.endpoint.trim_end_matches('/'),
            self.id,
            revision.replace('/', "%2F")
        )
    }
}

/// Whether the file has the hash that its blob is named by, if it is named by one.
fn is_intact(path: &Path) -> bool {
    let blob = fs::read_link(path).unwrap_or_else(|_| path.to_owned());
    let hash =
        blob.file_name().and_then(|name| name.to_str()).filter(|name| download::is_hash(name));
    hash.is_none_or(|hash| download::has_hash(path, hash))
}

#[cfg(unix)]
use std::os::unix::fs::symlink as link;

/// Windows allows links only in developer mode.
#[cfg(windows)]
fn link(target: &str, path: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_file(target.replace('/', "\\"), path)
}

/// Notes something that saves a request later, so a failure to write it does not matter.
fn remember(path: &Path, text: &str) {
    let _ = path.parent().map(fs::create_dir_all);
    let _ = fs::write(path, text);
}
