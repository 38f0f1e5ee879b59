//! The text that the model reads. Every literal here is part of what it was trained on.

use std::borrow::Cow;
use std::ops::Range;

use crate::limits::MAX_REQUEST_BYTES;
use crate::{Json, Question, QuestionKind};

/// A yes/no question's options in prompt order, with their default descriptions.
const NOUL_OPTIONS: [(&str, &str); 2] = [
    ("false", "the statement does not hold for this state"),
    ("true", "the statement holds for this state"),
];

pub(crate) struct RenderedQuestion {
    pub text: String,
    /// Each option's name and its line, in characters.
    pub options: Vec<(String, Range<usize>)>,
}

pub(crate) fn state(state: &Json) -> String {
    // Far more than any window holds, so where the text stops does not matter.
    format!("<state>\n{}\n</state>\n", content(state, MAX_REQUEST_BYTES))
}

/// `None` if the question's contents take more than the `budget` of bytes, which is drawn down.
pub(crate) fn question<'a>(question: &'a Question, budget: &mut usize) -> Option<RenderedQuestion> {
    let mut spend = |name: &str, json: Cow<'a, Json>| {
        let text = content(&json, *budget).into_owned();
        *budget = budget.checked_sub(name.len() + text.len())?;
        Some(text)
    };
    let (kind, task) = match question.kind() {
        QuestionKind::Noul => ("noul", "Decide whether the statement is true of the state."),
        QuestionKind::Choice => ("choice", "Select exactly one option."),
        QuestionKind::Score => {
            ("score", "Rate the state against the ordered levels below (lowest first).")
        }
    };
    let instructions = spend("", Cow::Borrowed(question.instructions()))?;
    let mut text = format!("<question type=\"{kind}\">\n{task}\n{instructions}\n<options>\n");
    let mut characters = text.chars().count();
    let mut options = Vec::new();
    for (index, (name, description)) in described_options(question).into_iter().enumerate() {
        let description = spend(&name, description)?;
        let mut line = format!("{}. {name}", index + 1);
        let words = description.split(is_python_space).filter(|word| !word.is_empty());
        for (position, word) in words.enumerate() {
            line.push_str(if position == 0 { " \u{2014} " } else { " " });
            line.push_str(word);
        }
        let end = characters + line.chars().count();
        options.push((name, characters..end));
        characters = end + 1;
        text.push_str(&line);
        text.push('\n');
    }
    text.push_str("</options>\n</question>\n<answer>");
    Some(RenderedQuestion { text, options })
}

fn described_options(question: &Question) -> Vec<(String, Cow<'_, Json>)> {
    match question {
        Question::Noul { criteria, .. } => NOUL_OPTIONS
            .iter()
            .map(|&(name, default)| {
                (
                    name.to_owned(),
                    criteria.get(name).map_or_else(|| Cow::Owned(default.into()), Cow::Borrowed),
                )
            })
            .collect(),
        Question::Choice { criteria, .. } => {
            criteria.iter().map(|(name, json)| (name.clone(), Cow::Borrowed(json))).collect()
        }
        Question::Score { criteria, .. } => criteria
            .iter()
            .enumerate()
            .map(|(i, json)| (i.to_string(), Cow::Borrowed(json)))
            .collect(),
    }
}

/// Structured content may stop short once it is longer than `limit`.
pub(crate) fn content(json: &Json, limit: usize) -> Cow<'_, str> {
    match json {
        Json::Null => "".into(),
        Json::String(text) => text.trim_matches(is_python_space).into(),
        structured => structured.indented_past(limit).into(),
    }
}

/// `str.isspace`, which adds the four ASCII separators to Unicode's white space.
fn is_python_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}
