//! The tensors of a vision tower. Qwen3.5's are listed here.

use decider_kernels::Format;
use decider_model::{ModelConfig, VisionConfig};

use super::{Module, Recipe, gemma4_vision};

/// The tensors of the vision tower, or none for a model without a tower.
pub(crate) fn tower(config: &ModelConfig) -> Vec<Recipe> {
    let Some(sizes) = &config.vision else { return Vec::new() };
    let recipes = match &sizes.gemma4 {
        Some(own) => gemma4_vision::tower(sizes, own, config.hidden_size),
        None => qwen3_5(sizes, config.hidden_size),
    };
    // A tower is never stored in 4 bits, since GPTQ calibration has no sample images.
    recipes.into_iter().map(|recipe| recipe.no_coarser_than(Format::Q8)).collect()
}

/// The tensors of a Qwen3.5 vision tower that feeds a torso of width `output`.
fn qwen3_5(sizes: &VisionConfig, output: usize) -> Vec<Recipe> {
    let (hidden, inner, merged) =
        (sizes.hidden_size, sizes.intermediate_size, sizes.merged_width());
    let visual = Module::root(output).child("visual");

    // A convolution whose stride is its size is a product with whole patches.
    let mut patches = visual.linear("patch_embed.proj", [hidden, sizes.patch_width()]);
    patches[0].sources[0].shape =
        vec![hidden, 3, sizes.temporal_patch_size, sizes.patch_size, sizes.patch_size];
    let mut pairs = vec![patches];
    for block in (0..sizes.depth).map(|index| visual.child(&format!("blocks.{index}"))) {
        pairs.extend([
            block.layer_norm("norm1", hidden),
            block.linear("attn.qkv", [3 * hidden, hidden]),
            block.linear("attn.proj", [hidden, hidden]),
            block.layer_norm("norm2", hidden),
            block.linear("mlp.linear_fc1", [inner, hidden]),
            block.linear("mlp.linear_fc2", [hidden, inner]),
        ]);
    }
    pairs.extend([
        visual.layer_norm("merger.norm", hidden),
        visual.linear("merger.linear_fc1", [merged, merged]),
        visual.linear("merger.linear_fc2", [output, merged]),
    ]);
    let positions = visual.floats("pos_embed.weight", &[sizes.num_position_embeddings, hidden]);
    pairs.into_iter().flatten().chain([positions]).collect()
}
