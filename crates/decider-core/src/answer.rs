//! From a question's logits to its typed answer.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::prompt::render;
use crate::{Answer, Json, Question, QuestionKind};

/// A checkpoint's temperature calibration: the constants that make its probabilities match how
/// often it is right.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    /// Divides the logits of question types that have no temperature of their own.
    pub temperature: f64,
    /// Temperatures by question type.
    pub temperature_by_kind: BTreeMap<QuestionKind, f64>,
    /// The share of a score's mass that training moved to the neighbouring levels.
    pub ordinal_smoothing: f64,
}

impl Calibration {
    /// Says which constant, if any, is out of range.
    pub fn check(&self) -> Result<(), String> {
        let mut temperatures = self.temperature_by_kind.values().chain([&self.temperature]);
        if let Some(bad) =
            temperatures.find(|&&temperature| !(temperature > 0.0 && temperature.is_finite()))
        {
            return Err(format!("a temperature is {bad}; it must be above 0"));
        }
        if !(0.0..=1.0).contains(&self.ordinal_smoothing) {
            return Err(format!(
                "ordinal_smoothing is {}; it must be from 0 to 1",
                self.ordinal_smoothing
            ));
        }
        Ok(())
    }

    /// What the logits of `question` are divided by.
    pub fn temperature_of(&self, question: &Question) -> f64 {
        self.temperature_by_kind.get(&question.kind()).unwrap_or(&self.temperature).max(1e-6)
    }

    /// The answer to `question`, given one finite logit per option in prompt order.
    pub fn answer(&self, question: &Question, logits: &[f32]) -> Answer {
        let p = softmax(logits, self.temperature_of(question));
        let keyed =
            |keys: Vec<String>| keys.into_iter().zip(p.iter().copied().map(round)).collect();
        match question {
            Question::Noul { .. } => Answer::Noul { noul: round(p[1]) },
            Question::Choice { criteria, .. } => {
                let names: Vec<String> = criteria.keys().cloned().collect();
                let best = most_probable(&p);
                Answer::Choice {
                    choice: names[best].clone(),
                    probabilities: keyed(names),
                    confidence: round(choice_confidence(p[best], p.len())),
                }
            }
            Question::Score { criteria, .. } => {
                let legend: IndexMap<_, _> = criteria
                    .iter()
                    .enumerate()
                    .map(|(i, level)| (i.to_string(), meaning(level)))
                    .collect();
                let mean = expectation(&p, |level| level);
                let deviation = expectation(&p, |level| (level - mean).powi(2)).sqrt();
                Answer::Score {
                    score: round(mean),
                    probabilities: keyed(legend.keys().cloned().collect()),
                    legend,
                    confidence: round(self.score_confidence(deviation, p.len())),
                }
            }
        }
    }

    /// 0 for the widest possible standard deviation, and 1 for the least that smoothing allows.
    fn score_confidence(&self, deviation: f64, levels: usize) -> f64 {
        let widest = (levels - 1) as f64 / 2.0;
        let least = self.ordinal_smoothing.max(0.0).sqrt();
        if widest <= least {
            return f64::from(deviation <= least);
        }
        ((widest - deviation) / (widest - least)).clamp(0.0, 1.0)
    }
}

/// The index of the largest of `probabilities`. The first of equals wins.
pub fn most_probable(probabilities: &[f64]) -> usize {
    (0..probabilities.len())
        .fold(0, |best, at| if probabilities[at] > probabilities[best] { at } else { best })
}

/// The top probability, rescaled so that chance is 0 for any number of options.
fn choice_confidence(top: f64, options: usize) -> f64 {
    if options == 1 {
        return 1.0;
    }
    let options = options as f64;
    ((options * top - 1.0) / (options - 1.0)).clamp(0.0, 1.0)
}

fn meaning(level: &Json) -> Json {
    match level {
        Json::Null | Json::String(_) => render::content(level, usize::MAX).into_owned().into(),
        structured => structured.clone(),
    }
}

/// The probabilities of `logits` at this `temperature`.
pub fn softmax(logits: &[f32], temperature: f64) -> Vec<f64> {
    let top = f64::from(logits.iter().copied().fold(f32::NEG_INFINITY, f32::max));
    let weights: Vec<f64> =
        logits.iter().map(|&x| ((f64::from(x) - top) / temperature).exp()).collect();
    let total: f64 = weights.iter().sum();
    weights.into_iter().map(|weight| weight / total).collect()
}

fn expectation(p: &[f64], of_level: impl Fn(f64) -> f64) -> f64 {
    p.iter().enumerate().map(|(level, p)| p * of_level(level as f64)).sum()
}

/// Python's `round(x, 4)`, which rounds the exact decimal value; scaling by 10⁴ first would not.
fn round(value: f64) -> f64 {
    format!("{value:.4}").parse().unwrap_or(value)
}
