//! A repository on the Hub that holds a converted folder, and so is downloaded and not converted.

use std::rc::Rc;

use decider_convert::hub::{default_revision, is_commit};
use decider_model::folder::MANIFEST;

use crate::Error;
use crate::hub::Remote;
use crate::net::Net;
use crate::place::{CHECKPOINT_PROBES, resolve};

/// Files of which a checkpoint or a converted folder has at least one.
pub(crate) const MODEL_PROBES: [&str; 4] =
    [CHECKPOINT_PROBES[0], CHECKPOINT_PROBES[1], CHECKPOINT_PROBES[2], MANIFEST];

/// Whether `id` is known to be a checkpoint without asking.
pub(crate) fn is_release(id: &str) -> bool {
    is_commit(default_revision(id))
}

/// The repository `id` at its commit, if it holds a converted folder: it has a manifest and no
/// checkpoint's configuration. Other programs write a `manifest.json` too.
pub(crate) async fn find(
    net: &Rc<Net>,
    id: &str,
    revision: Option<&str>,
) -> Result<Option<Remote>, Error> {
    let remote = resolve(net, id, revision, &MODEL_PROBES).await?;
    // A checkpoint in the Hub cache is converted with no network.
    #[cfg(not(target_arch = "wasm32"))]
    if let Some(cache) = &net.host.hub_cache {
        let snapshot = crate::native::Snapshot::new(cache, remote.clone());
        if CHECKPOINT_PROBES.iter().any(|config| snapshot.has(config)) {
            return Ok(None);
        }
    }
    if remote.describe(MANIFEST).await?.expected.is_none() {
        return Ok(None);
    }
    for config in CHECKPOINT_PROBES {
        if remote.describe(config).await?.expected.is_some() {
            return Ok(None);
        }
    }
    Ok(Some(remote))
}
