//! What Gemma 4 adds to a decoder.

use decider_kernels::AttentionShape;
use serde::{Deserialize, Serialize};

use super::{LayerType, MAX_WIDTH, ModelConfig, in_blocks, within};

/// The rest of a Gemma 4's sizes. Its `head_dim` and `num_key_value_heads` are those of the sliding
/// layers, and its `rotary_dim` and `rope_theta` those of the full ones.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
#[allow(missing_docs, reason = "the names are the checkpoint's")]
#[non_exhaustive]
pub struct Gemma4Config {
    pub global_head_dim: usize,
    pub num_global_key_value_heads: usize,
    /// Whether the full layers project their values with the weights of their keys.
    pub attention_k_eq_v: bool,
    pub sliding_window: usize,
    pub sliding_rope_theta: f64,
    /// So many layers at the end read the keys of the last earlier layer of their type.
    pub num_kv_shared_layers: usize,
    /// Whether those layers have twice the `intermediate_size`.
    pub use_double_wide_mlp: bool,
    /// 0 without per-layer embeddings.
    pub hidden_size_per_layer_input: usize,
    /// 0 without a mixture of experts.
    pub num_experts: usize,
    pub top_k_experts: usize,
    pub moe_intermediate_size: usize,
}

impl Gemma4Config {
    pub(super) fn attention(&self, config: &ModelConfig, index: usize) -> AttentionShape {
        let sliding = config.layer_types[index] == LayerType::SlidingAttention;
        let (kv_heads, head_dim) = if sliding {
            (config.num_key_value_heads, config.head_dim)
        } else {
            (self.num_global_key_value_heads, self.global_head_dim)
        };
        let mut shape = AttentionShape::new(config.num_attention_heads, kv_heads, head_dim);
        shape.scale = 1.0;
        shape.window = sliding.then_some(self.sliding_window);
        shape.has_keys = index < config.storing_layers();
        shape.norms_values = true;
        shape
    }

    pub(super) fn check(&self, config: &ModelConfig) -> Result<(), String> {
        let layers = &config.layer_types;
        let (storing, sharing) = layers.split_at(config.storing_layers());
        if !sharing.iter().all(|layer| storing.contains(layer)) {
            return Err(format!(
                "num_kv_shared_layers is {}, which leaves a layer with no keys to read",
                self.num_kv_shared_layers
            ));
        }
        within("sliding_window", self.sliding_window, 1 << 24)?;
        within("sliding_rope_theta", self.sliding_rope_theta as usize, usize::MAX)?;
        within("global_head_dim", self.global_head_dim, MAX_WIDTH)?;
        within("head_dim", config.head_dim, MAX_WIDTH)?;
        if self.hidden_size_per_layer_input > 0 {
            in_blocks("hidden_size_per_layer_input", self.hidden_size_per_layer_input)?;
            in_blocks("the width of the per-layer embedding", config.per_layer_width())?;
        }
        if self.num_experts > 0 {
            within("num_experts", self.num_experts, 256)?;
            within("top_k_experts", self.top_k_experts, self.num_experts.min(16))?;
            in_blocks("moe_intermediate_size", self.moe_intermediate_size)?;
            let widest = self.moe_intermediate_size.max(config.hidden_size);
            within("the width of a token's experts", self.top_k_experts * widest, MAX_WIDTH)?;
        }
        Ok(())
    }
}
