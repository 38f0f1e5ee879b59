//! What a fit did for each question, as JSON or as a table with remarks.

use decider_core::most_probable;
use serde::Serialize;

use super::Observation;
use super::question::{Answers, Learned, MIN_ROWS};
use crate::Identity;
use crate::metrics::{Estimate, Groups};

/// How many of the options without a row are named.
const NAMED_OPTIONS: usize = 10;
/// Tells the bootstrap to take fewer resamples of a large file, so that it stays a small part of a fit.
const RESAMPLING_COST: usize = 25;

/// What a fit did. Serialized, it is the output of `fit --json`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct FitReport {
    /// The model with the fit.
    pub model: Identity,
    /// How many examples were cut to fit the model's window.
    pub truncated_rows: usize,
    /// The examples that the model refused. Nothing was learned from them.
    pub left_out: Vec<LeftOut>,
    /// One report for each question, in their order.
    pub questions: Vec<QuestionFit>,
}

/// An example that the model refused.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct LeftOut {
    /// Its place among the examples, from 0.
    pub example: usize,
    /// Why it was refused.
    pub reason: String,
}

/// What a fit did for one question. Every figure is on rows that were held out.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct QuestionFit {
    /// The question's name.
    pub question: String,
    /// How many rows have a label for it.
    pub rows: usize,
    /// How many different states those rows have.
    pub states: usize,
    /// How many of those labels are another model's answers.
    pub distilled_rows: usize,
    /// Whether it is corrected, or why not.
    pub verdict: Verdict,
    /// The model without the fit.
    pub before: Figures,
    /// The model with the fit. For a question that is left alone, the same as `before`.
    pub after: Figures,
    /// Whether more rows would help.
    pub more_rows: MoreRows,
    /// The options that no row has.
    pub untaught: Vec<String>,
    /// All of that in sentences.
    pub remarks: Vec<String>,
}

/// Whether a question is corrected, or why it is left alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The correction was clearly better on held-out rows.
    Corrected,
    /// It was not.
    NoGain,
    /// There are fewer than [`MIN_ROWS`] different states.
    TooFewRows,
    /// All rows have the same label.
    OneLabel,
}

/// Whether more rows would help, by a comparison with what half as many teach.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MoreRows {
    /// Half as many did clearly worse.
    Likely,
    /// Half as many did about as well.
    Unlikely,
    /// The rows are too few to tell.
    Unknown,
}

/// How well a question is answered. A figure is absent where there are no rows for it.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct Figures {
    /// The share of rows whose most probable option is the label, or the other model's top option.
    pub accuracy: Option<Estimate>,
    /// The expected calibration error. Against another model, its probability counts as the truth.
    pub ece: Option<Estimate>,
    /// The accuracy on the rows whose labels are another model's answers.
    pub agreement: Option<Estimate>,
}

impl Figures {
    fn of(rows: &[Observation], states: &[usize], answers: &Answers) -> Self {
        let tops = || rows.iter().zip(answers).map(|(row, own)| (row, own, most_probable(own)));
        let share = |only_soft: bool| {
            let taken = tops().zip(states).filter(|((row, ..), _)| row.is_soft || !only_soft);
            let hit = |((row, _, top), &state): ((&Observation, _, _), _)| {
                (state, top == most_probable(&row.target))
            };
            let (states, hits): (Vec<usize>, Vec<_>) = taken.map(hit).unzip();
            Groups::of(states.into_iter(), RESAMPLING_COST).share(hits.into_iter())
        };
        let pairs: Vec<_> = tops().map(|(row, own, top)| (own[top], row.target[top])).collect();
        let ece = Groups::of(states.iter().copied(), RESAMPLING_COST).calibration_error(&pairs);
        Self { accuracy: share(false), ece, agreement: share(true) }
    }
}

