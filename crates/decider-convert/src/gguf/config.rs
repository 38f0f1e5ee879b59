//! A torso's sizes, from a GGUF file's keys.

use std::ops::Range;

use decider_model::{Architecture, LayerType, ModelConfig};

use super::header::{Header, Value};
use crate::ConvertError;

/// Keys under the architecture's name that change the computation, and are not implemented.
const VARIANTS: [&str; 8] = [
    "attention.scale",
    "attention.sliding_window",
    "attn_logit_softcapping",
    "embedding_scale",
    "expert_count",
    "residual_scale",
    "rope.scale_linear",
    "rope.scaling.factor",
];

struct Keys<'a> {
    file: &'a str,
    header: &'a Header,
    architecture: &'a str,
}

/// Returns the torso's configuration, with a placeholder for the head's width, and the indices of
/// the blocks after its last layer. Those blocks are for multi-token prediction, which a decider
/// never runs.
pub(super) fn read(
    file: &str,
    header: &Header,
) -> Result<(ModelConfig, Range<usize>), ConvertError> {
    let Some(Value::Text(name)) = header.keys.get("general.architecture") else {
        return Err(ConvertError::malformed(file, "general.architecture is missing"));
    };
    let mut config = ModelConfig::new(match name.as_str() {
        "qwen35" => Architecture::Qwen3_5,
        "llama" => Architecture::Llama,
        _ => {
            let feature = format!("the architecture {name:?} (only qwen35 and llama are read)");
            return Err(ConvertError::unsupported(file, feature));
        }
    });
    let keys = Keys { file, header, architecture: name };
    keys.refuse_variants()?;

    let embedding = header.tensors.get("token_embd.weight");
    let rows = embedding.and_then(|table| table.shape.first());
    let rows = rows.ok_or_else(|| ConvertError::MissingTensor("token_embd.weight".to_owned()))?;
    config.vocab_size = usize::try_from(*rows).unwrap_or(usize::MAX);
    config.hidden_size = keys.size("embedding_length", None)?;
    config.intermediate_size = keys.size("feed_forward_length", None)?;
    let heads = keys.size("attention.head_count", None)?;
    config.num_attention_heads = heads;
    config.num_key_value_heads = keys.size("attention.head_count_kv", Some(heads))?;
    config.head_dim = keys.size("attention.key_length", Some(config.hidden_size / heads.max(1)))?;
    config.rotary_dim = keys.size("rope.dimension_count", Some(config.head_dim))?;
    config.rope_theta = keys.number("rope.freq_base", Some(10_000.0))?;
    config.rms_norm_eps = keys.number("attention.layer_norm_rms_epsilon", None)?;
    config.pointer_dim = 1;

    let blocks = keys.size("block_count", None)?;
    let layers = blocks.saturating_sub(keys.size("nextn_predict_layers", Some(0))?);
    let kind = |index| match header.tensors.contains_key(&format!("blk.{index}.ssm_a")) {
        true => LayerType::LinearAttention,
        false => LayerType::FullAttention,
    };
    config.layer_types = (0..layers).map(kind).collect();
    if config.architecture == Architecture::Qwen3_5 {
        keys.delta_net(&mut config)?;
    } else if config.rotary_dim != config.head_dim {
        return Err(ConvertError::unsupported(file, "a Llama that rotates part of each head"));
    }
    check(file, &config).map(|()| (config, layers..blocks))
}

pub(super) fn check(file: &str, config: &ModelConfig) -> Result<(), ConvertError> {
    config.check().map_err(|reason| {
        ConvertError::unsupported(file, format!("a model of this size ({reason})"))
    })
}

impl Keys<'_> {
    fn delta_net(&self, config: &mut ModelConfig) -> Result<(), ConvertError> {
        let keys = self.size("ssm.group_count", None)?;
        let values = self.size("ssm.time_step_rank", None)?;
        // With several key heads and more value heads, llama.cpp reorders the value heads. No
        // release has that layout, so the reordering is not undone.
        if ![1, values].contains(&keys) {
            let feature =
                format!("a Gated DeltaNet with {keys} key heads for {values} value heads");
            return Err(ConvertError::unsupported(self.file, feature));
        }
        let own = &mut config.linear_attention;
        (own.linear_num_key_heads, own.linear_num_value_heads) = (keys, values);
        own.linear_key_head_dim = self.size("ssm.state_size", None)?;
        own.linear_value_head_dim = self.size("ssm.inner_size", None)? / values.max(1);
        Ok(())
    }

    fn refuse_variants(&self) -> Result<(), ConvertError> {
        for (key, value) in &self.header.keys {
            let own = key.strip_prefix(self.architecture).and_then(|rest| rest.strip_prefix('.'));
            let is_zero = *value == Value::Number(0.0);
            let is_active = match own {
                Some("attention.causal") => is_zero,
                Some(own) => VARIANTS.contains(&own) && !is_zero,
                None if key == "split.count" => !is_zero && *value != Value::Number(1.0),
                None => key.contains("hadamard"),
            };
            if is_active {
                return Err(ConvertError::unsupported(self.file, format!("the key {key}")));
            }
        }
        Ok(())
    }

    fn number(&self, key: &str, default: Option<f64>) -> Result<f64, ConvertError> {
        match (self.header.keys.get(&format!("{}.{key}", self.architecture)), default) {
            (Some(&Value::Number(number)), _) if number.is_finite() => Ok(number),
            (None, Some(default)) => Ok(default),
            _ => Err(self.fault(key, "is missing, or is not a number")),
        }
    }

    /// No width or count of a model needs more than 16 bits, so their products cannot overflow.
    fn size(&self, key: &str, default: Option<usize>) -> Result<usize, ConvertError> {
        match self.number(key, default.map(|size| size as f64))? {
            number if f64::from(number as u16) == number => Ok(number as usize),
            number => Err(self.fault(key, &format!("is {number}; 0 to 65535 is supported"))),
        }
    }

    fn fault(&self, key: &str, reason: &str) -> ConvertError {
        ConvertError::malformed(self.file, format!("{}.{key} {reason}", self.architecture))
    }
}
