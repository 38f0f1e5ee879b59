//! What is done to each value by itself.

use burn::module::Param;
use burn::tensor::Tensor;
pub use decider_simd::math::Activation;

/// A second operand.
#[derive(Debug, Clone, Default)]
pub enum Operand {
    /// There is none.
    #[default]
    None,
    /// It has the shape of the first, and is added.
    Plus(Tensor<2>),
    /// It has as many rows as the first, and its columns from this one on multiply.
    Times(Tensor<2>, usize),
    /// It is `[2, width]`: each column is raised to its first row, and then lowered to its second.
    Within(Tensor<2>),
}

/// `(activation(x + bias) ∘ operand) · scale`. The default changes nothing.
#[derive(Debug, Clone)]
pub struct Pointwise<'a> {
    /// `[width]`.
    pub bias: Option<&'a Param<Tensor<1>>>,
    /// After the bias.
    pub activation: Activation,
    /// After the activation.
    pub operand: Operand,
    /// Last.
    pub scale: f32,
}

impl Default for Pointwise<'_> {
    fn default() -> Self {
        Self { bias: None, activation: Activation::Identity, operand: Operand::None, scale: 1.0 }
    }
}
