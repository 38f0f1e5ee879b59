//! The network: one definition for every device and precision.

mod embedding;
mod flight;
mod head;
mod pools;
mod readings;
mod records;
mod sentence_head;
mod stack;
pub mod stepwise;
mod synthetic;
mod tower;
mod walk;

use burn::tensor::{DType, Device, Tensor, TensorData};
use decider_core::fit::Reading;
use decider_core::plan::{Pass, TYPE_SHIFT};
use decider_kernels::Format;

pub(crate) use embedding::{Embedding, Part as EmbeddingRows};
pub(crate) use flight::Flight;
use head::Head;
pub(crate) use pools::Pools;
pub(crate) use readings::{OptionMemory, Readings, feature_count};
pub(crate) use records::Records;
use stack::Stack;
pub(crate) use synthetic::{Noise, Synthetic};
pub(crate) use tower::Tower;
pub(crate) use walk::Pace;

use crate::torso::{Entry, TorsoConfig};
use crate::vision::{Appearance, appearances};
pub(crate) use crate::weights::Weights;
use crate::{Error, ModelConfig};

/// A decider's weights on one device. They never change: keys and recurrent states are kept in the
/// runner's pools.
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
        let mut ids: Vec<_> = token_ids(pass).collect();
        // A picture's tokens take the padding token's rows in the per-layer table. Their rows from
        // the main table are overwritten later by the tower's output.
        if let Some(own) = self.config.vision.and_then(|tower| tower.gemma4) {
            for Appearance { tokens, row, .. } in appearances(pass) {
                ids[row..][..tokens.len()].fill(own.pad_token_id);
            }
        }
        let per_layer = self.per_layer_embedding.as_ref().map(|table| table.rows(&ids));
        let mut tokens = self.embedding.rows(&ids)?;
        if let Some(entry) = &self.entry {
            entry.add_on_host(pass, &mut tokens);
        }
        Ok(Embedded { tokens, per_layer: per_layer.transpose()? })
    }

    /// The logits and the hidden states of each question of `readings` that is answered.
    pub(crate) fn finish(&self, readings: &Readings) -> Vec<Option<Reading>> {
        readings.finish(&self.head)
    }
}

/// The row of the embedding tables for each token of `pass`.
fn token_ids(pass: &Pass) -> impl Iterator<Item = u32> {
    pass.tokens.iter().map(|token| token % (1 << TYPE_SHIFT))
}

/// Uploads `values` as a matrix with `rows` rows. On a GPU, call this before the operations of a
/// batch: an upload does not wait for them, and could be given a buffer that one of them still
/// reads.
fn matrix(values: Vec<f32>, rows: usize, device: &Device) -> Tensor<2> {
    let shape = [rows, values.len() / rows];
    Tensor::from_data(TensorData::new(values, shape), (device, DType::F32))
}
