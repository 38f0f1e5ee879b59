//! Routing: one threshold on a question's top option, above which it is taken without a person.

use std::str::FromStr;

use serde::Serialize;

use crate::metrics::{Confusion, Estimate};
use crate::thresholds::{self, MIN_ROWS, Objective, Scored};
use crate::{ParseError, Series};

/// The accuracy that routed rows should have. As text it is `accuracy=0.9` or `team:accuracy=0.9`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct RouteAim {
    /// The question to route. `None` is every choice, or every question if there is no choice.
    pub question: Option<String>,
    /// The target accuracy: above 0, and at most 1.
    pub accuracy: f64,
}

impl FromStr for RouteAim {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (question, aim) = text.rsplit_once(':').unzip();
        let aim = aim.unwrap_or(text).to_lowercase();
        let accuracy = aim.strip_prefix("accuracy=").unwrap_or(&aim).parse().ok();
        let accuracy = accuracy.filter(|&accuracy| accuracy > 0.0 && accuracy <= 1.0);
        let accuracy =
            accuracy.ok_or(ParseError("expected accuracy=0.9, or QUESTION:accuracy=0.9"))?;
        Ok(Self { question: question.map(str::to_owned), accuracy })
    }
}

/// The threshold of one question.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Route {
    /// The question's name.
    pub question: String,
    /// The probability from which the top option is taken. `None` is never.
    pub threshold: Option<f64>,
    /// The accuracy that it was chosen for.
    pub target: f64,
    /// How many rows have a label.
    pub rows: usize,
    /// The figures on rows that the threshold was not fitted on.
    pub held_out: Routed,
}

/// How a threshold on the top option fares.
#[derive(Debug, Clone, Copy, Serialize)]
#[non_exhaustive]
pub struct Routed {
    /// The share of the rows that is taken. The rest go to a person.
    pub coverage: Option<Estimate>,
    /// The share of the taken rows that is right.
    pub accuracy: Option<Estimate>,
}

impl Routed {
    /// In `confusion`, a row is flagged if it is taken, and positive if it is right.
    pub(super) fn of(confusion: Confusion, rows: usize) -> Self {
        let coverage = Estimate::share(confusion.hits + confusion.false_alarms, rows as f64);
        Self { coverage, accuracy: confusion.precision() }
    }
}

impl Route {
    /// The lowest threshold above which `series` has the accuracy `target`, and a warning if it fails.
    pub(super) fn fit(series: &Series, target: f64) -> (Self, Option<String>) {
        let rows = series.samples.iter().map(|row| (row.top_probability(), row.is_right()));
        let rows: Vec<Scored> = rows.collect();
        let is_enough = rows.len() >= 2 * MIN_ROWS;
        let fit = |rows: &[Scored]| Objective::Precision(target).fit(rows).filter(|_| is_enough);
        let (threshold, held_out) = (fit(&rows), thresholds::held_out(&rows, fit));
        let held_out = Routed::of(held_out, rows.len());
        let found = held_out.accuracy.map_or(0.0, |accuracy| accuracy.value);
        let warning = match threshold {
            None if !is_enough => Some(format!(
                "too few rows for a threshold: {}, and it takes {}",
                rows.len(),
                2 * MIN_ROWS
            )),
            None => Some(format!(
                "the accuracy {target} cannot be met: the best on these rows is {:.2}",
                thresholds::best_precision(&rows)
            )),
            Some(_) => (found < target).then(|| {
                format!("accuracy is {found:.3} on held-out rows, short of the target {target}")
            }),
        };
        let question = series.question.clone();
        let warning = warning.map(|text| format!("{question}: {text}"));
        (Self { question, threshold, target, rows: rows.len(), held_out }, warning)
    }
}
