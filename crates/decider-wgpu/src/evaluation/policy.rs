//! The policy file: two thresholds for each thing to watch. The npm package reads it.

use decider_core::{Json, QuestionKind};
use indexmap::IndexMap;
use serde::Serialize;

use super::Identity;
use super::Series;
use super::thresholds::{self, HeldOut, MIN_ROWS, Objective, Scored};

pub const FORMAT_VERSION: u32 = 1;
/// With fewer rows of either kind, a share's interval is some 0.3 wide.
const ENOUGH_ROWS: usize = 30;

#[derive(Serialize)]
pub struct Policy<'a> {
    pub format_version: u32,
    pub model: &'a Identity,
    pub questions: &'a Json,
    /// Each question's options in order, which JavaScript would not keep for names such as "2".
    pub options: IndexMap<&'a String, Vec<String>>,
    pub rules: Vec<Rule>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Rule {
    pub name: String,
    question: String,
    option: String,
    pub act: Option<f64>,
    pub note: Option<f64>,
    /// Rows with this option as their label, and the others.
    pub positives: usize,
    pub negatives: usize,
    /// For the act tier, then for the note tier, which includes it.
    pub tiers: [Tier; 2],
}

#[derive(Serialize)]
pub struct Tier {
    pub tier: &'static str,
    pub objective: String,
    pub held_out: HeldOut,
}

impl Policy<'_> {
    /// Adds the rule for one option of `series`, or says why there can be none.
    pub fn tune(&mut self, series: &Series, option: usize, [act_for, note_for]: [Objective; 2]) {
        let (question, option_name) = (&series.question, &series.samples[0].options[option]);
        let name = if series.kind == QuestionKind::Noul && option == 1 {
            question.clone()
        } else {
            format!("{question}={option_name}")
        };
        let mut warn = |text: String| self.warnings.push(format!("{name}: {text}"));
        let rows: Vec<Scored> = series
            .samples
            .iter()
            .map(|sample| (sample.probabilities[option], sample.truth == option))
            .collect();
        let positives = rows.iter().filter(|row| row.1).count();
        let negatives = rows.len() - positives;
        let counts = format!("{positives} with this label and {negatives} without");
        if positives.min(negatives) < MIN_ROWS {
            return warn(format!(
                "too few rows for a threshold: {counts}, and it takes {MIN_ROWS} of each"
            ));
        } else if positives.min(negatives) < ENOUGH_ROWS {
            warn(format!(
                "few rows, {counts}; mind the intervals, and aim for {ENOUGH_ROWS} of each"
            ));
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
                (None, Objective::Cost { .. }) => warn(format!("at these costs it is cheapest never to {tier}")),
                (None, _) => warn(format!(
                    "the target {objective} for {tier} cannot be met: the best precision on these rows is {:.2}",
                    thresholds::best_precision(&rows)
                )),
                _ => objective.shortfall(&held_out).into_iter().for_each(|shortfall| warn(format!("for {tier}, {shortfall}"))),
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
