//! The text that version 1 and version 2 prompts share. Every literal here is part of what the
//! models were trained on.

use std::borrow::Cow;

use crate::limits::{MAX_QUESTION_BYTES, MAX_REQUEST_BYTES};
use crate::{Json, Question, QuestionKind, RequestError};

/// A yes/no question's options in prompt order, with their default descriptions.
const NOUL_OPTIONS: [(&str, &str); 2] = [
    ("false", "the statement does not hold for this state"),
    ("true", "the statement holds for this state"),
];

/// A question as pieces of text.
pub(super) struct Parts {
    /// The lines before the instructions.
    pub heading: String,
    pub instructions: String,
    /// Each option's name, and what follows it on its line.
    pub options: Vec<(String, String)>,
}

/// The bytes that a request's questions may still take.
pub(super) struct Budget(usize);

impl Budget {
    pub fn new() -> Self {
        Self(MAX_QUESTION_BYTES)
    }

    pub fn parts(&mut self, question: &Question) -> Result<Parts, RequestError> {
        let (kind, task) = match question.kind() {
            QuestionKind::Noul => ("noul", "Decide whether the statement is true of the state."),
            QuestionKind::Choice => ("choice", "Select exactly one option."),
            QuestionKind::Score => {
                ("score", "Rate the state against the ordered levels below (lowest first).")
            }
        };
        let instructions = self.spend("", question.instructions())?.into_owned();
        let mut options = Vec::new();
        for (name, description) in described_options(question) {
            let description = words_after(" \u{2014} ", &self.spend(&name, &description)?);
            options.push((name, description));
        }
        let heading = format!("<question type=\"{kind}\">\n{task}\n");
        Ok(Parts { heading, instructions, options })
    }

    fn spend<'a>(&mut self, name: &str, json: &'a Json) -> Result<Cow<'a, str>, RequestError> {
        let text = content(json, self.0);
        self.0 = self.0.checked_sub(name.len() + text.len()).ok_or_else(|| {
            let reason = format!("their text is over the limit of {MAX_QUESTION_BYTES} bytes");
            RequestError::invalid(&["questions"], reason)
        })?;
        Ok(text)
    }
}

pub(crate) fn state(state: &Json) -> Cow<'_, str> {
    // The limit is far more than any window holds, so no token that is kept depends on it.
    content(state, MAX_REQUEST_BYTES)
}

/// `text` and a line break; nothing if it is empty.
pub(super) fn line(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("{text}\n") }
}

/// `lead`, then the words of `text` on one line; nothing if it has none.
pub(super) fn words_after(lead: &str, text: &str) -> String {
    let words = text.split(is_python_space).filter(|word| !word.is_empty());
    let gaps = std::iter::once(lead).chain(std::iter::repeat(" "));
    gaps.zip(words).flat_map(<[&str; 2]>::from).collect()
}

pub(super) fn described_options(question: &Question) -> Vec<(String, Cow<'_, Json>)> {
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

/// `json` as prompt text. An object or an array may be cut once its text is longer than `limit`.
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
