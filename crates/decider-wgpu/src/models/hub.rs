//! Repositories on the Hugging Face Hub, kept in the cache that the Python tools use.

use std::path::{Path, PathBuf};
use std::{env, fs};

use decider_convert::ConvertError;

use super::download::Client;

/// Releases at the commits that were examined. `@main` asks for the newest instead.
const PINNED: [(&str, &str); 3] = [
    ("StrandsAgents/strands-decider-2B-hobson-v19", "bb282d786bc251fd4e3068de3ada9ddbb38127cd"),
    ("StrandsAgents/strands-decider-2B-hobson-v21", "2b52a6235c1b8306bbfa30b00b9d4b74b63a39f5"),
    (
        "StrandsAgents/strands-decider-2B-qwen3.5-v1-2610",
        "216d1ccb46a9e9b036eb9187b248db98480f77d4",
    ),
];

/// Whether `text` has the form `org/name`.
pub fn is_id(text: &str) -> bool {
    text.split_once('/').is_some_and(|(org, name)| is_name(org) && is_name(name))
}

fn is_name(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('.')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.chars().all(|c| c.is_ascii_hexdigit())
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// One repository at one commit.
pub struct HubRepository {
    id: String,
    commit: String,
    /// The repository's folder in the cache.
    cache: PathBuf,
    endpoint: String,
    /// `None` when `HF_HUB_OFFLINE` is set.
    client: Option<Client>,
}

impl HubRepository {
    /// Resolves `revision` to a commit, by asking about the file `probe` unless it is one already.
    pub fn open(id: &str, revision: Option<&str>, probe: &str) -> Result<Self, ConvertError> {
        let pinned = PINNED.iter().find(|(known, _)| *known == id).map(|&(_, commit)| commit);
        let revision = revision.or(pinned).unwrap_or("main");
        if !revision.split('/').all(is_name) {
            return Err(ConvertError::io(id, format!("{revision:?} is not a revision")));
        }
        let home = variable("HF_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(Path::new(&variable("XDG_CACHE_HOME")?).join("huggingface")))
            .or_else(|| Some(dirs::home_dir()?.join(".cache/huggingface")))
            .ok_or_else(|| ConvertError::io(id, "there is no folder for downloads; set HF_HOME"))?;
        let token = variable("HF_TOKEN").or_else(|| fs::read_to_string(home.join("token")).ok());
        let offline = variable("HF_HUB_OFFLINE").is_some_and(|value| {
            ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str())
        });
        let cache = variable("HF_HUB_CACHE").map_or(home.join("hub"), PathBuf::from);
        let mut repository = Self {
            id: id.to_owned(),
            commit: revision.to_owned(),
            cache: cache.join(format!("models--{}", id.replace('/', "--"))),
            endpoint: variable("HF_ENDPOINT")
                .unwrap_or_else(|| "https://huggingface.co".to_owned()),
            client: (!offline).then(|| Client::new(token)),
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
        let absent = self.cache.join(".no_exist").join(&self.commit).join(file);
        if snapshot.join(file).is_file() {
            return Ok(Some(snapshot));
        }
        // Offline, a snapshot that the Python tools made is all that there is to go by. But it may
        // be incomplete, and a tokenizer taken for absent would be replaced by the base's.
        let taken_as_whole = self.client.is_none() && snapshot.is_dir() && file != "tokenizer.json";
        if absent.exists() || taken_as_whole {
            return Ok(None);
        }
        let (client, url) = (self.client()?, self.url(&self.commit, file));
        let found = client.describe(&url)?;
        if !found.exists {
            // Without a commit, the answer may be about the repository or come from a mirror.
            if found.commit.is_some() {
                remember(&absent, "");
            }
            return Ok(None);
        }
        client.download(&url, &found, &snapshot.join(file))?;
        Ok(Some(snapshot))
    }

    /// The commit behind a branch or tag: the Hub's word, or without a network the last one heard.
    fn resolve(&self, revision: &str, probe: &str) -> Result<String, ConvertError> {
        let reference = self.cache.join("refs").join(revision);
        match self.client().and_then(|client| client.describe(&self.url(revision, probe))) {
            Ok(found) => {
                let unknown = format!(
                    "no such folder here, and no such model on the Hub at revision {revision}"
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

/// Notes something that saves a request later, so a failure to write it does not matter.
fn remember(path: &Path, text: &str) {
    let _ = path.parent().map(fs::create_dir_all);
    let _ = fs::write(path, text);
}
