//! The format of `manifest.json`, which describes a model and lists its files.

use std::fmt;

use decider_core::{Calibration, Dialect};
use decider_kernels::Format;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Error, ModelConfig};

/// The manifest's name in its folder.
pub const MANIFEST: &str = "manifest.json";
/// The tensor `[2, hidden]` of a standardized embedding: each column's scale, then its mean.
pub const EMBEDDING_AFFINE: &str = "embed_tokens.affine";
/// The version of the folder format that is written, and the newest that is read.
pub const VERSION: u64 = 1;
/// No record is larger, so that one at a time fits any host and any GPU binding.
pub const MAX_RECORD_BYTES: usize = 32 << 20;
/// The longest context that the attention kernel's loops and the key pools are sized for.
pub const MAX_WINDOW: usize = 32_768;

/// For each question of a request, the probability of each option. A yes/no question lists no, then
/// yes.
pub type Probabilities = Vec<Vec<f64>>;

/// A request with known answers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Case {
    /// The request in the wire format. It is kept as text, because the order of its keys and the
    /// spelling of its numbers are part of the prompt.
    pub request: String,
    /// The request's `usage.input_tokens`, or 0 if the source of the answers does not give it.
    pub input_tokens: usize,
    /// The answers of the unquantized model.
    pub probabilities: Probabilities,
    /// The answers of the stored weights, if they are quantized.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quantized: Option<Probabilities>,
}

/// What a model folder holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The version of the folder format.
    pub format_version: u64,
    /// The name that responses give, unless the caller sets another.
    pub name: String,
    /// The decider checkpoint that was converted.
    pub checkpoint: Origin,
    /// A hash of what decides the model's answers, from which its [`id`](Self::id) is made.
    #[serde(default)]
    pub checkpoint_sha256: Option<String>,
    /// The SHA-256 of the LoRA adapter's file, by which a known release is recognised.
    #[serde(default)]
    pub adapter_sha256: Option<String>,
    /// The base model that the adapter is applied to.
    pub base: Origin,
    /// How the weights were stored.
    pub quantization: Quantization,
    /// The model's sizes.
    pub config: ModelConfig,
    /// The context window, in tokens.
    pub max_length: usize,
    /// A token that every state begins with, where the checkpoint forces one.
    pub forced_bos: Option<String>,
    /// The checkpoint's `num_slots`. A pointer head has no slots, but `/health` reports it.
    pub num_slots: usize,
    /// The temperature calibration: the checkpoint's temperatures and smoothing.
    pub calibration: Calibration,
    /// The checkpoint's `tokenizer.json`.
    pub tokenizer: FileEntry,
    /// The embedding table.
    pub embedding: EmbeddingEntry,
    /// Gemma's per-layer embedding table, which is read from disk by row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub per_layer_embedding: Option<EmbeddingEntry>,
    /// The records that hold every other tensor for text, and after them the [fit](Self::fit), if any.
    pub records: Vec<FileEntry>,
    /// The records of the vision tower, if the configuration has one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub vision_records: Vec<FileEntry>,
    /// A version 2 checkpoint's `golden_vectors.jsonl`, less its image lines if there is no tower.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub goldens: Option<FileEntry>,
    /// Requests and the answers recorded for them at conversion, which `verify` replays. It may be
    /// empty.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<Case>,
}

/// A source repository.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// A Hub id, or the name of a folder.
    pub repository: String,
    /// The commit, where it is known.
    pub revision: Option<String>,
}

impl Origin {
    /// The repository's name without its owner.
    pub fn name(&self) -> &str {
        self.repository.rsplit('/').next().unwrap_or_default()
    }
}

/// A GGUF file with a decider's merged torso.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GgufOrigin {
    /// The file's repository, if it came from the Hub.
    pub repository: Option<Origin>,
    /// Its path in that repository, or else its name.
    pub file: String,
    /// The type of most of its weights, such as `Q8_0`.
    pub tensor_type: String,
    /// The SHA-256 of the head that was combined with it, by which a known release is recognised.
    pub head_sha256: String,
}

