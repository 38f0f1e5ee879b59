//! The body of `POST /v1/systemone`, and its validation.

mod images;
mod question;

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub use images::{Part, Parts};

use crate::limits::{MAX_LEVELS, MAX_OPTIONS, MAX_QUESTIONS, MAX_REQUEST_BYTES};
use crate::{Image, Json, RequestError};

/// A state and the questions to answer about it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Request {
    /// Text, or an object or array that the model reads as indented JSON.
    pub state: Json,
    /// Questions by name. Answers come back in this order.
    pub questions: IndexMap<String, Question>,
    /// Pictures that the model sees before the state's text.
    pub images: Vec<Image>,
    /// Whether the body had no `state`, which only version 2 allows.
    pub(crate) lacks_state: bool,
}

/// One typed question. Instructions and descriptions are text, objects, arrays or null.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Question {
    /// Yes or no.
    Noul {
        /// The statement to judge.
        instructions: Json,
        /// What `true` and `false` mean, where the default wording will not do.
        criteria: IndexMap<String, Json>,
    },
    /// One of several named options.
    Choice {
        /// What to choose.
        instructions: Json,
        /// Each option's description, by name.
        criteria: IndexMap<String, Json>,
    },
    /// A place on an ordered scale.
    Score {
        /// What to rate.
        instructions: Json,
        /// The levels, lowest first.
        criteria: Vec<Json>,
    },
}

/// The `type` of a question.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum QuestionKind {
    /// Yes or no.
    Noul,
    /// One of several named options.
    Choice,
    /// A place on an ordered scale.
    Score,
}

impl Request {
    /// A request from its parts. It is validated when it is asked.
    pub fn new(
        state: impl Into<Json>,
        questions: impl IntoIterator<Item = (String, Question)>,
    ) -> Self {
        let questions = questions.into_iter().collect();
        Self { state: state.into(), questions, images: Vec::new(), lacks_state: false }
    }

    /// Reads and validates a request in the wire format.
    pub fn from_json(body: &[u8]) -> Result<Self, RequestError> {
        Self::from_value(parse(body)?)
    }

    /// Like [`from_json`](Self::from_json), for a body whose images are in other `parts`.
    pub fn from_parts(body: &[u8], parts: &Parts) -> Result<Self, RequestError> {
        let files = parts.iter().map(|(name, file)| (name.as_str(), Part::File(Arc::clone(file))));
        Self::read(parse(body)?, &files.collect())
    }

    /// Like [`from_parts`](Self::from_parts), where a part may also be raw pixels.
    pub fn from_named_parts(
        body: &[u8],
        parts: &HashMap<String, Part>,
    ) -> Result<Self, RequestError> {
        let mut parts: IndexMap<_, _> =
            parts.iter().map(|(name, part)| (name.as_str(), part.clone())).collect();
        // A refusal names the first part that is unused, which must not differ from run to run.
        parts.sort_keys();
        Self::read(parse(body)?, &parts)
    }

    /// Like [`from_json`](Self::from_json), for JSON that is parsed already.
    pub fn from_value(json: Json) -> Result<Self, RequestError> {
        Self::read(json, &IndexMap::new())
    }

    fn read(json: Json, parts: &IndexMap<&str, Part>) -> Result<Self, RequestError> {
        let mut fields = object(json, &[])?;
        // Other unknown fields are ignored, but an answer that ignored audio would be wrong.
        if fields.get("audio").is_some_and(|audio| *audio != Json::Null) {
            return Err(RequestError::invalid(&["audio"], "no model takes audio"));
        }
        let questions = fields
            .swap_remove("questions")
            .ok_or_else(|| RequestError::invalid(&["questions"], "is required"))?;
        let questions = object(questions, &["questions"])?
            .into_iter()
            .map(|(name, json)| Question::from_json(json, &name).map(|question| (name, question)))
            .collect::<Result<_, _>>()?;
        let lacks_state = !fields.contains_key("state");
        let mut take = |key| fields.swap_remove(key).unwrap_or_default();
        let mut request = Self { state: take("state"), questions, images: Vec::new(), lacks_state };
        images::attach(&mut request, ["images", "assets"].map(take), parts)?;
        request.validate()?;
        Ok(request)
    }

    /// Checks types and limits.
    pub fn validate(&self) -> Result<(), RequestError> {
        content(&self.state, &["state"])?;
        images::check_count(self.images.len(), "images")?;
        count(self.questions.len(), MAX_QUESTIONS, "questions", &["questions"])?;
        self.questions.iter().try_for_each(|(name, question)| question.validate(name))
    }
}

impl Question {
    /// A yes/no question with the default criteria.
    pub fn noul(instructions: impl Into<Json>) -> Self {
        Self::Noul { instructions: instructions.into(), criteria: IndexMap::new() }
    }

    /// A choice among options that have no descriptions.
    pub fn choice(
        instructions: impl Into<Json>,
        options: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let criteria = options.into_iter().map(|name| (name.into(), Json::Null)).collect();
        Self::Choice { instructions: instructions.into(), criteria }
    }

    /// A rating on `levels`, lowest first.
    pub fn score(
        instructions: impl Into<Json>,
        levels: impl IntoIterator<Item = impl Into<Json>>,
    ) -> Self {
        let criteria = levels.into_iter().map(Into::into).collect();
        Self::Score { instructions: instructions.into(), criteria }
    }

