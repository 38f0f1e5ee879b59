//! Making the folder's tensors from the base's and the adapter's.

use std::collections::BTreeMap;
use std::ops::Range;

use burn_pack::Tensor;
use decider_kernels::Format;
use decider_model::ModelConfig;
use decider_model::folder::part_name;
use decider_model::stepwise::{self, Carried, Prompts, Readout, Weights};

use crate::adapter::Update;
use crate::base::Base;
use crate::gemma_tower::GemmaTower;
use crate::recipe::{self, Kind, Recipe, Source};
use crate::records::{self, Piece};
use crate::scale_search::encode_searched;
use crate::storage::Storage;
use crate::{ByteRange, ConvertError, Repository};

/// The base with the adapter merged in, and the head.
pub(crate) struct Merged<'a, R> {
    pub config: ModelConfig,
    pub base: Base<'a, R>,
    pub gemma_tower: GemmaTower,
    pub updates: BTreeMap<String, Update>,
    pub head: Vec<Tensor>,
}

impl<R: Repository> Merged<'_, R> {
    pub async fn make(&self, piece: Piece<'_>, storage: &Storage) -> Result<Tensor, ConvertError> {
        let (recipe, rows, format) = match piece {
            Piece::Ready(tensor) => return Ok(tensor),
            Piece::Rows(recipe, rows, format) => (recipe, rows, format),
        };
        let scaling = storage.scalings.get(&recipe.name).cloned().unwrap_or_default();
        if let Kind::Floats { shape, offset } = &recipe.kind {
            let mut values = self.floats(recipe, *offset).await?;
            scaling.apply(0, shape[shape.len() - 1], &mut values);
            return records::tensor(recipe.name.clone(), format, shape.clone(), &values);
        }
        let (name, shape) = (part_name(&recipe.name, rows.start), recipe.matrix_shape());
        if let Some(gguf) = self.base.gguf.filter(|gguf| gguf.format().is_some()) {
            let own = runs(recipe, rows.clone());
            let bytes = gguf.repack(self.base.repository, recipe, own, format).await?;
            return Ok(records::packed(name, format, vec![rows.len(), shape[1]], bytes));
        }
        let bytes = match storage.rounded.get(&recipe.name) {
            Some(whole) => format.rows_of(whole, shape, rows.clone()),
            None => {
                let mut values = self.matrix(recipe, rows.clone()).await?;
                scaling.apply(rows.start, shape[1], &mut values);
                encode(recipe, format, storage, &mut values)?
            }
        };
        Ok(records::packed(name, format, vec![rows.len(), shape[1]], bytes))
    }

    /// The bytes of the base that [`make`](Self::make) will read for `piece`.
    pub fn reads(&self, piece: &Piece, storage: &Storage) -> Result<Vec<ByteRange>, ConvertError> {
        let runs = match piece {
            Piece::Rows(recipe, rows, _) if !storage.rounded.contains_key(&recipe.name) => {
                runs(recipe, rows.clone())
            }
            _ => Vec::new(),
        };
        let locate = |(source, rows): (&Source, Range<usize>)| {
            let (first, count) = span(source, &rows);
            let in_tower = self.gemma_tower.locate(&source.name, first, count);
            in_tower.map_or_else(|| self.base.locate(&source.name, first, count), Ok)
        };
        runs.into_iter().map(locate).collect()
    }

    /// The tensors of `recipes`, quantized as `storage` says.
    pub async fn weights(
        &self,
        recipes: impl IntoIterator<Item = &Recipe>,
        storage: &Storage,
    ) -> Result<Weights, ConvertError> {
        let mut weights = Weights::default();
        for piece in recipes.into_iter().flat_map(|recipe| storage.pieces(recipe)) {
            weights.set(self.make(piece, storage).await?)?;
        }
        Ok(weights)
    }

    pub async fn readout(&self) -> Result<Readout, ConvertError> {
        let norm = recipe::final_norm(&self.config);
        let mut weights = self.weights(&norm, &Storage::nearest(Format::F32)).await?;
        for tensor in &self.head {
            weights.set(tensor.clone())?;
        }
        Ok(Readout::new(&self.config, weights)?)
    }

    /// The embedding of each token, as it reads back from the format that `format_of` gives it.
    pub async fn embed(
        &self,
        tokens: impl Iterator<Item = u32>,
        storage: &Storage,
        format_of: impl Fn(usize) -> Format,
    ) -> Result<Vec<f32>, ConvertError> {
        self.look_up(&recipe::embedding(&self.config), tokens, storage, format_of).await
    }

    /// Takes the `embedded` tokens of `prompts` up to the first layer, and returns what the layers
    /// need beside them. The entry's tensors are quantized as `storage` says, and Gemma's per-layer
    /// table as `rows` says.
    pub async fn enter(
        &self,
        prompts: &Prompts,
        embedded: &mut [f32],
        storage: &Storage,
        rows: &Storage,
    ) -> Result<Carried, ConvertError> {
        let weights = self.weights(&recipe::entry(&self.config), storage).await?;
        let Some(table) = recipe::per_layer_embedding(&self.config) else {
            stepwise::enter(&self.config, weights, prompts, embedded)?;
            return Ok(Carried::default());
        };
        let rows = self.look_up(&table, prompts.tokens(), rows, |_| rows.format).await?;
        Ok(Carried::new(&self.config, weights, prompts, embedded, &rows)?)
    }

    async fn look_up(
        &self,
        table: &Recipe,
        tokens: impl Iterator<Item = u32>,
        storage: &Storage,
        format_of: impl Fn(usize) -> Format,
    ) -> Result<Vec<f32>, ConvertError> {
        let mut hidden = Vec::new();
        for token in tokens.map(|token| token as usize) {
            let (mut row, format) = (self.matrix(table, token..token + 1).await?, format_of(token));
            format.decode_all(&encode(table, format, storage, &mut row)?, &mut row);
            storage.affine(table).inspect(|affine| affine.restore(&mut row));
            hidden.extend(row);
        }
        Ok(hidden)
    }

    async fn floats(&self, recipe: &Recipe, offset: f32) -> Result<Vec<f32>, ConvertError> {
        let (mut values, factor) = (Vec::new(), recipe.factor.value(self.base.precision));
        for source in &recipe.sources {
            let own = self.rows(source, 0..source.rows()).await?;
            values.extend(own.iter().map(|value| (value + offset) * factor));
        }
        Ok(values)
    }

    /// Some rows of a merged matrix in f32, without the scaling that GPTQ calibration applies.
    pub async fn matrix(
        &self,
        recipe: &Recipe,
        rows: Range<usize>,
    ) -> Result<Vec<f32>, ConvertError> {
        let columns = recipe.matrix_shape()[1];
        let mut values = Vec::with_capacity(rows.len() * columns);
        let runs = runs(recipe, rows.clone());
        if matches!(recipe.kind, Kind::Interleaved | Kind::InterleavedHalves { .. }) {
            for [(gate, gate_rows), (up, up_rows)] in runs.as_chunks().0.iter().cloned() {
                let (even, odd) =
                    (self.rows(gate, gate_rows).await?, self.rows(up, up_rows).await?);
                for (even, odd) in even.chunks_exact(columns).zip(odd.chunks_exact(columns)) {
                    values.extend_from_slice(even);
                    values.extend_from_slice(odd);
                }
            }
        } else {
            for (source, own) in runs {
                values.extend(self.rows(source, own).await?);
            }
        }
        if let Kind::Picked { rows: picked, columns } = &recipe.kind {
            values = pick(&values, recipe.sources[0].columns, &picked[rows], columns);
        }
        let factor = recipe.factor.value(self.base.precision);
        values.iter_mut().for_each(|value| *value *= factor);
        Ok(values)
    }

    async fn rows(&self, source: &Source, rows: Range<usize>) -> Result<Vec<f32>, ConvertError> {
        let (first, count) = span(source, &rows);
        if let Some(range) = self.gemma_tower.locate(&source.name, first, count) {
            let Base { repository, precision, .. } = self.base;
            return self.gemma_tower.read(repository, &source.name, range, precision).await;
        }
        let mut values = self.base.read(&source.name, first, count).await?;
        if let Some(update) = self.updates.get(&source.name) {
            update.apply(rows.start, &mut values);
        }
        Ok(values)
    }
}

