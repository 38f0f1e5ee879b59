//! Room in memory, judged before a model is downloaded.

use std::env;

use decider_convert::Estimate;
use decider_model::{DeviceChoice, DeviceInfo, Format};
use futures_lite::future::block_on;
use indicatif::DecimalBytes;

use crate::error::Error;

/// Replaces what the system says of its memory, in gigabytes.
const VARIABLE: &str = "DECIDER_WGPU_MEMORY";

/// Fails if a model of this `size` could not be loaded on `device`.
pub fn require(
    name: &str,
    format: Format,
    size: &Estimate,
    device: DeviceChoice,
) -> Result<(), Error> {
    let gpu = match device {
        DeviceChoice::Auto => Some(block_on(DeviceInfo::automatic())),
        DeviceChoice::Gpu => block_on(DeviceInfo::gpus()).into_iter().next(),
        DeviceChoice::Cpu => None,
    };
    // A card takes all but the embedding. Any other GPU shares the machine's memory.
    let card = gpu.and_then(|gpu| {
        Some((size.resident_bytes() - size.embedding_bytes, gpu.memory_bytes?, gpu.name))
    });
    let mut places = Vec::from_iter(card);
    if places.is_empty() || device == DeviceChoice::Auto {
        places.push((size.resident_bytes(), machine()?, "this machine".to_owned()));
    }
    if places.iter().any(|(needed, memory, _)| needed <= memory) {
        return Ok(());
    }
    let figures = places.into_iter().map(|(needed, memory, place)| {
        format!(
            "it needs {} of memory, and {place} has {}",
            DecimalBytes(needed),
            DecimalBytes(memory)
        )
    });
    let advice = if format == Format::Q4 { "" } else { "a smaller --quant or " };
    Err(Error::TooLarge(format!(
        "{name} is too large at {format}: {}; try {advice}a smaller model",
        figures.collect::<Vec<_>>().join("; ")
    )))
}

/// The machine's memory, or its container's share.
pub fn machine() -> Result<u64, Error> {
    if let Some(text) = env::var(VARIABLE).ok().filter(|text| !text.is_empty()) {
        let gigabytes = text.parse::<f64>().ok().filter(|&gigabytes| gigabytes > 0.0);
        let bad =
            || Error::Usage(format!("{VARIABLE} must be a number of gigabytes, not {text:?}"));
        return Ok((gigabytes.ok_or_else(bad)? * 1e9) as u64);
    }
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // A system that is not known reports nothing.
    Ok(match system.total_memory() {
        0 => u64::MAX,
        total => system.cgroup_limits().map_or(total, |limits| limits.total_memory.min(total)),
    })
}
