//! The network: one definition for every device and precision.

mod embedding;
mod head;
mod layer;
mod pools;
pub mod stepwise;
mod synthetic;
mod torso;

use burn::module::Param;
use burn::tensor::{DType, Device, Tensor, TensorData};
use decider_core::plan::Pass;
use decider_kernels::{Format, Layout, Matrix, Ops, RmsNorm, Rotary, parameter};

pub(crate) use embedding::Embedding;
use head::PointerHead;
pub(crate) use pools::Pools;
pub(crate) use synthetic::Noise;
use torso::Torso;

use crate::{Error, ModelConfig};

/// Gives the modules their tensors, by name.
pub(crate) trait Weights {
    fn device(&self) -> &Device;

    fn matrix(&mut self, name: &str, shape: [usize; 2]) -> Result<Matrix, Error>;

    fn floats(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error>;

    fn parameter<const D: usize>(
        &mut self,
        name: &str,
        shape: [usize; D],
    ) -> Result<Param<Tensor<D>>, Error> {
        Ok(parameter(self.floats(name, &shape)?, shape, self.device()))
    }

    fn rms_norm(
        &mut self,
        module: &str,
        width: usize,
        config: &ModelConfig,
    ) -> Result<RmsNorm, Error> {
        let weight = self.parameter(&format!("{module}.weight"), [width])?;
        Ok(RmsNorm { weight, eps: config.rms_norm_eps as f32 })
    }
}

/// A decider's weights on one device. It never changes; what passes share is kept apart from it.
#[derive(Debug)]
pub struct Model {
    config: ModelConfig,
    device: Device,
    rotary: Rotary,
    embedding: Embedding,
    torso: Torso,
    head: PointerHead,
}

impl Model {
    pub(crate) fn new(
        config: &ModelConfig,
        embedding: Embedding,
        weights: &mut impl Weights,
    ) -> Result<Self, Error> {
        Ok(Self {
            config: config.clone(),
            device: weights.device().clone(),
            rotary: Rotary::new(config.rotary_dim, config.rope_theta),
            embedding,
            torso: Torso::new(config, weights)?,
            head: PointerHead::new(config, weights)?,
        })
    }

    /// A model of `config`'s sizes with seeded random weights, for measurements and checks.
    pub fn synthetic(config: &ModelConfig, format: Format, device: &Device) -> Result<Self, Error> {
        config.check().map_err(Error::InvalidModel)?;
        let mut weights = synthetic::Synthetic::new(format, device);
        Self::new(config, weights.embedding(config), &mut weights)
    }

    /// The model's sizes.
    pub fn config(&self) -> &ModelConfig {
        &self.config
    }

    pub(crate) fn embed(&self, pass: &Pass) -> Result<Vec<f32>, Error> {
        self.embedding.rows(&pass.tokens)
    }

    /// Runs one pass on its `embedded` tokens. Returns the head's features `[reads, 2 · pointer_dim]`,
    /// or `None` for a pass that only prepares later ones.
    pub(crate) fn forward(
        &self,
        ops: &dyn Ops,
        pass: &Pass,
        embedded: Vec<f32>,
        pools: &mut Pools,
    ) -> Option<Tensor<2>> {
        let data = TensorData::new(embedded, [pass.tokens.len(), self.config.hidden_size]);
        let hidden = Tensor::from_data(data, (&self.device, DType::F32));
        let layout = Layout::new(pass, &self.rotary);
        pools.reserve(ops, &self.config, pass);
        let read = self.torso.forward(ops, hidden, &layout, pools)?;
        Some(self.head.features(ops, read))
    }

    /// One option's logit, from the features of the answer's row and the option's.
    pub(crate) fn logit(&self, answer: &[f32], option: &[f32]) -> f32 {
        self.head.logit(answer, option)
    }
}
