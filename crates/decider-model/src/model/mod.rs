//! The network: one definition for every device and precision.

mod embedding;
mod flight;
mod gemma;
mod head;
mod layer;
mod pools;
mod records;
pub mod stepwise;
mod synthetic;
mod torso;
mod tower;

use burn::module::Param;
use burn::tensor::{DType, Device, Tensor, TensorData};
use decider_core::plan::Pass;
use decider_kernels::{Format, LayerNorm, Matrix, RmsNorm, parameter};

pub(crate) use embedding::{Embedding, Part as EmbeddingRows};
pub(crate) use flight::Flight;
use head::Head;
pub(crate) use pools::Pools;
pub(crate) use records::Records;
pub(crate) use synthetic::{Noise, Synthetic};
use torso::Torso;
pub(crate) use tower::Tower;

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

    fn layer_norm(&mut self, module: &str, width: usize, eps: f32) -> Result<LayerNorm, Error> {
        let mut part = |name: &str| self.parameter(&format!("{module}.{name}"), [width]);
        Ok(LayerNorm { weight: part("weight")?, bias: part("bias")?, eps })
    }
}

/// A decider's weights on one device. It never changes; what passes share is kept apart from it.
#[derive(Debug)]
pub struct Model {
    config: ModelConfig,
    device: Device,
    embedding: Embedding,
    per_layer_embedding: Option<Embedding>,
    torso: Torso,
    head: Head,
}

/// A pass's rows of the embedding tables.
pub(crate) struct Embedded {
    pub tokens: Vec<f32>,
    per_layer: Option<Vec<f32>>,
}

impl Model {
    pub(crate) fn new(
        config: &ModelConfig,
        embedding: Embedding,
        per_layer_embedding: Option<Embedding>,
        weights: &mut impl Weights,
    ) -> Result<Self, Error> {
        Ok(Self {
            config: config.clone(),
            device: weights.device().clone(),
            embedding,
            per_layer_embedding,
            torso: Torso::new(config, weights)?,
            head: Head::new(config, weights)?,
        })
    }

    /// A model of `config`'s sizes with seeded random weights, for measurements and checks.
    pub fn synthetic(config: &ModelConfig, format: Format, device: &Device) -> Result<Self, Error> {
        config.check().map_err(Error::InvalidModel)?;
        let mut weights = Synthetic::new(format, device);
        let mut table = |width| weights.embedding(config.vocab_size, width);
        let embedding = table(config.hidden_size);
        let per_layer = Some(config.per_layer_width()).filter(|&width| width > 0).map(table);
        Self::new(config, embedding, per_layer, &mut weights)
    }

    /// The model's sizes.
    pub fn config(&self) -> &ModelConfig {
        &self.config
    }

    pub(crate) fn embed(&self, pass: &Pass) -> Result<Embedded, Error> {
        let per_layer = self.per_layer_embedding.as_ref().map(|table| table.rows(&pass.tokens));
        Ok(Embedded {
            tokens: self.embedding.rows(&pass.tokens)?,
            per_layer: per_layer.transpose()?,
        })
    }

    /// The logit of option `number`, from the features of the answer's row and of its own.
    pub(crate) fn logit(&self, answer: &[f32], number: usize, option: &[f32]) -> f32 {
        self.head.logit(answer, number, option)
    }
}

/// `values` as so many `rows`. On a GPU, call this before the operations of a batch: an upload does
/// not wait for them, and could be given a buffer that one of them still reads.
fn matrix(values: Vec<f32>, rows: usize, device: &Device) -> Tensor<2> {
    let shape = [rows, values.len() / rows];
    Tensor::from_data(TensorData::new(values, shape), (device, DType::F32))
}
