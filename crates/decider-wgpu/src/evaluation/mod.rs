//! Answers against labels: how good they are, and where to cut them.

pub mod html;
pub mod labels;
pub mod latency;
pub mod metrics;
mod plots;
pub mod policy;
pub mod report;
pub mod saved;
pub mod thresholds;

use std::rc::Rc;

use decider_core::QuestionKind;
use decider_model::Format;
use serde::Serialize;

use crate::error::Error;
use latency::Latency;

/// One labelled answer.
#[derive(Clone)]
pub struct Sample {
    pub line: usize,
    /// Which row it is. Several rows of a JSON array may be on one line.
    pub row: usize,
    /// Rows of one group, such as paraphrases, are resampled together.
    pub group: usize,
    /// The beginning of the state.
    pub excerpt: Rc<str>,
    pub options: Rc<[String]>,
    pub probabilities: Vec<f64>,
    /// The label, as an index of `options`.
    pub truth: usize,
}

impl Sample {
    /// The first of the most probable options.
    pub fn top(&self) -> usize {
        (0..self.probabilities.len())
            .rev()
            .max_by(|&a, &b| self.probabilities[a].total_cmp(&self.probabilities[b]))
            .unwrap_or(0)
    }

    pub fn is_right(&self) -> bool {
        self.top() == self.truth
    }

    pub fn top_probability(&self) -> f64 {
        self.probabilities[self.top()]
    }
}

/// The samples of one question.
pub struct Series {
    pub question: String,
    pub kind: QuestionKind,
    pub samples: Vec<Sample>,
}

impl Series {
    /// The options, unless they differ from row to row.
    pub fn options(&self) -> Option<&[String]> {
        let first = &self.samples.first()?.options;
        self.samples.iter().all(|sample| sample.options == *first).then_some(first)
    }
}

/// Saved answers give only the id.
#[derive(Clone, Default, Serialize)]
pub struct Identity {
    pub id: Option<String>,
    pub name: Option<String>,
    pub quant: Option<Format>,
}

/// What a labelled file gave.
#[derive(Default)]
pub struct Collected {
    pub model: Identity,
    pub series: Vec<Series>,
    pub latency: Option<Latency>,
    pub rows: usize,
    pub bad_rows: usize,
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

/// Three decimals, or a dash for what is not defined.
pub fn decimal(value: Option<f64>) -> String {
    value.map_or("-".to_owned(), |value| format!("{value:.3}"))
}
