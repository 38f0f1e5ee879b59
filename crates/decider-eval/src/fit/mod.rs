//! Learning a [`Fit`] from examples.
//!
//! ```text
//! Example ──Course──▶ Request ··model··▶ Reading ──Course──▶ Fit, and a report on held-out rows
//! ```
//!
//! As elsewhere in this crate, the caller runs the model. `decider::Decider::fit` does all of it.

mod descent;
mod example;
mod question;
mod refine;
mod report;
mod standard;
mod validation;

use decider_core::fit::{Correction, Fit, FittedModel, Marks, Reading, state_key};
use decider_core::stored::StoredError;
use decider_core::{Request, RequestError};
use indexmap::IndexMap;

pub use example::{Example, Label};
pub use question::MIN_ROWS;
pub use refine::Refinement;
pub use report::{Figures, FitReport, LeftOut, MoreRows, QuestionFit, Verdict};

use crate::labels::Scale;
use crate::{Identity, QuestionFile};

/// The most labels of one fit, over all of its questions. Each keeps 3 to 16 kB of hidden states.
pub const MAX_LABELS: usize = 100_000;

/// One labelled answer, with the hidden states that it came from.
struct Observation {
    example: usize,
    /// Equal for copies of a state.
    key: u64,
    reading: Reading,
    /// The probability that each option should get. It is empty for a refinement's anchor.
    target: Vec<f64>,
    /// Whether that is another model's answer.
    is_soft: bool,
}

/// The index and the target of each question that an example has a label for.
type Targets = Vec<(usize, Vec<f64>)>;

/// Examples on their way to a fit.
pub struct Course<'a> {
    file: &'a QuestionFile,
    examples: Vec<Example>,
    /// For each example.
    targets: Vec<Targets>,
    /// For each question.
    observed: Vec<Vec<Observation>>,
    truncated_rows: usize,
    left_out: Vec<LeftOut>,
    refinement: Option<Refinement>,
}

/// A fit, and how well it does.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Fitted {
    /// The corrections. [`Fit::to_text`] gives their file.
    pub fit: Fit,
    /// What it did for each question.
    pub report: FitReport,
    /// For each example, the answers to its labelled questions.
    pub answers: Vec<IndexMap<String, HonestAnswer>>,
    /// By question, the examples with their labels.
    labels: IndexMap<String, Marks>,
}

impl Fitted {
    /// Whether the held-out answers to `question` describe `earlier` too, because that correction
    /// was learned from the same rows with the same labels, or very nearly.
    pub fn stands_for(&self, question: &str, earlier: &Correction) -> bool {
        let share = self.labels.get(question).map_or(0.0, |own| earlier.labels.share_in(own));
        !earlier.distilled && share >= 0.95
    }
}

/// An example's answer, as probabilities that were not learned from it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct HonestAnswer {
    /// The model's own.
    pub unfitted: Vec<f64>,
    /// From a correction that was learned without this example, if the rows allowed one.
    pub held_out: Option<Vec<f64>>,
}

impl<'a> Course<'a> {
    /// Reads every label, so that a bad one is found before the model runs.
    pub fn new(file: &'a QuestionFile, examples: Vec<Example>) -> Result<Self, RequestError> {
        let targets = Self::targets(file, &examples)?;
        let observed = file.questions.values().map(|_| Vec::new()).collect();
        let (left_out, refinement) = (Vec::new(), None);
        Ok(Self { file, examples, targets, observed, truncated_rows: 0, left_out, refinement })
    }

    /// Takes the examples for corrections of single answers. The anchors follow them as examples.
    pub fn refining(mut self, mut refinement: Refinement) -> Result<Self, RequestError> {
        refinement.check(self.file)?;
        let is_corrected = |&index: &usize| self.targets.iter().flatten().any(|own| own.0 == index);
        let asked = (0..self.observed.len()).filter(is_corrected);
        let asked: Targets = asked.map(|index| (index, Vec::new())).collect();
        for state in std::mem::take(&mut refinement.anchors) {
            self.examples.push(Example { state, images: Vec::new(), labels: IndexMap::new() });
            self.targets.push(asked.clone());
        }
        Ok(Self { refinement: Some(refinement), ..self })
    }

    /// Refuses what [`new`](Self::new) would. Call it so that a refusal does not wait for a model to load.
    pub fn check(file: &QuestionFile, examples: &[Example]) -> Result<(), RequestError> {
        Self::targets(file, examples).map(drop)
    }

