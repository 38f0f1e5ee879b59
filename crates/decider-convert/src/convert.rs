//! The conversion itself: check everything, then merge, quantize and write.

use std::collections::BTreeMap;
use std::time::Duration;

use burn_pack::Tensor;
use decider_core::{Prompter, Window};
use decider_kernels::Format;
use decider_model::ModelConfig;
use decider_model::folder::{
    EmbeddingEntry, EmbeddingPart, FileEntry, MANIFEST, Manifest, Method, Origin, Quantization,
    VERSION, part_name,
};
use decider_model::verify::Release;

use crate::adapter::{Adapter, Update};
use crate::base::Base;
use crate::calibrate::{Affine, Samples, calibrate};
use crate::checkpoint::TOKENIZER;
use crate::evidence::Trial;
use crate::merged::Merged;
use crate::recipe::{self, Recipe, Source};
use crate::records::{self, Piece, part_ranges};
use crate::repository::require;
use crate::storage::Storage;
use crate::tensor_file::Tensors;
use crate::{CalibrationSet, Checkpoint, ConvertError, Repository, Sink, base_config};

/// What to make, and what to call it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// Where the checkpoint came from. The last part of its name becomes the model's.
    pub origin: Origin,
    /// The format of the torso's matrices and of the embedding. The rest stays in f32.
    pub format: Format,
    /// The commit that the base was read at, if the checkpoint does not pin one.
    pub base_revision: Option<String>,
    /// For `q4`: what to calibrate the rounding on. Without it, rounding is to nearest.
    pub calibration: Option<CalibrationSet>,
    /// Whether to record some of the model's answers in the manifest. It reads the base twice more.
    pub evidence: bool,
}

impl Options {
    /// Options to convert the checkpoint from `origin` to `format`.
    pub fn new(origin: Origin, format: Format) -> Self {
        Self { origin, format, base_revision: None, calibration: None, evidence: false }
    }
}

/// A part of a conversion. They come in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Running the calibration requests and rounding, counted in operations.
    Calibration {
        /// How long it should take on this machine.
        expected: Duration,
    },
    /// Writing the records, counted in weights.
    Records,
    /// Recording the model's answers, counted in layers.
    Evidence,
}

/// How far a conversion is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    /// What it is doing.
    pub stage: Stage,
    /// How much of that is done.
    pub done: u64,
    /// How much there is.
    pub total: u64,
}

/// Merges `checkpoint` into the model in `base` and writes a model folder to `sink`.
///
/// Names, shapes and options are all checked before the first file is written.
pub async fn convert(
    checkpoint: Checkpoint,
    base: &impl Repository,
    options: &Options,
    sink: &mut impl Sink,
    report: &mut impl FnMut(Progress),
) -> Result<Manifest, ConvertError> {
    let Checkpoint {
        config: settings,
        base: base_origin,
        head,
        adapter,
        tokenizer,
        forced_bos,
        sha256,
        adapter_sha256,
    } = checkpoint;
    let config =
        base_config::parse(&require(base, base_config::FILE).await?, settings.pointer_dim)?;
    let tokenizer = match tokenizer {
        Some(own) => own,
        None => require(base, TOKENIZER).await?,
    };
    let prompter = open_tokenizer(&tokenizer, forced_bos.as_deref(), &config)?;
    let window = Window::new(settings.max_length);
    let samples = match (&options.calibration, options.format) {
        (Some(set), Format::Q4) => Some(Samples::new(set, &config, &prompter, &window)?),
        (Some(_), format) => {
            return Err(ConvertError::Calibration(format!("it is for q4, not {format}")));
        }
        (None, _) => None,
    };
    let calibration = settings.calibration();
    let release = Release::find(options.origin.name(), adapter_sha256.as_deref());
    let trial = options.evidence.then(|| Trial::new(release, &prompter, &window, &calibration));
    drop(prompter);

    let (table, recipes) = (recipe::embedding(&config), recipe::torso(&config));
    let model = Merged {
        head: head_tensors(head, &config)?,
        updates: updates(adapter, &recipes)?,
        base: Base::open(base, settings.torch_dtype).await?,
        config: config.clone(),
    };
    let sources = recipes.iter().chain([&table]).flat_map(|recipe| &recipe.sources);
    model
        .base
        .check(&sources.map(|source| (source.name.as_str(), source.shape.as_slice())).collect())?;

    let (method, storage) = match samples {
        Some(samples) => (Method::Calibrated, calibrate(&model, samples, report).await?),
        None => (Method::Nearest, Storage::nearest(options.format)),
    };
    sink.write(TOKENIZER, &tokenizer).await?;
    let progress = Progress { stage: Stage::Records, done: 0, total: recipe::weights(&config) };
    let mut writer = Writer { model: &model, storage: &storage, sink, progress, report };
    let (parts, records) = (writer.embedding(&table).await?, writer.torso(&recipes).await?);
    let evidence = match trial {
        Some(trial) => trial.run(&model, &storage, report).await?,
        None => Vec::new(),
    };

    let manifest = Manifest {
        format_version: VERSION,
        name: options.origin.name().to_owned(),
        checkpoint: options.origin.clone(),
        checkpoint_sha256: Some(sha256),
        adapter_sha256,
        base: Origin {
            revision: options.base_revision.clone().or(base_origin.revision),
            ..base_origin
        },
        quantization: Quantization { format: options.format, method },
        config,
        max_length: settings.max_length,
        forced_bos,
        num_slots: settings.num_slots,
        calibration,
        tokenizer: FileEntry::of(TOKENIZER.to_owned(), &tokenizer),
        embedding: EmbeddingEntry {
            format: options.format,
            standardized: storage.table.is_some(),
            parts,
        },
        records,
        evidence,
    };
    let json = serde_json::to_string_pretty(&manifest)
        .map_err(|error| ConvertError::io(MANIFEST, error))?;
    sink.write(MANIFEST, format!("{json}\n").as_bytes()).await?;
    Ok(manifest)
}

