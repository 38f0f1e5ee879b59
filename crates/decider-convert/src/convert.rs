//! The conversion itself: check everything, then merge, quantize and write.

use std::collections::BTreeMap;
use std::time::Duration;

use decider_core::Window;
use decider_kernels::Format;
use decider_model::folder::{FileEntry, MANIFEST, Manifest, Method, Origin, Quantization, VERSION};
use decider_model::verify::{GOLDENS, Release, text_goldens};

use crate::adapter::{Adapter, Update};
use crate::affine::Affine;
use crate::base::Base;
use crate::calibrate::{Samples, calibrate};
use crate::checkpoint::TOKENIZER;
use crate::evidence::Trial;
use crate::gemma_tower::GemmaTower;
use crate::merged::Merged;
use crate::recipe::{self, Recipe, Source};
use crate::repository::require;
use crate::storage::Storage;
use crate::writer::Writer;
use crate::{
    CalibrationSet, Checkpoint, ConvertError, Gguf, Repository, Sink, base_config, identity,
};

/// What to make, and what to call it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// Where the checkpoint came from. The last part of its name becomes the model's.
    pub origin: Origin,
    /// The format of the torso's matrices and of the embedding. A tower gets at least `q8`.
    pub format: Format,
    /// The commit that the base was read at, if the checkpoint does not pin one.
    pub base_revision: Option<String>,
    /// For `q4`, the requests that GPTQ calibration runs. Without them, rounding is to nearest.
    pub calibration: Option<CalibrationSet>,
    /// Whether to record some of the model's answers in the manifest. That reads the base twice
    /// more.
    pub evidence: bool,
    /// Whether to convert the vision tower too, if the base has one.
    pub vision: bool,
    /// The file in the base's repository that holds the merged torso. The checkpoint must then be
    /// from [`Gguf::open_decider`]. A quantized file needs its own [format](Gguf::format), and
    /// gives no evidence, since nothing in it says what the unquantized model answers.
    pub gguf: Option<Gguf>,
}

impl Options {
    /// Options to convert the checkpoint from `origin` to `format`.
    pub fn new(origin: Origin, format: Format) -> Self {
        Self {
            origin,
            format,
            base_revision: None,
            calibration: None,
            evidence: false,
            vision: false,
            gguf: None,
        }
    }
}

