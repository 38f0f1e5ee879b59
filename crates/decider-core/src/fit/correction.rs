//! One question's correction: a linear layer on hidden states, added to the model's own logits.

use serde::{Deserialize, Serialize};

use super::Marks;
use crate::{Question, stored};

/// The model's logits and hidden states for one question about one state: a correction's input.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Reading {
    /// One logit for each option, in the order of the prompt.
    pub logits: Vec<f32>,
    /// One or two hidden states, the more informative one first. Each has an L2 norm of one.
    pub features: Vec<Vec<f32>>,
}

impl Reading {
    /// A reading with its `features` scaled to an L2 norm of one.
    pub fn new(logits: Vec<f32>, mut features: Vec<Vec<f32>>) -> Self {
        for state in &mut features {
            let length = state.iter().map(|x| x * x).sum::<f32>().sqrt().max(1e-12);
            state.iter_mut().for_each(|x| *x /= length);
        }
        Self { logits, features }
    }

    /// The same reading, with its logits divided by `temperature`.
    #[must_use]
    pub fn at_temperature(mut self, temperature: f64) -> Self {
        self.logits.iter_mut().for_each(|logit| *logit /= temperature as f32);
        self
    }
}

/// An option's new logit is `scale · logit + step · (weights · features) + bias`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Correction {
    /// How many different states the correction learned from.
    pub rows: usize,
    /// Whether some of its labels were another model's answers.
    pub distilled: bool,
    /// A [sample](Marks::sample) of its labelled rows, to tell whether a file still has the same
    /// labels.
    pub labels: Marks,
    /// How much the model's own logits, after their temperature, still count.
    pub scale: f32,
    /// Added to the logit of each option that was no row's label. It is at most zero.
    pub untaught_shift: f32,
    /// Each option's weights, in the order of the prompt.
    pub options: Vec<OptionWeights>,
}

/// One option's part of a [`Correction`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OptionWeights {
    /// The option's name, as [`Question::options`] gives it.
    pub name: String,
    /// Added to the option's logit.
    pub bias: f32,
    /// The quantization step: a weight is its byte times this.
    pub step: f32,
    /// A signed byte for each feature. Empty for an option that was no row's label.
    #[serde(with = "stored::base64_bytes")]
    pub weights: Vec<u8>,
}

impl Correction {
    /// The place of `option` in the prompt.
    pub fn position(&self, option: &str) -> Option<usize> {
        self.options.iter().position(|own| own.name == option)
    }

    /// The corrected logits, in the order of the prompt. `reading` must be
    /// [at its temperature](Reading::at_temperature). `None` if it has other sizes than the correction.
    pub fn apply(&self, reading: &Reading) -> Option<Vec<f32>> {
        let features = reading.features.concat();
        if reading.logits.len() != self.options.len() || !self.takes(features.len()) {
            return None;
        }
        let corrected = |(option, own): (&OptionWeights, &f32)| {
            let learned = option.step * dot(&option.weights, &features) + option.bias;
            (!option.weights.is_empty()).then_some(self.scale * own + learned)
        };
        let corrected: Vec<_> = self.options.iter().zip(&reading.logits).map(corrected).collect();
        Some(share_with_untaught(&reading.logits, &corrected, self.untaught_shift))
    }

    pub(super) fn takes(&self, features: usize) -> bool {
        self.options.iter().all(|option| [0, features].contains(&option.weights.len()))
    }

    pub(super) fn check(&self, question: &Question) -> Result<(), &'static str> {
        let numbers = self.options.iter().flat_map(|option| [option.bias, option.step]);
        if !self.options.iter().map(|option| &option.name).eq(&question.options()) {
            Err("its options are not those of the question")
        } else if self.options.iter().all(|option| option.weights.is_empty()) {
            Err("it has no weights")
        } else if !numbers.chain([self.scale, self.untaught_shift]).all(|x| x.abs() <= 1e9) {
            Err("a number is out of range")
        } else {
            Ok(())
        }
    }
}

/// Logits for all options, when only some have `corrected` ones.
///
/// Rows that never have an option would teach a plain classifier never to give it. So those options
/// keep the model's `own` logits plus `shift`, and the corrected options divide among themselves the
/// probability that the model gave to all of them.
pub fn share_with_untaught(own: &[f32], corrected: &[Option<f32>], shift: f32) -> Vec<f32> {
    let pairs = || own.iter().zip(corrected);
    let taught = || pairs().filter_map(|(&own, &corrected)| Some((own, corrected?)));
    let offset =
        log_sum_exp(taught().map(|pair| pair.0)) - log_sum_exp(taught().map(|pair| pair.1));
    pairs().map(|(own, corrected)| corrected.map_or(own + shift, |logit| logit + offset)).collect()
}

fn log_sum_exp(values: impl Iterator<Item = f32> + Clone) -> f32 {
    let top = values.clone().fold(f32::NEG_INFINITY, f32::max);
    top + values.map(|value| (value - top).exp()).sum::<f32>().ln()
}

/// Sixteen separate sums vectorize, and add up in the same order on every processor.
fn dot(weights: &[u8], features: &[f32]) -> f32 {
    let mut sums = [0.0; 16];
    for (weights, features) in weights.chunks(16).zip(features.chunks(16)) {
        for ((sum, weight), feature) in sums.iter_mut().zip(weights).zip(features) {
            *sum += f32::from(weight.cast_signed()) * feature;
        }
    }
    sums.iter().sum()
}
