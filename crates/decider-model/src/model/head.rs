//! The pointer head: the answer's row asks, each option's row is a key.

use burn::module::Module;
use burn::tensor::Tensor;
use decider_kernels::{LayerNorm, Matrix, Ops};

use super::Weights;
use crate::{Error, ModelConfig};

/// PyTorch's default.
const LAYER_NORM_EPS: f32 = 1e-5;

#[derive(Module, Debug)]
pub(super) struct PointerHead {
    norm: LayerNorm,
    /// `[2 · pointer_dim, hidden]`: `q`, then `k`.
    qk: Matrix,
    /// On the host, where rows from different passes meet.
    bias: Vec<f32>,
}

impl PointerHead {
    pub fn new(config: &ModelConfig, weights: &mut impl Weights) -> Result<Self, Error> {
        let (hidden, features) = (config.hidden_size, 2 * config.pointer_dim);
        Ok(Self {
            norm: LayerNorm {
                weight: weights.parameter("head.norm.weight", [hidden])?,
                bias: weights.parameter("head.norm.bias", [hidden])?,
                eps: LAYER_NORM_EPS,
            },
            qk: weights.matrix("head.qk.weight", [features, hidden])?,
            bias: weights.floats("head.qk.bias", &[features])?,
        })
    }

    /// `[reads, hidden]` to `[reads, 2 · pointer_dim]`, without the bias.
    pub fn features(&self, ops: &dyn Ops, read: Tensor<2>) -> Tensor<2> {
        ops.linear(ops.layer_norm(read, &self.norm), &self.qk)
    }

    /// `q(answer) · k(option) / √pointer_dim`.
    pub fn logit(&self, answer: &[f32], option: &[f32]) -> f32 {
        let dim = self.bias.len() / 2;
        let term = |i: usize| {
            f64::from(answer[i] + self.bias[i]) * f64::from(option[dim + i] + self.bias[dim + i])
        };
        ((0..dim).map(term).sum::<f64>() / (dim as f64).sqrt()) as f32
    }
}
