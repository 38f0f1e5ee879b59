//! A decider checkpoint of any kind, checked against its own hashes.

mod codes;
mod pointer;
mod sentences;
mod verified;

use decider_core::{Calibration, Dialect, Prompter, option_codes};
use decider_model::ModelConfig;
use decider_model::folder::{Case, Origin};
use decider_model::verify::GOLDENS;

use verified::Verified;

use crate::adapter::{self, Adapter};
use crate::base::Precision;
use crate::tensor_file::Tensors;
use crate::{ConvertError, Repository};

pub(crate) const TOKENIZER: &str = "tokenizer.json";

/// Every file of a checkpoint that a conversion may read, besides the model in one of version 2.
pub const CHECKPOINT_FILES: [&str; 12] = [
    pointer::CONFIGS[0],
    pointer::CONFIGS[1],
    pointer::PROVENANCE,
    verified::HASH_LIST,
    pointer::HEAD,
    adapter::CONFIG,
    adapter::WEIGHTS,
    TOKENIZER,
    pointer::TOKENIZER_CONFIG,
    codes::CONFIG,
    codes::READOUT,
    GOLDENS,
];

/// What a checkpoint's small files say.
pub(crate) struct Description {
    pub base: Origin,
    pub dialect: Dialect,
    pub pointer_dim: usize,
    pub num_slots: usize,
    pub max_length: usize,
    pub precision: Precision,
    pub calibration: Calibration,
    /// Answers that the weights, as the checkpoint stores them, are known to give.
    pub answers: Vec<Case>,
    /// In version 2, whether images are among its `inputs`. No other kind of checkpoint says.
    pub lists_images: bool,
    /// In version 2, the token of each option's code.
    code_ids: Vec<u32>,
}

impl Description {
    pub async fn read(repository: &impl Repository) -> Result<Self, ConvertError> {
        let mut files = Verified::open(repository).await?;
        match config_file(&files).await? {
            codes::CONFIG => codes::describe(&files).await,
            sentences::CONFIG => sentences::describe(&files).await,
            file => Ok(pointer::Settings::read(&mut files, file).await?.description),
        }
    }

    /// The prompter for `tokenizer`, if that suits this checkpoint and a model of `config`.
    pub fn prompter(
        &self,
        tokenizer: &[u8],
        forced_bos: Option<&str>,
        config: &ModelConfig,
    ) -> Result<Prompter, ConvertError> {
        let unsuitable = |reason| ConvertError::malformed(TOKENIZER, reason);
        let prompter = config
            .prompter(tokenizer, forced_bos)
            .map_err(|error| unsuitable(error.to_string()))?;
        let (tokens, embedded) = (prompter.vocab_size(), config.vocab_size);
        if tokens > embedded {
            return Err(unsuitable(format!(
                "it has {tokens} tokens, and the base model embeds {embedded}"
            )));
        }
        let differs = |(code, id): &(String, &u32)| prompter.encode(code) != Ok(vec![**id]);
        match option_codes().zip(&self.code_ids).find(differs) {
            Some((code, id)) => Err(unsuitable(format!(
                "the code {code} is not token {id}, as {} says",
                codes::CONFIG
            ))),
            None => Ok(prompter),
        }
    }
}

/// A checkpoint in memory: everything but its torso.
pub struct Checkpoint {
    pub(crate) description: Description,
    /// The pointer head, or the readout.
    pub(crate) head: Tensors,
    pub(crate) adapter: Option<Adapter>,
    /// The checkpoint's `tokenizer.json`. Without it, the base model's is used.
    pub(crate) tokenizer: Option<Vec<u8>>,
    pub(crate) forced_bos: Option<String>,
    /// A version 2 checkpoint's `golden_vectors.jsonl`, including its lines with images.
    pub(crate) goldens: Option<Vec<u8>>,
    /// A hash of the head, the adapter and the temperature calibration.
    pub(crate) sha256: String,
    pub(crate) adapter_sha256: Option<String>,
}

impl Checkpoint {
    /// Reads and verifies the checkpoint in `repository`.
    pub async fn open(repository: &impl Repository) -> Result<Self, ConvertError> {
        let mut files = Verified::open(repository).await?;
        match config_file(&files).await? {
            codes::CONFIG => codes::open(codes::describe(&files).await?, &files).await,
            sentences::CONFIG => sentences::open(sentences::describe(&files).await?, &files).await,
            file => pointer::Settings::read(&mut files, file).await?.open(&files).await,
        }
    }

    /// Whether the checkpoint has no tokenizer of its own, and so takes its base model's.
    pub fn lacks_tokenizer(&self) -> bool {
        self.tokenizer.is_none()
    }

    /// Takes the tokenizer of `base`, for a conversion that reads its torso from a GGUF file.
    pub async fn take_tokenizer(&mut self, base: &impl Repository) -> Result<(), ConvertError> {
        self.tokenizer = Some(crate::repository::require(base, TOKENIZER).await?);
        Ok(())
    }
}

/// Opens a version 1 checkpoint without its adapter, which a GGUF file has merged in. Also returns
/// the hash of its head.
pub(crate) async fn open_merged(
    repository: &impl Repository,
) -> Result<(Checkpoint, String), ConvertError> {
    let mut files = Verified::open(repository).await?;
    match config_file(&files).await? {
        file @ (codes::CONFIG | sentences::CONFIG) => {
            Err(ConvertError::unsupported(file, "a torso in a GGUF file"))
        }
        file => pointer::Settings::read(&mut files, file).await?.open_merged(&files).await,
    }
}

/// The base model of the checkpoint in `repository`, read from its small files alone. A version 2
/// checkpoint and a sentence encoder hold their own torso and give `None`: for those, pass the
/// checkpoint's repository as the base too.
pub async fn base_origin(repository: &impl Repository) -> Result<Option<Origin>, ConvertError> {
    let Description { base, dialect, .. } = Description::read(repository).await?;
    Ok((dialect == Dialect::Pointer).then_some(base))
}

/// The name of the checkpoint's configuration file, which tells its kind. If it has none, version
/// 1's name is returned, so that the error names the usual file.
async fn config_file(files: &Verified<'_, impl Repository>) -> Result<&'static str, ConvertError> {
    for file in pointer::CONFIGS.into_iter().chain([codes::CONFIG, sentences::CONFIG]) {
        if files.has(file).await? {
            return Ok(file);
        }
    }
    Ok(pointer::CONFIGS[0])
}
