//! A decider's torso in llama.cpp's format, with its adapter merged in already.
//!
//! The file is presented as a base model, so the same recipes make the same folder. Its vocabulary is
//! passed over: the tokenizer, the head and the temperatures come from the decider's checkpoint.

mod blocks;
mod config;
mod header;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use decider_kernels::Format;
use decider_model::ModelConfig;
use decider_model::folder::{GgufOrigin, Origin};

use blocks::Type;
use header::Header;
use view::View;

use crate::base::Precision;
use crate::checkpoint::{self, Description};
use crate::recipe::{self, EMBEDDING, Kind, Recipe, Source};
use crate::storage::Storage;
use crate::{ByteRange, Checkpoint, ConvertError, Estimate, Options, Repository};

/// The output layer, which a decider never runs.
const OUTPUT: &str = "output.weight";

/// A GGUF file whose header has been read, and holds exactly the tensors of a torso.
#[derive(Debug, Clone, PartialEq)]
pub struct Gguf {
    origin: GgufOrigin,
    config: ModelConfig,
    /// Each tensor of the torso, by its name in the base model.
    views: BTreeMap<String, View>,
    /// The type that most of the layers' weights have.
    kind: Type,
}

impl Gguf {
    /// Reads the header of `file`, which has `size` bytes. `published_in` is its repository on the
    /// Hub, for the manifest.
    pub async fn open(
        repository: &impl Repository,
        file: &str,
        size: u64,
        published_in: Option<Origin>,
    ) -> Result<Self, ConvertError> {
        let header = Header::read(repository, file, size).await?;
        let (config, spare_blocks) = config::read(file, &header)?;
        let (mut views, mut weights) = (BTreeMap::new(), BTreeMap::new());
        for source in recipe::all(&config).flat_map(|recipe| recipe.sources) {
            let view = View::find((file, size), &header, &config, &source)?;
            if source.name != EMBEDDING {
                *weights.entry(view.kind).or_insert(0) +=
                    view.shape[0] as u64 * view.shape[1] as u64;
            }
            views.insert(source.name, view);
        }
        let used: BTreeSet<_> = views.values().map(|view| &view.name).collect();
        let is_spare = |name: &str| {
            let block = name.strip_prefix("blk.").and_then(|it| it.split('.').next()?.parse().ok());
            name == OUTPUT || block.is_some_and(|block| spare_blocks.contains(&block))
        };
        if let Some(name) = header.tensors.keys().find(|it| !used.contains(it) && !is_spare(it)) {
            return Err(ConvertError::UnmatchedTensor(name.clone()));
        }
        if let Some(view) = views.values().find(|view| !header.is_contiguous(&view.extent)) {
            let reason = format!("tensor {} does not end where the next one begins", view.name);
            return Err(ConvertError::malformed(file, reason));
        }
        let most = weights.into_iter().max_by_key(|&(_, count)| count);
        let kind = most.map_or(Type::F32, |(kind, _)| kind);
        let origin = GgufOrigin {
            repository: published_in,
            file: file.to_owned(),
            tensor_type: kind.name().to_owned(),
            head_sha256: String::new(),
        };
        Ok(Self { origin, config, views, kind })
    }

    /// The file and its type, as the manifest gives them.
    pub fn origin(&self) -> &GgufOrigin {
        &self.origin
    }

    /// The bytes of the tensors that a conversion reads.
    pub fn bytes(&self) -> u64 {
        self.views.values().fold(0, |sum, view| sum.saturating_add(view.bytes()))
    }

    /// The one format that a quantized file is converted to. A file of floats can become any.
    pub fn format(&self) -> Option<Format> {
        self.kind.format()
    }

    /// A notice for the user if some tensors must be rounded a second time, with what that costs.
    pub fn second_rounding(&self) -> Option<String> {
        let (storage, recipes) = (self.storage()?, recipe::all(&self.config));
        let is_rounded = |recipe: &Recipe| !matches!(recipe.kind, Kind::Floats { .. });
        let sources = recipes.filter(is_rounded).flat_map(|recipe| recipe.sources);
        let views = sources.map(|source| &self.views[&source.name]);
        let names: BTreeSet<_> =
            views.filter(|it| it.kind == Type::Q6K).map(|it| &it.name).collect();
        let (first, format) = (names.first()?, storage.format);
        let which = match names.len() - 1 {
            0 => format!("{first} is"),
            more => format!("{first} and {more} more tensors are"),
        };
        let cost = match format {
            Format::Q8 => "That adds little error, and takes 8.5 bits a weight in place of 6.6",
            _ => "That is as coarse as in a q4 folder, and answers differ more than in llama.cpp",
        };
        Some(format!(
            "In {}, {which} Q6_K, and rounded again to {format}. {cost}",
            self.origin.file
        ))
    }

    /// What converting it to `format` would take, under the head of the checkpoint in `decider`.
    pub async fn estimate(
        &self,
        decider: &impl Repository,
        format: Format,
    ) -> Result<Estimate, ConvertError> {
        let config = self.config(&Description::read(decider).await?)?;
        let mut estimate = Estimate::of(&config, format);
        let Some(storage) = self.storage() else { return Ok(estimate) };
        estimate.calibrates = false;
        for recipe in recipe::all(&config).filter(|it| storage.widened.contains(&it.name)) {
            let [rows, columns] = recipe.matrix_shape();
            let more =
                rows as u64 * (Format::Q8.bytes(columns) - storage.format.bytes(columns)) as u64;
            estimate.bytes += more;
            estimate.embedding_bytes += if recipe.name == EMBEDDING { more } else { 0 };
        }
        Ok(estimate)
    }

