//! Labelled answers, which reports and policies are made from.

use std::sync::Arc;

use decider_core::QuestionKind;
use serde::Serialize;

use crate::{Error, Latency};

/// One labelled answer.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Sample {
    /// Where the row begins in its file, from 1.
    pub line: usize,
    /// The row's number. Several rows of a JSON array may be on one line.
    pub row: usize,
    /// Rows of one group, such as paraphrases, are resampled together.
    pub group: usize,
    /// The beginning of the state.
    pub excerpt: Arc<str>,
    /// The question's options, in the order of `probabilities`.
    pub options: Arc<[String]>,
    /// The answer: each option's probability.
    pub probabilities: Vec<f64>,
    /// The label, as an index of `options`.
    pub truth: usize,
}

impl Sample {
    /// The index of the most probable option. The first of equals wins.
    pub fn top(&self) -> usize {
        (0..self.probabilities.len())
            .rev()
            .max_by(|&a, &b| self.probabilities[a].total_cmp(&self.probabilities[b]))
            .unwrap_or(0)
    }

    /// Whether the most probable option is the label.
    pub fn is_right(&self) -> bool {
        self.top() == self.truth
    }

    /// The probability of the most probable option.
    pub fn top_probability(&self) -> f64 {
        self.probabilities[self.top()]
    }
}

/// The samples of one question.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Series {
    /// The question's name.
    pub question: String,
    /// The question's type.
    pub kind: QuestionKind,
    /// One sample for each row that has a label for the question, in the file's order.
    pub samples: Vec<Sample>,
}

impl Series {
    /// The options, unless they differ from row to row.
    pub fn options(&self) -> Option<&[String]> {
        let first = &self.samples.first()?.options;
        self.samples.iter().all(|sample| sample.options == *first).then_some(first)
    }
}

/// The model that answered. Saved answers give its id and perhaps its name.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Identity {
    /// The model's id, which changes whenever its answers do.
    pub id: Option<String>,
    /// The model's name.
    pub name: Option<String>,
    /// The precision of its weights: `f32`, `q8` or `q4`.
    pub quant: Option<String>,
}

/// The labelled answers of one file, as a [`Collector`](crate::Collector) gathers them.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Collected {
    /// The model that answered. The caller sets this, unless the answers were saved ones.
    pub model: Identity,
    /// The samples by question, with a question's wordings side by side.
    pub series: Vec<Series>,
    /// How fast the model was, if the caller measured it.
    pub latency: Option<Latency>,
    /// How many rows were read.
    pub rows: usize,
    /// How many rows were left out for a fault.
    pub bad_rows: usize,
    /// How many rows were cut to fit the model's window.
    pub truncated_rows: usize,
}

impl Collected {
    /// An error if any row was left out.
    pub fn verdict(&self) -> Result<(), Error> {
        match self.bad_rows {
            0 => Ok(()),
            bad => Err(Error::BadRows { bad: bad as u64, rows: self.rows as u64 }),
        }
    }
}

/// `urgent@short` and `urgent@long` are wordings of `urgent`, and share its labels.
pub fn subject(question: &str) -> &str {
    question.split_once('@').map_or(question, |(subject, _)| subject)
}
