//! A version 1 checkpoint: an adapter and a pointer head, for a base model that is published apart.

use std::collections::BTreeMap;

use decider_core::{Calibration, Dialect, QuestionKind};
use decider_model::folder::{MAX_WINDOW, Origin, sha256};
use serde::Deserialize;
use serde_json::{Value, json};

use super::verified::Verified;
use super::{Checkpoint, Description, TOKENIZER};
use crate::adapter::{self, Adapter};
use crate::base::Precision;
use crate::repository::parse_json;
use crate::tensor_file::Tensors;
use crate::{ConvertError, Repository};

/// The names of the configuration file. The v19 release uses the second.
pub(super) const CONFIGS: [&str; 2] = ["strands_decider_config.json", "hobson_config.json"];
pub(super) const PROVENANCE: &str = "provenance.json";
pub(super) const HEAD: &str = "head.safetensors";
pub(super) const TOKENIZER_CONFIG: &str = "tokenizer_config.json";

/// Keys that matter only to training, or to heads that are refused anyway.
const INERT_KEYS: [&str; 9] = [
    "head_dropout",
    "head_hidden",
    "head_init",
    "host_embeddings",
    "kl_frozen_weight",
    "lora_alpha",
    "lora_dropout",
    "lora_r",
    "lora_targets",
];

/// `strands_decider_config.json`, with the Python reference's defaults.
#[derive(Deserialize)]
#[serde(default)]
struct Config {
    base_model: String,
    base_revision: Option<String>,
    head_type: String,
    pointer_dim: usize,
    num_slots: usize,
    max_length: usize,
    torch_dtype: Precision,
    temperature: f64,
    temperature_by_kind: Option<BTreeMap<QuestionKind, f64>>,
    ordinal_smoothing: f64,
    use_lora: bool,
    force_bos: bool,
    #[serde(flatten)]
    other: BTreeMap<String, Value>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            base_model: String::new(),
            base_revision: None,
            head_type: "slot".to_owned(),
            pointer_dim: 256,
            num_slots: 24,
            max_length: 3072,
            torch_dtype: Precision::Bfloat16,
            temperature: 1.0,
            temperature_by_kind: None,
            ordinal_smoothing: 0.0,
            use_lora: true,
            force_bos: false,
            other: BTreeMap::new(),
        }
    }
}

impl Config {
    fn calibration(&self) -> Calibration {
        Calibration {
            temperature: self.temperature,
            temperature_by_kind: self.temperature_by_kind.clone().unwrap_or_default(),
            ordinal_smoothing: self.ordinal_smoothing,
        }
    }

    fn check(&self, file: &str) -> Result<(), ConvertError> {
        if self.base_model.is_empty() {
            return Err(ConvertError::malformed(file, "base_model is missing"));
        }
        if self.head_type != "pointer" {
            return Err(ConvertError::unsupported(file, format!("head_type {:?}", self.head_type)));
        }
        if !(1..=MAX_WINDOW).contains(&self.max_length) {
            let feature = format!("max_length {} (the limit is {MAX_WINDOW})", self.max_length);
            return Err(ConvertError::unsupported(file, feature));
        }
        self.calibration().check().map_err(|reason| ConvertError::malformed(file, reason))?;
        adapter::refuse_active(file, &self.other, &INERT_KEYS)
    }
}

#[derive(Deserialize, Default)]
struct Provenance {
    base_model: Option<String>,
    base_model_revision: Option<String>,
    adapter_sha256: Option<String>,
    head_sha256: Option<String>,
    hobson_config_sha256: Option<String>,
}

/// What a version 1 checkpoint's configuration and provenance say.
pub(super) struct Settings {
    pub description: Description,
    use_lora: bool,
    force_bos: bool,
}

