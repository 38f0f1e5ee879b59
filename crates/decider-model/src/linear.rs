//! A projection with a bias, as the vision tower and BERT have them.

use burn::module::{Module, Param};
use burn::tensor::Tensor;
use decider_kernels::{Activation, Matrix, Operand, Ops, Pointwise};

use crate::Error;
use crate::weights::Weights;

#[derive(Module, Debug)]
pub(crate) struct Linear {
    pub weight: Matrix,
    bias: Param<Tensor<1>>,
}

impl Linear {
    pub fn new(module: &str, shape: [usize; 2], weights: &mut dyn Weights) -> Result<Self, Error> {
        Ok(Self {
            weight: weights.matrix(&format!("{module}.weight"), shape)?,
            bias: weights.parameter(&format!("{module}.bias"), [shape[0]])?,
        })
    }

    pub fn forward(&self, ops: &dyn Ops, x: Tensor<2>, activation: Activation) -> Tensor<2> {
        let steps = Pointwise { bias: Some(&self.bias), activation, ..Pointwise::default() };
        ops.pointwise(ops.linear(x, &self.weight), &steps)
    }

    pub fn added_to(&self, ops: &dyn Ops, x: Tensor<2>, residual: Tensor<2>) -> Tensor<2> {
        let operand = Operand::Plus(residual);
        let steps = Pointwise { bias: Some(&self.bias), operand, ..Pointwise::default() };
        ops.pointwise(ops.linear(x, &self.weight), &steps)
    }
}
