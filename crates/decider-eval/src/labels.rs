//! Finding a row's label for a question, and reading it as people write it.

use std::collections::HashSet;
use std::sync::Arc;

use decider_core::{Json, Question, QuestionKind};

use crate::batch::from_cell;
use crate::rows::{Lookup, cell, plain_name};
use crate::samples::subject;

const HOLDERS: [&str; 3] = ["expected", "labels", "label"];
const YES: [&str; 5] = ["true", "yes", "y", "t", "1"];
const NO: [&str; 5] = ["false", "no", "n", "f", "0"];
const UNLABELLED: [&str; 8] = ["", "?", "-", "n/a", "#n/a", "na", "nan", "null"];

/// Where a file's labels are, and what they mean. By default a question's labels are in a column of
/// its name, or in one called `label` or `expected`.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Labels {
    /// Pairs of a question's name and the column that holds its labels.
    pub columns: Vec<(String, String)>,
    /// Pairs of a yes/no question's name and a label that means yes. Any other label then means no.
    pub yes: Vec<(String, String)>,
}

/// What a question's label may be.
#[derive(Debug)]
pub struct Scale {
    pub kind: QuestionKind,
    pub options: Arc<[String]>,
    /// A score's levels in words.
    pub levels: Vec<String>,
}

impl Scale {
    pub fn of(question: &Question) -> Self {
        let levels = if let Question::Score { criteria, .. } = question {
            criteria.iter().map(cell).collect()
        } else {
            Vec::new()
        };
        Self { kind: question.kind(), options: question.options().into(), levels }
    }
}

impl Labels {
    /// The columns that a table must have.
    pub fn named_columns(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().map(|(_, column)| column)
    }

    /// The questions that `columns` or `yes` names.
    pub(crate) fn named(&self) -> impl Iterator<Item = &String> {
        self.columns.iter().chain(&self.yes).map(|(question, _)| question)
    }

    /// A test of whether a field is one in which labels of `questions` are looked for.
    pub(crate) fn column_test(&self, questions: &[&String]) -> impl Fn(&str) -> bool + use<> {
        let own = questions.iter().flat_map(|question| own_columns(subject(question)));
        let others = HOLDERS.into_iter().map(str::to_owned).chain(self.named_columns().cloned());
        let columns: HashSet<_> = own.chain(others).map(|column| plain_name(&column)).collect();
        move |field| columns.contains(&plain_name(field))
    }

    /// The text of a row's label for `question`, which is one of `all` the questions.
    pub(crate) fn find(&self, fields: &Lookup, question: &str, all: &[&String]) -> Option<String> {
        let name = subject(question);
        let text = |value: &Json| from_cell(&cell(value)).trim().to_owned();
        if let Some((_, column)) = self.columns.iter().find(|(named, _)| subject(named) == name) {
            return fields.get(column).map(text);
        }
        let holders = || HOLDERS.iter().filter_map(|holder| fields.get(holder));
        let nested = holders().find_map(|value| {
            let Json::Object(members) = value else { return None };
            let members = Lookup::new(members);
            Some(members.get(question).or_else(|| members.get(name)).unwrap_or(&Json::Null))
        });
        let own = own_columns(name);
        let is_only = all.iter().all(|other| subject(other) == name);
        nested
            .or_else(|| own.iter().find_map(|column| fields.get(column)))
            .or_else(|| holders().find(|value| is_only && !matches!(value, Json::Array(_))))
            .map(text)
    }

    /// The option that `label` names, or `None` if the row is not labelled.
    pub(crate) fn read(
        &self,
        label: &str,
        question: &str,
        scale: &Scale,
    ) -> Result<Option<usize>, String> {
        let lower = label.to_lowercase();
        // A spreadsheet may turn 1 into 1.0.
        let whole = lower.strip_suffix(".0").or(lower.strip_suffix(",0")).unwrap_or(&lower);
        let is_number = |text: &str| text.parse::<f64>().is_ok();
        let among = |names: &[String]| {
            let alike: Vec<_> = (0..names.len())
                .filter(|&index| {
                    names[index] == whole
                        || (!is_number(label) && plain_name(&names[index]) == plain_name(label))
                })
                .collect();
            names
                .iter()
                .position(|name| name == label)
                .or((alike.len() == 1).then(|| alike[0]))
                .filter(|_| !label.is_empty())
        };
        let yeses: Vec<_> =
            self.yes.iter().filter(|(named, _)| subject(named) == subject(question)).collect();
        let is_blank = UNLABELLED.contains(&lower.as_str());
        let found = match scale.kind {
            QuestionKind::Noul if !yeses.is_empty() => (!is_blank).then(|| {
                usize::from(
                    yeses.iter().any(|(_, yes)| [&lower, whole].contains(&&*yes.to_lowercase())),
                )
            }),
            QuestionKind::Noul => [NO, YES].iter().position(|words| words.contains(&whole)),
            // Levels called 1 to 5 would clash with their numbers from 0.
            _ if scale.levels.iter().any(|level| is_number(level)) => among(&scale.levels),
            _ => among(&scale.levels).or_else(|| among(&scale.options)),
        };
        if found.is_some() || is_blank {
            return Ok(found);
        }
        let label: String = label.chars().take(60).collect();
        Err(match scale.kind {
            QuestionKind::Noul => format!("{label:?} is neither yes nor no for {question}"),
            QuestionKind::Score if scale.levels.iter().any(|level| is_number(level)) => {
                format!("{label:?} is no level of {question}: they are {:?}", scale.levels)
            }
            QuestionKind::Score => format!(
                "{label:?} is no level of {question}: they are {:?}, or 0 to {}",
                scale.levels,
                scale.options.len() - 1
            ),
            _ => format!("{label:?} is no option of {question}: they are {:?}", scale.options),
        })
    }
}

/// The columns that hold the labels of one question alone.
fn own_columns(name: &str) -> [String; 4] {
    [format!("{name}_label"), format!("label_{name}"), format!("expected_{name}"), name.to_owned()]
}
