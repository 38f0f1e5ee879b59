//! Choosing a threshold for an objective, and cross-validating that choice.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use crate::ParseError;
use crate::metrics::{Confusion, Estimate};

const FOLDS: usize = 5;
/// The fewest positive rows, and the fewest negative ones, for every fold to have one of each.
pub const MIN_ROWS: usize = FOLDS;

/// A probability, and whether the row is one to flag.
pub type Scored = (f64, bool);

/// What a threshold is chosen for. As text it is `f1`, `precision=0.9`, `recall=0.9` or `cost=1,10`.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Objective {
    /// The threshold with the best F1.
    F1,
    /// The lowest threshold that reaches this precision.
    Precision(f64),
    /// The highest threshold that keeps this recall.
    Recall(f64),
    /// The threshold at which the mistakes cost least.
    Cost {
        /// The cost of flagging a row wrongly.
        false_alarm: f64,
        /// The cost of missing a row.
        miss: f64,
    },
}

/// How the rows fared when each was judged by a threshold fitted without it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct HeldOut {
    /// The share of the flagged rows that were right to flag.
    pub precision: Option<Estimate>,
    /// The share of the rows to flag that were flagged.
    pub recall: Option<Estimate>,
    /// The harmonic mean of precision and recall.
    pub f1: Option<f64>,
    /// The mean cost of a row, if the objective has costs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_per_row: Option<f64>,
}

impl Objective {
    /// The threshold for `rows`: those at or above it are flagged. `None` flags nothing, because the
    /// target is out of reach or because flagging nothing costs least.
    pub fn fit(self, rows: &[Scored]) -> Option<f64> {
        let cuts = cuts(rows);
        let reaches =
            |share: Option<Estimate>, target: f64| share.is_some_and(|share| share.value >= target);
        // Of thresholds with equal loss, the highest wins.
        let least = |loss: &dyn Fn(Confusion) -> f64| {
            cuts.iter().min_by(|a, b| loss(a.1).total_cmp(&loss(b.1)))
        };
        let chosen = match self {
            Self::F1 => least(&|confusion| -confusion.f1().unwrap_or(0.0)),
            Self::Precision(target) => {
                let most =
                    cuts.iter().rfind(|(_, confusion)| reaches(confusion.precision(), target))?;
                // Going lower than the last hit would add false alarms and nothing else.
                cuts.iter().find(|(_, confusion)| confusion.hits == most.1.hits)
            }
            Self::Recall(target) => {
                cuts.iter().find(|(_, confusion)| reaches(confusion.recall(), target))
            }
            Self::Cost { .. } => least(&|confusion| self.cost(confusion).unwrap_or(0.0)),
        };
        chosen?.0
    }

    /// Says how `held_out` falls short of the target, if it does.
    pub fn shortfall(self, held_out: &HeldOut) -> Option<String> {
        let (name, found, target) = match self {
            Self::Precision(target) => ("precision", held_out.precision, target),
            Self::Recall(target) => ("recall", held_out.recall, target),
            _ => return None,
        };
        let found = found.map_or(0.0, |found| found.value);
        (found < target)
            .then(|| format!("{name} is {found:.2} on held-out rows, short of the target {target}"))
    }

    fn cost(self, confusion: Confusion) -> Option<f64> {
        let Self::Cost { false_alarm, miss } = self else { return None };
        Some(false_alarm * confusion.false_alarms + miss * confusion.misses)
    }
}

/// Stratified five-fold cross-validation of `fit`.
pub fn cross_validate(
    rows: &[Scored],
    objective: Objective,
    fit: impl Fn(&[Scored]) -> Option<f64>,
) -> HeldOut {
    let confusion = held_out(rows, fit);
    HeldOut {
        precision: confusion.precision(),
        recall: confusion.recall(),
        f1: confusion.f1(),
        cost_per_row: objective.cost(confusion).map(|cost| cost / rows.len() as f64),
    }
}

/// The counts behind [`cross_validate`].
pub(crate) fn held_out(rows: &[Scored], fit: impl Fn(&[Scored]) -> Option<f64>) -> Confusion {
    let mut dealt = rows.to_vec();
    // Sorted first, so that the order of the file does not matter.
    dealt.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    fastrand::Rng::with_seed(1).shuffle(&mut dealt);
    dealt.sort_by_key(|&(_, positive)| positive);
    let mut confusion = Confusion::default();
    for fold in 0..FOLDS {
        let part = |held: bool| {
            dealt
                .iter()
                .enumerate()
                .filter(move |(index, _)| (index % FOLDS == fold) == held)
                .map(|(_, &row)| row)
        };
        let threshold = fit(&part(false).collect::<Vec<_>>());
        part(true).for_each(|(p, positive)| {
            confusion.add(threshold.is_some_and(|threshold| p >= threshold), positive, 1.0)
        });
    }
    confusion
}

/// The highest precision that any threshold reaches on `rows`.
pub fn best_precision(rows: &[Scored]) -> f64 {
    cuts(rows)
        .iter()
        .filter_map(|(_, confusion)| confusion.precision())
        .fold(0.0, |best, share| share.value.max(best))
}

/// Every distinct threshold with its counts, from "never" down. Each lies midway between two rows.
fn cuts(rows: &[Scored]) -> Vec<(Option<f64>, Confusion)> {
    let mut rows = rows.to_vec();
    rows.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut confusion = Confusion {
        misses: rows.iter().filter(|row| row.1).count() as f64,
        ..Confusion::default()
    };
    let mut cuts = vec![(None, confusion)];
    for (index, &(p, positive)) in rows.iter().enumerate() {
        confusion.add(true, positive, 1.0);
        confusion.misses -= f64::from(positive);
        let below = rows.get(index + 1).map(|row| row.0);
        if below != Some(p) {
            // Probabilities have four decimals, so their midpoints are exact with five.
            cuts.push((Some(((p + below.unwrap_or(0.0)) * 5e4).round() / 1e5), confusion));
        }
    }
    cuts
}

impl FromStr for Objective {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let positive =
            |text: &str| text.parse().ok().filter(|&value: &f64| value > 0.0 && value.is_finite());
        let share = |text| positive(text).filter(|&value| value <= 1.0);
        let costs = |text: &str| {
            let (false_alarm, miss) = text.split_once(',')?;
            Some(Self::Cost { false_alarm: positive(false_alarm)?, miss: positive(miss)? })
        };
        match text.to_lowercase().split_once('=') {
            None if text.eq_ignore_ascii_case("f1") => Some(Self::F1),
            Some(("precision", value)) => share(value).map(Self::Precision),
            Some(("recall", value)) => share(value).map(Self::Recall),
            Some(("cost", values)) => costs(values),
            _ => None,
        }
        .ok_or(ParseError(
            "expected f1, precision=0.9, recall=0.9, or cost=FALSE_ALARM,MISS such as cost=1,10; \
             for the accuracy of the top option, use --route",
        ))
    }
}

impl fmt::Display for Objective {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::F1 => write!(formatter, "f1"),
            Self::Precision(target) => write!(formatter, "precision={target}"),
            Self::Recall(target) => write!(formatter, "recall={target}"),
            Self::Cost { false_alarm, miss } => write!(formatter, "cost={false_alarm},{miss}"),
        }
    }
}
