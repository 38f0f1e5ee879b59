//! The settings that the environment gives. Those of the Hub mean what they do to `huggingface_hub`.

use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fs};

use decider_kernels::InstructionSet;

use super::{DiskStore, HttpClient, NativeRuntime};
use crate::{Cures, Error, Host};

const CURES: Cures = Cures {
    token: "set HF_TOKEN",
    network: "check the network and HTTPS_PROXY, or set HF_HUB_OFFLINE=1 to use only the cache",
    hub: "check HF_ENDPOINT",
    storage: "free some room, or set DECIDER_WGPU_CACHE to a folder that can be written",
    memory: "try a smaller precision or model, or override the machine's memory with DECIDER_WGPU_MEMORY",
    vision: "load it with `Vision::OnDemand`",
};

impl Host {
    /// This machine, with the settings of its environment.
    ///
    /// | Variable | Sets |
    /// | --- | --- |
    /// | `DECIDER_WGPU_CACHE` | The cache of converted models |
    /// | `DECIDER_WGPU_ISA` | The best instruction set that the CPU kernels may use |
    /// | `DECIDER_WGPU_MEMORY` | The machine's memory, in gigabytes |
    /// | `DECIDER_WGPU_PATIENCE` | The seconds for which a download waits out an outage |
    /// | `HF_HOME`, `HF_HUB_CACHE` | The Hub cache |
    /// | `HF_ENDPOINT`, `HF_TOKEN`, `HF_TOKEN_PATH`, `HF_HUB_OFFLINE` | The Hub, and access to it |
    /// | `HF_HUB_DOWNLOAD_TIMEOUT` | The seconds of silence after which a transfer is resumed |
    /// | `https_proxy`, `http_proxy`, `all_proxy`, `no_proxy` | See [`proxy_for`](crate::proxy_for) |
    pub fn native() -> Result<Self, Error> {
        InstructionSet::checked().map_err(|error| Error::InvalidOption(error.to_string()))?;
        let mut host = Self::new(Arc::new(HttpClient::default()), Arc::new(NativeRuntime));
        host.cures = CURES;
        host.read_variables(variable)?;
        host.memory.machine = host.memory.machine.or_else(machine_memory);

        let cache =
            folder("DECIDER_WGPU_CACHE").or_else(|| Some(dirs::cache_dir()?.join("decider-wgpu")));
        host.store = match cache {
            Some(cache) => Ok(Arc::new(DiskStore::new(cache.join("models")))),
            None => Err("this user has no cache folder".to_owned()),
        };
        let caches = folder("XDG_CACHE_HOME").or_else(|| Some(dirs::home_dir()?.join(".cache")));
        let home = folder("HF_HOME").or_else(|| Some(caches?.join("huggingface")));
        let in_home = |name| Some(home.as_ref()?.join(name));
        host.hub_cache =
            folder("HF_HUB_CACHE").or(folder("HUGGINGFACE_HUB_CACHE")).or(in_home("hub"));
        host.hub = variable("HF_ENDPOINT").unwrap_or(host.hub);
        host.offline = is_set("HF_HUB_OFFLINE") || is_set("TRANSFORMERS_OFFLINE");
        let saved = || fs::read_to_string(folder("HF_TOKEN_PATH").or(in_home("token"))?).ok();
        let token = variable("HF_TOKEN").or(variable("HUGGING_FACE_HUB_TOKEN")).or_else(saved);
        host.token = token
            .map(|token| token.trim().to_owned())
            .filter(|token| !token.is_empty() && !is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN"));
        Ok(host)
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_set(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase()))
}

/// A path, with `~` and `$NAME` expanded. A shell does not do that in a `.env` file or in quotes.
fn folder(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    let Some(text) = value.to_str() else { return Some(value.into()) };
    let home = || dirs::home_dir()?.into_os_string().into_string().ok();
    let expanded = shellexpand::full_with_context_no_errors(text, home, |name| env::var(name).ok());
    Some(expanded.into_owned().into())
}

/// The machine's memory, or its container's share.
fn machine_memory() -> Option<u64> {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // A system that is not known reports nothing.
    let total = Some(system.total_memory()).filter(|&total| total > 0)?;
    Some(system.cgroup_limits().map_or(total, |limits| limits.total_memory.min(total)))
}
