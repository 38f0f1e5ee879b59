//! What differs from one platform to another.

mod bundled;
mod fetch;
mod store;

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use decider_convert::hub::ENDPOINT;
use decider_model::folder::{RangeReader, sha256};

pub use bundled::{Starter, StarterFile};
pub use fetch::{Fetch, FetchError, HttpReply, HttpRequest};
pub use store::{Layout, Store};

use crate::{Error, Memory};

/// The future of a platform's operation. It need not be `Send`: a model stays on one thread.
pub type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// Time, and the work that a platform may do better than Rust can.
pub trait Runtime: Send + Sync {
    /// Ends after `time`.
    fn sleep(&self, time: Duration) -> Pending<'static, ()>;

    /// Lets other work run, where it shares the model's thread. The CPU kernels never wait, so in a
    /// worker nothing else would hear a new request or an abort.
    fn yield_now(&self) -> Pending<'static, ()> {
        Box::pin(std::future::ready(()))
    }

    /// The SHA-256 of `bytes`, in lower-case hexadecimal.
    fn sha256<'a>(&'a self, bytes: &'a [u8]) -> Pending<'a, String> {
        Box::pin(async { sha256(bytes) })
    }

    /// A browser's name and version, and what it tells of the adapter that was last opened. Tuning
    /// is stored under it, since a browser withholds the driver. Natively it is empty.
    fn browser(&self) -> String {
        String::new()
    }

    /// Keeps in memory a file that storage did not take. A browser keeps it outside wasm's memory,
    /// which is limited to 4 GiB.
    fn hold(&self, bytes: Bytes) -> Arc<dyn RangeReader> {
        Arc::new(bytes)
    }
}

/// A platform, and its settings. `Host::native` describes this machine.
#[derive(Clone)]
#[non_exhaustive]
pub struct Host {
    /// The network.
    pub fetch: Arc<dyn Fetch>,
    /// The cache of converted models, or why there is none.
    pub store: Result<Arc<dyn Store>, String>,
    /// Time and hashing.
    pub runtime: Arc<dyn Runtime>,
    /// The memory that a model may take.
    pub memory: Memory,
    /// Whether a GPU may be looked for. Without WebGPU, wgpu panics in wasm.
    pub has_gpu_api: bool,
    /// The address of the Hugging Face Hub, or of a mirror.
    pub hub: String,
    /// The access token for private models. It is sent to the Hub's own origin alone.
    pub token: Option<String>,
    /// Whether to send no request to the Hub, and use only the caches.
    pub offline: bool,
    /// The folder of the Hub cache that Python's tools share. Whole files are downloaded into it.
    /// Without one, the weights are converted from ranges as they arrive, and are not kept.
    #[cfg(not(target_arch = "wasm32"))]
    pub hub_cache: Option<std::path::PathBuf>,
    /// The command whose process tries a GPU's kernels. Without one, or if it does not start, they
    /// are tried on a thread, where a driver's crash ends the program.
    #[cfg(not(target_arch = "wasm32"))]
    pub trial_command: Option<crate::TrialCommand>,
    /// How long a download waits for a host that has answered before and has stopped.
    pub patience: Duration,
    /// A transfer that is silent for this long is dropped and resumed.
    pub stall: Duration,
    /// The starter's checkpoint.
    pub starter: Starter,
    /// `mini`'s checkpoint, in the same form.
    pub mini: Starter,
    /// The advice that error messages give, in this platform's names for its settings.
    pub cures: Cures,
}

impl Host {
    /// A host with no storage, no limit on memory and the public Hub. Natively it has the
    /// checkpoints of the starter and of `mini`.
    pub fn new(fetch: Arc<dyn Fetch>, runtime: Arc<dyn Runtime>) -> Self {
        Self {
            fetch,
            store: Err("there is no storage".to_owned()),
            runtime,
            memory: Memory::default(),
            has_gpu_api: true,
            hub: ENDPOINT.to_owned(),
            token: None,
            offline: false,
            #[cfg(not(target_arch = "wasm32"))]
            hub_cache: None,
            #[cfg(not(target_arch = "wasm32"))]
            trial_command: None,
            patience: Duration::from_secs(300),
            stall: Duration::from_secs(30),
            starter: bundled::starter(),
            mini: bundled::mini(),
            cures: Cures::default(),
        }
    }

    /// Takes the memory and the time limits from an environment, which `variable` reads:
    /// `DECIDER_WGPU_MEMORY`, `DECIDER_WGPU_PATIENCE` and `HF_HUB_DOWNLOAD_TIMEOUT`.
    pub fn read_variables(
        &mut self,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<(), Error> {
        let number = |name: &str, unit: &str, least: f64| {
            let parse = |text: String| {
                let number = text.trim().parse().ok().filter(|it| (least..1e9).contains(it));
                let reason = || format!("{name} must be a number of {unit}, not {text:?}");
                number.ok_or_else(|| Error::InvalidOption(reason()))
            };
            variable(name).filter(|text| !text.is_empty()).map(parse).transpose()
        };
        let memory = number("DECIDER_WGPU_MEMORY", "gigabytes", 1e-9)?;
        self.memory.machine = memory.map(|it| (it * 1e9) as u64).or(self.memory.machine);
        let patience = number("DECIDER_WGPU_PATIENCE", "seconds", 0.0)?;
        self.patience = patience.map_or(self.patience, Duration::from_secs_f64);
        // This variable belongs to `huggingface_hub`, so a value that we cannot read is ignored.
        let stall = number("HF_HUB_DOWNLOAD_TIMEOUT", "seconds", 1.0).ok().flatten();
        self.stall = stall.map_or(self.stall, Duration::from_secs_f64);
        Ok(())
    }
}

/// What a message tells the user to do. Each platform names its own settings.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Cures {
    /// To get access to a private model.
    pub token: &'static str,
    /// When a host cannot be reached.
    pub network: &'static str,
    /// When the Hub's address may be wrong.
    pub hub: &'static str,
    /// When the cache cannot be written.
    pub storage: &'static str,
    /// When the model is too large for memory.
    pub memory: &'static str,
    /// When an image is sent to a model that was loaded without its tower.
    pub vision: &'static str,
}

impl Default for Cures {
    fn default() -> Self {
        Self {
            token: "give a token",
            network: "check the network",
            hub: "check the Hub's address",
            storage: "free some storage",
            memory: "use a smaller model or quantization",
            vision: "load it with its vision tower",
        }
    }
}
