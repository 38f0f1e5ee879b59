//! The keys that only Qwen3.5's configuration has. The defaults are those of transformers.

use decider_model::ModelConfig;
use serde::Deserialize;
use serde_json::Value;

use super::{malformed, rope};
use crate::ConvertError;

/// Fills in `config` from the decoder's `json`.
pub(super) fn complete(config: &mut ModelConfig, json: &Value) -> Result<(), ConvertError> {
    let rotary_share = rope(json, "partial_rotary_factor").unwrap_or(0.25);
    config.rotary_dim = (config.head_dim as f64 * rotary_share) as usize;
    config.linear_attention = Deserialize::deserialize(json).map_err(malformed)?;
    Ok(())
}
