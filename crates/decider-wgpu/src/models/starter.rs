//! The starter model's checkpoint, which is part of the binary. Its base comes from the Hub.

use decider_model::folder::sha256;

/// The `MODEL` argument that names it.
pub const NAME: &str = "starter";

pub const NOTICE: &str = "Using the small starter model, which is for trying things out. For serious use, name StrandsAgents/strands-decider-2B-qwen3.5-v1-2610.";

macro_rules! embedded {
    ($($file:literal),*) => {
        [$(($file, include_bytes!(concat!("../../starter/", $file)))),*]
    };
}

static FILES: [(&str, &[u8]); 4] = embedded!(
    "strands_decider_config.json",
    "head.safetensors",
    "lora/adapter_config.json",
    "lora/adapter_model.safetensors"
);

pub fn file(name: &str) -> Option<&'static [u8]> {
    FILES.iter().find(|(file, _)| *file == name).map(|&(_, bytes)| bytes)
}

/// Differs between releases whose starters differ.
pub fn stamp() -> String {
    FILES.iter().map(|(_, bytes)| sha256(bytes)).collect()
}
