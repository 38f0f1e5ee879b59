//! The size of a conversion, before anything large is read.

use decider_kernels::Format;
use decider_model::ModelConfig;

use crate::checkpoint::open_config;
use crate::recipe::{self, Kind};
use crate::repository::require;
use crate::{ConvertError, Repository, base_config, calibrate};

/// Sizes that follow from a model's configuration. The tokenizer is not counted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// Weights that are read from the base model.
    pub weights: u64,
    /// Bytes of the converted records.
    pub bytes: u64,
    /// The embedding table's share of those bytes.
    pub embedding_bytes: u64,
    /// The most that calibration adds to them.
    pub calibration_bytes: u64,
}

/// What converting the checkpoint in `checkpoint` would take, from configuration files alone.
pub async fn estimate(
    checkpoint: &impl Repository,
    base: &impl Repository,
    format: Format,
) -> Result<Estimate, ConvertError> {
    let pointer_dim = open_config(checkpoint).await?.1.pointer_dim;
    let config = base_config::parse(&require(base, base_config::FILE).await?, pointer_dim)?;
    Ok(Estimate::of(&config, format))
}

impl Estimate {
    fn of(config: &ModelConfig, format: Format) -> Self {
        let bytes = |recipe: &recipe::Recipe| match recipe.kind {
            Kind::Floats { .. } => 4 * recipe.values(),
            _ => recipe.matrix_shape()[0] as u64 * format.bytes(recipe.matrix_shape()[1]) as u64,
        };
        let (table, torso) = (recipe::embedding(config), recipe::torso(config));
        let head = 8 * (config.pointer_dim * (config.hidden_size + 1) + config.hidden_size) as u64;
        let weights = recipe::weights(config);
        Self {
            weights,
            calibration_bytes: calibrate::budget(weights) as u64,
            bytes: bytes(&table) + torso.iter().map(bytes).sum::<u64>() + head,
            embedding_bytes: bytes(&table),
        }
    }
}
