//! The section of a manifest that only Gemma 4 has.

use serde::{Deserialize, Serialize};

/// The sizes that only Gemma 4 has. In the enclosing configuration, `head_dim` and
/// `num_key_value_heads` describe the sliding layers, and `rotary_dim` and `rope_theta` the full
/// ones.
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
    /// How many final layers store no keys, and read those of the last earlier layer of their type.
    pub num_kv_shared_layers: usize,
    /// Whether the layers that share keys have twice the `intermediate_size`.
    pub use_double_wide_mlp: bool,
    /// The width of each layer's own embedding, or 0 without per-layer embeddings.
    pub hidden_size_per_layer_input: usize,
    /// The experts in a layer, or 0 without a mixture of experts.
    pub num_experts: usize,
    pub top_k_experts: usize,
    pub moe_intermediate_size: usize,
}