/// The index of the first value of `rows` in `source`, and the number of values in them. Rows count
/// from the first that `source` uses.
fn span(source: &Source, rows: &Range<usize>) -> (u64, usize) {
    ((source.used.start + rows.start) as u64 * source.columns as u64, rows.len() * source.columns)
}

/// Selects `rows` and `columns` from the matrix `values`, which is `width` wide. `None` selects
/// zeros.
fn pick(
    values: &[f32],
    width: usize,
    rows: &[Option<usize>],
    columns: &[Option<usize>],
) -> Vec<f32> {
    let value = |row: Option<usize>, column: Option<usize>| Some(values[row? * width + column?]);
    let row = |&row| columns.iter().map(move |&column| value(row, column).unwrap_or(0.0));
    rows.iter().flat_map(row).collect()
}

/// The rows of the base that make `rows` of `recipe`, in the order that they are read. For an
/// interleaved matrix they come in pairs: gate rows, then up rows. The sources of floats and of
/// picked rows are always read whole.
fn runs(recipe: &Recipe, rows: Range<usize>) -> Vec<(&Source, Range<usize>)> {
    let pairs = rows.start / 2..rows.end / 2;
    match (&recipe.kind, recipe.sources.as_slice()) {
        (Kind::Floats { .. } | Kind::Picked { .. }, sources) => {
            sources.iter().map(|it| (it, 0..it.rows())).collect()
        }
        (Kind::Interleaved, [gate, up]) => vec![(gate, pairs.clone()), (up, pairs)],
        (&Kind::InterleavedHalves { half }, [source]) => {
            let both = |run: usize| {
                let own = overlap(&pairs, run * half, half);
                [2 * run * half, (2 * run + 1) * half]
                    .map(|at| (source, at + own.start..at + own.end))
            };
            (pairs.start / half..pairs.end.div_ceil(half)).flat_map(both).collect()
        }
        (_, sources) => {
            let mut first = 0;
            let own = sources.iter().map(|source| {
                first += source.rows();
                (source, overlap(&rows, first - source.rows(), source.rows()))
            });
            own.filter(|(_, rows)| !rows.is_empty()).collect()
        }
    }
}

/// The part of `rows` within `first..first + count`, numbered from `first`.
fn overlap(rows: &Range<usize>, first: usize, count: usize) -> Range<usize> {
    let within = |row: usize| row.saturating_sub(first).min(count);
    within(rows.start)..within(rows.end)
}

fn encode(
    recipe: &Recipe,
    format: Format,
    storage: &Storage,
    values: &mut [f32],
) -> Result<Vec<u8>, ConvertError> {
    storage.affine(recipe).inspect(|affine| affine.standardize(values));
    let searched = storage.searches_scales() && format == Format::Q4;
    let encoded = if searched { encode_searched(values) } else { format.encode(values) };
    encoded.map_err(|_| ConvertError::NotFinite(recipe.name.clone()))
}
