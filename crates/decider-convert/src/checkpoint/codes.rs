//! A version 2 checkpoint: a whole model, with a readout over option codes. Its specification asks
//! for strict validation.

use std::collections::BTreeSet;

use decider_core::limits::MAX_OPTIONS;
use decider_core::{Calibration, Dialect, Template, option_codes};
use decider_model::folder::{MAX_WINDOW, Origin, sha256};
use decider_model::verify::GOLDENS;
use serde::Deserialize;
use serde_json::{Value, json};

use super::verified::Verified;
use super::{Checkpoint, Description, TOKENIZER};
use crate::base::Precision;
use crate::repository::parse_json;
use crate::tensor_file::Tensors;
use crate::{ConvertError, Repository, hub};

pub(super) const CONFIG: &str = "decision_config.json";
pub(super) const READOUT: &str = "readout.safetensors";

/// The fields that must have one value, with that value, in the order in which they are checked.
fn fixed_fields() -> [(&'static str, Value); 4] {
    [
        ("interface", json!("strands-decider")),
        ("format_version", json!(1)),
        ("attention_mode", json!("prefix_bidir")),
        ("pooling", json!("last")),
    ]
}

/// `decision_config.json`, without the [fixed fields](fixed_fields).
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    prompt: Template,
    inputs: Vec<String>,
    codes: Vec<String>,
    token_ids: Vec<u32>,
    temperature: f32,
    final_logit_softcapping: f32,
    max_length_validated: u32,
    provenance: Provenance,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Provenance {
    base_model: String,
    base_revision: String,
    #[serde(default, rename = "release")]
    _release: String,
    #[serde(default, rename = "source")]
    _source: String,
}

impl Config {
    fn parse(bytes: &[u8]) -> Result<Self, ConvertError> {
        let mut fields: serde_json::Map<String, Value> = parse_json(CONFIG, bytes)?;
        for (key, implemented) in fixed_fields() {
            match fields.remove(key) {
                Some(found) if found == implemented => {}
                Some(found) => {
                    return Err(ConvertError::unsupported(CONFIG, format!("{key} = {found}")));
                }
                None => return Err(ConvertError::malformed(CONFIG, format!("{key} is missing"))),
            }
        }
        let config: Self = serde_json::from_value(Value::Object(fields))
            .map_err(|error| ConvertError::malformed(CONFIG, error))?;
        config.fault().map_or(Ok(config), |fault| Err(ConvertError::malformed(CONFIG, fault)))
    }

    fn fault(&self) -> Option<&'static str> {
        let inputs: Vec<&str> = self.inputs.iter().map(String::as_str).collect();
        let ids: BTreeSet<_> = self.token_ids.iter().collect();
        let scales = [self.temperature, self.final_logit_softcapping];
        let Provenance { base_model, base_revision, .. } = &self.provenance;
        let rules = [
            (
                matches!(inputs[..], ["text"] | ["text", "image"] | ["image", "text"]),
                "inputs must be text, or text and image",
            ),
            (self.codes.iter().cloned().eq(option_codes()), "codes must be A to IV, without GZ"),
            (
                [ids.len(), self.token_ids.len()] == [MAX_OPTIONS; 2],
                "token_ids must have a distinct id for each code",
            ),
            (
                scales.iter().all(|scale| scale.is_normal() && *scale > 0.0)
                    && (scales[1] / scales[0]).is_finite(),
                "temperature and final_logit_softcapping must be above 0, with a finite ratio",
            ),
            (self.max_length_validated > 0, "max_length_validated must be above 0"),
            (
                hub::is_id(base_model) && hub::is_commit(base_revision),
                "provenance must give the base's Hub id and commit",
            ),
        ];
        rules.into_iter().find_map(|(holds, fault)| (!holds).then_some(fault))
    }
}

pub(super) async fn describe(
    files: &Verified<'_, impl Repository>,
) -> Result<Description, ConvertError> {
    let config = Config::parse(&files.require(CONFIG).await?)?;
    let Config { prompt, final_logit_softcapping, provenance, .. } = config;
    Ok(Description {
        base: Origin {
            repository: provenance.base_model,
            revision: Some(provenance.base_revision),
        },
        dialect: Dialect::Codes { prompt, final_logit_softcapping },
        pointer_dim: 0,
        num_slots: MAX_OPTIONS,
        // Longer prompts are refused and never cut, so a smaller window changes no answer.
        max_length: (config.max_length_validated as usize).min(MAX_WINDOW),
        precision: Precision::Bfloat16,
        calibration: Calibration {
            temperature: config.temperature.into(),
            temperature_by_kind: Default::default(),
            ordinal_smoothing: 0.0,
        },
        answers: Vec::new(),
        lists_images: config.inputs.iter().any(|input| input == "image"),
        code_ids: config.token_ids,
    })
}

pub(super) async fn open(
    description: Description,
    files: &Verified<'_, impl Repository>,
) -> Result<Checkpoint, ConvertError> {
    let readout = files.require(READOUT).await?;
    let hashed = json!([description.calibration, description.dialect, sha256(&readout)]);
    Ok(Checkpoint {
        description,
        head: Tensors::parse(READOUT, &readout)?,
        adapter: None,
        tokenizer: Some(files.require(TOKENIZER).await?),
        forced_bos: None,
        goldens: files.read(GOLDENS).await?,
        sha256: sha256(hashed.to_string().as_bytes()),
        adapter_sha256: None,
    })
}
