//! The hash that a model's id is made from.
//!
//! A checkpoint's own hash covers its head, its adapter's weights and its temperatures. That leaves
//! out the adapter's scale, the base model and the window, all of which change answers. So the
//! manifest gets a hash over the records and the settings too. The starter and the pinned releases
//! keep the checkpoint's own, because policies and `batch` files name them by the ids that it gives.

use decider_model::folder::{Manifest, Method, sha256};
use serde_json::json;

use crate::hub::default_revision;

/// The extended hashes of the starter at `f32`, `q8` and `q4`, and with GPTQ calibration. They tell
/// the starter from any other model.
const STARTER: [&str; 4] = [
    "717e44f3191e3ceb4216a52f92c3558e558c813926dcb45385cf58ebef15970d",
    "d81384e14fa0e85e478be74d72d8fcbe29710d96dd1cfe14e6b5142b74b0aab5",
    "ceb4294332e32dd63d707a8f1aafdcc24c3ef527c1f572d548e00ade4df49fa5",
    "d5bdfff16a3a6bda1cffac5903af6490205c01a36b099c93e612cd3b437d598e",
];

/// Replaces `manifest.checkpoint_sha256`, which is the checkpoint's own hash, by one that also
/// covers the records and the settings.
pub(crate) fn complete(manifest: &mut Manifest) {
    // A model has one id with and without its tower, which a page seldom fetches.
    let mut config = manifest.config.clone();
    config.vision = None;
    // A GGUF file's name and address change no answer.
    config.gguf = None;
    // GPTQ-calibrated records differ between processors, and the id covers them anyway, so they are
    // left out here.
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
    // A GGUF file has other weights than the release whose head it uses, so it never keeps that
    // hash.
    if manifest.config.gguf.is_some() || !is_pinned && !STARTER.contains(&full.as_str()) {
        manifest.checkpoint_sha256 = Some(full);
    }
}
