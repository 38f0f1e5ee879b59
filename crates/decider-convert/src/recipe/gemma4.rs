//! The tensors that only Gemma 4 has.

use std::f32::consts::FRAC_1_SQRT_2;

use decider_kernels::Format;
use decider_model::ModelConfig;

use super::{Factor, Kind, Module, Recipe};

/// A layer's input is the sum of its row of this table and of a projection, over √2.
pub(crate) fn per_layer_embedding(config: &ModelConfig) -> Option<Recipe> {
    let (width, shape) =
        (config.gemma4.hidden_size_per_layer_input, [config.vocab_size, config.per_layer_width()]);
    let table = || Module::root(config).plain("embed_tokens_per_layer", shape);
    (width > 0).then(|| table().times(Factor { width, rest: FRAC_1_SQRT_2 }))
}

/// The other half of that sum.
pub(crate) fn per_layer_input(config: &ModelConfig) -> Vec<Recipe> {
    let (root, width) = (Module::root(config), config.gemma4.hidden_size_per_layer_input);
    if width == 0 {
        return Vec::new();
    }
    vec![
        root.plain("per_layer_model_projection", [config.per_layer_width(), config.hidden_size]),
        root.norm("per_layer_projection_norm", width)
            .times(Factor { width: 1, rest: FRAC_1_SQRT_2 }),
    ]
}

/// The released files hold keys and values even for the layers that read another's.
pub(crate) fn dead_tensors(config: &ModelConfig) -> impl Iterator<Item = String> {
    (config.storing_layers()..config.layer_types.len()).flat_map(|index| {
        ["k_proj", "v_proj", "k_norm"].map(|part| format!("layers.{index}.self_attn.{part}.weight"))
    })
}

pub(super) fn layer_parts(layer: &Module) -> Vec<Recipe> {
    let (hidden, sizes) = (layer.config.hidden_size, layer.config.gemma4);
    let mut recipes = vec![
        layer.norm("pre_feedforward_layernorm", hidden),
        layer.norm("post_feedforward_layernorm", hidden),
        layer.floats("layer_scalar", &[1]),
    ];
    if let width @ 1.. = sizes.hidden_size_per_layer_input {
        recipes.extend([
            layer.plain("per_layer_input_gate", [width, hidden]),
            layer.plain("per_layer_projection", [hidden, width]),
            layer.norm("post_per_layer_input_norm", hidden),
        ]);
    }
    if sizes.num_experts > 0 {
        recipes.extend(mixture(layer));
    }
    recipes
}

fn mixture(layer: &Module) -> [Recipe; 8] {
    let (hidden, sizes) = (layer.config.hidden_size, layer.config.gemma4);
    let (count, half) = (sizes.num_experts, sizes.moe_intermediate_size);
    let (router, experts) = (layer.child("router"), layer.child("experts"));
    let stack = |name: &str, shape: [usize; 3], kind| experts.recipe(name, &[(name, &shape)], kind);
    // The router's norm has no weight, and its scale over √hidden does the work of one.
    let scale = Kind::Floats { shape: vec![hidden], offset: 0.0 };
    let over_root = Factor { width: 1, rest: (hidden as f32).sqrt().recip() };
    [
        layer.norm("post_feedforward_layernorm_1", hidden),
        layer.norm("pre_feedforward_layernorm_2", hidden),
        layer.norm("post_feedforward_layernorm_2", hidden),
        router.recipe("norm.weight", &[("scale", &[hidden])], scale).times(over_root),
        // Rounding it would send tokens to other experts.
        router.plain("proj", [count, hidden]).no_coarser_than(Format::F32),
        router.floats("per_expert_scale", &[count]),
        stack("gate_up_proj", [count, 2 * half, hidden], Kind::InterleavedHalves { half }),
        stack("down_proj", [count, hidden, half], Kind::Stacked),
    ]
}
