//! The conversion itself: check everything, then merge, quantize and write.

use std::collections::BTreeMap;
use std::ops::Range;

use burn_pack::Tensor;
use decider_core::Prompter;
use decider_kernels::Format;
use decider_model::ModelConfig;
use decider_model::folder::{
    EmbeddingEntry, MANIFEST, Manifest, Method, Origin, Quantization, VERSION, part_name,
};

use crate::adapter::{Adapter, Update};
use crate::base::Base;
use crate::checkpoint::TOKENIZER;
use crate::recipe::{self, Kind, Recipe, Source};
use crate::records::{self, RecordWriter};
use crate::repository::require;
use crate::tensor_file::Tensors;
use crate::{Checkpoint, ConvertError, Repository, Sink, base_config};

/// What to make, and what to call it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Where the checkpoint came from. The last part of its name becomes the model's.
    pub origin: Origin,
    /// The format of the torso's matrices and of the embedding. The rest stays in f32.
    pub format: Format,
    /// The commit that the base was read at, if the checkpoint does not pin one.
    pub base_revision: Option<String>,
}

impl Options {
    /// Options to convert the checkpoint from `origin` to `format`.
    pub fn new(origin: Origin, format: Format) -> Self {
        Self { origin, format, base_revision: None }
    }
}

/// How far a conversion is, in weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    /// Weights written.
    pub done: u64,
    /// Weights in all.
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
    let Checkpoint { config: settings, base: base_origin, head, adapter, tokenizer, forced_bos } =
        checkpoint;
    let config =
        base_config::parse(&require(base, base_config::FILE).await?, settings.pointer_dim)?;
    let tokenizer = match tokenizer {
        Some(own) => own,
        None => require(base, TOKENIZER).await?,
    };
    check_tokenizer(&tokenizer, forced_bos.as_deref(), &config)?;
    let head = head_tensors(head, &config)?;
    let (table, recipes) = (recipe::embedding(&config), recipe::torso(&config));
    let weights = Merged {
        updates: updates(adapter, &recipes)?,
        base: Base::open(base, settings.torch_dtype).await?,
        format: options.format,
    };
    let sources = recipes.iter().chain([&table]).flat_map(|recipe| &recipe.sources);
    weights
        .base
        .check(&sources.map(|source| (source.name.as_str(), source.shape.as_slice())).collect())?;

    let mut progress =
        Progress { done: 0, total: recipes.iter().chain([&table]).map(Recipe::values).sum() };
    let mut count = |tensor: Tensor| {
        progress.done += tensor.shape.num_elements() as u64;
        report(progress);
        tensor
    };
    let tokenizer = records::write(sink, TOKENIZER.to_owned(), &tokenizer).await?;
    let mut parts = Vec::new();
    for rows in part_ranges(options.format, table.matrix_shape()) {
        parts.push(
            records::write_embedding(sink, parts.len(), count(weights.part(&table, rows).await?))
                .await?,
        );
    }
    let mut writer = RecordWriter::new(sink);
    for recipe in &recipes {
        if let Kind::Floats { shape, offset } = &recipe.kind {
            writer.add(count(weights.floats(recipe, shape, *offset).await?)).await?;
            continue;
        }
        for rows in part_ranges(options.format, recipe.matrix_shape()) {
            writer.add(count(weights.part(recipe, rows).await?)).await?;
        }
    }
    for tensor in head {
        writer.add(tensor).await?;
    }

    let manifest = Manifest {
        format_version: VERSION,
        name: options.origin.repository.rsplit('/').next().unwrap_or_default().to_owned(),
        checkpoint: options.origin.clone(),
        base: Origin {
            revision: options.base_revision.clone().or(base_origin.revision),
            ..base_origin
        },
        quantization: Quantization { format: options.format, method: Method::Nearest },
        config,
        max_length: settings.max_length,
        forced_bos,
        num_slots: settings.num_slots,
        calibration: settings.calibration(),
        tokenizer,
        embedding: EmbeddingEntry { format: options.format, parts },
        records: writer.finish().await?,
    };
    let json = serde_json::to_string_pretty(&manifest)
        .map_err(|error| ConvertError::io(MANIFEST, error))?;
    sink.write(MANIFEST, format!("{json}\n").as_bytes()).await?;
    Ok(manifest)
}

fn check_tokenizer(
    tokenizer: &[u8],
    forced_bos: Option<&str>,
    config: &ModelConfig,
) -> Result<(), ConvertError> {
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
    Ok(())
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

fn part_ranges(format: Format, [rows, columns]: [usize; 2]) -> impl Iterator<Item = Range<usize>> {
    let step = records::part_rows(format, columns);
    (0..rows).step_by(step).map(move |first| first..rows.min(first + step))
}

/// The base with the adapter merged in.
struct Merged<'a, R> {
    base: Base<'a, R>,
    updates: BTreeMap<String, Update>,
    format: Format,
}

impl<R: Repository> Merged<'_, R> {
    async fn floats(
        &self,
        recipe: &Recipe,
        shape: &[usize],
        offset: f32,
    ) -> Result<Tensor, ConvertError> {
        let mut values = Vec::new();
        for source in &recipe.sources {
            values.extend(
                self.rows(source, 0..source.shape[0]).await?.iter().map(|value| value + offset),
            );
        }
        records::tensor(recipe.name.clone(), Format::F32, shape.to_vec(), &values)
    }

    async fn part(&self, recipe: &Recipe, rows: Range<usize>) -> Result<Tensor, ConvertError> {
        let columns = recipe.matrix_shape()[1];
        let mut values = Vec::with_capacity(rows.len() * columns);
        if let (Kind::Interleaved, [even, odd]) = (&recipe.kind, recipe.sources.as_slice()) {
            let pairs = rows.start / 2..rows.end / 2;
            let (even, odd) = (self.rows(even, pairs.clone()).await?, self.rows(odd, pairs).await?);
            for (even, odd) in even.chunks_exact(columns).zip(odd.chunks_exact(columns)) {
                values.extend_from_slice(even);
                values.extend_from_slice(odd);
            }
        } else {
            let mut first = 0;
            for source in &recipe.sources {
                let within = |row: usize| row.saturating_sub(first).min(source.shape[0]);
                let own = within(rows.start)..within(rows.end);
                if !own.is_empty() {
                    values.extend(self.rows(source, own).await?);
                }
                first += source.shape[0];
            }
        }
        records::tensor(
            part_name(&recipe.name, rows.start),
            self.format,
            vec![rows.len(), columns],
            &values,
        )
    }

    async fn rows(&self, source: &Source, rows: Range<usize>) -> Result<Vec<f32>, ConvertError> {
        let mut values = self.base.read(&source.name, rows.clone()).await?;
        if let Some(update) = self.updates.get(&source.name) {
            update.apply(rows.start, &mut values);
        }
        Ok(values)
    }
}
