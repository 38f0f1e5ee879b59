//! A decider checkpoint: configuration, adapter, head and tokenizer, checked against its own hashes.

use std::collections::BTreeMap;

use decider_core::{Calibration, QuestionKind};
use decider_model::folder::{MAX_WINDOW, Origin, sha256};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::adapter::{self, Adapter};
use crate::base::Precision;
use crate::repository::{missing, parse_json};
use crate::tensor_file::Tensors;
use crate::{ConvertError, Repository};

/// The second is the name in the v19 release.
const CONFIGS: [&str; 2] = ["strands_decider_config.json", "hobson_config.json"];
const PROVENANCE: &str = "provenance.json";
const HASH_LIST: &str = "MANIFEST.sha256";
const HEAD: &str = "head.safetensors";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
const TOKENIZER_CONFIG: &str = "tokenizer_config.json";

/// Every file of a checkpoint that a conversion may read.
pub const CHECKPOINT_FILES: [&str; 9] = [
    CONFIGS[0],
    CONFIGS[1],
    PROVENANCE,
    HASH_LIST,
    HEAD,
    adapter::CONFIG,
    adapter::WEIGHTS,
    TOKENIZER,
    TOKENIZER_CONFIG,
];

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

/// The defaults are the reference's.
#[derive(Deserialize)]
#[serde(default)]
pub(crate) struct Config {
    base_model: String,
    base_revision: Option<String>,
    head_type: String,
    pub pointer_dim: usize,
    pub num_slots: usize,
    pub max_length: usize,
    pub torch_dtype: Precision,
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
    pub fn calibration(&self) -> Calibration {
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

/// A checkpoint in memory: everything but its base model.
pub struct Checkpoint {
    pub(crate) config: Config,
    pub(crate) base: Origin,
    pub(crate) head: Tensors,
    pub(crate) adapter: Option<Adapter>,
    /// Without one, the base model's is used.
    pub(crate) tokenizer: Option<Vec<u8>>,
    pub(crate) forced_bos: Option<String>,
    /// Over the head, the adapter and the calibration.
    pub(crate) sha256: String,
    pub(crate) adapter_sha256: Option<String>,
}

impl Checkpoint {
    /// Reads and verifies the checkpoint in `repository`.
    pub async fn open(repository: &impl Repository) -> Result<Self, ConvertError> {
        let (files, config, base) = open_config(repository).await?;
        let head = files.require(HEAD).await?;
        let mut hashed = json!(config.calibration()).to_string() + &sha256(&head);
        let head = Tensors::parse(HEAD, &head)?;
        let (mut adapter, mut adapter_sha256) = (None, None);
        if config.use_lora {
            let settings = adapter::Settings::parse(&files.require(adapter::CONFIG).await?)?;
            let weights = files.require(adapter::WEIGHTS).await?;
            hashed += adapter_sha256.insert(sha256(&weights));
            adapter = Some(Adapter::new(settings, &weights)?);
        }
        // A checkpoint that was saved with a tokenizer must not get its base's: they split text differently.
        let tokenizer_config = files.read(TOKENIZER_CONFIG).await?;
        let tokenizer = match tokenizer_config {
            Some(_) => Some(files.require(TOKENIZER).await?),
            None => files.read(TOKENIZER).await?,
        };
        let settings = match tokenizer_config {
            Some(bytes) => parse_json(TOKENIZER_CONFIG, &bytes)?,
            None if config.force_bos => return Err(missing(repository, TOKENIZER_CONFIG)),
            None => Value::Null,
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
        let forced_bos = bos.filter(|_| config.force_bos).map(str::to_owned);
        Ok(Self {
            config,
            base,
            head,
            adapter,
            tokenizer,
            forced_bos,
            sha256: sha256(hashed.as_bytes()),
            adapter_sha256,
        })
    }

    /// The base model that the adapter was trained on.
    pub fn base(&self) -> &Origin {
        &self.base
    }
}

/// The base model of the checkpoint in `repository`, from its small files alone.
pub async fn base_origin(repository: &impl Repository) -> Result<Origin, ConvertError> {
    Ok(open_config(repository).await?.2)
}

pub(crate) async fn open_config<R: Repository>(
    repository: &R,
) -> Result<(Verified<'_, R>, Config, Origin), ConvertError> {
    let mut files = Verified { repository, hashes: Vec::new() };
    if let Some(list) = repository.read(HASH_LIST).await? {
        files.add_list(&String::from_utf8_lossy(&list))?;
    }
    let provenance: Provenance = match files.read(PROVENANCE).await? {
        Some(bytes) => parse_json(PROVENANCE, &bytes)?,
        None => Provenance::default(),
    };
    let file = if repository.read(CONFIGS[0]).await?.is_none()
        && repository.read(CONFIGS[1]).await?.is_some()
    {
        CONFIGS[1]
    } else {
        CONFIGS[0]
    };
    let listed = [
        (file, provenance.hobson_config_sha256),
        (HEAD, provenance.head_sha256),
        (adapter::WEIGHTS, provenance.adapter_sha256),
    ];
    files.hashes.extend(
        listed.into_iter().filter_map(|(file, hash)| Some((file.to_owned(), hash?, PROVENANCE))),
    );

    let config: Config = parse_json(file, &files.require(file).await?)?;
    config.check(file)?;
    let recorded = provenance
        .base_model_revision
        .filter(|_| provenance.base_model.as_ref() == Some(&config.base_model));
    let base = Origin {
        repository: config.base_model.clone(),
        revision: config.base_revision.clone().or(recorded),
    };
    Ok((files, config, base))
}

/// A repository whose files are compared with the hashes that it lists for them.
pub(crate) struct Verified<'a, R> {
    repository: &'a R,
    /// A file, its hash, and where that was listed.
    hashes: Vec<(String, String, &'static str)>,
}

impl<R: Repository> Verified<'_, R> {
    /// Reads the output of `sha256sum`.
    fn add_list(&mut self, list: &str) -> Result<(), ConvertError> {
        for (number, line) in (1..).zip(list.trim_start_matches('\u{feff}').lines()) {
            match line.trim().split_once(' ') {
                Some((hash, file)) if hash.len() == 64 => {
                    let file = file.trim_start_matches([' ', '*']).trim_start_matches("./");
                    self.hashes.push((file.to_owned(), hash.to_owned(), HASH_LIST));
                }
                None if line.trim().is_empty() => {}
                _ => {
                    return Err(ConvertError::malformed(
                        HASH_LIST,
                        format!("line {number} is not a hash and a name"),
                    ));
                }
            }
        }
        Ok(())
    }

    async fn read(&self, file: &str) -> Result<Option<Vec<u8>>, ConvertError> {
        let mut listed = self.hashes.iter().filter(|(name, ..)| name == file).peekable();
        let bytes = self.repository.read(file).await?;
        if listed.peek().is_none() {
            return Ok(bytes);
        }
        let found = sha256(bytes.as_ref().ok_or_else(|| missing(self.repository, file))?);
        match listed.find(|(_, expected, _)| !expected.eq_ignore_ascii_case(&found)) {
            Some((file, expected, listed_in)) => Err(ConvertError::HashMismatch {
                file: file.clone(),
                found,
                listed_in: (*listed_in).to_owned(),
                expected: expected.clone(),
            }),
            None => Ok(bytes),
        }
    }

    async fn require(&self, file: &str) -> Result<Vec<u8>, ConvertError> {
        self.read(file).await?.ok_or_else(|| missing(self.repository, file))
    }
}
