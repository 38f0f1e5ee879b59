//! The work that is timed: a model's MLP, which holds most of its arithmetic, on random weights.

use burn::tensor::{DType, Tensor, TensorData};
use decider_kernels::{Accelerator, Activation, BLOCK, Format, Matrix, Ops, RmsNorm};
use serde::{Deserialize, Serialize};

use crate::model::{Noise, Synthetic, Weights};
use crate::{Error, ModelConfig};

/// The token counts that are timed: a short question, and on a fast device also a longer pass.
const TOKENS: [usize; 2] = [86, 256];
/// With fewer weights than this in an MLP matrix, a model's time goes to issuing work, and no
/// variant can help.
const LEAST_WEIGHTS: usize = 1 << 18;
/// The weights in one MLP matrix of the 2B model. A wider MLP is timed on a part of its width,
/// which bounds a trial's memory.
const MOST_WEIGHTS: usize = 2048 * 6144;
/// The least `hidden` and `inner` of a batch that is shrunk for a slow device.
const LEAST_WIDTHS: [usize; 2] = [128, 64];
const MOST_REPEATS: usize = 64;

/// What the speed of a model's products depends on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shape {
    /// The width of the model.
    pub hidden: usize,
    /// The width of its MLP.
    pub inner: usize,
    /// How its weights are stored.
    pub quant: Format,
    /// Whether its products may use tiles of f16.
    pub f16: bool,
}

impl Shape {
    /// The shape of a model of `config` whose weights are stored as `quant`.
    pub fn of(config: &ModelConfig, quant: Format) -> Self {
        let f16 = quant != Format::F32 && config.torso().fits_f16();
        Self { hidden: config.hidden_size, inner: config.mlp_width(0), quant, f16 }
    }

    /// Whether the model is so small that no variant could make it faster.
    pub fn is_tiny(self) -> bool {
        self.hidden.saturating_mul(self.inner) < LEAST_WEIGHTS
    }
}

/// The sizes of one timed run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Batch {
    /// The MLP's `hidden` and `inner` widths.
    pub widths: [usize; 2],
    /// How many of the token counts in `TOKENS` are run.
    pub passes: usize,
    repeats: usize,
}

impl Batch {
    /// A batch of about `flops` operations. It narrows the model's MLP to do less, and repeats it
    /// to do more.
    pub fn of(shape: Shape, flops: f64) -> Self {
        let weights = (flops / (6 * TOKENS[0]) as f64) as usize;
        let within = |width: usize, least: usize, most: usize| {
            (width.max(least).min(most) / BLOCK).max(1) * BLOCK
        };
        let hidden = within(weights / LEAST_WIDTHS[1], LEAST_WIDTHS[0], shape.hidden);
        let inner = weights.min(MOST_WEIGHTS) / hidden / LEAST_WIDTHS[1] * LEAST_WIDTHS[1];
        let widths = [hidden, within(inner, LEAST_WIDTHS[1], shape.inner)];
        let both = Self { widths, passes: 2, repeats: 1 };
        let one = if both.flops() <= flops { both } else { Self { passes: 1, ..both } };
        Self { repeats: ((flops / one.flops()).round() as usize).clamp(1, MOST_REPEATS), ..one }
    }

    /// The batch's operations: for each token, a multiplication and an addition for every weight of
    /// three `hidden × inner` matrices.
    pub fn flops(self) -> f64 {
        let tokens = self.repeats * TOKENS[..self.passes].iter().sum::<usize>();
        6.0 * tokens as f64 * (self.widths[0] * self.widths[1]) as f64
    }
}

/// An MLP and its inputs, on a device.
pub(super) struct Products {
    pub widths: [usize; 2],
    gate_up: Matrix,
    down: Matrix,
    norm: RmsNorm,
    /// `[tokens, hidden]` for each of `TOKENS`, and then for one token.
    inputs: [Tensor<2>; 3],
}

impl Products {
    pub async fn new(on: &Accelerator, format: Format, widths: [usize; 2]) -> Result<Self, Error> {
        let ([hidden, inner], device) = (widths, on.device());
        let input = |tokens: usize| {
            let data =
                TensorData::new(Noise(1).floats(tokens * hidden, 0.0, 1.0), [tokens, hidden]);
            Tensor::from_data(data, (device, DType::F32))
        };
        let make = || {
            let weights: &mut dyn Weights = &mut Synthetic::new(format, device);
            Ok(Self {
                widths,
                gate_up: weights.matrix("gate_up", [2 * inner, hidden])?,
                down: weights.matrix("down", [hidden, inner])?,
                norm: weights.rms_norm("norm", hidden, 1e-6)?,
                inputs: [TOKENS[0], TOKENS[1], 1].map(input),
            })
        };
        on.complete(make).await?
    }

    /// Runs `batch` and waits for it.
    pub async fn run(&self, on: &Accelerator, batch: Batch) -> Result<(), Error> {
        let ops = on.clone().batched();
        let issue = || {
            for x in (0..batch.repeats).flat_map(|_| &self.inputs[..batch.passes]) {
                let inner = ops.glu(x.clone(), &self.gate_up, Activation::Silu);
                ops.add_projection(inner, &self.down, None, x.clone(), &self.norm);
            }
            // A GPU works in order, so reading one row waits for all of the above, as a pass does.
            Some(ops.rms_norm(self.inputs[2].clone(), &self.norm))
        };
        Ok(on.compute(issue).await.map(drop)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_grows_to_the_models_widths_and_then_repeats() {
        let shape = Shape::of(&ModelConfig::qwen3_5_2b(), Format::Q4);
        let sizes = |flops| {
            let Batch { widths, passes, repeats } = Batch::of(shape, flops);
            (widths, passes, repeats)
        };
        // The whole MLP takes 6 · 86 · 2048 · 6144 = 6.49e9 operations, and 25.8e9 with 256 more tokens.
        assert_eq!(sizes(0.0), ([128, 64], 1, 1));
        assert_eq!(sizes(6.5e9 / 4.0), ([2048, 1536], 1, 1));
        assert_eq!(sizes(13e9), ([2048, 6144], 1, 2));
        assert_eq!(sizes(78e9), ([2048, 6144], 2, 3));
        assert_eq!(sizes(f64::MAX), ([2048, 6144], 2, 64));
        assert_eq!(Batch::of(shape, 6.5e9).flops(), 6_492_782_592.0);
    }
}