impl Settings {
    /// Reads the configuration in `file`. The hashes in `provenance.json` are added to `files`,
    /// which checks later reads against them.
    pub async fn read(
        files: &mut Verified<'_, impl Repository>,
        file: &str,
    ) -> Result<Self, ConvertError> {
        let provenance: Provenance = match files.read(PROVENANCE).await? {
            Some(bytes) => parse_json(PROVENANCE, &bytes)?,
            None => Provenance::default(),
        };
        let listed = [
            (file, provenance.hobson_config_sha256),
            (HEAD, provenance.head_sha256),
            (adapter::WEIGHTS, provenance.adapter_sha256),
        ];
        for (file, hash) in listed {
            hash.into_iter().for_each(|hash| files.expect(file, hash, PROVENANCE));
        }
        let config: Config = parse_json(file, &files.require(file).await?)?;
        config.check(file)?;
        let recorded = provenance
            .base_model_revision
            .filter(|_| provenance.base_model.as_ref() == Some(&config.base_model));
        let description = Description {
            calibration: config.calibration(),
            base: Origin {
                repository: config.base_model,
                revision: config.base_revision.or(recorded),
            },
            dialect: Dialect::Pointer,
            pointer_dim: config.pointer_dim,
            num_slots: config.num_slots,
            max_length: config.max_length,
            precision: config.torch_dtype,
            answers: Vec::new(),
            lists_images: false,
            code_ids: Vec::new(),
        };
        Ok(Self { description, use_lora: config.use_lora, force_bos: config.force_bos })
    }

    pub async fn open(
        self,
        files: &Verified<'_, impl Repository>,
    ) -> Result<Checkpoint, ConvertError> {
        let head = files.require(HEAD).await?;
        self.open_with(head, files).await
    }

    /// Opens the checkpoint without its adapter, for a torso that has it merged in. Also returns
    /// the head's hash.
    pub async fn open_merged(
        self,
        files: &Verified<'_, impl Repository>,
    ) -> Result<(Checkpoint, String), ConvertError> {
        let head = files.require(HEAD).await?;
        let hash = sha256(&head);
        Ok((Self { use_lora: false, ..self }.open_with(head, files).await?, hash))
    }

    async fn open_with(
        self,
        head: Vec<u8>,
        files: &Verified<'_, impl Repository>,
    ) -> Result<Checkpoint, ConvertError> {
        let mut hashed = json!(self.description.calibration).to_string() + &sha256(&head);
        let head = Tensors::parse(HEAD, &head)?;
        let (mut adapter, mut adapter_sha256) = (None, None);
        if self.use_lora {
            let settings = adapter::Settings::parse(&files.require(adapter::CONFIG).await?)?;
            let weights = files.require(adapter::WEIGHTS).await?;
            hashed += adapter_sha256.insert(sha256(&weights));
            adapter = Some(Adapter::new(settings, &weights)?);
        }
        let tokenizer_config = match self.force_bos {
            true => Some(files.require(TOKENIZER_CONFIG).await?),
            false => files.read(TOKENIZER_CONFIG).await?,
        };
        // A checkpoint that was saved with a tokenizer must not get its base's: they split text differently.
        let (tokenizer, settings) = match tokenizer_config {
            Some(bytes) => {
                (Some(files.require(TOKENIZER).await?), parse_json(TOKENIZER_CONFIG, &bytes)?)
            }
            None => (files.read(TOKENIZER).await?, Value::Null),
        };
        for (key, refused) in
            [("truncation_side", json!("left")), ("split_special_tokens", json!(true))]
        {
            if settings[key] == refused {
                return Err(ConvertError::unsupported(
                    TOKENIZER_CONFIG,
                    format!("{key} = {refused}"),
                ));
            }
        }
        let bos = settings["bos_token"].as_str().or(settings["bos_token"]["content"].as_str());
        Ok(Checkpoint {
            forced_bos: bos.filter(|_| self.force_bos).map(str::to_owned),
            description: self.description,
            head,
            adapter,
            tokenizer,
            goldens: None,
            sha256: sha256(hashed.as_bytes()),
            adapter_sha256,
        })
    }
}
