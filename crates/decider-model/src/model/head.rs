//! The heads, which turn final states into one logit for each option.

use burn::module::Module;
use burn::tensor::Tensor;
use decider_core::Dialect;
use decider_core::limits::MAX_OPTIONS;
use decider_kernels::{LayerNorm, Matrix, Ops};
use half::bf16;

use super::Weights;
use super::sentence_head::SentenceHead;
use crate::{Error, ModelConfig};

/// PyTorch's default epsilon, which the reference's head keeps.
const LAYER_NORM_EPS: f32 = 1e-5;

/// The device computes *features* for each row that is read. The host combines them into logits,
/// because the rows of one question may come from different passes.
#[derive(Debug)]
pub(super) enum Head {
    Pointer(Box<PointerHead>),
    /// Version 2's readout. An option's logit is the answer's row times the row of `weight`,
    /// `[codes, hidden]`, that belongs to the option's code.
    Codes {
        weight: Vec<f32>,
        softcap: f32,
    },
    Sentences(SentenceHead),
}

/// Version 1's head: the answer's row is projected to a query, and each option's row to a key.
#[derive(Module, Debug)]
pub(super) struct PointerHead {
    norm: LayerNorm,
    /// The query and key projections, stacked: `[2 · pointer_dim, hidden]`.
    qk: Matrix,
    bias: Vec<f32>,
}

impl Head {
    pub fn new(config: &ModelConfig, weights: &mut dyn Weights) -> Result<Self, Error> {
        let (hidden, features) = (config.hidden_size, 2 * config.pointer_dim);
        if let Dialect::Codes { final_logit_softcapping: softcap, .. } = config.dialect {
            let weight = weights.floats("readout.weight", &[MAX_OPTIONS, hidden])?;
            return Ok(Self::Codes { weight, softcap });
        }
        if config.dialect == Dialect::Sentences {
            return SentenceHead::new(hidden, weights).map(Self::Sentences);
        }
        Ok(Self::Pointer(Box::new(PointerHead {
            norm: weights.layer_norm("head.norm", hidden, LAYER_NORM_EPS)?,
            qk: weights.matrix("head.qk.weight", [features, hidden])?,
            bias: weights.floats("head.qk.bias", &[features])?,
        })))
    }

    /// The features of the rows that are read: `[reads, hidden]` to `[reads, features]`.
    pub fn features(&self, ops: &dyn Ops, read: Tensor<2>) -> Tensor<2> {
        match self {
            Self::Pointer(head) => ops.linear(ops.layer_norm(read, &head.norm), &head.qk),
            Self::Codes { .. } | Self::Sentences(_) => read,
        }
    }

    /// The logit of option `number`, from the features of the answer's row and of its own.
    pub fn logit(&self, answer: &[f32], number: usize, option: &[f32]) -> f32 {
        match self {
            // q(answer) · k(option) / √pointer_dim
            Self::Pointer(head) => {
                let (bias, dim) = (&head.bias, head.bias.len() / 2);
                let term = |i: usize| {
                    f64::from(answer[i] + bias[i]) * f64::from(option[dim + i] + bias[dim + i])
                };
                ((0..dim).map(term).sum::<f64>() / (dim as f64).sqrt()) as f32
            }
            // A sentence head works on the means of whole texts, so this arm is never reached.
            Self::Sentences(_) => f32::NAN,
            // The specification takes this product in bfloat16.
            Self::Codes { weight, softcap } => {
                let round = |value: f32| bf16::from_f32(value).to_f32();
                let terms = answer.iter().zip(&weight[number * answer.len()..]);
                let sum: f64 = terms.map(|(&h, &w)| f64::from(round(h)) * f64::from(w)).sum();
                // An overflow becomes NaN, because the soft cap's tanh would make it look
                // plausible.
                if sum.is_finite() {
                    softcap * (round(sum as f32) / softcap).tanh()
                } else {
                    f32::NAN
                }
            }
        }
    }
}
