//! The network: one definition for every device and precision.

mod embedding;
mod flight;
mod head;
mod pools;
mod records;
mod stack;
pub mod stepwise;
mod synthetic;
mod tower;
mod walk;

use burn::tensor::{DType, Device, Tensor, TensorData};
use decider_core::plan::Pass;
use decider_kernels::Format;

pub(crate) use embedding::{Embedding, Part as EmbeddingRows};
pub(crate) use flight::Flight;
use head::Head;
pub(crate) use pools::Pools;
pub(crate) use records::Records;
use stack::Stack;
pub(crate) use synthetic::{Noise, Synthetic};
pub(crate) use tower::Tower;
pub(crate) use walk::Pace;

use crate::torso::{Entry, TorsoConfig};
pub(crate) use crate::weights::Weights;
use crate::{Error, ModelConfig};

/// A decider's weights on one device. It never changes; what passes share is kept apart from it.
#[derive(Debug)]
pub struct Model {
    config: ModelConfig,
    torso: TorsoConfig,
    device: Device,
    embedding: Embedding,
    per_layer_embedding: Option<Embedding>,
    entry: Option<Box<dyn Entry>>,
    stack: Stack,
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
        weights: &mut dyn Weights,
    ) -> Result<Self, Error> {
        let torso = config.torso();
        let stack = Stack::new(&*torso, 0..torso.layers(), weights)?;
        Ok(Self {
            config: config.clone(),
            device: weights.device().clone(),
            embedding,
            per_layer_embedding,
            entry: torso.entry(weights)?,
            stack: stack.ending_with(torso.final_norm(weights)?),
            head: Head::new(config, weights)?,
            torso,
        })
    }

    /// A model of `config`'s sizes with seeded random weights, for measurements and checks.
    pub fn synthetic(config: &ModelConfig, format: Format, device: &Device) -> Result<Self, Error> {
        config.check().map_err(Error::InvalidModel)?;
        let mut weights = Synthetic::new(format, device);
        let mut table = |width| weights.embedding(config.vocab_size, width);
        let embedding = table(config.hidden_size);
        let per_layer = config.torso().per_layer_width().map(table);
        Self::new(config, embedding, per_layer, &mut weights)
    }

    /// The model's sizes.
    pub fn config(&self) -> &ModelConfig {
        &self.config
    }

    pub(crate) fn torso(&self) -> &TorsoConfig {
        &self.torso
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
