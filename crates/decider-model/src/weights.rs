//! Where the modules get their tensors.

use burn::module::Param;
use burn::tensor::{Device, Tensor};
use decider_kernels::{LayerNorm, Matrix, RmsNorm, parameter};

use crate::Error;

/// Gives the modules their tensors, by name.
pub trait Weights {
    fn device(&self) -> &Device;

    fn matrix(&mut self, name: &str, shape: [usize; 2]) -> Result<Matrix, Error>;

    fn floats(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error>;
}

impl dyn Weights + '_ {
    pub(crate) fn parameter<const D: usize>(
        &mut self,
        name: &str,
        shape: [usize; D],
    ) -> Result<Param<Tensor<D>>, Error> {
        Ok(parameter(self.floats(name, &shape)?, shape, self.device()))
    }

    pub(crate) fn rms_norm(
        &mut self,
        module: &str,
        width: usize,
        eps: f32,
    ) -> Result<RmsNorm, Error> {
        Ok(RmsNorm { weight: self.parameter(&format!("{module}.weight"), [width])?, eps })
    }

    pub(crate) fn layer_norm(
        &mut self,
        module: &str,
        width: usize,
        eps: f32,
    ) -> Result<LayerNorm, Error> {
        let mut part = |name: &str| self.parameter(&format!("{module}.{name}"), [width]);
        Ok(LayerNorm { weight: part("weight")?, bias: part("bias")?, eps })
    }
}
