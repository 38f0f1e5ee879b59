//! A browser's worker, or Node's, as the library's host.

mod fetch;
mod node;
mod opfs;
mod runtime;

use std::any::Any;
use std::io;
use std::sync::Arc;

use decider::{Cures, Host, Store};
use js_sys::{Function, Reflect};
use tsify::Ts;
use wasm_bindgen::prelude::*;

use crate::failure::Failure;
use crate::values::{Report, Starter, StarterFile};

/// The most wasm memory for weights: 4 GiB, less room for the tokenizer, the KV cache and the
/// activations.
const MAX_HEAP_BYTES: u64 = 3_400_000_000;
/// A browser does not say how much memory its GPU has. This admits E4B at q8 and the 2B model at
/// f32, and leaves 12B and larger to the binary.
const MAX_GPU_BYTES: u64 = 5_800_000_000;

#[wasm_bindgen(typescript_custom_section)]
const PLATFORM: &str = r#"
export interface Platform {
  readonly starter: Starter;
  readonly mini: Starter;
  post(report: Report): void;
  /** The browser, and what it tells of the adapter that was last requested. */
  browser(): string;
  /** What Node has in place of a browser's storage. */
  readonly node?: NodePlatform;
}
"#;

#[wasm_bindgen]
extern "C" {
    /// What the worker gives the library.
    #[wasm_bindgen(typescript_type = "Platform")]
    #[derive(Clone)]
    pub type Platform;
    #[wasm_bindgen(method, getter)]
    fn starter(this: &Platform) -> Ts<Starter>;
    #[wasm_bindgen(method, getter)]
    fn mini(this: &Platform) -> Ts<Starter>;
    #[wasm_bindgen(method)]
    pub(crate) fn post(this: &Platform, report: Ts<Report>);
    #[wasm_bindgen(method)]
    fn browser(this: &Platform) -> String;
    #[wasm_bindgen(method, getter)]
    fn node(this: &Platform) -> Option<node::NodePlatform>;
}

/// The library's `Host` for this worker. Storage is opened only if `with_storage` is set.
pub(crate) async fn open(platform: &Platform, with_storage: bool) -> Result<Host, Failure> {
    let node = platform.node();
    let mut host = Host::new(
        Arc::new(fetch::WebFetch(node.clone())),
        Arc::new(runtime::WebRuntime(platform.clone())),
    );
    host.starter = bundled(platform.starter().to_rust()?);
    host.mini = bundled(platform.mini().to_rust()?);
    host.cures = cures(node.is_some());

    let navigator = |name| property(&property(&js_sys::global(), "navigator")?, name);
    host.has_gpu_api = navigator("gpu").is_some();
    (host.memory.wasm_heap, host.memory.unknown_gpu) = (Some(MAX_HEAP_BYTES), Some(MAX_GPU_BYTES));
    // `deviceMemory` is in GiB, rounded to a power of two. Some browsers never report more than 8,
    // so 8 is no limit.
    let installed = navigator("deviceMemory").and_then(|value| value.as_f64());
    host.memory.machine_roughly =
        installed.filter(|&it| it < 8.0).map(|it| (it * f64::from(1 << 30)) as u64);
    if let Some(node) = &node {
        host.read_variables(|name| property(&node.variables(), name)?.as_string())?;
    }

    if with_storage {
        let store: io::Result<Arc<dyn Store>> = match node {
            Some(node) => node.open_disk().await.map(|disk| Arc::new(disk) as _),
            None => opfs::Opfs::open().await.map(|opfs| Arc::new(opfs) as _),
        };
        host.store = store.map_err(|error| error.to_string());
    }
    Ok(host)
}

fn cures(is_node: bool) -> Cures {
    let mut cures = Cures::default();
    (cures.token, cures.hub) = ("pass `token`", "check the option `hub`");
    cures.memory = "use a smaller model or quantization, or the decider-wgpu binary";
    cures.vision = "load the checkpoint with `vision: true`";
    (cures.network, cures.storage) = match is_node {
        true => (
            "check the network and HTTPS_PROXY",
            "free some room, or set DECIDER_WGPU_CACHE to a folder that can be written",
        ),
        false => (
            "check the network, and that the server allows this origin",
            "free some of this site's storage, or leave a private window",
        ),
    };
    cures
}

fn bundled(Starter { id, files }: Starter) -> decider::Starter {
    let file = |file| match file {
        StarterFile::Text { name, text } => (name, decider::StarterFile::Bytes(text.into())),
        StarterFile::Asset { name, url, size, sha256 } => {
            (name, decider::StarterFile::Asset { url, size, sha256 })
        }
    };
    decider::Starter { files: files.into_iter().map(file).collect(), stamp: Some(id) }
}

/// `object[name]`, unless that is missing.
pub(crate) fn property(object: &JsValue, name: &str) -> Option<JsValue> {
    Reflect::get(object, &name.into()).ok().filter(|value| !value.is_null_or_undefined())
}

/// The message of what JavaScript threw. Node's `fetch` keeps the reason in `cause`.
fn message(thrown: &JsValue) -> String {
    let own = property(thrown, "message").and_then(|message| message.as_string());
    let own = own.or_else(|| thrown.as_string()).unwrap_or_else(|| "an unknown error".to_owned());
    property(thrown, "cause").map_or(own.clone(), |cause| format!("{own} ({})", message(&cause)))
}

fn io_error(thrown: JsValue) -> io::Error {
    let kind = match property(&thrown, "name").and_then(|name| name.as_string()).as_deref() {
        Some("NotFoundError") => io::ErrorKind::NotFound,
        Some("NoModificationAllowedError") => io::ErrorKind::ResourceBusy,
        _ => io::ErrorKind::Other,
    };
    io::Error::new(kind, message(&thrown))
}

/// A lock that is held until this is dropped, which calls `release`.
fn held_until_dropped(release: Function) -> Box<dyn Any> {
    struct Lock(Function);
    impl Drop for Lock {
        fn drop(&mut self) {
            let _ = self.0.call0(&JsValue::UNDEFINED);
        }
    }
    Box::new(Lock(release))
}

/// The error for an embedding table whose file can no longer be read after the model has loaded.
fn changed(file: &str, reason: &str) -> decider::EngineError {
    decider::EngineError::Unreadable {
        file: file.to_owned(),
        reason: format!(
            "it was deleted or changed while the model was in use, and the next call loads the model again ({reason})"
        ),
    }
}
