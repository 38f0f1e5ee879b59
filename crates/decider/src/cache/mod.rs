//! The cache of converted and downloaded models.

mod entry;
mod files;
mod naming;
mod shelf;
mod shelved;

use std::io;

use decider_model::Format;
use decider_model::folder::Manifest;

use entry::Entry;
pub(crate) use files::Files;
#[cfg(not(target_arch = "wasm32"))]
pub(crate) use naming::DOWNLOADED;
pub(crate) use naming::folder_of;
use shelf::Sizes;
#[cfg(not(target_arch = "wasm32"))]
pub(crate) use shelf::no_room;
pub(crate) use shelf::{Shelf, uncached};
pub(crate) use shelved::Shelved;

use crate::{Error, Host, Store};

/// One folder of the cache, whole or not.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct CachedModel {
    /// The folder's name, for [`Host::remove_cached`].
    pub key: String,
    /// The folder's path, where it has one.
    pub folder: String,
    /// A Hub id, a checkpoint's folder, a URL, `mini` or `starter`. `None` if the folder is too damaged.
    pub source: Option<String>,
    /// Its precision, if that is known yet.
    pub format: Option<Format>,
    /// The model's manifest. It is `None` until the model has loaded once, and if the entry is
    /// damaged.
    pub manifest: Option<Manifest>,
    /// The bytes that the folder takes in storage.
    pub bytes: u64,
    /// Whether it loads with no network.
    pub is_complete: bool,
}

impl Host {
    /// The models in the cache, by source. Where there is no storage, there are none.
    pub async fn cached(&self) -> Result<Vec<CachedModel>, Error> {
        let Ok(store) = self.store.as_deref() else { return Ok(Vec::new()) };
        let mut models = Vec::new();
        for key in folders(store).await? {
            let entry = Entry::read(store, &key).await;
            let sizes = Sizes(store.sizes(&key).await.map_err(failed(store, &key, "read"))?);
            let manifest = entry.as_ref().and_then(|entry| Some(entry.manifest()?.0));
            models.push(CachedModel {
                folder: store.locate(&key),
                key,
                format: entry.as_ref().and_then(|entry| entry.quant),
                source: entry.map(|entry| entry.source),
                bytes: sizes.0.values().sum(),
                is_complete: manifest.as_ref().is_some_and(|manifest| sizes.has_text(manifest)),
                manifest,
            });
        }
        models.sort_by(|a, b| (&a.source, &a.key).cmp(&(&b.source, &b.key)));
        Ok(models)
    }

    /// Deletes the model with this key, or with `None` all. It waits for any conversion into the
    /// folder, and returns how many there were.
    pub async fn remove_cached(&self, key: Option<&str>) -> Result<usize, Error> {
        let Ok(store) = self.store.as_deref() else { return Ok(0) };
        let mut keys = folders(store).await?;
        keys.retain(|own| key.is_none_or(|key| key == own));
        for key in &keys {
            let _lock = store.lock(key, &|| ()).await.map_err(failed(store, key, "delete"))?;
            store.remove(key, None).await.map_err(failed(store, key, "delete"))?;
        }
        Ok(keys.len())
    }
}

async fn folders(store: &dyn Store) -> Result<Vec<String>, Error> {
    let mut folders = store.folders().await.map_err(failed(store, "", "read"))?;
    folders.retain(|folder| naming::is_ours(store.layout(), folder));
    Ok(folders)
}

fn failed(store: &dyn Store, folder: &str, action: &str) -> impl Fn(io::Error) -> Error {
    move |error| Error::Storage(format!("cannot {action} {}: {error}", store.locate(folder)))
}
