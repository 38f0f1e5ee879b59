//! What a policy is asked to watch, and what for.

use std::str::FromStr;

use decider_core::{Question, QuestionKind};

use super::RouteAim;
use crate::samples::subject;
use crate::thresholds::Objective;
use crate::{Error, ParseError, QuestionFile, Series};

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
    /// The questions to route. A routed question gets rules only for the options that `options`
    /// names.
    pub routes: Vec<RouteAim>,
}

impl Aims {
    /// Refuses a question or an option that `file` lacks. [`Policy::fit`] checks this too; call it
    /// earlier so that the refusal does not wait for the answers.
    pub fn check(&self, file: &QuestionFile) -> Result<(), Error> {
        let aimed = self.act.iter().chain(&self.note).filter_map(|aim| aim.question.as_ref());
        let aimed = aimed.chain(self.routes.iter().filter_map(|aim| aim.question.as_ref()));
        let watched = self.options.iter().map(|(named, option)| (named, Some(option)));
        for (named, option) in aimed.map(|named| (named, None)).chain(watched) {
            let found = file.questions.iter().find(|(question, _)| names(named, question));
            let Some(options) = found.map(|(_, question)| question.options()) else {
                return Err(Error::UnknownQuestion { question: named.clone() });
            };
            if let Some(option) = option.filter(|option| !options.contains(option)).cloned() {
                return Err(Error::UnknownOption { question: named.clone(), option, options });
            }
        }
        Ok(())
    }

    /// The objectives of `question`, for acting and for noting.
    pub(super) fn objectives(&self, question: &str) -> [Objective; 2] {
        [(&self.act, Objective::F1), (&self.note, Objective::Recall(0.9))].map(|(aims, default)| {
            let is_own = |aim: &&Aim| aim.question.as_ref().is_some_and(|one| names(one, question));
            let general = aims.iter().rfind(|aim| aim.question.is_none());
            aims.iter().rfind(is_own).or(general).map_or(default, |aim| aim.objective)
        })
    }

    /// The target accuracy for the question of `series`, or `None` if that question is not routed.
    pub(super) fn route(&self, series: &Series, file: &QuestionFile) -> Option<f64> {
        let has_choice = file.questions.values().any(|own| matches!(own, Question::Choice { .. }));
        let is_own =
            |aim: &&RouteAim| aim.question.as_ref().is_some_and(|one| names(one, &series.question));
        let general = self.routes.iter().rfind(|aim| aim.question.is_none());
        let general = general.filter(|_| series.kind == QuestionKind::Choice || !has_choice);
        self.routes.iter().rfind(is_own).or(general).map(|aim| aim.accuracy)
    }

    /// The indices of the options of `series` that get a rule.
    pub(super) fn watched(&self, series: &Series, is_routed: bool) -> Vec<usize> {
        let own = self.options.iter().filter(|(named, _)| names(named, &series.question));
        let chosen: Vec<_> = own.map(|(_, option)| option).collect();
        let options = series.options().unwrap_or_default();
        let is_watched = |&index: &usize| match chosen.is_empty() {
            true => !is_routed && (series.kind != QuestionKind::Noul || index == 1),
            false => chosen.contains(&&options[index]),
        };
        (0..options.len()).filter(is_watched).collect()
    }
}

/// Whether `named` is the wording `question`, or its subject.
fn names(named: &str, question: &str) -> bool {
    named == question || named == subject(question)
}
