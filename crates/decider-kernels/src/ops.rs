//! The operations that a torso is written in.

use burn::tensor::Tensor;

use crate::{AttentionCore, DeltaNetCore, LayerNorm, Layout, Matrix, RmsNorm, Rows};

/// Activations are `[tokens, width]` in f32. A *pool* is `[capacity, width]`, holds what outlives a
/// pass at the places that the pass names, and is laid out as its implementation likes. Give an
/// operation the only handle to a pool: it may write in place.
pub trait Ops {
    /// `norm(x)`.
    fn rms_norm(&self, x: Tensor<2>, norm: &RmsNorm) -> Tensor<2>;

    /// `norm(x)`.
    fn layer_norm(&self, x: Tensor<2>, norm: &LayerNorm) -> Tensor<2>;

    /// `x · Wᵀ`.
    fn linear(&self, x: Tensor<2>, weight: &Matrix) -> Tensor<2>;

    /// `silu(gate) · up`, where `x · Wᵀ` alternates gate and up columns.
    fn swiglu(&self, x: Tensor<2>, weight: &Matrix) -> Tensor<2>;

    /// Ends a branch and prepares the next: `sum = residual + x · Wᵀ`. Returns `(sum, norm(sum))`.
    fn add_projection(
        &self,
        x: Tensor<2>,
        weight: &Matrix,
        residual: Tensor<2>,
        norm: &RmsNorm,
    ) -> (Tensor<2>, Tensor<2>);

    /// Causal attention along each token's path, from the fused projection of queries, keys and
    /// values. Returns `[rows, heads · head_dim]`, and the pool `[key rows, 2 · kv_width]` with the
    /// keys and values of all of the pass's tokens added.
    fn attention(
        &self,
        projected: Tensor<2>,
        pool: Tensor<2>,
        core: &AttentionCore,
        layout: &Layout,
        rows: Rows,
    ) -> (Tensor<2>, Tensor<2>);

    /// Convolution, gated delta rule and gated norm along each token's path, from the layer's
    /// input `x` and its fused projection. Returns `[tokens, value_width]`, and the pool
    /// `[slots, slot_size]` with the states that the pass stores.
    fn delta_net(
        &self,
        x: Tensor<2>,
        projected: Tensor<2>,
        pool: Tensor<2>,
        core: &DeltaNetCore,
        layout: &Layout,
    ) -> (Tensor<2>, Tensor<2>);

    /// The rows of `x` that the readout needs.
    fn select_reads(&self, x: Tensor<2>, layout: &Layout) -> Tensor<2>;

    /// A pool of `shape` that begins with the contents of `old`.
    fn pool(&self, old: Option<Tensor<2>>, shape: [usize; 2]) -> Tensor<2>;
}