    /// Reads and verifies all but the adapter of the checkpoint in `decider`, to go with this file.
    pub async fn open_decider(
        &mut self,
        decider: &impl Repository,
    ) -> Result<Checkpoint, ConvertError> {
        let (checkpoint, head_sha256) = checkpoint::open_merged(decider).await?;
        self.origin.head_sha256 = head_sha256;
        Ok(checkpoint)
    }

    /// Refuses what would round a quantized file again, or merge an adapter twice.
    pub(crate) fn check_conversion(
        &self,
        options: &Options,
        has_adapter: bool,
    ) -> Result<(), ConvertError> {
        let is_other = |own| own != options.format || options.calibration.is_some();
        let feature = match self.format() {
            _ if has_adapter => "merging an adapter into it",
            Some(own) if is_other(own) => "rounding it again",
            _ => return Ok(()),
        };
        Err(ConvertError::unsupported(&self.origin.file, feature))
    }

    pub(crate) fn config(&self, decider: &Description) -> Result<ModelConfig, ConvertError> {
        let mut config = self.config.clone();
        (config.dialect, config.pointer_dim) = (decider.dialect, decider.pointer_dim);
        config.gguf = Some(self.origin.clone());
        config::check(&self.origin.file, &config).map(|()| config)
    }

    /// How a quantized file is stored: in its own format, with 8 bits for every matrix that has a
    /// part in `Q8_0`. It is `None` for a file of floats.
    pub(crate) fn storage(&self) -> Option<Storage> {
        let mut storage = Storage::nearest(self.format()?);
        let has_eight_bits = |recipe: &Recipe| {
            !matches!(recipe.kind, Kind::Floats { .. })
                && recipe.sources.iter().any(|source| self.views[&source.name].kind == Type::Q8)
        };
        let widened = recipe::all(&self.config).filter(has_eight_bits);
        storage.widened = widened.map(|recipe| recipe.name).collect();
        if storage.widened.contains(EMBEDDING) {
            storage.widened_rows = self.config.vocab_size;
        }
        Some(storage)
    }

    /// The bytes that hold `count` values of the base's tensor `name`, which are whole rows from
    /// value `first` on.
    pub(crate) fn locate(&self, name: &str, first: u64, count: usize) -> ByteRange {
        let view = &self.views[name];
        let (offset, length) = view.span(&rows_of(view, first, count));
        ByteRange { file: self.origin.file.clone(), offset, length }
    }

    /// Reads the values that [`locate`](Self::locate) finds. Vectors are rounded to `precision`, as
    /// the reference loads them. Matrices are not, because the reference adds its adapter after
    /// that rounding.
    pub(crate) async fn read(
        &self,
        repository: &impl Repository,
        (name, first, count): (&str, u64, usize),
        precision: Precision,
    ) -> Result<Vec<f32>, ConvertError> {
        let view = &self.views[name];
        let rows = rows_of(view, first, count);
        let (span, mut values) = (self.fetch(repository, view, &rows).await?, vec![0.0; count]);
        for (row, out) in view.rows(rows, &span).zip(values.chunks_exact_mut(view.shape[1])) {
            view.kind.decode(row, out);
        }
        if view.shape[0] == 1 {
            values.iter_mut().for_each(|value| *value = precision.round(view.restore(*value)));
        }
        match values.iter().fold(true, |finite, value| finite & value.is_finite()) {
            true => Ok(values),
            false => Err(ConvertError::NotFinite(view.name.clone())),
        }
    }

    /// Packs some rows of the matrix `recipe` in a quantized `format`. `runs` are the rows of its
    /// sources that make them. `Q8_0` and `Q4_0` levels are copied without becoming floats.
    pub(crate) async fn repack(
        &self,
        repository: &impl Repository,
        recipe: &Recipe,
        runs: Vec<(&Source, Range<usize>)>,
        format: Format,
    ) -> Result<Vec<u8>, ConvertError> {
        let (columns, count) =
            (recipe.matrix_shape()[1], runs.iter().map(|run| run.1.len()).sum::<usize>());
        let (level_bytes, scale_bytes) = (format.value_bytes(columns), format.scale_bytes(columns));
        let mut packed = vec![0; count * (level_bytes + scale_bytes)];
        let (levels, scales) = packed.split_at_mut(count * level_bytes);
        let is_interleaved = matches!(recipe.kind, Kind::Interleaved);
        let (mut first, step) = (0, 1 + usize::from(is_interleaved));
        for (source, rows) in runs {
            let view = &self.views[&source.name];
            let span = self.fetch(repository, view, &rows).await?;
            let outputs =
                levels.chunks_exact_mut(level_bytes).zip(scales.chunks_exact_mut(scale_bytes));
            let outputs = outputs.skip(first).step_by(step);
            first += if is_interleaved { 1 } else { rows.len() };
            for (row, (levels, scales)) in view.rows(rows, &span).zip(outputs) {
                let packed = view.kind.pack(row, format, levels, scales);
                packed.ok_or_else(|| ConvertError::NotFinite(view.name.clone()))?;
            }
        }
        Ok(packed)
    }

    async fn fetch(
        &self,
        repository: &impl Repository,
        view: &View,
        rows: &Range<usize>,
    ) -> Result<Vec<u8>, ConvertError> {
        let (offset, length) = view.span(rows);
        repository.read_range(&self.origin.file, offset, length as usize).await
    }
}

fn rows_of(view: &View, first: u64, count: usize) -> Range<usize> {
    let first = (first / view.shape[1] as u64) as usize;
    first..first + count / view.shape[1]
}
