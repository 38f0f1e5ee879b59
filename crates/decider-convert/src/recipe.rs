//! How each tensor of the model folder is made from the base model's.

use decider_core::plan::CONV_HISTORY;
use decider_model::{Architecture, LayerType, ModelConfig};

/// The name of the recipe that [`embedding`] gives.
pub(crate) const EMBEDDING: &str = "embed_tokens.weight";

/// A tensor of the base, by its name inside the decoder.
pub(crate) struct Source {
    pub name: String,
    pub shape: Vec<usize>,
}

pub(crate) enum Kind {
    /// A quantized matrix: the sources' rows, one source after another.
    Stacked,
    /// A quantized matrix: the rows of two sources in turn.
    Interleaved,
    /// The sources' values in f32, plus `offset`, under a new shape.
    Floats { shape: Vec<usize>, offset: f32 },
}

pub(crate) struct Recipe {
    pub name: String,
    pub sources: Vec<Source>,
    pub kind: Kind,
}

impl Recipe {
    /// `[rows, columns]` of a matrix.
    pub fn matrix_shape(&self) -> [usize; 2] {
        [self.sources.iter().map(|source| source.shape[0]).sum(), self.sources[0].shape[1]]
    }

    pub fn values(&self) -> u64 {
        self.sources
            .iter()
            .map(|source| source.shape.iter().map(|&side| side as u64).product::<u64>())
            .sum()
    }
}

pub(crate) fn embedding(config: &ModelConfig) -> Recipe {
    Module { path: String::new(), config }
        .plain("embed_tokens", [config.vocab_size, config.hidden_size])
}

/// Every tensor of the torso but the embedding, in the order of the layers.
pub(crate) fn torso(config: &ModelConfig) -> Vec<Recipe> {
    let layers = (0..config.layer_types.len()).flat_map(|index| layer(config, index));
    layers.chain([final_norm(config)]).collect()
}

pub(crate) fn layer(config: &ModelConfig, index: usize) -> Vec<Recipe> {
    let (hidden, intermediate) = (config.hidden_size, config.intermediate_size);
    let module = |suffix: &str| Module { path: format!("layers.{index}.{suffix}"), config };
    let mut recipes = vec![module("").norm("input_layernorm", hidden)];
    recipes.extend(match config.layer_types[index] {
        LayerType::LinearAttention => module("linear_attn.").delta_net(),
        _ => module("self_attn.").attention(),
    });
    let halves = [("gate_proj", intermediate), ("up_proj", intermediate)];
    recipes.extend([
        module("").norm("post_attention_layernorm", hidden),
        module("mlp.").fused("gate_up_proj", &halves, Kind::Interleaved),
        module("mlp.").plain("down_proj", [hidden, intermediate]),
    ]);
    recipes
}

pub(crate) fn final_norm(config: &ModelConfig) -> Recipe {
    Module { path: String::new(), config }.norm("norm", config.hidden_size)
}

/// How many weights the base model has.
pub(crate) fn weights(config: &ModelConfig) -> u64 {
    embedding(config).values() + torso(config).iter().map(Recipe::values).sum::<u64>()
}

struct Module<'a> {
    /// Ends with a dot, unless it is the root.
    path: String,
    config: &'a ModelConfig,
}

impl Module<'_> {
    fn attention(&self) -> Vec<Recipe> {
        let shape = self.config.attention();
        let parts = [
            ("q_proj", shape.heads * shape.query_stride()),
            ("k_proj", shape.kv_width()),
            ("v_proj", shape.kv_width()),
        ];
        let mut recipes = vec![
            self.fused("qkv_proj", &parts, Kind::Stacked),
            self.plain("o_proj", [self.config.hidden_size, shape.heads * shape.head_dim]),
        ];
        if self.config.has_qk_norm() {
            recipes.extend(["q_norm", "k_norm"].map(|name| self.norm(name, shape.head_dim)));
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
            self.recipe(
                "norm.weight",
                &[("norm.weight", &[shape.value_dim])],
                floats(&[shape.value_dim]),
            ),
            self.plain("out_proj", [hidden, shape.value_width()]),
        ]
    }

    /// Qwen3.5 stores these norms' weights less one. The folder holds the multipliers themselves.
    fn norm(&self, module: &str, width: usize) -> Recipe {
        let name = format!("{module}.weight");
        let offset = if self.config.architecture == Architecture::Qwen3_5 { 1.0 } else { 0.0 };
        self.recipe(&name, &[(&name, &[width])], Kind::Floats { shape: vec![width], offset })
    }

    fn plain(&self, module: &str, shape: [usize; 2]) -> Recipe {
        let name = format!("{module}.weight");
        self.recipe(&name, &[(&name, &shape)], Kind::Stacked)
    }

    /// Projections of the hidden state, given with their rows, as one.
    fn fused(&self, module: &str, parts: &[(&str, usize)], kind: Kind) -> Recipe {
        let source = |&(module, rows): &(&str, usize)| Source {
            name: format!("{}{module}.weight", self.path),
            shape: vec![rows, self.config.hidden_size],
        };
        Recipe {
            name: format!("{}{module}.weight", self.path),
            sources: parts.iter().map(source).collect(),
            kind,
        }
    }

    fn recipe(&self, name: &str, sources: &[(&str, &[usize])], kind: Kind) -> Recipe {
        let source = |&(name, shape): &(&str, &[usize])| Source {
            name: format!("{}{name}", self.path),
            shape: shape.to_vec(),
        };
        Recipe {
            name: format!("{}{name}", self.path),
            sources: sources.iter().map(source).collect(),
            kind,
        }
    }
}
