//! The policy file: two thresholds for each thing to watch. The npm package reads it.

use std::path::Path;
use std::str::FromStr;
use std::{fs, io};

use decider_core::{Json, QuestionKind};
use indexmap::IndexMap;
use serde::Serialize;

use crate::questions::options;
use crate::samples::subject;
use crate::thresholds::{self, HeldOut, MIN_ROWS, Objective, Scored};
use crate::{Collected, Error, Identity, ParseError, QuestionFile, Series};

/// The version of the policy files that this crate writes.
pub const FORMAT_VERSION: u32 = 1;
/// With fewer rows of either kind, a share's interval is some 0.3 wide.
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

/// An objective for one question or for all. As text it is `f1` or `urgent:recall=0.9`.
#[derive(Debug, Clone, PartialEq)]
pub struct Aim {
    /// One wording, such as `urgent@short`, or the subject of several. `None` is every question.
    pub question: Option<String>,
    /// What the threshold is chosen for.
    pub objective: Objective,
}

impl FromStr for Aim {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        match text.rsplit_once(':').map(|(question, objective)| (question, objective.parse())) {
            Some((question, Ok(objective))) => {
                Ok(Self { question: Some(question.to_owned()), objective })
            }
            _ => Ok(Self { question: None, objective: text.parse()? }),
        }
    }
}

/// What a policy watches, and what for. An aim that names its question beats one that does not,
/// and otherwise the last one counts.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Aims {
    /// The aims of the upper threshold. The default is the best F1.
    pub act: Vec<Aim>,
    /// The aims of the lower threshold. The default is a recall of 0.9.
    pub note: Vec<Aim>,
    /// Pairs of a question and an option to watch. The default is yes, or every option.
    pub options: Vec<(String, String)>,
}

impl Aims {
    /// Refuses a question or an option that `file` lacks. [`Policy::fit`] checks this too; call it
    /// earlier so that the refusal does not wait for the answers.
    pub fn check(&self, file: &QuestionFile) -> Result<(), Error> {
        let aimed = self.act.iter().chain(&self.note).filter_map(|aim| aim.question.as_ref());
        let watched = self.options.iter().map(|(named, option)| (named, Some(option)));
        for (named, option) in aimed.map(|named| (named, None)).chain(watched) {
            let found = file.questions.iter().find(|(question, _)| names(named, question));
            let Some(options) = found.map(|(_, question)| options(question)) else {
                return Err(Error::UnknownQuestion { question: named.clone() });
            };
            if let Some(option) = option.filter(|option| !options.contains(option)).cloned() {
                return Err(Error::UnknownOption { question: named.clone(), option, options });
            }
        }
        Ok(())
    }

    /// The objectives of `question`, for acting and for noting.
    fn objectives(&self, question: &str) -> [Objective; 2] {
        [(&self.act, Objective::F1), (&self.note, Objective::Recall(0.9))].map(|(aims, default)| {
            let is_own = |aim: &&Aim| aim.question.as_ref().is_some_and(|one| names(one, question));
            let general = aims.iter().rfind(|aim| aim.question.is_none());
            aims.iter().rfind(is_own).or(general).map_or(default, |aim| aim.objective)
        })
    }

    /// The indices of the options of `series` that get a rule.
    fn watched(&self, series: &Series) -> Vec<usize> {
        let own = self.options.iter().filter(|(named, _)| names(named, &series.question));
        let chosen: Vec<_> = own.map(|(_, option)| option).collect();
        let options = series.options().unwrap_or_default();
        let is_watched = |&index: &usize| match chosen.is_empty() {
            true => series.kind != QuestionKind::Noul || index == 1,
            false => chosen.contains(&&options[index]),
        };
        (0..options.len()).filter(is_watched).collect()
    }
}

/// Whether `named` is the wording `question`, or its subject.
fn names(named: &str, question: &str) -> bool {
    named == question || named == subject(question)
}

impl Policy {
    /// Fits thresholds on `collected`, the labelled answers to the questions of `file`.
    pub fn fit(collected: &Collected, file: &QuestionFile, aims: &Aims) -> Result<Self, Error> {
        aims.check(file)?;
        if collected.model.id.is_none() {
            return Err(Error::NoModelId);
        }
        let listed =
            file.questions.iter().map(|(name, question)| (name.clone(), options(question)));
        let mut policy = Self {
            format_version: FORMAT_VERSION,
            model: collected.model.clone(),
            questions: file.wire.clone(),
            options: listed.collect(),
            rules: Vec::new(),
            warnings: Vec::new(),
        };
        for series in &collected.series {
            for option in aims.watched(series) {
                policy.tune(series, option, aims.objectives(&series.question));
            }
        }
        Ok(policy)
    }

    /// Writes the policy file. A running gate may read it at any time, so it is replaced in one step.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        let replace = || -> io::Result<()> {
            let staged = path.with_added_extension("new");
            fs::write(&staged, serde_json::to_string_pretty(self)? + "\n")?;
            fs::rename(staged, path)
        };
        replace().map_err(Error::io(format!("cannot write {}", path.display())))
    }

    /// Adds the rule for one option of `series`, or says why there can be none.
    fn tune(&mut self, series: &Series, option: usize, [act_for, note_for]: [Objective; 2]) {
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
