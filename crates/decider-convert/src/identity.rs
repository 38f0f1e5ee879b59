//! The hash that a model's id is made from.
//!
//! A checkpoint's own hash covers its head, its adapter's weights and its temperatures. That leaves
//! out the adapter's scale, the base model and the window, all of which change answers. So the
//! manifest gets a hash over the records and the settings too. The starter and the pinned releases
//! keep the checkpoint's own, because policies and `batch` files name them by the ids that it gives.

use decider_model::folder::{Manifest, Method, sha256};
use serde_json::json;

use crate::hub::default_revision;

/// The full hashes of the starter at `f32`, `q8` and `q4`, and calibrated.
const STARTER: [&str; 4] = ["F32", "Q8", "Q4", "CAL"];

/// Extends `manifest.checkpoint_sha256`, which is the checkpoint's own hash.
pub(crate) fn complete(manifest: &mut Manifest) {
    // A model has one id with and without its tower, which a page seldom fetches.
    let mut config = manifest.config.clone();
    config.vision = None;
    // The id of a calibrated model covers its records anyway, and they differ between processors.
    let is_nearest = manifest.quantization.method == Method::Nearest;
    let files = manifest.text_files().filter(|_| is_nearest).map(|entry| &entry.sha256);
    let facts = json!([
        manifest.checkpoint_sha256,
        files.collect::<Vec<_>>(),
        config,
        manifest.max_length,
        manifest.forced_bos,
    ]);
    let full = sha256(facts.to_string().as_bytes());
    let origin = &manifest.checkpoint;
    let is_pinned = origin.revision.as_deref().is_some_and(|revision| {
        crate::hub::is_commit(revision) && revision == default_revision(&origin.repository)
    });
    if !is_pinned && !STARTER.contains(&full.as_str()) {
        manifest.checkpoint_sha256 = Some(full);
    }
}
