//! The size of a conversion, before anything large is read.

use decider_kernels::Format;
use decider_model::ModelConfig;
use decider_model::tuning::Shape;

use crate::checkpoint::Description;
use crate::recipe::{self, Kind, Recipe};
use crate::{ConvertError, Repository, base_config, calibrate, head};

/// Sizes that follow from a model's configuration. The tokenizer is not counted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Estimate {
    /// Weights that are read from the base model.
    pub weights: u64,
    /// Bytes of the converted records.
    pub bytes: u64,
    /// The embedding table's share of `bytes`.
    pub embedding_bytes: u64,
    /// The share of `bytes` in Gemma's per-layer table, which stays on disk.
    pub row_bytes: u64,
    /// The vision tower's share of `bytes`.
    pub vision_bytes: u64,
    /// The name of the torso's family, as messages give it.
    #[serde(skip)]
    pub family: &'static str,
    /// Whether GPTQ calibration of `q4` is implemented for this model.
    pub calibrates: bool,
    /// The most that GPTQ calibration adds to `bytes`, by keeping some tensors in 8 bits.
    pub calibration_bytes: u64,
    /// The sizes of the matrix product that a GPU's kernels are tuned on.
    #[serde(skip)]
    pub shape: Shape,
}

/// What converting the checkpoint in `checkpoint` would take, from configuration files alone.
pub async fn estimate(
    checkpoint: &impl Repository,
    base: &impl Repository,
    format: Format,
    vision: bool,
) -> Result<Estimate, ConvertError> {
    let config = base_config::read(base, &Description::read(checkpoint).await?, vision).await?;
    Ok(Estimate::of(&config, format))
}

impl Estimate {
    /// The bytes that are in memory while the model answers about text.
    pub fn resident_bytes(&self) -> u64 {
        self.bytes - self.row_bytes - self.vision_bytes
    }

    pub(crate) fn of(config: &ModelConfig, format: Format) -> Self {
        let bytes = |recipe: Recipe| match (&recipe.kind, recipe.matrix_shape()) {
            (Kind::Floats { .. }, _) => 4 * recipe.values(),
            (_, [rows, columns]) => rows as u64 * recipe.format(format).bytes(columns) as u64,
        };
        Self {
            weights: recipe::all(config).map(|recipe| recipe.values()).sum(),
            bytes: recipe::all(config).map(bytes).sum::<u64>() + 4 * head::values(config) as u64,
            embedding_bytes: bytes(recipe::embedding(config)),
            row_bytes: recipe::per_layer_embedding(config).map_or(0, bytes),
            vision_bytes: recipe::tower(config).into_iter().map(bytes).sum(),
            family: config.torso().name(),
            calibrates: recipe::calibrates(config),
            calibration_bytes: calibrate::budget(recipe::weights(config)) as u64,
            shape: Shape::of(config, format),
        }
    }
}
