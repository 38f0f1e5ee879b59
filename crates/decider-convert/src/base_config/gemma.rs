//! The keys that only Gemma 4's configuration has. The defaults are those of transformers.

use std::collections::BTreeMap;

use decider_model::{LayerType, ModelConfig};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{FILE, malformed, refuse_others};
use crate::ConvertError;

#[derive(Deserialize)]
struct Text {
    model_type: Option<String>,
    head_dim: usize,
    sliding_window: usize,
    rope_parameters: Ropes,
    global_head_dim: Option<usize>,
    num_global_key_value_heads: Option<usize>,
    /// Head sizes by layer index. Newer versions of transformers save this in place of
    /// `global_head_dim` and `num_global_key_value_heads`.
    per_layer_config: Option<BTreeMap<String, Heads>>,
    attention_k_eq_v: Option<bool>,
    num_kv_shared_layers: Option<usize>,
    use_double_wide_mlp: Option<bool>,
    hidden_size_per_layer_input: Option<usize>,
    enable_moe_block: Option<bool>,
}

#[derive(Deserialize)]
struct Ropes {
    full_attention: Rope,
    sliding_attention: Rope,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rope {
    rope_type: Value,
    rope_theta: f64,
    partial_rotary_factor: Option<f64>,
}

/// The head sizes in which a layer differs from a sliding-attention layer.
#[derive(Deserialize, Default, Clone, Copy, PartialEq)]
#[serde(deny_unknown_fields)]
struct Heads {
    head_dim: Option<usize>,
    num_key_value_heads: Option<usize>,
}

#[derive(Deserialize)]
struct Experts {
    num_experts: usize,
    top_k_experts: usize,
    moe_intermediate_size: usize,
}

/// Fills in `config` from the decoder's `json`.
pub(super) fn complete(config: &mut ModelConfig, json: &Value) -> Result<(), ConvertError> {
    let text = Text::deserialize(json).map_err(malformed)?;
    let Ropes { full_attention: full, sliding_attention: sliding } = &text.rope_parameters;
    refuse_others(
        FILE,
        &[
            ("hidden_activation", &json["hidden_activation"], json!("gelu_pytorch_tanh")),
            ("use_bidirectional_attention", &json["use_bidirectional_attention"], json!("vision")),
            ("the full layers' rope_type", &full.rope_type, json!("proportional")),
            ("the sliding layers' rope_type", &sliding.rope_type, json!("default")),
            ("their partial_rotary_factor", &json!(sliding.partial_rotary_factor), json!(1.0)),
            ("the last layer's type", &json!(config.layer_types.last()), json!("full_attention")),
        ],
    )?;
    let heads = full_heads(&text, &config.layer_types)?;
    let is_unified = text.model_type.is_some_and(|name| name.contains("unified"));

    let gemma = &mut config.gemma4;
    gemma.global_head_dim = heads.head_dim.unwrap_or(text.head_dim);
    gemma.num_global_key_value_heads =
        heads.num_key_value_heads.unwrap_or(config.num_key_value_heads);
    gemma.attention_k_eq_v = text.attention_k_eq_v.unwrap_or_default();
    gemma.sliding_window = text.sliding_window;
    gemma.sliding_rope_theta = sliding.rope_theta;
    gemma.num_kv_shared_layers = text.num_kv_shared_layers.unwrap_or_default();
    gemma.use_double_wide_mlp = text.use_double_wide_mlp.unwrap_or_default();
    gemma.hidden_size_per_layer_input =
        text.hidden_size_per_layer_input.unwrap_or(if is_unified { 0 } else { 256 });
    if text.enable_moe_block == Some(true) {
        let experts = Experts::deserialize(json).map_err(malformed)?;
        (gemma.num_experts, gemma.top_k_experts) = (experts.num_experts, experts.top_k_experts);
        gemma.moe_intermediate_size = experts.moe_intermediate_size;
    }
    let rotated = full.partial_rotary_factor.unwrap_or(1.0) * gemma.global_head_dim as f64;
    (config.rotary_dim, config.rope_theta) = (rotated as usize / 2 * 2, full.rope_theta);
    Ok(())
}

/// The head sizes of the full-attention layers, which must all have the same.
fn full_heads(text: &Text, layers: &[LayerType]) -> Result<Heads, ConvertError> {
    let Some(listed) = &text.per_layer_config else {
        return Ok(Heads {
            head_dim: text.global_head_dim.or(Some(512)),
            num_key_value_heads: text
                .num_global_key_value_heads
                .filter(|_| text.attention_k_eq_v == Some(true)),
        });
    };
    let of = |index: usize| {
        let found = listed.iter().find(|(key, _)| key.parse() == Ok(index));
        found.map_or(Heads::default(), |(_, heads)| *heads)
    };
    let full = of(layers.len().saturating_sub(1));
    let expected = |layer| if layer == LayerType::FullAttention { full } else { Heads::default() };
    match (0..layers.len()).find(|&index| of(index) != expected(layers[index])) {
        Some(index) => {
            let feature = format!("a per_layer_config that sets layer {index} apart from its type");
            Err(ConvertError::unsupported(FILE, feature))
        }
        None => Ok(full),
    }
}
