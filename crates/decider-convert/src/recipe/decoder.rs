//! The tensors that the layers of all decoders have.

use decider_model::torso::Family;

use super::{Kind, Module, Recipe};

/// The norms and the MLP of `layer`, around the tensors of its `mixer`.
pub(super) fn layer(layer: &Module, mixer: Vec<Recipe>, intermediate: usize) -> Vec<Recipe> {
    let (mlp, halves) =
        (layer.child("mlp"), [("gate_proj", intermediate), ("up_proj", intermediate)]);
    let mut recipes = vec![layer.hidden_norm("input_layernorm")];
    recipes.extend(mixer);
    recipes.extend([
        layer.hidden_norm("post_attention_layernorm"),
        mlp.fused("gate_up_proj", &halves, Kind::Interleaved),
        mlp.plain("down_proj", [layer.hidden, intermediate]),
    ]);
    recipes
}

/// The attention of `layer`, which is number `index`. Its values come from the projection `values`.
pub(super) fn attention(
    layer: &Module,
    torso: &dyn Family,
    index: usize,
    values: &str,
) -> Vec<Recipe> {
    let (module, shape) = (layer.child("self_attn"), torso.attention(index));
    let parts = [
        ("q_proj", shape.heads * shape.query_stride()),
        ("k_proj", shape.kv_width()),
        (values, shape.kv_width()),
    ];
    let (parts, norms): (&[_], &[_]) =
        if shape.has_keys { (&parts, &["q_norm", "k_norm"]) } else { (&parts[..1], &["q_norm"]) };
    let mut recipes = vec![
        module.fused("qkv_proj", parts, Kind::Stacked),
        module.plain("o_proj", [module.hidden, shape.heads * shape.head_dim]),
    ];
    if torso.has_qk_norm() {
        recipes.extend(norms.iter().map(|name| module.norm(name, shape.head_dim)));
    }
    recipes
}
