//! *Recipes*: how each tensor of the model folder is made from the base model's tensors.

mod bert;
mod decoder;
mod gemma4;
mod gemma4_vision;
mod llama;
mod module;
mod qwen3_5;
mod vision;

use std::ops::Range;

use decider_kernels::Format;
use decider_model::ModelConfig;
use decider_model::torso::TorsoConfig;

use module::Module;
pub(crate) use vision::tower;

use crate::base::Precision;

/// The name of the recipe that [`embedding`] gives.
pub(crate) const EMBEDDING: &str = "embed_tokens.weight";

/// A tensor of the base model. Its name is relative to the decoder, or for a vision tower to
/// `model.`.
pub(crate) struct Source {
    pub name: String,
    pub shape: Vec<usize>,
    /// The length of a row. A tensor of any rank is read as a matrix of such rows.
    pub columns: usize,
    /// The rows that are read: all of them, except in a vision tower's table of positions.
    pub used: Range<usize>,
}

impl Source {
    /// The number of values, in 64 bits since Gemma's per-layer table has more than 2³¹.
    fn values(&self) -> u64 {
        self.rows() as u64 * self.columns as u64
    }

    pub fn rows(&self) -> usize {
        self.used.len()
    }
}

pub(crate) enum Kind {
    /// A quantized matrix: the sources' rows, one source after another.
    Stacked,
    /// A quantized matrix: the rows of two sources in turn.
    Interleaved,
    /// A quantized matrix with gate and up rows in turn, from one source that has runs of `half`
    /// gate rows and `half` up rows.
    InterleavedHalves { half: usize },
    /// A quantized matrix of these rows and columns of the stacked sources. `None` is zeros.
    Picked { rows: Vec<Option<usize>>, columns: Vec<Option<usize>> },
    /// The sources' values in f32, plus `offset`, under a new shape.
    Floats { shape: Vec<usize>, offset: f32 },
}

impl Kind {
    fn floats(shape: &[usize]) -> Self {
        Self::Floats { shape: shape.to_vec(), offset: 0.0 }
    }
}

pub(crate) struct Recipe {
    pub name: String,
    pub sources: Vec<Source>,
    pub kind: Kind,
    /// A constant of the model, multiplied in here so that no pass has to.
    pub factor: Factor,
    /// The coarsest format that this tensor may be stored in.
    coarsest: Format,
}

/// `√width`, rounded as the reference's weights are, times `rest`.
#[derive(Clone, Copy)]
pub(crate) struct Factor {
    width: usize,
    rest: f32,
}

impl Factor {
    const ONE: Self = Self { width: 1, rest: 1.0 };

    pub fn value(self, precision: Precision) -> f32 {
        precision.round((self.width as f64).sqrt() as f32) * self.rest
    }
}

impl Recipe {
    /// `[rows, columns]` of a matrix.
    pub fn matrix_shape(&self) -> [usize; 2] {
        match &self.kind {
            Kind::Picked { rows, columns } => [rows.len(), columns.len()],
            _ => [self.sources.iter().map(Source::rows).sum(), self.sources[0].columns],
        }
    }

    pub fn values(&self) -> u64 {
        match &self.kind {
            Kind::Picked { rows, columns } => rows.len() as u64 * columns.len() as u64,
            _ => self.sources.iter().map(Source::values).sum(),
        }
    }

    /// The format of this tensor in a model that is converted to `wanted`.
    pub fn format(&self, wanted: Format) -> Format {
        match (&self.kind, self.coarsest, wanted) {
            (Kind::Floats { .. }, ..) | (_, Format::F32, _) => Format::F32,
            (_, coarsest, Format::Q4) => coarsest,
            _ => wanted,
        }
    }

    fn times(self, factor: Factor) -> Self {
        Self { factor, ..self }
    }

    fn no_coarser_than(self, coarsest: Format) -> Self {
        Self { coarsest, ..self }
    }
}

/// The tensors of one family of torsos. Its configuration implements this in a file of its own.
trait Recipes {
    /// The module that the torso's names are relative to.
    fn root(&self) -> Module;

    fn layer(&self, index: usize) -> Vec<Recipe>;

    /// Whether GPTQ calibration supports the layers. It needs four large matrices, with an RMS norm
    /// before each branch.
    fn calibrates(&self) -> bool;

    fn embedding(&self, vocab_size: usize) -> Recipe {
        self.root().table("embed_tokens", vocab_size)
    }

    fn final_norm(&self) -> Option<Recipe> {
        Some(self.root().hidden_norm("norm"))
    }

    /// A second table, which gives each layer an input of its own.
    fn per_layer_embedding(&self, _vocab_size: usize) -> Option<Recipe> {
        None
    }

    /// The tensors between the embedding tables and the first layer.
    fn entry(&self) -> Vec<Recipe> {
        Vec::new()
    }

    /// The names of tensors that a base may hold and that nothing reads.
    fn dead_tensors(&self) -> Vec<String> {
        Vec::new()
    }
}

fn recipes(config: &ModelConfig) -> Box<dyn Recipes> {
    match config.torso() {
        TorsoConfig::Qwen3_5(config) => Box::new(config),
        TorsoConfig::Llama(config) => Box::new(config),
        TorsoConfig::Gemma4(config) => Box::new(config),
        TorsoConfig::Bert(config) => Box::new(config),
    }
}

pub(crate) fn embedding(config: &ModelConfig) -> Recipe {
    recipes(config).embedding(config.vocab_size)
}

pub(crate) fn per_layer_embedding(config: &ModelConfig) -> Option<Recipe> {
    recipes(config).per_layer_embedding(config.vocab_size)
}

pub(crate) fn entry(config: &ModelConfig) -> Vec<Recipe> {
    recipes(config).entry()
}

pub(crate) fn layer(config: &ModelConfig, index: usize) -> Vec<Recipe> {
    recipes(config).layer(index)
}

pub(crate) fn final_norm(config: &ModelConfig) -> Option<Recipe> {
    recipes(config).final_norm()
}

pub(crate) fn dead_tensors(config: &ModelConfig) -> impl Iterator<Item = String> {
    recipes(config).dead_tensors().into_iter()
}

pub(crate) fn calibrates(config: &ModelConfig) -> bool {
    recipes(config).calibrates()
}

/// Every tensor of the torso but the embedding tables, in the order of the layers.
pub(crate) fn torso(config: &ModelConfig) -> Vec<Recipe> {
    let recipes = recipes(config);
    let layers = (0..config.layer_types.len()).flat_map(|index| recipes.layer(index));
    recipes.entry().into_iter().chain(layers).chain(recipes.final_norm()).collect()
}

/// Every tensor but the head's.
pub(crate) fn all(config: &ModelConfig) -> impl Iterator<Item = Recipe> {
    [embedding(config)]
        .into_iter()
        .chain(per_layer_embedding(config))
        .chain(torso(config))
        .chain(tower(config))
}

/// How many weights the base model has for text.
pub(crate) fn weights(config: &ModelConfig) -> u64 {
    let count = |recipe: Recipe| recipe.values();
    all(config).map(count).sum::<u64>() - tower(config).into_iter().map(count).sum::<u64>()
}
