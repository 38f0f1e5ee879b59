//! From a row to its request.

use std::collections::HashSet;
use std::str::FromStr;

use decider_core::{Json, Request};

use super::{Fields, Lookup, TEXT, cell, plain_name};
use crate::{ParseError, QuestionFile};

const ATTACHMENTS: [&str; 3] = ["images", "assets", "audio"];

/// Which part of a row is the state that the questions are about.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub enum StateSource {
    /// A plain line, a table's only column or a JSON row's `state`; otherwise the whole row.
    #[default]
    Auto,
    /// The column or field of this name.
    Column(String),
    /// Text that is filled in from the row.
    Template(Template),
    /// The whole row, as an object.
    WholeRow,
}

/// Text with column names in braces, such as `Subject: {subject}`. `{{` and `}}` are braces.
#[derive(Debug, Clone)]
pub struct Template(
    /// Text and column names in turn, beginning with text.
    pub(crate) Vec<String>,
);

impl FromStr for Template {
    type Err = ParseError;

    fn from_str(mut text: &str) -> Result<Self, ParseError> {
        let (mut parts, mut literal) = (Vec::new(), String::new());
        while let Some(at) = text.find(['{', '}']) {
            literal.push_str(&text[..at]);
            let (brace, after) = text[at..].split_at(1);
            text = match (after.strip_prefix(brace), after.split_once('}')) {
                (Some(rest), _) => {
                    literal.push_str(brace);
                    rest
                }
                (None, Some((name, rest)))
                    if brace == "{" && !name.is_empty() && !name.contains('{') =>
                {
                    parts.extend([std::mem::take(&mut literal), name.to_owned()]);
                    rest
                }
                _ => {
                    return Err(ParseError(
                        "a brace is not matched; write {{ or }} for a brace itself",
                    ));
                }
            };
        }
        parts.push(literal + text);
        if parts.len() == 1 { Err(ParseError("it names no {column}")) } else { Ok(Self(parts)) }
    }
}

/// Whether the row holds a whole request, or one of JevBench's tasks.
pub fn is_request(fields: &Fields) -> bool {
    ["questions", "question"].iter().any(|key| matches!(fields.get(*key), Some(Json::Object(_))))
}

fn is_filled(json: &Json) -> bool {
    matches!(json, Json::Array(items) if !items.is_empty())
        || matches!(json, Json::Object(members) if !members.is_empty())
}

impl StateSource {
    /// The columns that a table must have.
    pub fn columns(&self) -> Vec<String> {
        match self {
            Self::Column(name) => vec![name.clone()],
            Self::Template(Template(parts)) => parts.iter().skip(1).step_by(2).cloned().collect(),
            Self::Auto | Self::WholeRow => Vec::new(),
        }
    }

    pub(crate) fn is_chosen(&self) -> bool {
        !matches!(self, Self::Auto)
    }

    /// Whether the row is read as a request, whose images must then reach the model or be refused.
    fn takes_attachments(&self, fields: &Fields, in_table: bool) -> bool {
        is_request(fields) || (!in_table && !self.is_chosen() && fields.contains_key("state"))
    }

    /// A field that looks like a request's pictures, in a row that is not read as one.
    pub(crate) fn ignored_attachment(
        &self,
        fields: &Fields,
        in_table: bool,
    ) -> Option<&'static str> {
        let mut filled =
            ATTACHMENTS.into_iter().filter(|key| fields.get(*key).is_some_and(is_filled));
        filled.next().filter(|_| !self.takes_attachments(fields, in_table))
    }

    /// The row's request. A state that is the whole row leaves out the `hidden` fields, its labels.
    pub(crate) fn request(
        &self,
        fields: &Fields,
        in_table: bool,
        questions: Option<&QuestionFile>,
        hidden: &[String],
    ) -> Result<Request, String> {
        let asked = match (questions, fields.get("questions"), fields.get("question")) {
            (Some(file), ..) => file.wire.clone(),
            (None, Some(own @ Json::Object(_)), _) => own.clone(),
            (None, _, Some(only @ Json::Object(_))) => {
                Json::Object([("q".to_owned(), only.clone())].into())
            }
            _ => return Err("the row holds no request, and there is no --questions".to_owned()),
        };
        let mut body = Fields::from([("questions".to_owned(), asked)]);
        if self.takes_attachments(fields, in_table) {
            let own = |key: &str| Some((key.to_owned(), fields.get(key)?.clone()));
            body.extend(ATTACHMENTS.into_iter().filter_map(own));
        }
        // Beside a picture the state may be empty, and version 2 takes a request with none.
        let has_pictures = body.values().skip(1).any(is_filled);
        if !self.is_chosen() && (is_request(fields) || has_pictures) {
            let state = Lookup::new(fields).get("state");
            body.extend(state.map(|own| ("state".to_owned(), own.clone())));
        } else {
            body.insert("state".to_owned(), self.state(fields, in_table, hidden)?);
        }
        Request::from_value(Json::Object(body)).map_err(|error| error.to_string())
    }

    pub(crate) fn state(
        &self,
        fields: &Fields,
        in_table: bool,
        hidden: &[String],
    ) -> Result<Json, String> {
        let lookup = Lookup::new(fields);
        let value = |name: &str| lookup.get(name).ok_or_else(|| format!("the row has no {name:?}"));
        if let Self::Template(Template(parts)) = self {
            let part = |(index, part): (usize, &String)| {
                if index % 2 == 0 { Ok(part.clone()) } else { value(part).map(cell) }
            };
            return parts
                .iter()
                .enumerate()
                .map(part)
                .collect::<Result<String, _>>()
                .map(Json::from);
        }
        let hidden: HashSet<_> = hidden.iter().collect();
        let shown: Vec<_> = fields.iter().filter(|(name, _)| !hidden.contains(name)).collect();
        let column = match (self, shown.as_slice()) {
            (Self::Column(column), _) => column,
            (Self::WholeRow, _) => "",
            _ if is_request(fields) => return value("state").cloned(),
            // A table's column `state` may well be part of an address, so only JSON rows count.
            _ if !in_table && fields.contains_key("state") => "state",
            (_, [(only, _)]) if in_table || *only == TEXT => only,
            _ => "",
        };
        if column.is_empty() {
            // A table's headers are prompt text here, so their case and spacing are normalized.
            let key = |name: &String| if in_table { plain_name(name) } else { name.clone() };
            return Ok(Json::Object(
                shown.into_iter().map(|(name, value)| (key(name), value.clone())).collect(),
            ));
        }
        match value(column)? {
            structured @ (Json::Object(_) | Json::Array(_)) => Ok(structured.clone()),
            other if cell(other).trim().is_empty() => Err(format!("its {column:?} is empty")),
            other => Ok(cell(other).into()),
        }
    }
}
