//! A BERT's `config.json`.

use decider_model::torso::bert::POSITIONS;
use decider_model::{Architecture, LayerType, ModelConfig};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{FILE, malformed, refuse_others};
use crate::ConvertError;

#[derive(Deserialize)]
struct Sizes {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: u8,
    num_attention_heads: usize,
    layer_norm_eps: f64,
}

pub(super) fn torso(root: &Value) -> Result<ModelConfig, ConvertError> {
    let options = [
        ("model_type", &root["model_type"], json!("bert")),
        ("hidden_act", &root["hidden_act"], json!("gelu")),
        ("position_embedding_type", &root["position_embedding_type"], json!("absolute")),
        ("max_position_embeddings", &root["max_position_embeddings"], json!(POSITIONS)),
    ];
    refuse_others(FILE, &options)?;
    let sizes = Sizes::deserialize(root).map_err(malformed)?;
    let heads = sizes.num_attention_heads;
    if heads == 0 || !sizes.hidden_size.is_multiple_of(heads) {
        return Err(malformed("num_attention_heads must divide hidden_size"));
    }
    let mut config = ModelConfig::new(Architecture::Bert);
    config.vocab_size = sizes.vocab_size;
    config.hidden_size = sizes.hidden_size;
    config.intermediate_size = sizes.intermediate_size;
    config.layer_types = vec![LayerType::FullAttention; sizes.num_hidden_layers.into()];
    (config.num_attention_heads, config.num_key_value_heads) = (heads, heads);
    config.head_dim = sizes.hidden_size / heads;
    config.rms_norm_eps = sizes.layer_norm_eps;
    Ok(config)
}
