//! How each tensor of the model folder is made from the base model's.

mod gemma;
mod module;
mod vision;

use decider_core::plan::CONV_HISTORY;
use decider_kernels::Format;
use decider_model::{Architecture, LayerType, ModelConfig};

pub(crate) use gemma::{dead_tensors, per_layer_embedding, per_layer_input};
use module::Module;
pub(crate) use vision::tower;

use crate::base::Precision;

/// The name of the recipe that [`embedding`] gives.
pub(crate) const EMBEDDING: &str = "embed_tokens.weight";

/// A tensor of the base, by its name inside the decoder, or from `visual.` on.
pub(crate) struct Source {
    pub name: String,
    pub shape: Vec<usize>,
    /// It is read as rows of so many values.
    pub columns: usize,
}

impl Source {
    /// In 64 bits, since a per-layer table passes 2³¹.
    fn values(&self) -> u64 {
        self.shape.iter().map(|&side| side as u64).product()
    }

    pub fn rows(&self) -> usize {
        (self.values() / self.columns as u64) as usize
    }
}

pub(crate) enum Kind {
    /// A quantized matrix: the sources' rows, one source after another.
    Stacked,
    /// A quantized matrix: the rows of two sources in turn.
    Interleaved,
    /// The same from one source, which has runs of `half` gate rows and `half` up rows.
    InterleavedHalves { half: usize },
    /// The sources' values in f32, plus `offset`, under a new shape.
    Floats { shape: Vec<usize>, offset: f32 },
}

pub(crate) struct Recipe {
    pub name: String,
    pub sources: Vec<Source>,
    pub kind: Kind,
    /// A constant of the model, multiplied in here so that no pass has to.
    pub factor: Factor,
    /// The fewest bits that it may get.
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
        [self.sources.iter().map(Source::rows).sum(), self.sources[0].columns]
    }

    pub fn values(&self) -> u64 {
        self.sources.iter().map(Source::values).sum()
    }

    /// What it is stored in when `wanted` is asked for.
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

pub(crate) fn embedding(config: &ModelConfig) -> Recipe {
    let table = Module::root(config).plain("embed_tokens", [config.vocab_size, config.hidden_size]);
    match config.architecture {
        Architecture::Gemma4 => table.times(Factor { width: config.hidden_size, rest: 1.0 }),
        _ => table,
    }
}

/// Every tensor of the torso but the embedding tables, in the order of the layers.
pub(crate) fn torso(config: &ModelConfig) -> Vec<Recipe> {
    let layers = (0..config.layer_types.len()).flat_map(|index| layer(config, index));
    per_layer_input(config).into_iter().chain(layers).chain([final_norm(config)]).collect()
}

pub(crate) fn layer(config: &ModelConfig, index: usize) -> Vec<Recipe> {
    let (hidden, intermediate) = (config.hidden_size, config.mlp_width(index));
    let layer = Module::root(config).child(&format!("layers.{index}"));
    let mut recipes = vec![layer.norm("input_layernorm", hidden)];
    recipes.extend(match config.layer_types[index] {
        LayerType::LinearAttention => layer.child("linear_attn").delta_net(),
        _ => layer.child("self_attn").attention(index),
    });
    let (mlp, halves) =
        (layer.child("mlp"), [("gate_proj", intermediate), ("up_proj", intermediate)]);
    recipes.extend([
        layer.norm("post_attention_layernorm", hidden),
        mlp.fused("gate_up_proj", &halves, Kind::Interleaved),
        mlp.plain("down_proj", [hidden, intermediate]),
    ]);
    if config.architecture == Architecture::Gemma4 {
        recipes.extend(gemma::layer_parts(&layer));
    }
    recipes
}

pub(crate) fn final_norm(config: &ModelConfig) -> Recipe {
    Module::root(config).norm("norm", config.hidden_size)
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

impl Module<'_> {
    fn attention(&self, index: usize) -> Vec<Recipe> {
        let (config, shape) = (self.config, self.config.attention(index));
        let is_full = config.layer_types[index] == LayerType::FullAttention;
        let values = if config.gemma4.attention_k_eq_v && is_full { "k_proj" } else { "v_proj" };
        let parts = [
            ("q_proj", shape.heads * shape.query_stride()),
            ("k_proj", shape.kv_width()),
            (values, shape.kv_width()),
        ];
        let (parts, norms): (&[_], &[_]) = if shape.has_keys {
            (&parts, &["q_norm", "k_norm"])
        } else {
            (&parts[..1], &["q_norm"])
        };
        let mut recipes = vec![
            self.fused("qkv_proj", parts, Kind::Stacked),
            self.plain("o_proj", [config.hidden_size, shape.heads * shape.head_dim]),
        ];
        if config.has_qk_norm() {
            recipes.extend(norms.iter().map(|name| self.norm(name, shape.head_dim)));
        }
        recipes
    }

    fn delta_net(&self) -> Vec<Recipe> {
        let (shape, hidden) = (self.config.delta_net(), self.config.hidden_size);
        let (heads, channels, taps) = (shape.value_heads, shape.conv_width(), CONV_HISTORY + 1);
        let floats = |shape: &[usize]| Kind::Floats { shape: shape.to_vec(), offset: 0.0 };
        vec![
            self.fused(
                "in_proj_qkvz",
                &[("in_proj_qkv", channels), ("in_proj_z", shape.value_width())],
                Kind::Stacked,
            ),
            self.fused(
                "in_proj_ab",
                &[("in_proj_a", heads), ("in_proj_b", heads)],
                floats(&[2 * heads, hidden]),
            ),
            self.recipe(
                "conv1d.weight",
                &[("conv1d.weight", &[channels, 1, taps])],
                floats(&[channels, taps]),
            ),
            self.recipe(
                "decay",
                &[("A_log", &[heads]), ("dt_bias", &[heads])],
                floats(&[2, heads]),
            ),
            self.floats("norm.weight", &[shape.value_dim]),
            self.plain("out_proj", [hidden, shape.value_width()]),
        ]
    }
}
