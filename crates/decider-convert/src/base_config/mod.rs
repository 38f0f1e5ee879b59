//! A base model's `config.json`.

mod bert;
mod gemma;
mod gemma_vision;
mod qwen;
mod vision;

use decider_core::Dialect;
use decider_core::plan::CONV_HISTORY;
use decider_model::{Architecture, LayerType, ModelConfig};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::checkpoint::Description;
use crate::repository::{parse_json, require};
use crate::{ConvertError, Repository};

pub(crate) const FILE: &str = "config.json";

/// How the configuration of one family of models is read.
struct Family {
    architecture: Architecture,
    /// The type of every layer, in a family whose files do not list them.
    layer_type: Option<LayerType>,
    /// Fills in what only this family has, from the decoder's section.
    complete: fn(&mut ModelConfig, &Value) -> Result<(), ConvertError>,
}

const LLAMA: Family = Family {
    architecture: Architecture::Llama,
    layer_type: Some(LayerType::FullAttention),
    complete: |_, _| Ok(()),
};
const QWEN: Family =
    Family { architecture: Architecture::Qwen3_5, layer_type: None, complete: qwen::complete };
const GEMMA: Family =
    Family { architecture: Architecture::Gemma4, layer_type: None, complete: gemma::complete };

/// The keys that all families have.
#[derive(Deserialize)]
struct Text {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: u8,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    rms_norm_eps: f64,
    layer_types: Option<Vec<LayerType>>,
}

/// The configuration of `base` under the head of `checkpoint`. With `vision`, it includes the
/// base's vision tower, if there is one.
pub(crate) async fn read(
    base: &impl Repository,
    checkpoint: &Description,
    vision: bool,
) -> Result<ModelConfig, ConvertError> {
    let root: Value = parse_json(FILE, &require(base, FILE).await?)?;
    let mut config = if checkpoint.dialect == Dialect::Sentences {
        bert::torso(&root)?
    } else {
        let (family, json) = family(&root)?;
        refuse_variants(&root, json)?;
        torso(family, json)?
    };
    (config.dialect, config.pointer_dim) = (checkpoint.dialect, checkpoint.pointer_dim);
    if let Dialect::Codes { final_logit_softcapping: cap, .. } = config.dialect {
        let own =
            [&root, &root["text_config"]].map(|json| json["final_logit_softcapping"].as_f64());
        if let Some(own) = own.into_iter().flatten().find(|&own| own as f32 != cap) {
            let reason = format!("final_logit_softcapping is {own}, and {cap} for the readout");
            return Err(ConvertError::malformed(FILE, reason));
        }
    }
    config.vision = match config.architecture {
        Architecture::Qwen3_5 if vision => vision::read(base, &root).await?,
        Architecture::Gemma4 if vision && checkpoint.lists_images => {
            Some(gemma_vision::read(base, &root).await?)
        }
        _ => None,
    };
    config.check().map_err(|reason| {
        ConvertError::unsupported(FILE, format!("a model of this size ({reason})"))
    })?;
    Ok(config)
}

/// The family that `root` names, and the section that describes its decoder.
fn family(root: &Value) -> Result<(&'static Family, &Value), ConvertError> {
    match root["model_type"].as_str() {
        Some("qwen3_5") => Ok((&QWEN, &root["text_config"])),
        Some("qwen3_5_text") => Ok((&QWEN, root)),
        Some("gemma4" | "gemma4_unified") => Ok((&GEMMA, &root["text_config"])),
        Some("gemma4_text" | "gemma4_unified_text") => Ok((&GEMMA, root)),
        Some("llama") => Ok((&LLAMA, root)),
        _ => {
            Err(ConvertError::unsupported(FILE, format!("the architecture {}", root["model_type"])))
        }
    }
}

fn torso(family: &Family, json: &Value) -> Result<ModelConfig, ConvertError> {
    let text = Text::deserialize(json).map_err(malformed)?;
    let layers = usize::from(text.num_hidden_layers);
    let layer_types = match (family.layer_type, text.layer_types) {
        (Some(only), _) => vec![only; layers],
        (None, Some(types)) if types.len() == layers => types,
        _ => return Err(malformed(format!("layer_types must list {layers} layers"))),
    };
    let head_dim = text.head_dim.unwrap_or(text.hidden_size / text.num_attention_heads.max(1));

    let mut config = ModelConfig::new(family.architecture);
    config.vocab_size = text.vocab_size;
    config.hidden_size = text.hidden_size;
    config.intermediate_size = text.intermediate_size;
    config.layer_types = layer_types;
    config.num_attention_heads = text.num_attention_heads;
    config.num_key_value_heads = text.num_key_value_heads.unwrap_or(text.num_attention_heads);
    config.head_dim = head_dim;
    config.rotary_dim = head_dim;
    config.rope_theta = rope(json, "rope_theta").unwrap_or(10_000.0);
    config.rms_norm_eps = text.rms_norm_eps;
    (family.complete)(&mut config, json)?;
    Ok(config)
}

/// A setting of the rotary embedding. Newer files nest these under `rope_parameters`.
fn rope(json: &Value, key: &str) -> Option<f64> {
    json["rope_parameters"][key].as_f64().or(json[key].as_f64())
}

fn malformed(reason: impl ToString) -> ConvertError {
    ConvertError::malformed(FILE, reason)
}

fn refuse_variants(root: &Value, text: &Value) -> Result<(), ConvertError> {
    let options = [
        ("hidden_act", &text["hidden_act"], json!("silu")),
        ("attention_bias", &text["attention_bias"], json!(false)),
        ("mlp_bias", &text["mlp_bias"], json!(false)),
        ("attn_output_gate", &text["attn_output_gate"], json!(true)),
        ("linear_conv_kernel_dim", &text["linear_conv_kernel_dim"], json!(CONV_HISTORY + 1)),
        ("rope_type", &text["rope_parameters"]["rope_type"], json!("default")),
        ("the RoPE type", &text["rope_parameters"]["type"], json!("default")),
        ("rope_scaling", &text["rope_scaling"], Value::Null),
        ("quantization_config", &root["quantization_config"], Value::Null),
    ];
    refuse_others(FILE, &options)
}

/// Refuses settings that would change the computation. Each of `options` is a name, the value in
/// the file, and the only value that is implemented. An absent setting passes.
fn refuse_others(file: &str, options: &[(&str, &Value, Value)]) -> Result<(), ConvertError> {
    match options.iter().find(|(_, found, implemented)| !found.is_null() && *found != implemented) {
        Some((key, found, _)) => Err(ConvertError::unsupported(file, format!("{key} = {found}"))),
        None => Ok(()),
    }
}
