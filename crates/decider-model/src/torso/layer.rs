//! What the layer loop needs of a torso's modules.

use std::fmt::Debug;

use burn::tensor::Tensor;
use decider_core::plan::Pass;
use decider_kernels::{Layout, Matrix, Ops, RmsNorm, Rows};

/// The parts of a layer, in order. Each is a method of [`Layer`], and the loop may stop after any.
/// Tokens meet only in `Mix`; the others work row by row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Project,
    Mix,
    AddMixed,
    Gate,
    AddGated,
}

/// The residual stream and what the next branch reads of it, both `[tokens, hidden]`.
pub struct Stream {
    pub hidden: Tensor<2>,
    pub normed: Tensor<2>,
}

impl From<(Tensor<2>, Tensor<2>)> for Stream {
    fn from((hidden, normed): (Tensor<2>, Tensor<2>)) -> Self {
        Self { hidden, normed }
    }
}

/// One layer: a branch that mixes tokens, and then an MLP.
pub trait Layer: Debug + Send + Sync {
    /// The norm that makes the layer's input from the residual stream. The layer before applies it,
    /// in the same kernel as its last addition. `None` if the layer reads the stream as it is.
    fn input_norm(&self) -> Option<&RmsNorm>;

    /// Every matrix that `stage` multiplies by.
    fn matrices(&self, stage: Stage) -> Vec<&Matrix>;

    /// The mixer's projections of the layer's input.
    fn project(&self, ops: &dyn Ops, normed: Tensor<2>) -> Tensor<2>;

    /// Mixes all tokens of the pass. Returns the mixer's output for `rows`, and the updated pool.
    fn mix(
        &self,
        ops: &dyn Ops,
        normed: Tensor<2>,
        projected: Tensor<2>,
        pool: Tensor<2>,
        layout: &Layout,
        rows: Rows,
    ) -> (Tensor<2>, Tensor<2>);

    /// Projects the mixer's output and adds it to the stream.
    fn add_mixed(&self, ops: &dyn Ops, mixed: Tensor<2>, hidden: Tensor<2>) -> Stream;

    /// The first half of the MLP: `[tokens, hidden]` to `[tokens, intermediate]`.
    fn gate(&self, ops: &dyn Ops, normed: Tensor<2>) -> Tensor<2>;

    /// The second half of the MLP, added to the stream. `per_layer` is what the [`Entry`] gave, and
    /// `next_norm` is the input norm of whatever follows the layer.
    fn add_gated(
        &self,
        ops: &dyn Ops,
        gated: Tensor<2>,
        hidden: Tensor<2>,
        per_layer: Option<Tensor<2>>,
        next_norm: Option<&RmsNorm>,
    ) -> Stream;
}

/// What lies between the embedding tables and the first layer.
pub trait Entry: Debug + Send + Sync {
    /// Adds any other tables' rows to the `embedded` tokens of `pass`, before those are uploaded.
    fn add_on_host(&self, _pass: &Pass, _embedded: &mut [f32]) {}

    /// Takes the rows that the tokens of `pass` have in the embedding table and in any per-layer
    /// table. Returns the residual stream, and the layers' own inputs side by side if they have any.
    fn forward(
        &self,
        ops: &dyn Ops,
        pass: &Pass,
        embedded: Tensor<2>,
        per_layer: Option<Tensor<2>>,
    ) -> (Tensor<2>, Option<Tensor<2>>);
}
