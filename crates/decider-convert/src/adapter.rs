//! A PEFT LoRA adapter, and merging it: `W' = W + scale · B · A`.

use std::collections::BTreeMap;

use decider_simd::{parallel, vectorized};
use serde::Deserialize;
use serde_json::Value;

use crate::ConvertError;
use crate::repository::parse_json;
use crate::tensor_file::Tensors;

pub(crate) const CONFIG: &str = "lora/adapter_config.json";
pub(crate) const WEIGHTS: &str = "lora/adapter_model.safetensors";

/// Keys that do not change what a trained adapter computes.
const INERT_KEYS: [&str; 9] = [
    "auto_mapping",
    "base_model_name_or_path",
    "inference_mode",
    "lora_dropout",
    "megatron_core",
    "peft_version",
    "qalora_group_size",
    "revision",
    "task_type",
];

#[derive(Deserialize)]
pub(crate) struct Settings {
    peft_type: String,
    r: usize,
    lora_alpha: f64,
    target_modules: Value,
    #[serde(default)]
    use_rslora: bool,
    #[serde(default)]
    use_dora: bool,
    #[serde(default)]
    init_lora_weights: Value,
    #[serde(flatten)]
    other: BTreeMap<String, Value>,
}

impl Settings {
    pub fn parse(bytes: &[u8]) -> Result<Self, ConvertError> {
        let settings: Self = parse_json(CONFIG, bytes)?;
        if settings.peft_type != "LORA" {
            return Err(ConvertError::unsupported(
                CONFIG,
                format!("peft_type {:?}", settings.peft_type),
            ));
        }
        if settings.use_dora {
            return Err(ConvertError::unsupported(CONFIG, "DoRA (use_dora)"));
        }
        // PiSSA and its relatives also change the base weights.
        if let Some(method) =
            settings.init_lora_weights.as_str().filter(|&method| method != "gaussian")
        {
            return Err(ConvertError::unsupported(CONFIG, format!("init_lora_weights {method:?}")));
        }
        if !settings.target_modules.is_array() {
            let feature =
                format!("target_modules = {} (a pattern, not a list)", settings.target_modules);
            return Err(ConvertError::unsupported(CONFIG, feature));
        }
        if settings.r == 0 {
            return Err(ConvertError::malformed(CONFIG, "r is 0"));
        }
        refuse_active(CONFIG, &settings.other, &INERT_KEYS)?;
        Ok(settings)
    }

    fn targets(&self, module: &str) -> bool {
        let names = self.target_modules.as_array().into_iter().flatten().filter_map(Value::as_str);
        names.map(|name| format!(".{name}")).any(|suffix| format!(".{module}").ends_with(&suffix))
    }
}

/// Refuses any option that is switched on and not known to be `inert`: it may change the answers.
pub(crate) fn refuse_active(
    file: &str,
    options: &BTreeMap<String, Value>,
    inert: &[&str],
) -> Result<(), ConvertError> {
    let active = |value: &Value| match value {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
        other => other != "none",
    };
    match options.iter().find(|(key, value)| active(value) && !inert.contains(&key.as_str())) {
        Some((key, value)) => Err(ConvertError::unsupported(file, format!("{key} = {value}"))),
        None => Ok(()),
    }
}

pub(crate) struct Adapter {
    settings: Settings,
    tensors: Tensors,
}

impl Adapter {
    pub fn new(settings: Settings, weights: &[u8]) -> Result<Self, ConvertError> {
        Ok(Self { settings, tensors: Tensors::parse(WEIGHTS, weights)? })
    }

    /// The update of the `[rows, columns]` weight of `module`, if the adapter targets it.
    pub fn take(
        &mut self,
        module: &str,
        [rows, columns]: [usize; 2],
    ) -> Result<Option<Update>, ConvertError> {
        let [a, b] =
            ["A", "B"].map(|factor| format!("base_model.model.{module}.lora_{factor}.weight"));
        if !self.settings.targets(module) {
            return Ok(None);
        }
        let rank = self.settings.r;
        let divisor = if self.settings.use_rslora { (rank as f64).sqrt() } else { rank as f64 };
        Ok(Some(Update {
            a: self.tensors.take(&a, &[rank, columns])?,
            b: self.tensors.take(&b, &[rows, rank])?,
            rank,
            scale: (self.settings.lora_alpha / divisor) as f32,
        }))
    }

    /// Fails if the adapter has a tensor that no weight of the model took.
    pub fn finish(self) -> Result<(), ConvertError> {
        self.tensors.finish()
    }
}

/// The low-rank update of one weight.
pub(crate) struct Update {
    /// `[rank, columns]`.
    a: Vec<f32>,
    /// `[rows, rank]`.
    b: Vec<f32>,
    rank: usize,
    scale: f32,
}

impl Update {
    /// Adds the update to `weights`, which are whole rows from `first_row` on. The sums have a
    /// fixed order and no fused steps, so every machine gets the same bits.
    pub fn apply(&self, first_row: usize, weights: &mut [f32]) {
        const LANES: usize = 32;
        let columns = self.a.len() / self.rank;
        let merge_row = |row: usize, weights: &mut [f32]| {
            let b = &self.b[row * self.rank..][..self.rank];
            vectorized!({
                for (index, weights) in weights.as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
                    let mut sums = [0.0; LANES];
                    for (b, a) in b.iter().zip(self.a.chunks_exact(columns)) {
                        for (sum, a) in sums.iter_mut().zip(&a.as_chunks::<LANES>().0[index]) {
                            *sum += b * a;
                        }
                    }
                    for (weight, sum) in weights.iter_mut().zip(sums) {
                        *weight += self.scale * sum;
                    }
                }
            });
        };
        parallel::for_each(
            (first_row..).zip(weights.chunks_exact_mut(columns)),
            |(row, weights)| merge_row(row, weights),
        );
    }
}
