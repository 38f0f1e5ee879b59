//! The tensors of Qwen3.5's vision tower.

use decider_kernels::Format;
use decider_model::ModelConfig;

use super::{Module, Recipe};

/// Empty for a model without one.
pub(crate) fn tower(config: &ModelConfig) -> Vec<Recipe> {
    let Some(sizes) = &config.vision else { return Vec::new() };
    let (hidden, inner, merged) =
        (sizes.hidden_size, sizes.intermediate_size, sizes.merged_width());
    let visual = Module::root(config.hidden_size).child("visual");

    // A convolution whose stride is its size is a product with whole patches.
    let mut patches = linear(&visual, "patch_embed.proj", [hidden, sizes.patch_width()]);
    patches[0].sources[0].shape =
        vec![hidden, 3, sizes.temporal_patch_size, sizes.patch_size, sizes.patch_size];
    let mut pairs = vec![patches];
    for block in (0..sizes.depth).map(|index| visual.child(&format!("blocks.{index}"))) {
        pairs.extend([
            block.layer_norm("norm1", hidden),
            linear(&block, "attn.qkv", [3 * hidden, hidden]),
            linear(&block, "attn.proj", [hidden, hidden]),
            block.layer_norm("norm2", hidden),
            linear(&block, "mlp.linear_fc1", [inner, hidden]),
            linear(&block, "mlp.linear_fc2", [hidden, inner]),
        ]);
    }
    pairs.extend([
        visual.layer_norm("merger.norm", hidden),
        linear(&visual, "merger.linear_fc1", [merged, merged]),
        linear(&visual, "merger.linear_fc2", [config.hidden_size, merged]),
    ]);
    let positions = visual.floats("pos_embed.weight", &[sizes.num_position_embeddings, hidden]);
    pairs.into_iter().flatten().chain([positions]).collect()
}

/// Never in 4 bits, since calibration has no pictures to round on.
fn linear(parent: &Module, name: &str, shape: [usize; 2]) -> [Recipe; 2] {
    parent.linear(name, shape).map(|recipe| recipe.no_coarser_than(Format::Q8))
}