impl QuestionFit {
    /// The column heads of a table whose rows are [`cells`](Self::cells).
    pub const HEADS: [&str; 6] =
        ["question", "rows", "accuracy before", "after", "ECE before", "after"];

    pub(super) fn new(question: &str, rows: &[Observation], learned: &Learned) -> Self {
        let figures = |answers| Figures::of(rows, &learned.folds.states, answers);
        let (before, tried) = (figures(&learned.before), learned.held_out.as_ref().map(figures));
        let mut report = Self {
            question: question.to_owned(),
            rows: rows.len(),
            states: learned.folds.count,
            distilled_rows: rows.iter().filter(|row| row.is_soft).count(),
            verdict: learned.verdict,
            before,
            after: tried.filter(|_| learned.verdict == Verdict::Corrected).unwrap_or(before),
            more_rows: learned.more_rows,
            untaught: learned.untaught.clone(),
            remarks: Vec::new(),
        };
        report.remarks = report.sentences(tried);
        report
    }

    /// The report of a refinement, from the sorted keys of the corrected states. It has no figures.
    pub(super) fn refined(question: &str, keys: &[u64]) -> Self {
        let unmeasured = Figures { accuracy: None, ece: None, agreement: None };
        let (verdict, remark) = match keys {
            [] => (Verdict::TooFewRows, "Left alone: no example has a label for it."),
            _ => (Verdict::Corrected, "Refined. No row was held out, so nothing is measured."),
        };
        Self {
            question: question.to_owned(),
            rows: keys.len(),
            states: keys.chunk_by(|a, b| a == b).count(),
            distilled_rows: 0,
            verdict,
            before: unmeasured,
            after: unmeasured,
            more_rows: MoreRows::Unknown,
            untaught: Vec::new(),
            remarks: vec![remark.to_owned()],
        }
    }

    /// Its row under [`HEADS`](Self::HEADS).
    pub fn cells(&self) -> Vec<String> {
        let Self { question, rows, before, after, .. } = self;
        let figures = [before.accuracy, after.accuracy, before.ece, after.ece].map(Estimate::spell);
        [question.clone(), rows.to_string()].into_iter().chain(figures).collect()
    }

    fn sentences(&self, tried: Option<Figures>) -> Vec<String> {
        let states = self.states;
        let mut sentences = vec![match self.verdict {
            Verdict::Corrected => "Corrected.".to_owned(),
            Verdict::NoGain => format!(
                "Left alone: a correction does not clearly help. Its accuracy was {}.",
                Estimate::spell(tried.and_then(|tried| tried.accuracy))
            ),
            Verdict::TooFewRows => format!(
                "Left alone: it takes {MIN_ROWS} different labelled texts, and there are {states}."
            ),
            Verdict::OneLabel => {
                "Left alone: every row has the same label. Add rows with the others.".to_owned()
            }
        }];
        sentences.extend(tried.map(|_| {
            String::from(match self.more_rows {
                MoreRows::Likely => "More rows would help: half as many do clearly worse.",
                MoreRows::Unlikely => "More rows would help little: half as many do about as well.",
                MoreRows::Unknown => "More rows may help; these are too few to tell.",
            })
        }));
        if let (Some(before), after @ Some(_)) = (self.before.agreement, self.after.agreement) {
            sentences.push(format!(
                "It agrees with the other model on {} of {} rows, against {:.2} without the fit.",
                Estimate::spell(after),
                self.distilled_rows,
                before.value
            ));
        }
        if self.verdict == Verdict::Corrected && !self.untaught.is_empty() {
            let (named, rest) = self.untaught.split_at(self.untaught.len().min(NAMED_OPTIONS));
            let more =
                if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            sentences.push(format!(
                "No row has {named:?}{more}: the model's own judgement decides on those, and they \
                 are given less often."
            ));
        }
        if states < self.rows {
            let copies = self.rows - states;
            sentences
                .push(format!("{copies} rows repeat another's text, and count with it as one."));
        }
        sentences
    }
}
