//! What `eval` reports, and its form in a terminal.

use decider_core::QuestionKind;
use indexmap::IndexMap;
use serde::Serialize;

use super::latency::Latency;
use super::metrics::{self, Estimate, Measures};
use super::{Collected, Identity};
use super::{Sample, Series, decimal, subject};
use crate::terminal::{self, printable};

#[derive(Serialize)]
pub struct Report {
    pub model: Identity,
    pub rows: usize,
    pub bad_rows: usize,
    pub truncated_rows: usize,
    pub latency: Option<Latency>,
    /// Over every labelled answer.
    pub accuracy: f64,
    pub questions: Vec<QuestionReport>,
}

#[derive(Serialize)]
pub struct QuestionReport {
    pub question: String,
    #[serde(rename = "type")]
    pub kind: QuestionKind,
    /// Its name, with its type if the name has several.
    #[serde(skip)]
    pub title: String,
    pub labelled: usize,
    /// The accuracy of always giving the most common label.
    pub majority_baseline: f64,
    #[serde(flatten)]
    pub measures: Measures,
    /// For a later wording: its accuracy less the first wording's.
    pub accuracy_gain: Option<Estimate>,
    pub most_wrong: Vec<Mistake>,
}

#[derive(Serialize)]
pub struct Mistake {
    pub line: usize,
    pub label: String,
    pub answer: String,
    /// Of the label.
    pub probability: f64,
    pub state: String,
}

impl Report {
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
        }
    }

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

    pub fn to_text(&self) -> String {
        let rows = self.questions.iter().flat_map(|one| {
            let (values, intervals): (Vec<_>, Vec<_>) = one.cells().into_iter().unzip();
            [[vec![one.title.clone()], values].concat(), [vec![String::new()], intervals].concat()]
        });
        let mut parts = vec![printable(&self.summary()), terminal::table(&HEADS, rows)];
        for one in &self.questions {
            let mistakes =
                one.most_wrong.iter().map(|Mistake { line, label, answer, probability, state }| {
                    format!(
                        "  line {line}: {label} got {probability:.3}, answered {answer}: {state}"
                    )
                });
            let heading =
                (!one.most_wrong.is_empty()).then(|| format!("Most wrong for {}:", one.title));
            let lines: Vec<_> = one
                .remarks()
                .into_iter()
                .chain(heading)
                .chain(mistakes)
                .map(|line| printable(&line))
                .collect();
            parts.extend((!lines.is_empty()).then(|| lines.join("\n")));
        }
        parts.join("\n\n")
    }
}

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
