//! The section of a manifest that only Gemma 4 has.

use serde::{Deserialize, Serialize};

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