impl GgufOrigin {
    /// The file's name without its folder and its extension.
    pub fn name(&self) -> &str {
        let name = self.file.rsplit('/').next().unwrap_or_default();
        name.rsplit_once('.').map_or(name, |(stem, _)| stem)
    }
}

/// How the weights were stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quantization {
    /// The format of the torso's matrices.
    pub format: Format,
    /// How values were rounded to it.
    pub method: Method,
}

/// A way of rounding weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Method {
    /// Each weight to its nearest level.
    Nearest,
    /// GPTQ calibration: weights are rounded so that outputs stay close on sample requests, and the
    /// tensors that matter most get 8 bits.
    Calibrated,
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(if *self == Self::Nearest { "nearest" } else { "calibrated" })
    }
}

/// A file of the folder.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEntry {
    /// Its name, with no folder part.
    pub file: String,
    /// Its length in bytes.
    pub size: usize,
    /// Its SHA-256, in lower-case hexadecimal.
    pub sha256: String,
}

/// Where to find any row of the embedding table without parsing a record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EmbeddingEntry {
    /// How the rows are stored.
    pub format: Format,
    /// Whether a row is `stored · scale + mean`, by the tensor [`EMBEDDING_AFFINE`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub standardized: bool,
    /// The table's rows in order.
    pub parts: Vec<EmbeddingPart>,
}

/// A record that holds consecutive rows of the embedding table and nothing else.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EmbeddingPart {
    /// The record.
    pub record: FileEntry,
    /// How many rows it holds.
    pub rows: usize,
    /// The byte where its values begin. The scales follow the last row's values.
    pub offset: usize,
    /// How its rows are stored, if not as the rest of the table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
}

/// The name, in a record, of the part of matrix `name` that begins at `first_row`.
pub fn part_name(name: &str, first_row: usize) -> String {
    format!("{name}@{first_row}")
}

/// The bytes of `files` together.
pub fn total_size<'a>(files: impl IntoIterator<Item = &'a FileEntry>) -> u64 {
    files.into_iter().fold(0, |total, entry| total.saturating_add(entry.size as u64))
}

/// The SHA-256 of `bytes`, in lower-case hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

