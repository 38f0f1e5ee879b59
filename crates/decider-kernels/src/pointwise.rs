//! Elementwise operations: a bias, an activation, a second operand and a scale.

use burn::module::Param;
use burn::tensor::Tensor;
pub use decider_simd::math::Activation;

/// A second operand.
#[derive(Debug, Clone, Default)]
pub enum Operand {
    /// There is none.
    #[default]
    None,
    /// Adds a tensor of the same shape.
    Plus(Tensor<2>),
    /// Multiplies by a tensor with as many rows, starting at the given column of it.
    Times(Tensor<2>, usize),
}

/// `(activation(x + bias) ∘ operand) · scale`. The default changes nothing.
#[derive(Debug, Clone)]
pub struct Pointwise<'a> {
    /// The bias `[width]`, which is added first.
    pub bias: Option<&'a Param<Tensor<1>>>,
    /// The activation, applied after the bias.
    pub activation: Activation,
    /// The second operand, applied after the activation.
    pub operand: Operand,
    /// The factor that is applied last.
    pub scale: f32,
}

impl Default for Pointwise<'_> {
    fn default() -> Self {
        Self { bias: None, activation: Activation::Identity, operand: Operand::None, scale: 1.0 }
    }
}
