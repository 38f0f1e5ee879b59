//! What a cached model has left in the Hub cache.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use decider_convert::hub::is_id;
use decider_core::Dialect;

use super::hub_cache::folder_of;
use crate::cache::DOWNLOADED;
use crate::{CachedModel, Error, Host};

impl Host {
    /// The bytes that the checkpoint and the base model of `model` take in the Hub cache.
    pub fn download_bytes(&self, model: &CachedModel) -> u64 {
        self.downloads(model).iter().map(|folder| usage(folder)).sum()
    }

    /// Deletes the checkpoint and the base model of `model` from the Hub cache. Python's tools
    /// share that cache, and will have to fetch them again.
    pub fn remove_downloads(&self, model: &CachedModel) -> Result<(), Error> {
        self.downloads(model).iter().try_for_each(|folder| match fs::remove_dir_all(folder) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(Error::Storage(format!("cannot delete {}: {error}", folder.display())))
            }
            _ => Ok(()),
        })
    }

    fn downloads(&self, model: &CachedModel) -> Vec<PathBuf> {
        let (Some(cache), Some(manifest)) = (&self.hub_cache, &model.manifest) else {
            return Vec::new();
        };
        // A version 2 checkpoint holds its own torso, so its base was never downloaded for it.
        let base = Some(&manifest.base).filter(|_| manifest.config.dialect == Dialect::Pointer);
        let base = manifest.config.gguf.as_ref().map_or(base, |gguf| gguf.repository.as_ref());
        // A model that was downloaded already converted names sources that were never downloaded
        // here.
        let is_from_url = model.source.as_ref().is_none_or(|source| source.contains("://"));
        let was_converted =
            !model.key.ends_with(DOWNLOADED) && (manifest.config.gguf.is_some() || !is_from_url);
        let origins = base.into_iter().chain([&manifest.checkpoint]).filter(|_| was_converted);
        let on_hub =
            origins.filter(|origin| origin.revision.is_some() && is_id(&origin.repository));
        let mut folders: Vec<_> = on_hub.map(|it| folder_of(cache, &it.repository)).collect();
        // A GGUF file and its head may come from one repository.
        folders.dedup();
        folders
    }
}

/// The bytes of the files under `path`. Links are not followed.
fn usage(path: &Path) -> u64 {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => {
            let entries = fs::read_dir(path).into_iter().flatten().flatten();
            entries.map(|entry| usage(&entry.path())).sum()
        }
        Ok(found) if found.is_file() => found.len(),
        _ => 0,
    }
}
