//! The tensors of Gemma 4's two kinds of tower.

use decider_kernels::BLOCK;
use decider_model::{Gemma4VisionConfig, VisionConfig};

use super::{Kind, Module, Recipe};

/// The tensors of a Gemma 4 vision tower that feeds a torso of width `output`.
pub(super) fn tower(sizes: &VisionConfig, own: &Gemma4VisionConfig, output: usize) -> Vec<Recipe> {
    let root = Module::root(sizes.hidden_size);
    let mut recipes = match own.unified {
        true => embedder(&root.child("vision_embedder"), sizes, own),
        false => encoder(&root.child("vision_tower"), sizes, own),
    };
    recipes.push(root.plain("embed_vision.embedding_projection", [output, root.hidden]));
    recipes
}

fn embedder(module: &Module, sizes: &VisionConfig, own: &Gemma4VisionConfig) -> Vec<Recipe> {
    let (hidden, patch) = (module.hidden, 3 * own.patch_side(sizes).pow(2));
    // Only the positions that a picture can reach are read, and they come first.
    let mut positions = module.floats("pos_embedding", &[own.positions(sizes), 2, hidden]);
    positions.sources[0].shape[0] = sizes.num_position_embeddings;
    let pairs = [
        module.layer_norm("patch_ln1", patch),
        module.linear("patch_dense", [hidden, patch]),
        module.layer_norm("patch_ln2", hidden),
        module.layer_norm("pos_norm", hidden),
    ];
    pairs.into_iter().flatten().chain([positions]).collect()
}

fn encoder(module: &Module, sizes: &VisionConfig, own: &Gemma4VisionConfig) -> Vec<Recipe> {
    let (hidden, patch) = (module.hidden, 3 * own.patch_side(sizes).pow(2));
    // No picture reaches beyond a twelfth of the released table, so the rest is never read.
    let (stored, kept) = (sizes.num_position_embeddings, own.positions(sizes));
    let name = "patch_embedder.position_embedding_table";
    let (whole, kind) = ([2, stored, hidden], Kind::floats(&[2, kept, hidden]));
    let mut positions = module.recipe(name, &[(name, &whole), (name, &whole)], kind);
    for (axis, source) in positions.sources.iter_mut().enumerate() {
        source.used = axis * stored..axis * stored + kept;
    }

    let mut recipes = vec![module.plain("patch_embedder.input_proj", [hidden, patch]), positions];
    for index in 0..sizes.depth {
        recipes.extend(layer(&module.child("encoder").layer(index), sizes, own));
    }
    if own.standardize {
        recipes.extend(["std_bias", "std_scale"].map(|name| module.floats(name, &[hidden])));
    }
    recipes
}

fn layer(layer: &Module, sizes: &VisionConfig, own: &Gemma4VisionConfig) -> Vec<Recipe> {
    let (attention, mlp) = (layer.child("self_attn"), layer.child("mlp"));
    let (hidden, inner) = (layer.hidden, sizes.intermediate_size);
    let [queries, keys] = [sizes.num_heads, own.num_key_value_heads].map(|n| n * own.head_dim);
    let heads = |width: usize| -> Vec<_> {
        let head = |first: usize| own.head_columns().into_iter().map(move |at| Some(first + at?));
        (0..width).step_by(own.head_dim).flat_map(head).collect()
    };
    let padded = |width: usize| -> Vec<_> {
        (0..width.next_multiple_of(BLOCK)).map(|at| (at < width).then_some(at)).collect()
    };

    let mut recipes = Vec::new();
    let mut project = |module: &Module, name: &str, parts: &[(&str, [usize; 2])], rows, columns| {
        let mut matrix =
            module.recipe(&format!("{name}.weight"), &[], Kind::Picked { rows, columns });
        for (part, shape) in parts {
            let part = module.child(part);
            matrix.sources.push(part.source("linear.weight", shape));
            if own.use_clipped_linears {
                let bounds = ["input_min", "input_max", "output_min", "output_max"];
                let bounds = bounds.map(|bound| (bound, &[][..]));
                recipes.push(part.recipe("bounds", &bounds, Kind::floats(&[4])));
            }
        }
        recipes.push(matrix);
    };
    let qkv = [("q_proj", queries), ("k_proj", keys), ("v_proj", keys)];
    let qkv = qkv.map(|(part, rows)| (part, [rows, hidden]));
    project(&attention, "qkv_proj", &qkv, heads(queries + 2 * keys), padded(hidden));
    project(&attention, "o_proj", &[("o_proj", [hidden, queries])], padded(hidden), heads(queries));
    for (name, shape @ [rows, columns]) in [
        ("gate_proj", [inner, hidden]),
        ("up_proj", [inner, hidden]),
        ("down_proj", [hidden, inner]),
    ] {
        project(&mlp, name, &[(name, shape)], padded(rows), padded(columns));
    }

    recipes.extend(["q_norm", "k_norm"].map(|name| attention.norm(name, own.head_dim)));
    let norms = ["input", "post_attention", "pre_feedforward", "post_feedforward"];
    recipes.extend(norms.map(|name| layer.hidden_norm(&format!("{name}_layernorm"))));
    recipes
}
