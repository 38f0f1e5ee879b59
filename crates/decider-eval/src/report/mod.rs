//! The measures and worst mistakes of each question, as JSON, as cells of a table or as a page.

mod confusion;
mod html;
mod plots;

use decider_core::QuestionKind;
use indexmap::IndexMap;
use serde::Serialize;

pub use confusion::{ConfusionMatrix, OptionReport};

use crate::metrics::{self, Estimate, Measures};
use crate::policy::PolicyCheck;
use crate::samples::subject;
use crate::{Collected, Identity, Latency, Sample, Series};

/// How well a model answered one labelled file. Serialized, it is the output of `eval --json`.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The model that answered.
    pub model: Identity,
    /// How many rows were read.
    pub rows: usize,
    /// How many rows were left out for a fault.
    pub bad_rows: usize,
    /// How many rows were cut to fit the model's window.
    pub truncated_rows: usize,
    /// How fast the model was. Saved answers have no times.
    pub latency: Option<Latency>,
    /// The share of all labelled answers that is right.
    pub accuracy: f64,
    /// One report for each question that has labels.
    pub questions: Vec<QuestionReport>,
    /// How a policy fares on these rows. [`Report::new`] leaves this for the caller to set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<PolicyCheck>,
}

/// How well a model answered one question.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct QuestionReport {
    /// The question's name.
    pub question: String,
    /// The question's type.
    #[serde(rename = "type")]
    pub kind: QuestionKind,
    /// The question's name, with its type if questions of several types share the name.
    #[serde(skip)]
    pub title: String,
    /// How many rows have a label for the question.
    pub labelled: usize,
    /// The accuracy of always giving the most common label.
    pub majority_baseline: f64,
    /// The measures, with their intervals.
    #[serde(flatten)]
    pub measures: Measures,
    /// For a later wording: its accuracy less the first wording's.
    pub accuracy_gain: Option<Estimate>,
    /// Which labels get which answers, unless the options differ from row to row.
    pub confusion: Option<ConfusionMatrix>,
    /// The wrong answers that gave their label the lowest probability, worst first.
    pub most_wrong: Vec<Mistake>,
}

/// A row whose most probable option is not its label.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Mistake {
    /// Where the row begins in its file, from 1.
    pub line: usize,
    /// The right option.
    pub label: String,
    /// The most probable option.
    pub answer: String,
    /// The probability that the model gave to the label.
    pub probability: f64,
    /// The beginning of the row's state.
    pub state: String,
}

impl Report {
    /// Measures every question of `collected`, and lists at most `mistakes` wrong rows for each.
    pub fn new(collected: &Collected, mistakes: usize) -> Self {
        let all = &collected.series;
        let samples = || all.iter().flat_map(|series| &series.samples);
        Self {
            model: collected.model.clone(),
            rows: collected.rows,
            bad_rows: collected.bad_rows,
            truncated_rows: collected.truncated_rows,
            latency: collected.latency.clone(),
            accuracy: samples().filter(|sample| sample.is_right()).count() as f64
                / samples().count() as f64,
            questions: all
                .iter()
                .map(|series| QuestionReport::new(series, all, mistakes))
                .collect(),
            policy: None,
        }
    }

    /// A few sentences on the model, the rows and the overall accuracy.
    pub fn summary(&self) -> String {
        let model = self
            .model
            .name
            .as_ref()
            .or(self.model.id.as_ref())
            .map_or("an unnamed model", String::as_str);
        let mut text = format!(
            "{} rows answered by {model}. Accuracy over all questions: {:.3}.",
            self.rows - self.bad_rows,
            self.accuracy
        );
        if self.truncated_rows > 0 {
            text += &format!(" {} rows were cut to fit.", self.truncated_rows);
        }
        if let Some(Latency { median_ms, p95_ms, rows_per_second }) = self.latency {
            text += &format!(
                " A row alone takes {median_ms:.0} ms (p95 {p95_ms:.0} ms); together, {rows_per_second:.1} rows a second."
            );
        }
        text
    }

