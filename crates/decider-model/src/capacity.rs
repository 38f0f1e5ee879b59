//! How long a prompt, and how large a state cache, fit in a device's memory.

use decider_core::plan::CacheLimits;
use decider_kernels::{DeviceError, DeviceInfo, DeviceKind};

use crate::folder::{FileEntry, Manifest, total_size};
use crate::model::Pools;
use crate::{ModelConfig, Options, RunnerOptions};

/// The state cache's share of one layer's pool. A pool is a single GPU binding, and this is a
/// quarter of WebGPU's default limit for one.
const CACHE_BYTES_PER_POOL: usize = 32 << 20;
/// More states than this would make looking them up cost as much as it saves.
const MAX_CACHED_STATES: usize = 256;
/// The memory available in wasm: its 4 GiB, less room for the tokenizer and one pass.
const WASM_BYTES: u64 = 3_900_000_000;

/// The state cache's limits within `bytes`, which are split evenly between key/value rows and
/// recurrent states if the model has both.
pub(crate) fn cache_limits(config: &ModelConfig, bytes: usize) -> CacheLimits {
    let kinds = [false, true].map(|recurrent| row_bytes(config, recurrent));
    let share = bytes / kinds.iter().filter(|pools| !pools.is_empty()).count();
    let [tokens, states] = kinds.map(|pools| match pools.iter().max() {
        None if bytes > 0 => usize::MAX,
        None => 0,
        Some(widest) => (share / pools.iter().sum::<usize>()).min(CACHE_BYTES_PER_POOL / widest),
    });
    CacheLimits { states: states.min(MAX_CACHED_STATES), tokens }
}

/// The bytes of the largest layer's key/value pool when a prompt has `window` tokens.
pub(crate) fn pool_bytes(config: &ModelConfig, window: usize, options: RunnerOptions) -> u64 {
    let rows = window.saturating_add(spare_rows(config, options));
    (rows as u64).saturating_mul(row_bytes(config, false).into_iter().max().unwrap_or(0) as u64)
}

/// The longest prompt for which no layer's key/value pool exceeds `bytes`.
pub(crate) fn window_within(config: &ModelConfig, bytes: u64, options: RunnerOptions) -> usize {
    let Some(widest) = row_bytes(config, false).into_iter().max() else { return usize::MAX };
    let rows = usize::try_from(bytes / widest as u64).unwrap_or(usize::MAX);
    rows.saturating_sub(spare_rows(config, options))
}

/// The longest bidirectional prompt that fits beside the weights. All of its activations are held at
/// once, with its keys in every layer.
pub(crate) fn window_in_memory(
    manifest: &Manifest,
    device: &DeviceInfo,
    options: &Options,
) -> usize {
    let (config, records) = (&manifest.config, total_size(&manifest.records));
    let in_wasm = cfg!(target_arch = "wasm32") && device.kind == DeviceKind::Cpu;
    let room = match (device.memory_bytes, options.memory_bytes.or(in_wasm.then_some(WASM_BYTES))) {
        (Some(card), _) => card.saturating_sub(records),
        (None, Some(host)) => {
            host.saturating_sub(records).saturating_sub(total_size(manifest.embedding.files()))
        }
        (None, None) => return usize::MAX,
    };
    let activations = 4 * (2 * config.hidden_size + config.per_layer_width());
    let tokens = room / (row_bytes(config, false).iter().sum::<usize>() + activations) as u64;
    usize::try_from(tokens).unwrap_or(usize::MAX).saturating_sub(spare_rows(config, options.runner))
}

/// Refuses a graphics card that is known to be smaller than `records`.
pub(crate) fn check_memory<'a>(
    device: &DeviceInfo,
    records: impl IntoIterator<Item = &'a FileEntry>,
) -> Result<(), DeviceError> {
    match (total_size(records), device.memory_bytes) {
        (needed, Some(memory)) if needed > memory => Err(DeviceError::Unavailable(format!(
            "the weights need {needed} bytes, and {} has {memory}",
            device.name
        ))),
        _ => Ok(()),
    }
}

/// The key/value rows needed beyond a prompt's own: one pass, the state cache, and the step by
/// which a pool grows.
fn spare_rows(config: &ModelConfig, options: RunnerOptions) -> usize {
    let cached = cache_limits(config, options.cache_bytes).tokens;
    options.pass_tokens.get().saturating_add(cached).saturating_add(Pools::ROW_STEP)
}

/// The bytes of one row in each layer's pool, for the `recurrent` layers or else the attention
/// layers.
fn row_bytes(config: &ModelConfig, recurrent: bool) -> Vec<usize> {
    let torso = config.torso();
    let own =
        (0..torso.storing_layers()).filter(|&index| torso.delta_net(index).is_some() == recurrent);
    own.map(|index| 4 * torso.pool_width(index)).collect()
}
