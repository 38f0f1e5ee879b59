//! The tensors of a Qwen3.5.

use decider_core::plan::CONV_HISTORY;
use decider_kernels::DeltaNetShape;
use decider_model::torso::qwen3_5::Config;

use super::{Kind, Module, Recipe, Recipes, decoder};

impl Recipes for Config {
    /// Qwen3.5 stores its norms' weights less one, except inside a Gated DeltaNet.
    fn root(&self) -> Module {
        Module::root(self.decoder.hidden_size).with_norm_offset(1.0)
    }

    fn layer(&self, index: usize) -> Vec<Recipe> {
        let layer = self.root().layer(index);
        let mixer = match self.linear_attention[index] {
            Some(shape) => delta_net(&layer.child("linear_attn"), shape),
            None => decoder::attention(&layer, self, index, "v_proj"),
        };
        decoder::layer(&layer, mixer, self.decoder.intermediate_size)
    }

    fn calibrates(&self) -> bool {
        true
    }
}

fn delta_net(module: &Module, shape: DeltaNetShape) -> Vec<Recipe> {
    let hidden = module.hidden;
    let (heads, channels, taps) = (shape.value_heads, shape.conv_width(), CONV_HISTORY + 1);
    let floats = |shape: &[usize]| Kind::Floats { shape: shape.to_vec(), offset: 0.0 };
    vec![
        module.fused(
            "in_proj_qkvz",
            &[("in_proj_qkv", channels), ("in_proj_z", shape.value_width())],
            Kind::Stacked,
        ),
        module.fused(
            "in_proj_ab",
            &[("in_proj_a", heads), ("in_proj_b", heads)],
            floats(&[2 * heads, hidden]),
        ),
        module.recipe(
            "conv1d.weight",
            &[("conv1d.weight", &[channels, 1, taps])],
            floats(&[channels, taps]),
        ),
        module.recipe("decay", &[("A_log", &[heads]), ("dt_bias", &[heads])], floats(&[2, heads])),
        module.floats("norm.weight", &[shape.value_dim]),
        module.plain("out_proj", [hidden, shape.value_width()]),
    ]
}
