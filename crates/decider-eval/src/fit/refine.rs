//! Learning from a handful of a user's corrections.
//!
//! Corrections are all mistakes of the model. Cross-validation on them would conclude that the model
//! is always wrong, and a plain fit would move every answer their way. So nothing is held out, the
//! model's own logits keep their weight, and *anchors* hold the answers to other texts in place.

use decider_core::fit::{Correction, Fit, Marks, OptionWeights};
use decider_core::{Json, Question, RequestError, softmax};

use super::Observation;
use super::descent::{Descent, Problem};
use super::standard::Standard;
use super::validation::Folds;
use crate::QuestionFile;

/// The penalty on the weights, and an anchor's weight beside a correction's. With ten simulated
/// corrections of `mini`, results hardly differ between half and twice these values.
const PENALTY: f32 = 0.125;
const ANCHOR_WEIGHT: f32 = 0.1;
const MAX_ANCHORS: usize = 1_000;

/// How to learn from corrections of yes/no answers.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Refinement {
    /// Varied states whose answers should stay as they are. A few dozen will do.
    pub anchors: Vec<Json>,
    /// The fit that gave the wrong answers, if one did. The result includes its correction.
    pub from: Option<Fit>,
    /// The probability from which an answer counts as yes. The default is 0.5.
    pub threshold: f64,
    /// How far a correction reaches, from 0.01 to 100. The default is 1.
    pub strength: f64,
}

impl Refinement {
    /// The defaults, with these anchors.
    pub fn new(anchors: impl IntoIterator<Item = impl Into<Json>>) -> Self {
        let anchors = anchors.into_iter().map(Into::into).collect();
        Self { anchors, from: None, threshold: 0.5, strength: 1.0 }
    }

    pub(super) fn check(&self, file: &QuestionFile) -> Result<(), RequestError> {
        let reason = if !file.questions.values().all(|own| matches!(own, Question::Noul { .. })) {
            "only yes/no questions can be refined".to_owned()
        } else if !(1..=MAX_ANCHORS).contains(&self.anchors.len()) {
            format!("it takes 1 to {MAX_ANCHORS} anchors, and there are {}", self.anchors.len())
        } else if !(self.threshold > 0.0 && self.threshold < 1.0) {
            format!("the threshold must lie between 0 and 1, and is {}", self.threshold)
        } else if !(0.01..=100.0).contains(&self.strength) {
            format!("the strength must be from 0.01 to 100, and is {}", self.strength)
        } else {
            return Ok(());
        };
        Err(RequestError::Invalid { path: vec!["refine".to_owned()], reason })
    }

    /// The correction of one question. Those of `rows` that have no target are the anchors.
    pub(super) async fn learn<Pause: Future<Output = ()>>(
        &self,
        (name, question): (&str, &Question),
        rows: &mut [Observation],
        pause: &mut impl FnMut(f64) -> Pause,
    ) -> Correction {
        let earlier = self.from.as_ref().and_then(|fit| fit.find(name, question)).map(|own| own.1);
        let names = question.options();
        let (mut starts, mut counts) = (Vec::new(), Vec::new());
        for row in rows.iter_mut() {
            let corrected = earlier.and_then(|earlier| earlier.apply(&row.reading));
            let mut logits = corrected.unwrap_or_else(|| row.reading.logits.clone());
            // Learning sees the threshold as even odds, so it moves a correction across that.
            logits[1] -= (self.threshold / (1.0 - self.threshold)).ln() as f32;
            let is_anchor = row.target.is_empty();
            if is_anchor {
                row.target = softmax(&logits, 1.0);
            }
            counts.push(self.strength as f32 * if is_anchor { ANCHOR_WEIGHT } else { 1.0 });
            starts.push(logits);
        }

        let standard = Standard::of(rows, &Folds::deal(rows));
        let problem = Problem::new(
            rows.iter().flat_map(|row| standard.apply(row)).collect(),
            rows.len(),
            (0..2).flat_map(|option| starts.iter().map(move |own| own[option])).collect(),
            (0..2)
                .flat_map(|option| rows.iter().map(move |row| row.target[option] as f32))
                .collect(),
        );
        let problem = problem.without_gain();
        let mut descent = Descent::new(&problem, &counts, PENALTY, problem.origin());
        while !descent.is_done() {
            descent.step();
            pause(0.5).await;
        }
        let (_, mut options) =
            standard.weights(&problem, &descent.into_parameters(), 1.0, &names, &[0, 1]);
        for (own, before) in options.iter_mut().zip(earlier.iter().flat_map(|own| &own.options)) {
            add(own, before);
        }
        Correction {
            rows: rows.len(),
            distilled: false,
            labels: Marks::default(),
            scale: earlier.map_or(1.0, |earlier| earlier.scale),
            untaught_shift: 0.0,
            options,
        }
    }
}

/// Adds `term` to `sum`, and rounds the weights to bytes again.
fn add(sum: &mut OptionWeights, term: &OptionWeights) {
    let at = |own: &OptionWeights, index: usize| {
        own.weights.get(index).map_or(0.0, |level| own.step * f32::from(level.cast_signed()))
    };
    let weights: Vec<_> = (0..sum.weights.len()).map(|i| at(sum, i) + at(term, i)).collect();
    sum.bias += term.bias;
    sum.step = weights.iter().fold(1e-12, |top, weight| weight.abs().max(top)) / 127.0;
    sum.weights =
        weights.iter().map(|weight| ((weight / sum.step).round() as i8).cast_unsigned()).collect();
}
