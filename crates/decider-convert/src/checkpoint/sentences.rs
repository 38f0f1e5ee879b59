//! A sentence encoder's checkpoint, such as `mini`: a whole BERT, and a head on the means of texts.

use std::collections::BTreeMap;

use decider_core::limits::MAX_OPTIONS;
use decider_core::{Calibration, Dialect, QuestionKind};
use decider_model::folder::{Case, MAX_WINDOW, Origin, sha256};
use serde::Deserialize;
use serde_json::json;

use super::pointer::HEAD;
use super::verified::Verified;
use super::{Checkpoint, Description, TOKENIZER};
use crate::base::Precision;
use crate::repository::parse_json;
use crate::tensor_file::Tensors;
use crate::{ConvertError, Repository};

pub(super) const CONFIG: &str = "sentence_decider_config.json";
const VERSION: u64 = 1;

#[derive(Deserialize)]
struct Config {
    base_model: String,
    base_revision: Option<String>,
    max_length: usize,
    temperature_by_kind: BTreeMap<QuestionKind, f64>,
    /// The answers of the PyTorch implementation with these weights, which `verify` replays.
    #[serde(default)]
    answers: Vec<Case>,
}

pub(super) async fn describe(
    files: &Verified<'_, impl Repository>,
) -> Result<Description, ConvertError> {
    #[derive(Deserialize)]
    struct Versioned {
        format_version: u64,
    }
    let bytes = files.require(CONFIG).await?;
    let Versioned { format_version } = parse_json(CONFIG, &bytes)?;
    if format_version != VERSION {
        return Err(ConvertError::unsupported(
            CONFIG,
            format!("format_version = {format_version}"),
        ));
    }
    let Config { base_model, base_revision, max_length, temperature_by_kind, answers } =
        parse_json(CONFIG, &bytes)?;
    let calibration = Calibration { temperature: 1.0, temperature_by_kind, ordinal_smoothing: 0.0 };
    calibration.check().map_err(|reason| ConvertError::malformed(CONFIG, reason))?;
    if !(1..=MAX_WINDOW).contains(&max_length) {
        let reason = format!("max_length is {max_length}; 1 to {MAX_WINDOW} is supported");
        return Err(ConvertError::malformed(CONFIG, reason));
    }
    Ok(Description {
        base: Origin { repository: base_model, revision: base_revision },
        dialect: Dialect::Sentences,
        pointer_dim: 0,
        num_slots: MAX_OPTIONS,
        max_length,
        precision: Precision::Float32,
        calibration,
        answers,
        lists_images: false,
        code_ids: Vec::new(),
    })
}

pub(super) async fn open(
    description: Description,
    files: &Verified<'_, impl Repository>,
) -> Result<Checkpoint, ConvertError> {
    let head = files.require(HEAD).await?;
    let hashed = json!([description.calibration, sha256(&head)]);
    Ok(Checkpoint {
        description,
        head: Tensors::parse(HEAD, &head)?,
        adapter: None,
        tokenizer: Some(files.require(TOKENIZER).await?),
        forced_bos: None,
        goldens: None,
        sha256: sha256(hashed.to_string().as_bytes()),
        adapter_sha256: None,
    })
}
