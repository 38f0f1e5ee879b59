//! A sentence encoder's head, which works on the means of texts. It is small, and runs on the host.
//!
//! `scripts/starter/mini/network.py` is its reference, and the constants here are those of training.

use decider_core::OptionRole;
use decider_simd::math::{Activation, activate, dot, sigmoid, softmax, sum_of_squares};

use super::Weights;
use crate::Error;

/// How many scalars follow the query in the head's output. For a yes/no question, `verdict` is a
/// bias and `echo` weights the question's similarity to the state. `sharpness` weights an option's
/// similarity to the state. For a score, `degree` is the predicted position on the scale and
/// `precision` its weight. `evidence` is the window's weight among windows.
const SCALARS: usize = 6;

#[derive(Debug)]
pub(crate) struct SentenceHead {
    /// Projects a window's mean and a question's mean, concatenated, to `hidden` values.
    dense: Affine,
    /// Projects those to a query of `hidden` values, followed by the scalars.
    out: Affine,
    /// Predicts from a level's mean whether the level is a bare rank, such as "3", with no meaning
    /// of its own.
    ordinal: Affine,
    /// Predicts from a question's mean whether it asks for the absence of something.
    negation: Affine,
}

impl SentenceHead {
    /// Each module's name, and the shape of its weight.
    pub fn modules(hidden: usize) -> [(&'static str, [usize; 2]); 4] {
        [
            ("dense", [hidden, 2 * hidden]),
            ("out", [hidden + SCALARS, hidden]),
            ("ordinal", [1, hidden]),
            ("negation", [1, hidden]),
        ]
    }

    pub fn new(hidden: usize, weights: &mut dyn Weights) -> Result<Self, Error> {
        let [dense, out, ordinal, negation] = Self::modules(hidden).map(|(name, shape)| {
            Ok::<_, Error>(Affine {
                weight: weights.floats(&format!("head.{name}.weight"), &shape)?,
                bias: weights.floats(&format!("head.{name}.bias"), &shape[..1])?,
            })
        });
        Ok(Self { dense: dense?, out: out?, ordinal: ordinal?, negation: negation? })
    }

    /// One question's logits. `windows` has the mean of each window of the state, and of the
    /// question as read after it. The windows' logits are averaged with a softmax of their
    /// `evidence`, so that one abusive sentence decides for a long and otherwise civil text.
    pub fn logits(&self, windows: &[[&[f32]; 2]], options: &[(&[f32], OptionRole)]) -> Vec<f32> {
        let each = windows.iter().map(|&[state, question]| self.read(state, question, options));
        let (logits, mut weights): (Vec<_>, Vec<_>) = each.unzip();
        softmax(&mut weights);
        let count = logits.first().map_or(0, Vec::len);
        let weighted =
            |index: usize| logits.iter().zip(&weights).map(|(own, w)| own[index] * w).sum();
        (0..count).map(weighted).collect()
    }

    /// The logits from one window, and the window's weight before the softmax.
    fn read(
        &self,
        state: &[f32],
        question: &[f32],
        options: &[(&[f32], OptionRole)],
    ) -> (Vec<f32>, f32) {
        let mut inner = self.dense.apply(&[state, question].concat());
        activate(&mut inner, Activation::Gelu);
        let query = self.out.apply(&inner);
        let (query, &[verdict, echo, sharpness, degree, precision, evidence]) =
            query.split_last_chunk::<SCALARS>().expect("the head's shapes were checked");
        let cosine = |option: &[f32]| dot(option, state) / (norm(option) * norm(state));
        let by_query = |mean: &[f32]| 4.0 * dot(mean, query) / norm(mean);
        let by_text =
            |option: &[f32]| 20.0 * softplus(sharpness + 0.5) * cosine(option) + by_query(option);
        let logits = match *options {
            // A yes/no question's only option is the question itself, read without the state. Its
            // similarity to the state says whether both are about the same thing.
            [(alone, OptionRole::Echo)] => {
                let likeness = 5.0 * (echo + 1.0) * (cosine(alone) - 0.2);
                let found = verdict + likeness + by_query(alone) + by_query(state);
                // "Is this civil?" looks for the same thing as "Is this rude?", with the opposite
                // sign.
                return (vec![0.0, -self.negation.apply(question)[0].tanh() * found], found);
            }
            [(_, OptionRole::Level(_)), ..] => {
                // `share` blends two logits: by a level's position on the scale, and by its text.
                // It is near 1 for levels such as "1" to "5", whose text means nothing.
                let ordinals = options.iter().map(|(level, _)| self.ordinal.apply(level)[0]);
                let share = sigmoid(ordinals.sum::<f32>() / options.len() as f32);
                let logit = |&(level, role): &(&[f32], _)| {
                    let number = if let OptionRole::Level(number) = role { number } else { 0 };
                    let place = number as f32 / (options.len() - 1).max(1) as f32;
                    let by_place = -20.0 * softplus(precision) * (place - sigmoid(degree)).powi(2);
                    (1.0 - share) * by_text(level) + share * by_place
                };
                options.iter().map(logit).collect()
            }
            _ => options.iter().map(|(option, _)| by_text(option)).collect(),
        };
        (logits, evidence)
    }
}

/// `weight · x + bias`.
#[derive(Debug)]
struct Affine {
    weight: Vec<f32>,
    bias: Vec<f32>,
}

impl Affine {
    fn apply(&self, x: &[f32]) -> Vec<f32> {
        self.weight
            .chunks_exact(x.len())
            .zip(&self.bias)
            .map(|(row, bias)| dot(row, x) + bias)
            .collect()
    }
}

/// The Euclidean norm of `x`, kept above zero as in PyTorch's `normalize`.
fn norm(x: &[f32]) -> f32 {
    sum_of_squares(x).sqrt().max(1e-12)
}

fn softplus(x: f32) -> f32 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}
