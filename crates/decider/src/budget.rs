//! Whether a model fits in memory. Every load asks here: before its download, again if storage
//! fills, and again if the CPU takes over from a GPU.

use decider_convert::Estimate;
use decider_kernels::{Accelerator, DeviceError};
use decider_model::folder::{EmbeddingEntry, Manifest, total_size};
use decider_model::{DeviceChoice, DeviceInfo, DeviceKind, Format};

use crate::error::size;
use crate::{Error, Host};

/// The limits on a model's weights. Where one is `None`, nothing is refused on its account.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct Memory {
    /// The machine's memory, or its container's share.
    pub machine: Option<u64>,
    /// A browser's rough figure for the machine's memory.
    pub machine_roughly: Option<u64>,
    /// The share of wasm's address space that weights may take.
    pub wasm_heap: Option<u64>,
    /// The memory that is assumed of a GPU whose driver does not report it.
    pub unknown_gpu: Option<u64>,
}

/// A model's size in memory, as far as it is known before its weights are fetched.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Footprint {
    pub name: String,
    pub format: Format,
    /// The size of all files that are loaded.
    pub bytes: u64,
    /// The embedding table's share of `bytes`. It stays on the host, whatever the device.
    pub embedding_bytes: u64,
    /// The per-layer table's share. It is read by row, and takes no memory if it lies in storage.
    pub row_bytes: u64,
}

impl Footprint {
    pub fn of(manifest: &Manifest, with_tower: bool) -> Self {
        let tower = manifest.vision_records.iter().filter(|_| with_tower);
        let rows = manifest.per_layer_embedding.iter().flat_map(EmbeddingEntry::files);
        Self {
            name: manifest.name.clone(),
            format: manifest.quantization.format,
            bytes: total_size(manifest.text_files().chain(tower)),
            embedding_bytes: total_size(manifest.embedding.files()),
            row_bytes: total_size(rows),
        }
    }

    pub fn estimated(name: &str, format: Format, estimate: &Estimate, with_tower: bool) -> Self {
        Self {
            name: name.to_owned(),
            format,
            bytes: estimate.bytes - if with_tower { 0 } else { estimate.vision_bytes },
            embedding_bytes: estimate.embedding_bytes,
            row_bytes: estimate.row_bytes,
        }
    }

    /// Why the model does not fit on `device`. A model that is not in storage is all in memory.
    fn excess(&self, memory: &Memory, device: &DeviceInfo, is_stored: bool) -> Option<String> {
        let weights = self.bytes.saturating_sub(self.row_bytes);
        let on_gpu = match device.kind {
            DeviceKind::Gpu => weights.saturating_sub(self.embedding_bytes),
            DeviceKind::Cpu => 0,
        };
        // A graphics card has memory of its own. Any other GPU shares the machine's.
        let on_card = device.memory_bytes.map_or(0, |_| on_gpu);
        let in_machine = if is_stored { weights } else { self.bytes } - on_card;
        let unknown_gpu = memory.unknown_gpu.filter(|_| device.memory_bytes.is_none());
        let limits = [
            (on_gpu, "memory", device.memory_bytes, Some(device.name.as_str())),
            (in_machine, "memory", memory.machine, Some("this machine")),
            (weights - on_gpu, "wasm memory", memory.wasm_heap, None),
            (on_gpu, "GPU memory", unknown_gpu, None),
            (in_machine, "memory", memory.machine_roughly, None),
        ];
        limits.into_iter().find_map(|(needed, kind, limit, holder)| {
            let limit = size(limit.filter(|&limit| needed > limit)?);
            let has = holder.map_or(format!("{limit} is the most here"), |holder| {
                format!("{holder} has {limit}")
            });
            Some(format!("it needs {} of {kind}, and {has}", size(needed)))
        })
    }

