//! The tensors of a Gemma 4.

use std::f32::consts::FRAC_1_SQRT_2;

use decider_kernels::Format;
use decider_model::torso::Family;
use decider_model::torso::gemma4::{Config, ExpertsConfig};

use super::{Factor, Kind, Module, Recipe, Recipes, decoder};

impl Recipes for Config {
    fn root(&self) -> Module {
        Module::root(self.decoder.hidden_size)
    }

    fn layer(&self, index: usize) -> Vec<Recipe> {
        let (layer, hidden) = (self.root().layer(index), self.decoder.hidden_size);
        let values =
            if self.attention_k_eq_v && !self.is_sliding(index) { "k_proj" } else { "v_proj" };
        let mixer = decoder::attention(&layer, self, index, values);
        let mut recipes = decoder::layer(&layer, mixer, self.mlp_width(index));
        recipes.extend([
            layer.hidden_norm("pre_feedforward_layernorm"),
            layer.hidden_norm("post_feedforward_layernorm"),
            layer.floats("layer_scalar", &[1]),
        ]);
        if let Some(width) = self.hidden_size_per_layer_input {
            recipes.extend([
                layer.plain("per_layer_input_gate", [width, hidden]),
                layer.plain("per_layer_projection", [hidden, width]),
                layer.hidden_norm("post_per_layer_input_norm"),
            ]);
        }
        if let Some(sizes) = self.experts {
            recipes.extend(mixture(&layer, sizes));
        }
        recipes
    }

    /// An expert sees too few of the sample tokens for GPTQ, so only dense models are calibrated.
    fn calibrates(&self) -> bool {
        self.experts.is_none()
    }

    fn embedding(&self, vocab_size: usize) -> Recipe {
        let factor = Factor { width: self.decoder.hidden_size, rest: 1.0 };
        self.root().table("embed_tokens", vocab_size).times(factor)
    }

    /// A layer's input is the sum of its row of this table and of a projection, over √2.
    fn per_layer_embedding(&self, vocab_size: usize) -> Option<Recipe> {
        let width = self.hidden_size_per_layer_input?;
        let table =
            self.root().plain("embed_tokens_per_layer", [vocab_size, self.layers() * width]);
        Some(table.times(Factor { width, rest: FRAC_1_SQRT_2 }))
    }

    /// The projection that is added to a row of the per-layer table, and its norm.
    fn entry(&self) -> Vec<Recipe> {
        let Some(width) = self.hidden_size_per_layer_input else { return Vec::new() };
        let root = self.root();
        vec![
            root.plain("per_layer_model_projection", [self.layers() * width, root.hidden]),
            root.norm("per_layer_projection_norm", width)
                .times(Factor { width: 1, rest: FRAC_1_SQRT_2 }),
        ]
    }

    /// The released files hold key and value projections even for the layers that reuse an
    /// earlier layer's.
    fn dead_tensors(&self) -> Vec<String> {
        let of_layer = |index| {
            ["k_proj", "v_proj", "k_norm"]
                .map(|part| format!("layers.{index}.self_attn.{part}.weight"))
        };
        (self.storing_layers()..self.layers()).flat_map(of_layer).collect()
    }
}

fn mixture(layer: &Module, sizes: ExpertsConfig) -> [Recipe; 8] {
    let hidden = layer.hidden;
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