    /// The report as one page with plots, which runs no script and loads nothing. The plots are
    /// drawn from `collected`, which must be what the report was made from.
    pub fn to_html(&self, collected: &Collected) -> String {
        html::page(self, &collected.series)
    }
}

/// The column heads of a table with one question's title and [`cells`](QuestionReport::cells) a row.
pub const HEADS: [&str; 10] = [
    "question",
    "labelled",
    "majority",
    "accuracy",
    "precision",
    "recall",
    "F1",
    "AUROC",
    "Brier",
    "ECE",
];

impl QuestionReport {
    fn new(series: &Series, all: &[Series], mistakes: usize) -> Self {
        let Series { question, kind, samples } = series;
        let mut counts: IndexMap<&str, usize> = IndexMap::new();
        samples
            .iter()
            .for_each(|sample| *counts.entry(&sample.options[sample.truth]).or_default() += 1);
        let mut wrong: Vec<&Sample> = samples.iter().filter(|sample| !sample.is_right()).collect();
        wrong.sort_by(|a, b| a.probabilities[a.truth].total_cmp(&b.probabilities[b.truth]));
        let mistake = |sample: &&Sample| Mistake {
            line: sample.line,
            label: sample.options[sample.truth].clone(),
            answer: sample.options[sample.top()].clone(),
            probability: sample.probabilities[sample.truth],
            state: sample.excerpt.to_string(),
        };
        let first = all.iter().find(|other| subject(&other.question) == subject(question));
        let has_namesake =
            all.iter().any(|other| other.question == *question && other.kind != *kind);
        Self {
            question: question.clone(),
            kind: *kind,
            title: if has_namesake {
                format!("{question} ({})", format!("{kind:?}").to_lowercase())
            } else {
                question.clone()
            },
            labelled: samples.len(),
            majority_baseline: counts
                .values()
                .max()
                .map_or(0.0, |&most| most as f64 / samples.len() as f64),
            measures: metrics::measure(series),
            accuracy_gain: first
                .filter(|first| first.question != *question)
                .and_then(|first| metrics::accuracy_gain(first, series)),
            confusion: ConfusionMatrix::of(series),
            most_wrong: wrong.iter().take(mistakes).map(mistake).collect(),
        }
    }

    /// Each value under [`HEADS`] after the first, with its interval.
    pub fn cells(&self) -> Vec<(String, String)> {
        let Measures { accuracy, precision, recall, f1, auroc, brier, ece, .. } = self.measures;
        let estimates = [accuracy, precision, recall, f1, auroc, brier, ece].map(|estimate| {
            let interval = estimate.map(|Estimate { low, high, .. }| format!("{low:.2}-{high:.2}"));
            (decimal(estimate.map(|estimate| estimate.value)), interval.unwrap_or_default())
        });
        let plain = [self.labelled.to_string(), decimal(Some(self.majority_baseline))];
        plain.map(|value| (value, String::new())).into_iter().chain(estimates).collect()
    }

    /// Sentences on the figures that have no column under [`HEADS`].
    pub fn remarks(&self) -> Vec<String> {
        let title = &self.title;
        let gain = self.accuracy_gain.map(|Estimate { value, low, high }| {
            let verdict = if low <= 0.0 && high >= 0.0 { "; these rows cannot tell them apart" } else { "" };
            format!("{title} against the first wording: accuracy {value:+.3} ({low:+.2} to {high:+.2}){verdict}.")
        });
        let error = self.measures.mean_absolute_error.map(|Estimate { value, low, high }| {
            format!("{title}: the expected level is off by {value:.2} on average ({low:.2} to {high:.2}).")
        });
        gain.into_iter().chain(error).collect()
    }
}

/// Three decimals, or a dash for what is not defined.
pub fn decimal(value: Option<f64>) -> String {
    value.map_or("-".to_owned(), |value| format!("{value:.3}"))
}
