//! The tensors of a Llama.

use decider_model::torso::llama::Config;

use super::{Module, Recipe, Recipes, decoder};

impl Recipes for Config {
    fn root(&self) -> Module {
        Module::root(self.decoder.hidden_size)
    }

    fn layer(&self, index: usize) -> Vec<Recipe> {
        let layer = self.root().layer(index);
        let mixer = decoder::attention(&layer, self, index, "v_proj");
        decoder::layer(&layer, mixer, self.decoder.intermediate_size)
    }

    fn calibrates(&self) -> bool {
        true
    }
}
