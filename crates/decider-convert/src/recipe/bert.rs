//! The tensors of a BERT.

use decider_model::torso::bert::{Config, POSITIONS, TOKEN_TYPES};

use super::{Kind, Module, Recipe, Recipes};

impl Recipes for Config {
    fn root(&self) -> Module {
        Module::root(self.hidden_size)
    }

    fn layer(&self, index: usize) -> Vec<Recipe> {
        let (hidden, inner) = (self.hidden_size, self.intermediate_size);
        let layer = self.root().child(&format!("encoder.layer.{index}"));
        let (attention, output) = (layer.child("attention.self"), layer.child("attention.output"));
        let parts = ["query", "key", "value"].map(|part| (part, hidden));
        let shape = [hidden];
        let biases = ["query.bias", "key.bias", "value.bias"].map(|name| (name, shape.as_slice()));
        let stacked = Kind::Floats { shape: vec![3 * hidden], offset: 0.0 };
        [
            [
                attention.fused("qkv", &parts, Kind::Stacked),
                attention.recipe("qkv.bias", &biases, stacked),
            ],
            output.linear("dense", [hidden, hidden]),
            output.layer_norm("LayerNorm", hidden),
            layer.linear("intermediate.dense", [inner, hidden]),
            layer.linear("output.dense", [hidden, inner]),
            layer.layer_norm("output.LayerNorm", hidden),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    fn calibrates(&self) -> bool {
        false
    }

    fn embedding(&self, vocab_size: usize) -> Recipe {
        self.root().table("embeddings.word_embeddings", vocab_size)
    }

    fn final_norm(&self) -> Option<Recipe> {
        None
    }

    fn entry(&self) -> Vec<Recipe> {
        let (embeddings, hidden) = (self.root().child("embeddings"), self.hidden_size);
        let tables = [
            embeddings.floats("position_embeddings.weight", &[POSITIONS, hidden]),
            embeddings.floats("token_type_embeddings.weight", &[TOKEN_TYPES, hidden]),
        ];
        tables.into_iter().chain(embeddings.layer_norm("LayerNorm", hidden)).collect()
    }
}