/// A stage of a conversion. The stages come in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// GPTQ calibration: running the sample requests and rounding, counted in operations.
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
    /// The current stage.
    pub stage: Stage,
    /// How much of the stage is done.
    pub done: u64,
    /// The stage's whole amount, in the unit of `done`.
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
        description,
        head,
        adapter,
        tokenizer,
        forced_bos,
        goldens,
        sha256,
        adapter_sha256,
    } = checkpoint;
    let gguf = options.gguf.as_ref();
    let config = match gguf {
        Some(gguf) => {
            gguf.check_conversion(options, adapter.is_some())?;
            gguf.config(&description)?
        }
        None => base_config::read(base, &description, options.vision).await?,
    };
    let repacked = gguf.and_then(Gguf::storage);
    let goldens = goldens.map(|file| usable_goldens(file, config.vision.is_some())).transpose()?;
    let tokenizer = match tokenizer {
        Some(own) => own,
        None => require(base, TOKENIZER).await?,
    };
    let prompter = description.prompter(&tokenizer, forced_bos.as_deref(), &config)?;
    let window = Window::new(description.max_length);
    let samples = match (&options.calibration, options.format) {
        (Some(set), Format::Q4) => Some(Samples::new(set, &config, &prompter, &window)?),
        (Some(_), format) => {
            return Err(ConvertError::Calibration(format!("it is for q4, not {format}")));
        }
        (None, _) => None,
    };
    let release = Release::find(options.origin.name(), adapter_sha256.as_deref());
    // A GGUF file's weights were rounded after merging, so no unquantized run can be recorded. The
    // library compares it with the published answers once it has loaded.
    let release = release.filter(|_| gguf.is_none());
    let trial = (options.evidence && repacked.is_none())
        .then(|| Trial::new(release, &prompter, &window, &description.calibration));
    drop(prompter);

    let (torso, all): (_, Vec<_>) = (recipe::torso(&config), recipe::all(&config).collect());
    let model = Merged {
        head: crate::head::tensors(head, &config)?,
        updates: updates(adapter, &torso)?,
        base: match gguf {
            Some(gguf) => Base::in_gguf(base, description.precision, gguf),
            None => Base::open(base, description.precision, config.vision.is_some()).await?,
        },
        gemma_tower: GemmaTower::open(base, &config).await?,
        config: config.clone(),
    };
    let sources = all.iter().flat_map(|recipe| &recipe.sources);
    let sources = sources.filter(|source| !model.gemma_tower.has(&source.name));
    let shapes = sources.map(|source| (source.name.as_str(), source.shape.as_slice())).collect();
    if gguf.is_none() {
        model.base.check(&shapes, &recipe::dead_tensors(&config).collect())?;
    }

    let (method, storage) = match samples {
        Some(samples) => (Method::Calibrated, calibrate(&model, samples, report).await?),
        None => (Method::Nearest, repacked.unwrap_or(Storage::nearest(options.format))),
    };
    sink.write(TOKENIZER, &tokenizer).await?;
    if let Some(goldens) = &goldens {
        sink.write(GOLDENS, goldens).await?;
    }
    let progress =
        Progress { stage: Stage::Records, done: 0, total: all.iter().map(Recipe::values).sum() };
    let mut writer = Writer { model: &model, storage: &storage, sink, progress, report };
    let embedding = writer.table("embedding", &recipe::embedding(&config)).await?;
    let per_layer_embedding = match recipe::per_layer_embedding(&config) {
        Some(table) => Some(writer.table("per-layer", &table).await?),
        None => None,
    };
    let affine = storage.table.as_ref().map(Affine::tensor).transpose()?;
    let records = writer
        .tensors("weights", &torso, model.head.iter().cloned().chain(affine).collect())
        .await?;
    let vision_records = writer.tensors("vision", &recipe::tower(&config), Vec::new()).await?;
    let mut evidence = match trial {
        Some(trial) => trial.run(&model, &storage, report).await?,
        None => Vec::new(),
    };
    // A sentence encoder brings its own answers. Its weights have 8 bits already, so those answers
    // hold at every precision but `q4`.
    if options.format != Format::Q4 {
        evidence.extend(description.answers);
    }

    let mut manifest = Manifest {
        format_version: VERSION,
        name: gguf.map_or(options.origin.name(), |gguf| gguf.origin().name()).to_owned(),
        checkpoint: options.origin.clone(),
        checkpoint_sha256: Some(sha256),
        adapter_sha256,
        base: Origin {
            revision: options.base_revision.clone().or(description.base.revision),
            repository: description.base.repository,
        },
        quantization: Quantization { format: options.format, method },
        config,
        max_length: description.max_length,
        forced_bos,
        num_slots: description.num_slots,
        calibration: description.calibration,
        tokenizer: FileEntry::of(TOKENIZER.to_owned(), &tokenizer),
        embedding,
        per_layer_embedding,
        records,
        vision_records,
        goldens: goldens.map(|goldens| FileEntry::of(GOLDENS.to_owned(), &goldens)),
        evidence,
    };
    identity::complete(&mut manifest);
    let json = serde_json::to_string_pretty(&manifest)
        .map_err(|error| ConvertError::io(MANIFEST, error))?;
    sink.write(MANIFEST, format!("{json}\n").as_bytes()).await?;
    Ok(manifest)
}

/// The goldens that a model can be asked: without a tower, those that have no images.
fn usable_goldens(file: Vec<u8>, has_tower: bool) -> Result<Vec<u8>, ConvertError> {
    let text = text_goldens(&file).map_err(|reason| ConvertError::malformed(GOLDENS, reason))?;
    Ok(if has_tower { file } else { text })
}

/// The adapter's update for each weight that has one.
fn updates(
    adapter: Option<Adapter>,
    recipes: &[Recipe],
) -> Result<BTreeMap<String, Update>, ConvertError> {
    let mut updates = BTreeMap::new();
    let Some(mut adapter) = adapter else { return Ok(updates) };
    for Source { name, shape, .. } in recipes.iter().flat_map(|recipe| &recipe.sources) {
        // Where Gemma's keys serve as values too, `k_proj` is listed twice, and its update is taken
        // once.
        if let (Some(module), &[rows, columns]) = (name.strip_suffix(".weight"), shape.as_slice())
            && !updates.contains_key(name)
        {
            updates.extend(
                adapter.take(module, [rows, columns])?.map(|update| (name.clone(), update)),
            );
        }
    }
    adapter.finish()?;
    Ok(updates)
}