struct Writer<'a, R, S, F> {
    model: &'a Merged<'a, R>,
    storage: &'a Storage,
    sink: &'a mut S,
    progress: Progress,
    report: &'a mut F,
}

impl<R: Repository, S: Sink, F: FnMut(Progress)> Writer<'_, R, S, F> {
    async fn embedding(&mut self, table: &Recipe) -> Result<Vec<EmbeddingPart>, ConvertError> {
        let mut parts: Vec<EmbeddingPart> = Vec::new();
        for piece in self.storage.table_pieces(table) {
            let (rows, bytes) = (piece.values() / table.matrix_shape()[1], piece.bytes());
            let format = self.storage.row_format(parts.iter().map(|part| part.rows).sum());
            let format = Some(format).filter(|&format| format != self.storage.format);
            let record =
                self.record(format!("embedding-{:03}.bpk", parts.len()), vec![piece]).await?;
            // A record ends with the data of its last tensor.
            parts.push(EmbeddingPart { offset: record.size - bytes, record, rows, format });
        }
        Ok(parts)
    }

    /// With the head.
    async fn torso(&mut self, recipes: &[Recipe]) -> Result<Vec<FileEntry>, ConvertError> {
        let pieces = recipes.iter().flat_map(|recipe| self.storage.pieces(recipe));
        let affine = self.storage.table.as_ref().map(Affine::tensor).transpose()?;
        let mut records = Vec::new();
        for group in records::group(
            pieces.chain(self.model.head.iter().cloned().chain(affine).map(Piece::Ready)),
        ) {
            records.push(self.record(format!("weights-{:03}.bpk", records.len()), group).await?);
        }
        Ok(records)
    }

    async fn record(
        &mut self,
        file: String,
        pieces: Vec<Piece<'_>>,
    ) -> Result<FileEntry, ConvertError> {
        let kept = self.sink.kept(&file).await;
        let mut tensors = Vec::new();
        for piece in pieces {
            self.progress.done += piece.values() as u64;
            if kept.is_none() {
                tensors.push(self.model.make(piece, self.storage).await?);
            }
            (self.report)(self.progress);
        }
        if let Some(entry) = kept {
            return Ok(entry);
        }
        let record = records::pack(&file, tensors)?;
        self.sink.write(&file, &record).await?;
        Ok(FileEntry::of(file, &record))
    }
}

fn open_tokenizer(
    tokenizer: &[u8],
    forced_bos: Option<&str>,
    config: &ModelConfig,
) -> Result<Prompter, ConvertError> {
    let prompter = Prompter::new(tokenizer, forced_bos)
        .map_err(|error| ConvertError::malformed(TOKENIZER, error))?;
    if prompter.vocab_size() > config.vocab_size {
        let reason = format!(
            "it has {} tokens, and the base model embeds {}",
            prompter.vocab_size(),
            config.vocab_size
        );
        return Err(ConvertError::malformed(TOKENIZER, reason));
    }
    Ok(prompter)
}

/// The adapter's update for each weight that has one.
fn updates(
    adapter: Option<Adapter>,
    recipes: &[Recipe],
) -> Result<BTreeMap<String, Update>, ConvertError> {
    let mut updates = BTreeMap::new();
    let Some(mut adapter) = adapter else { return Ok(updates) };
    for Source { name, shape } in recipes.iter().flat_map(|recipe| &recipe.sources) {
        if let (Some(module), &[rows, columns]) = (name.strip_suffix(".weight"), shape.as_slice()) {
            updates.extend(
                adapter.take(module, [rows, columns])?.map(|update| (name.clone(), update)),
            );
        }
    }
    adapter.finish()?;
    Ok(updates)
}

/// The pointer head, in f32, with `q` and `k` stacked.
fn head_tensors(mut head: Tensors, config: &ModelConfig) -> Result<Vec<Tensor>, ConvertError> {
    let (hidden, dim) = (config.hidden_size, config.pointer_dim);
    let mut tensors = Vec::new();
    for name in ["norm.weight", "norm.bias"] {
        tensors.push(records::tensor(
            format!("head.{name}"),
            Format::F32,
            vec![hidden],
            &head.take(name, &[hidden])?,
        )?);
    }
    let bias = [head.take("q.bias", &[dim])?, head.take("k.bias", &[dim])?].concat();
    tensors.push(records::tensor("head.qk.bias".to_owned(), Format::F32, vec![2 * dim], &bias)?);
    let weight =
        [head.take("q.weight", &[dim, hidden])?, head.take("k.weight", &[dim, hidden])?].concat();
    for rows in part_ranges(Format::F32, [2 * dim, hidden]) {
        let values = &weight[rows.start * hidden..rows.end * hidden];
        tensors.push(records::tensor(
            part_name("head.qk.weight", rows.start),
            Format::F32,
            vec![rows.len(), hidden],
            values,
        )?);
    }
    head.finish()?;
    Ok(tensors)
}