/// `bytes` in lower-case hexadecimal.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Manifest {
    /// Reads and checks a manifest.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u64,
        }
        let invalid =
            |reason: &dyn std::fmt::Display| Error::InvalidModel(format!("{MANIFEST}: {reason}"));
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let Versioned { format_version } =
            serde_json::from_slice(bytes).map_err(|error| invalid(&error))?;
        if !(1..=VERSION).contains(&format_version) {
            return Err(Error::UnsupportedVersion { found: format_version, supported: VERSION });
        }
        let manifest: Self = serde_json::from_slice(bytes).map_err(|error| invalid(&error))?;
        manifest.check().map_err(|reason| invalid(&reason))?;
        Ok(manifest)
    }

    /// Equal for folders of one checkpoint in one quantization, wherever they were converted and
    /// whatever they are called, unless their fits differ. Thresholds carry over between those.
    pub fn id(&self) -> String {
        let id = self.unfitted_id();
        self.fit().map(|fit| decider_core::fit::fitted_id(&id, &fit.sha256)).unwrap_or(id)
    }

    /// The [`id`](Self::id) that the folder would have without its fit.
    pub fn unfitted_id(&self) -> String {
        let mut weights = self.checkpoint_sha256.clone().unwrap_or_default();
        // The files' hashes are added where the checkpoint's does not determine the weights: GPTQ
        // calibration depends on its requests and on the processor, and a version 2 checkpoint's
        // hash leaves its torso out.
        if weights.is_empty()
            || self.quantization.method != Method::Nearest
            || self.config.dialect != Dialect::Pointer
        {
            let files = self.text_files().filter(|&entry| Some(entry) != self.fit());
            weights.extend(files.map(|entry| entry.sha256.as_str()));
        }
        let facts = serde_json::json!([weights, self.tokenizer.sha256, self.quantization]);
        sha256(facts.to_string().as_bytes())[..16].to_owned()
    }

    /// The month that ends a release's name (`-2610`), as `YYYY-MM-01`. Clients insist on a date,
    /// so any other model gives `1970-01-01`.
    pub fn release_date(&self) -> String {
        let digits = self.name.rsplit('-').next().filter(|last| last.len() == 4);
        match digits.and_then(|digits| digits.parse::<u32>().ok()).map(|n| (n / 100, n % 100)) {
            Some((year @ 26.., month @ 1..=12)) => format!("20{year}-{month:02}-01"),
            _ => "1970-01-01".to_owned(),
        }
    }

    /// Every file besides the manifest.
    pub fn files(&self) -> impl Iterator<Item = &FileEntry> {
        self.text_files().chain(&self.vision_records).chain(&self.goldens)
    }

    /// The files that are needed to answer about text.
    pub fn text_files(&self) -> impl Iterator<Item = &FileEntry> {
        let tables = [&self.embedding].into_iter().chain(&self.per_layer_embedding);
        [&self.tokenizer]
            .into_iter()
            .chain(tables.flat_map(EmbeddingEntry::files))
            .chain(&self.records)
    }

    fn check(&self) -> Result<(), String> {
        self.config.check()?;
        self.calibration.check()?;
        if !(1..=MAX_WINDOW).contains(&self.max_length) {
            return Err(format!(
                "max_length is {}; 1 to {MAX_WINDOW} is supported",
                self.max_length
            ));
        }
        let plain =
            |character: char| character.is_ascii_alphanumeric() || "._-".contains(character);
        for FileEntry { file, sha256, .. } in self.files() {
            if file.is_empty() || file.starts_with('.') || !file.chars().all(plain) {
                return Err(format!("{file:?} is not the plain name of a file in the folder"));
            }
            // A cache stores a download under its hash, so that must not be a path either.
            if sha256.len() != 64 || !sha256.bytes().all(|digit| digit.is_ascii_hexdigit()) {
                return Err(format!("the SHA-256 of {file} is not 64 hexadecimal digits"));
            }
        }
        let config = &self.config;
        if config.vision.is_some() == self.vision_records.is_empty() {
            return Err("a vision tower needs both its sizes and its records".to_owned());
        }
        match (&self.per_layer_embedding, config.per_layer_width()) {
            (None, 0) => {}
            (Some(table), width @ 1..) if !table.standardized => {
                table.check(config.vocab_size, width)?
            }
            _ => return Err("the per-layer embedding does not suit the configuration".to_owned()),
        }
        self.embedding.check(config.vocab_size, config.hidden_size)
    }
}

impl EmbeddingEntry {
    /// The records of the table.
    pub fn files(&self) -> impl Iterator<Item = &FileEntry> {
        self.parts.iter().map(|part| &part.record)
    }

    fn check(&self, vocab_size: usize, width: usize) -> Result<(), String> {
        let mut rows = 0_usize;
        for part in &self.parts {
            let row_bytes = part.format.unwrap_or(self.format).bytes(width);
            if part.rows.saturating_mul(row_bytes).saturating_add(part.offset) != part.record.size {
                return Err(format!(
                    "the embedding's rows do not end where {} does",
                    part.record.file
                ));
            }
            rows = rows.saturating_add(part.rows);
        }
        if rows != vocab_size {
            return Err(format!("the embedding has {rows} rows for a vocabulary of {vocab_size}"));
        }
        Ok(())
    }
}

impl FileEntry {
    /// The entry for a file named `file` that holds `bytes`.
    pub fn of(file: String, bytes: &[u8]) -> Self {
        Self { file, size: bytes.len(), sha256: sha256(bytes) }
    }

    /// Checks that `bytes` are the listed file.
    pub fn verify(&self, bytes: &[u8]) -> Result<(), Error> {
        let reason = if bytes.len() != self.size {
            format!("it has {} bytes and the manifest lists {}", bytes.len(), self.size)
        } else if sha256(bytes) != self.sha256 {
            "its SHA-256 is not the one in the manifest".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::Damaged { file: self.file.clone(), reason })
    }
}
