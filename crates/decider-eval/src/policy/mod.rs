//! Tuning a policy: two thresholds for each thing to watch, and one for each question to route.
//!
//! [`decider_core::policy`] reads the file and applies it.

mod aims;
mod check;
mod route;
mod warnings;

use std::path::Path;

use decider_core::{Json, QuestionKind};
use indexmap::IndexMap;
use serde::Serialize;

pub use aims::{Aim, Aims};
pub use check::{PolicyCheck, RouteCheck, TierCheck, spell_threshold};
pub use decider_core::policy::FORMAT_VERSION;
pub use route::{Route, RouteAim, Routed};
use warnings::Warnings;

use crate::thresholds::{self, HeldOut, MIN_ROWS, Objective, Scored};
use crate::{Collected, Error, Identity, QuestionFile, Series, replace_file};

/// With fewer positive or negative rows than this, the interval of a precision or a recall can be
/// over 0.3 wide, so `tune` warns.
const ENOUGH_ROWS: usize = 30;

/// Thresholds for the answers of one model to one set of questions. Serialized, it is the policy file.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Policy {
    /// Always [`FORMAT_VERSION`].
    pub format_version: u32,
    /// The model whose answers the thresholds were fitted on.
    pub model: Identity,
    /// The questions in full, as the `questions` of a request.
    pub questions: Json,
    /// Each question's options in order, which JavaScript would not keep for names such as "2".
    pub options: IndexMap<String, Vec<String>>,
    /// One rule for each watched option that had enough rows.
    pub rules: Vec<Rule>,
    /// One route for each question that is routed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<Route>,
    /// Where the rows were too few, or a target was missed.
    pub warnings: Vec<String>,
}

/// The two thresholds on the probability of one option.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Rule {
    /// The question's name for the yes of a yes/no question, otherwise `question=option`.
    pub name: String,
    /// The question's name.
    pub question: String,
    /// The watched option.
    pub option: String,
    /// The probability from which to act. `None` is never.
    pub act: Option<f64>,
    /// The probability from which to take note, at most `act`. `None` is never.
    pub note: Option<f64>,
    /// How many rows have the option as their label.
    pub positives: usize,
    /// How many rows have another label.
    pub negatives: usize,
    /// How acting fared, then how noting fared. Whatever is acted on is noted too.
    pub tiers: [Tier; 2],
}

/// How one of a rule's thresholds fared.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Tier {
    /// `act` or `note`.
    pub tier: &'static str,
    /// The [`Objective`] that the threshold was chosen for, as text.
    pub objective: String,
    /// The figures on rows that the threshold was not fitted on.
    pub held_out: HeldOut,
}

impl Policy {
    /// Fits thresholds on `collected`, the labelled answers to the questions of `file`.
    pub fn fit(collected: &Collected, file: &QuestionFile, aims: &Aims) -> Result<Self, Error> {
        aims.check(file)?;
        if collected.model.id.is_none() {
            return Err(Error::NoModelId);
        }
        let listed =
            file.questions.iter().map(|(name, question)| (name.clone(), question.options()));
        let mut policy = Self {
            format_version: FORMAT_VERSION,
            model: collected.model.clone(),
            questions: file.wire.clone(),
            options: listed.collect(),
            rules: Vec::new(),
            routes: Vec::new(),
            warnings: Vec::new(),
        };
        let mut warnings = Warnings::default();
        for series in &collected.series {
            let accuracy = aims.route(series, file);
            for option in aims.watched(series, accuracy.is_some()) {
                policy.tune(series, option, aims.objectives(&series.question), &mut warnings);
            }
            if let Some((route, warning)) = accuracy.map(|target| Route::fit(series, target)) {
                policy.routes.push(route);
                policy.warnings.extend(warning);
            }
        }
        policy.warnings.extend(warnings.into_sentences());
        Ok(policy)
    }

    /// Writes the policy file. A running gate may read it at any time, so it is replaced in one step.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        let text = serde_json::to_string_pretty(self).unwrap_or_default();
        replace_file(path, &(text + "\n"))
    }

    /// Adds the rule for one option of `series`, or says why there can be none.
    fn tune(
        &mut self,
        series: &Series,
        option: usize,
        [act_for, note_for]: [Objective; 2],
        warnings: &mut Warnings,
    ) {
        let (question, option_name) = (&series.question, &series.samples[0].options[option]);
        let name = if series.kind == QuestionKind::Noul && option == 1 {
            question.clone()
        } else {
            format!("{question}={option_name}")
        };
        let mut warn = |cause: String, text: String| {
            warnings.add(question, option_name, cause, format!("{name}: {text}"));
        };
        let rows: Vec<Scored> = series
            .samples
            .iter()
            .map(|sample| (sample.probabilities[option], sample.truth == option))
            .collect();
        let positives = rows.iter().filter(|row| row.1).count();
        let negatives = rows.len() - positives;
        let counts = format!("{positives} with this label and {negatives} without");
        if positives.min(negatives) < MIN_ROWS {
            return warn(
                format!("there are too few rows for a threshold: it takes {MIN_ROWS} of each kind"),
                format!("too few rows for a threshold: {counts}, and it takes {MIN_ROWS} of each"),
            );
        } else if positives.min(negatives) < ENOUGH_ROWS {
            warn(
                format!(
                    "there are few rows; mind the intervals, and aim for {ENOUGH_ROWS} of each kind"
                ),
                format!(
                    "few rows, {counts}; mind the intervals, and aim for {ENOUGH_ROWS} of each"
                ),
            );
        }

        let fit_act = |rows: &[Scored]| act_for.fit(rows);
        // Whatever is acted on is noted too.
        let fit_note = |rows: &[Scored]| {
            [note_for.fit(rows), fit_act(rows)].into_iter().flatten().reduce(f64::min)
        };
        let (act, note) = (fit_act(&rows), fit_note(&rows));
        let tiers = [
            ("act", act_for, thresholds::cross_validate(&rows, act_for, fit_act)),
            ("note", note_for, thresholds::cross_validate(&rows, note_for, fit_note)),
        ];
        let tiers = tiers.map(|(tier, objective, held_out)| {
            match (objective.fit(&rows), objective) {
                (None, Objective::Cost { .. }) => {
                    let cause = format!("at these costs it is cheapest never to {tier}");
                    warn(cause.clone(), cause);
                }
                (None, _) => {
                    let cause = format!("the target {objective} for {tier} cannot be met");
                    let best = thresholds::best_precision(&rows);
                    let text = format!("{cause}: the best precision on these rows is {best:.2}");
                    warn(cause, text);
                }
                _ => objective.shortfall(&held_out).into_iter().for_each(|shortfall| {
                    let cause = format!("held-out rows fall short of {objective} for {tier}");
                    warn(cause, format!("for {tier}, {shortfall}"));
                }),
            }
            Tier { tier, objective: objective.to_string(), held_out }
        });
        self.rules.push(Rule {
            name,
            question: question.clone(),
            option: option_name.clone(),
            act,
            note,
            positives,
            negatives,
            tiers,
        });
    }
}
