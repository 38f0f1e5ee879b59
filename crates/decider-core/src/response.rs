//! The reply to a request, as it goes on the wire.

use indexmap::IndexMap;
use serde::Serialize;

use crate::Json;
use crate::policy::Tier;

/// The answers to one request.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Response {
    /// The name of the model that answered.
    pub model: String,
    /// One answer per question, in the request's order.
    pub answers: IndexMap<String, Answer>,
    /// The size of the request in tokens.
    pub usage: Usage,
    /// Present when part of the prompt was left out to fit the window.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub truncated: Option<Truncated>,
    /// Present when the model has a fit: the questions whose answers it corrected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fitted: Option<Vec<String>>,
    /// Present with a policy that has rules: what each says to do, by the rule's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decisions: Option<IndexMap<String, Tier>>,
    /// Present with a policy that routes: each question's top option, or `None` if a person should decide.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routes: Option<IndexMap<String, Option<String>>>,
}

impl Response {
    /// A response from its parts.
    pub fn new(
        model: String,
        answers: IndexMap<String, Answer>,
        usage: Usage,
        truncated: Option<Truncated>,
    ) -> Self {
        Self { model, answers, usage, truncated, fitted: None, decisions: None, routes: None }
    }
}

/// One answer. Every number is rounded to four decimals.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Answer {
    /// The answer to a yes/no question.
    Noul {
        /// The probability of yes.
        noul: f64,
    },
    /// The answer to a choice.
    Choice {
        /// The most probable option.
        choice: String,
        /// Each option's probability, in the request's order.
        probabilities: IndexMap<String, f64>,
        /// 0 when all options are equally likely, 1 when one is certain.
        confidence: f64,
    },
    /// The answer to a score.
    Score {
        /// The expected level, counted from 0.
        score: f64,
        /// What each level means, keyed `"0"`, `"1"` and so on.
        legend: IndexMap<String, Json>,
        /// Each level's probability, with the same keys.
        probabilities: IndexMap<String, f64>,
        /// 0 when the mass sits at both ends of the scale, 1 when it sits at one level.
        confidence: f64,
    },
}

impl Answer {
    /// Each option's probability, in the order of the prompt. A yes/no answer has no, then yes.
    pub fn probabilities(&self) -> Vec<f64> {
        match self {
            Self::Noul { noul } => vec![((1.0 - noul) * 1e4).round() / 1e4, *noul],
            Self::Choice { probabilities, .. } | Self::Score { probabilities, .. } => {
                probabilities.values().copied().collect()
            }
        }
    }
}

/// Token counts, as the reference reports them whatever work was shared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Usage {
    /// The questions' tokens, plus the state's once per group of questions.
    pub input_tokens: usize,
    /// One per question.
    pub output_tokens: usize,
}

/// What the model did not read.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize)]
#[non_exhaustive]
pub struct Truncated {
    /// Whether the end of the state was cut.
    pub state: bool,
    /// The questions that were cut. They lose their beginning, or with a sentence encoder their
    /// end.
    pub questions: Vec<String>,
}