    /// Fails unless the model fits on one of `devices`.
    pub fn require(
        &self,
        host: &Host,
        devices: &[DeviceInfo],
        is_stored: bool,
    ) -> Result<(), Error> {
        let excess = |device| self.excess(&host.memory, device, is_stored);
        let Some(mut reasons) = devices.iter().map(excess).collect::<Option<Vec<_>>>() else {
            return Ok(());
        };
        reasons.dedup();
        let (name, format, cure) = (&self.name, self.format, host.cures.memory);
        Err(Error::TooLarge(format!(
            "{name} is too large at {format}: {}; {cure}",
            reasons.join("; ")
        )))
    }
}

impl Host {
    /// `choice`, as far as this host can offer it.
    pub fn offered(&self, choice: DeviceChoice) -> Result<DeviceChoice, Error> {
        let reason = "there is no WebGPU adapter here".to_owned();
        match choice {
            _ if self.has_gpu_api => Ok(choice),
            DeviceChoice::Gpu => Err(DeviceError::Unavailable(reason).into()),
            _ => Ok(DeviceChoice::Cpu),
        }
    }
}

/// The devices that `choice` would try, in order.
pub(crate) async fn devices(host: &Host, choice: DeviceChoice) -> Result<Vec<DeviceInfo>, Error> {
    let mut devices = match host.offered(choice)? {
        DeviceChoice::Auto => vec![DeviceInfo::automatic().await, DeviceInfo::cpu()],
        DeviceChoice::Gpu => match DeviceInfo::gpus().await.into_iter().next() {
            Some(gpu) => vec![gpu],
            // No GPU is listed, so opening one fails, and its error gives the reason.
            None => vec![Accelerator::open(choice).await?.info().clone()],
        },
        DeviceChoice::Cpu => vec![DeviceInfo::cpu()],
    };
    devices.dedup();
    Ok(devices)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GB: u64 = 1_000_000_000;

    /// Why a model of 8 GB does not fit. The embedding is 1 GB of it, and 3 GB are read by row.
    fn excess(memory: Memory, card: Option<Option<u64>>, is_stored: bool) -> Option<String> {
        let mut device = DeviceInfo::cpu();
        if let Some(memory_bytes) = card {
            (device.kind, device.name) = (DeviceKind::Gpu, "the card".to_owned());
            device.memory_bytes = memory_bytes;
        }
        let (name, format) = (String::new(), Format::Q8);
        Footprint { name, format, bytes: 8 * GB, embedding_bytes: GB, row_bytes: 3 * GB }
            .excess(&memory, &device, is_stored)
    }

    #[test]
    fn rows_take_memory_only_without_storage() {
        let memory = Memory { machine: Some(5 * GB), ..Memory::default() };
        assert_eq!(excess(memory, None, true), None);
        let refusal = "it needs 8.0 GB of memory, and this machine has 5.0 GB";
        assert_eq!(excess(memory, None, false).unwrap(), refusal);
    }

    #[test]
    fn a_card_takes_all_but_the_embedding_and_any_other_gpu_shares_the_machine() {
        let memory = Memory { machine: Some(GB), ..Memory::default() };
        assert_eq!(excess(memory, Some(Some(4 * GB)), true), None);
        let refusal = "it needs 4.0 GB of memory, and the card has 3.0 GB";
        assert_eq!(excess(memory, Some(Some(3 * GB)), true).unwrap(), refusal);
        assert!(excess(memory, Some(None), true).unwrap().contains("needs 5.0 GB"));
    }

    #[test]
    fn what_fits_a_browsers_gpu_may_not_fit_its_heap() {
        let (wasm_heap, unknown_gpu) = (Some(3 * GB), Some(4 * GB));
        let memory = Memory { wasm_heap, unknown_gpu, ..Memory::default() };
        assert_eq!(excess(memory, Some(None), true), None);
        let refusal = "it needs 5.0 GB of wasm memory, and 3.0 GB is the most here";
        assert_eq!(excess(memory, None, true).unwrap(), refusal);
    }
}
