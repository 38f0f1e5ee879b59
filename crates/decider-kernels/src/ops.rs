//! The operations that a torso is written in.

use burn::tensor::Tensor;

use crate::{
    Activation, AttentionCore, BranchNorm, DeltaNetCore, Experts, LayerNorm, Layout, Matrix,
    Pointwise, RmsNorm, Rows,
};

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

    /// `activation(gate) · up`, where `x · Wᵀ` alternates gate and up columns.
    fn glu(&self, x: Tensor<2>, weight: &Matrix, activation: Activation) -> Tensor<2>;

    /// `steps` on each value of `x`.
    fn pointwise(&self, x: Tensor<2>, steps: &Pointwise) -> Tensor<2>;

    /// Each column of `x` clamped to its own range. `bounds` is `[2, width]`: the lower bounds,
    /// then the upper ones. The default is the plain twin.
    fn clamp(&self, x: Tensor<2>, bounds: Tensor<2>) -> Tensor<2> {
        let [least, most] = [0, 1].map(|row| bounds.clone().narrow(0, row, 1).expand(x.dims()));
        x.max_pair(least).min_pair(most)
    }

    /// For each token, the sum of the experts with its largest `logits`, weighted by their softmax.
    fn experts(&self, x: Tensor<2>, logits: Tensor<2>, experts: &Experts) -> Tensor<2>;

    /// Ends a branch and prepares the next: `sum = residual + x · Wᵀ`, or as `branch` says.
    /// Returns `(sum, norm(sum))`.
    fn add_projection(
        &self,
        x: Tensor<2>,
        weight: &Matrix,
        branch: Option<&BranchNorm>,
        residual: Tensor<2>,
        norm: &RmsNorm,
    ) -> (Tensor<2>, Tensor<2>);

    /// Attention along each token's path, from the fused projection of queries, keys and
    /// values. Returns `[rows, heads · head_dim]`, and the pool `[key rows, 2 · kv_width]` with the
    /// keys and values of all of the pass's tokens added, if the layer has its own.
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