    fn targets(file: &QuestionFile, examples: &[Example]) -> Result<Vec<Targets>, RequestError> {
        let refusal = |index: Option<usize>, reason: String| {
            let path = ["examples".to_owned()].into_iter().chain(index.map(|at| at.to_string()));
            RequestError::Invalid { path: path.collect(), reason }
        };
        let count: usize = examples.iter().map(|example| example.labels.len()).sum();
        if count > MAX_LABELS {
            let reason = format!("there are {count} labels, and the limit is {MAX_LABELS}");
            return Err(refusal(None, reason));
        }
        let scales: Vec<_> = file.questions.values().map(Scale::of).collect();
        let read = |example: &Example| {
            let mut targets = Vec::new();
            for (name, label) in &example.labels {
                let index = file.questions.get_index_of(name);
                let index = index.ok_or_else(|| format!("{name:?} is not one of the questions"))?;
                targets.extend(label.target(name, &scales[index])?.map(|target| (index, target)));
            }
            Ok(targets)
        };
        let targets = examples.iter().map(read).enumerate();
        let targets =
            targets.map(|(index, own)| own.map_err(|reason| refusal(Some(index), reason)));
        let targets: Vec<_> = targets.collect::<Result<_, _>>()?;
        if targets.iter().all(Vec::is_empty) {
            return Err(refusal(None, "none of them has a label".to_owned()));
        }
        Ok(targets)
    }

    /// The places of the examples that have a label.
    pub fn labelled(&self) -> Vec<usize> {
        (0..self.examples.len()).filter(|&example| !self.targets[example].is_empty()).collect()
    }

    /// What to ask the model about `example`: its labelled questions, with no fit.
    pub fn request(&self, example: usize) -> Request {
        let asked = self.targets[example].iter();
        let asked = asked.filter_map(|&(index, _)| self.file.questions.get_index(index));
        let Example { state, images, .. } = &self.examples[example];
        let mut request = Request::new(state.clone(), asked.map(|(a, b)| (a.clone(), b.clone())));
        request.images.clone_from(images);
        request
    }

    /// Takes the model's `readings` of that [request](Self::request), each
    /// [at its temperature](Reading::at_temperature).
    pub fn add(&mut self, example: usize, readings: Vec<Reading>, was_cut: bool) {
        let Example { state, images, labels } = &self.examples[example];
        let key = state_key(state, images);
        self.truncated_rows += usize::from(was_cut);
        let targets = std::mem::take(&mut self.targets[example]);
        for ((index, target), reading) in targets.into_iter().zip(readings) {
            let label = self.file.questions.get_index(index).and_then(|(name, _)| labels.get(name));
            let is_soft = matches!(label, Some(Label::Probabilities(_)));
            self.observed[index].push(Observation { example, key, reading, target, is_soft });
        }
    }

    /// Leaves out an example that the model refused, for `reason`.
    pub fn leave_out(&mut self, example: usize, reason: String) {
        self.left_out.push(LeftOut { example, reason });
    }

    /// Learns from the readings of `model`. After each short stretch of work it awaits `pause`, which
    /// is given the share that is done.
    pub async fn learn<Pause: Future<Output = ()>>(
        mut self,
        model: FittedModel,
        mut pause: impl FnMut(f64) -> Pause,
    ) -> Result<Fitted, StoredError> {
        let (mut corrections, mut questions, mut seen) = (IndexMap::new(), Vec::new(), Vec::new());
        let mut answers = vec![IndexMap::new(); self.examples.len()];
        let mut labels = IndexMap::new();
        let count = self.observed.len() as f64;
        for (index, (name, question)) in self.file.questions.iter().enumerate() {
            let mut rows = std::mem::take(&mut self.observed[index]);
            // Sums then run in the same order however the file was sorted.
            rows.sort_by_key(|row| row.key);
            let (options, pause) = (question.options(), &mut pause);
            let mut pause = move |done: f64| pause((index as f64 + done) / count);
            if let Some(refinement) = &self.refinement {
                let labelled = rows.iter().filter(|row| !row.target.is_empty());
                let keys: Vec<_> = labelled.map(|row| row.key).collect();
                questions.push(QuestionFit::refined(name, &keys));
                if !keys.is_empty() {
                    let correction = refinement.learn((name, question), &mut rows, &mut pause);
                    corrections.insert(name.clone(), correction.await);
                    seen.extend(keys);
                }
                continue;
            }
            let learned = question::learn(&options, &rows, &mut pause).await;
            questions.push(QuestionFit::new(name, &rows, &learned));
            labels.insert(name.clone(), learned.labels);
            let mut held_out = learned.held_out.into_iter().flatten();
            for (row, unfitted) in rows.iter().zip(learned.before) {
                let answer = HonestAnswer { unfitted, held_out: held_out.next() };
                answers[row.example].insert(name.clone(), answer);
            }
            if let Some(correction) = learned.correction {
                corrections.insert(name.clone(), correction);
                seen.extend(rows.iter().map(|row| row.key));
            }
        }
        let (name, quant) = (Some(model.name.clone()), Some(model.quant.clone()));
        let fit = Fit::new(model, self.file.wire.clone(), corrections, seen.into_iter().collect())?;
        let (model, Self { truncated_rows, left_out, .. }) =
            (Identity { id: Some(fit.id()), name, quant }, self);
        Ok(Fitted {
            fit,
            report: FitReport { model, truncated_rows, left_out, questions },
            answers,
            labels,
        })
    }
}

#[cfg(test)]
mod tests;
