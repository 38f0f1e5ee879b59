//! The engine and the converter behind the npm package's worker. Structured values cross as JSON
//! text, and the worker's objects do all fetching and storing.

// Elsewhere it is empty, so that commands on the whole workspace pass.
#![cfg(target_arch = "wasm32")]

mod bench;
mod convert;
mod engine;
mod failure;
mod source;

use decider_model::folder::{self, EmbeddingEntry, Manifest, total_size};
use decider_model::{DeviceChoice, DeviceInfo};
use serde_json::{Value, json};
use wasm_bindgen::prelude::*;

use failure::{Failure, option};

#[wasm_bindgen]
extern "C" {
    /// Hands a panic to the worker, which could not otherwise settle the calls that wait.
    #[wasm_bindgen(js_name = reportError)]
    fn report_error(error: &js_sys::Error);
}

#[wasm_bindgen(start)]
fn start() {
    unsafe extern "C" {
        fn __wasm_call_ctors();
    }
    // Unless the module calls this itself, the linker runs every static constructor again on each
    // exported call, which costs 11 ms a GPU dispatch.
    // SAFETY: the linker defines the function, and this is the first code to run.
    unsafe { __wasm_call_ctors() };
    std::panic::set_hook(Box::new(|panic| report_error(&js_sys::Error::new(&panic.to_string()))));
}

/// This release. Records that another one converted are not continued.
#[wasm_bindgen]
pub fn version() -> String {
    env!("CARGO_PKG_VERSION").to_owned()
}

/// For pages without `crypto.subtle`.
#[wasm_bindgen]
pub fn sha256(bytes: &[u8]) -> String {
    folder::sha256(bytes)
}

/// Checks a manifest, and returns the model's description, its files and its tables' sizes.
#[wasm_bindgen(js_name = readManifest)]
pub fn read_manifest(text: &str) -> Result<String, Failure> {
    let manifest = Manifest::parse(text.as_bytes())?;
    let rows = manifest.per_layer_embedding.iter().flat_map(EmbeddingEntry::files);
    let folder = json!({
        "model": model(&manifest),
        "files": manifest.text_files().collect::<Vec<_>>(),
        "visionFiles": manifest.vision_records,
        "goldens": manifest.goldens,
        "embeddingBytes": total_size(manifest.embedding.files()),
        "rowBytes": total_size(rows),
    });
    Ok(folder.to_string())
}

/// The device that `choice` would try, or `null` if it wants a GPU and there is none.
#[wasm_bindgen(js_name = findDevice)]
pub async fn find_device(choice: String) -> Result<String, Failure> {
    let found = match option("device", &choice)? {
        DeviceChoice::Auto => Some(DeviceInfo::automatic().await),
        DeviceChoice::Gpu => DeviceInfo::gpus().await.into_iter().next(),
        DeviceChoice::Cpu => Some(DeviceInfo::cpu()),
    };
    Ok(json!(found.as_ref().map(device)).to_string())
}

fn model(manifest: &Manifest) -> Value {
    json!({
        "name": manifest.name,
        "id": manifest.id(),
        "quant": manifest.quantization.format,
        "releaseDate": manifest.release_date(),
        "maxLength": manifest.max_length,
        "vision": manifest.config.vision.is_some(),
    })
}

fn device(info: &DeviceInfo) -> Value {
    json!({
        "kind": info.kind,
        "name": info.name,
        "software": info.software,
        "shaderF16": info.shader_f16,
    })
}