    /// The question's `type`.
    pub fn kind(&self) -> QuestionKind {
        match self {
            Self::Noul { .. } => QuestionKind::Noul,
            Self::Choice { .. } => QuestionKind::Choice,
            Self::Score { .. } => QuestionKind::Score,
        }
    }

    pub(crate) fn instructions(&self) -> &Json {
        let (Self::Noul { instructions, .. }
        | Self::Choice { instructions, .. }
        | Self::Score { instructions, .. }) = self;
        instructions
    }

    fn from_json(json: Json, name: &str) -> Result<Self, RequestError> {
        let mut fields = object(json, &["questions", name])?;
        let instructions = fields.swap_remove("instructions").unwrap_or_default();
        let criteria = fields.swap_remove("criteria").unwrap_or_default();
        let kind = match (fields.get("type"), &criteria) {
            (Some(Json::String(kind)), _) => kind.as_str(),
            (Some(other), _) => other.type_name(),
            (None, Json::Array(_)) => "score",
            (None, Json::Object(options)) if !options.keys().all(|key| is_truth_value(key)) => {
                "choice"
            }
            (None, _) => "noul",
        };
        let path = ["questions", name, "criteria"];
        let blank = instructions == Json::Null && criteria == Json::Null;
        match (kind, criteria) {
            ("noul", _) if blank => Err(RequestError::invalid(
                &["questions", name, "instructions"],
                "a noul question needs instructions or criteria",
            )),
            ("noul", Json::Null) => Ok(Self::noul(instructions)),
            ("noul", criteria) => {
                Ok(Self::Noul { instructions, criteria: object(criteria, &path)? })
            }
            ("choice", criteria) => {
                Ok(Self::Choice { instructions, criteria: object(criteria, &path)? })
            }
            ("score", Json::Array(criteria)) => Ok(Self::Score { instructions, criteria }),
            ("score", other) => Err(mismatch(&path, "an array of levels", &other)),
            ("box", _) => Err(RequestError::invalid(
                &["questions", name, "type"],
                "box questions are not supported",
            )),
            (other, _) => Err(RequestError::invalid(
                &["questions", name, "type"],
                format!("expected \"noul\", \"choice\" or \"score\", found {other}"),
            )),
        }
    }

    fn validate(&self, name: &str) -> Result<(), RequestError> {
        content(self.instructions(), &["questions", name, "instructions"])?;
        let path = ["questions", name, "criteria"];
        let described = |key: &str, json| content(json, &["questions", name, "criteria", key]);
        match self {
            Self::Noul { criteria, .. } => criteria.iter().try_for_each(|(key, json)| {
                if !is_truth_value(key) {
                    let reason = format!("a noul's keys are \"true\" and \"false\", found {key:?}");
                    return Err(RequestError::invalid(&path, reason));
                }
                described(key, json)
            }),
            Self::Choice { criteria, .. } => {
                count(criteria.len(), MAX_OPTIONS, "options", &path)?;
                criteria.iter().try_for_each(|(key, json)| described(key, json))
            }
            Self::Score { criteria, .. } => {
                count(criteria.len(), MAX_LEVELS, "levels", &path)?;
                criteria
                    .iter()
                    .enumerate()
                    .try_for_each(|(i, json)| described(&i.to_string(), json))
            }
        }
    }
}

pub(crate) fn parse(body: &[u8]) -> Result<Json, RequestError> {
    if body.len() > MAX_REQUEST_BYTES {
        return Err(RequestError::TooLarge { limit: MAX_REQUEST_BYTES });
    }
    Ok(Json::parse_ignoring(body, is_ignored)?)
}

/// Whether `keys` lead into a field of a request, or of one of its questions, that is never read.
fn is_ignored(keys: &[String]) -> bool {
    const FIELDS: [&str; 6] = ["state", "states", "questions", "images", "assets", "audio"];
    match keys {
        [field, _, key, ..] if field == "questions" => {
            !["type", "instructions", "criteria"].contains(&key.as_str())
        }
        [field, ..] => !FIELDS.contains(&field.as_str()),
        [] => false,
    }
}

fn is_truth_value(key: &str) -> bool {
    matches!(key, "true" | "false")
}

pub(crate) fn object(json: Json, path: &[&str]) -> Result<IndexMap<String, Json>, RequestError> {
    match json {
        Json::Object(members) => Ok(members),
        other => Err(mismatch(path, "an object", &other)),
    }
}

pub(crate) fn content(json: &Json, path: &[&str]) -> Result<(), RequestError> {
    match json {
        Json::Bool(_) | Json::Number(_) => {
            Err(mismatch(path, "a string, an object or an array", json))
        }
        _ => Ok(()),
    }
}

pub(crate) fn count(
    found: usize,
    limit: usize,
    what: &str,
    path: &[&str],
) -> Result<(), RequestError> {
    if (1..=limit).contains(&found) {
        return Ok(());
    }
    Err(RequestError::invalid(path, format!("expected 1 to {limit} {what}, found {found}")))
}

pub(crate) fn mismatch(path: &[&str], expected: &str, found: &Json) -> RequestError {
    RequestError::invalid(path, format!("expected {expected}, found {}", found.type_name()))
}
