//! JSON as Python reads and writes it.
//!
//! A structured state reaches the model as the text of `json.dumps`, so Python's spelling is part
//! of the prompt. serde_json cannot carry it: it turns long integers into floats, reads `-0` as
//! `-0.0`, and refuses `NaN` and `1e999`, all of which Python clients send.

mod parse;
mod write;

use indexmap::IndexMap;
use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::value::RawValue;

pub use parse::JsonError;

/// A JSON value whose objects keep their keys in order.
#[derive(Debug, Clone, PartialEq, Default)]
pub enum Json {
    /// `null`.
    #[default]
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// An integer of any length, or a float.
    Number(Number),
    /// Text.
    String(String),
    /// A list.
    Array(Vec<Json>),
    /// A map. A repeated key keeps its first place and its last value.
    Object(IndexMap<String, Json>),
}

/// A number, held as Python would print it.
#[derive(Debug, Clone)]
pub struct Number {
    text: String,
    /// The spelling that it was read with, if that is another: `1.10`, `1e5`.
    source: Option<Box<str>>,
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Number {
    fn new(text: String) -> Self {
        Self { text, source: None }
    }

    pub(crate) fn is_finite(&self) -> bool {
        !matches!(self.text.as_str(), "NaN" | "Infinity" | "-Infinity")
    }

    pub(crate) fn digits(&self) -> usize {
        self.text.bytes().filter(u8::is_ascii_digit).count()
    }
}

impl Json {
    /// Reads one JSON document.
    pub fn parse(bytes: &[u8]) -> Result<Self, JsonError> {
        parse::document(bytes, |_| false)
    }

    /// Like [`parse`](Self::parse), but a string that `is_ignored` may hold half a surrogate pair,
    /// and is then read as empty. Python parses such a string, and fails only when it is used.
    pub(crate) fn parse_ignoring(
        bytes: &[u8],
        is_ignored: parse::IsIgnored,
    ) -> Result<Self, JsonError> {
        parse::document(bytes, is_ignored)
    }

    /// The text of `json.dumps(value, indent=2, ensure_ascii=False)`.
    pub fn to_indented(&self) -> String {
        self.indented_past(usize::MAX)
    }

    /// The value on one line, with each number spelled as it was read, `NaN` included. This is for
    /// data that is passed on, which [`Serialize`] would respell.
    pub fn to_verbatim(&self) -> String {
        let mut text = String::new();
        write::verbatim(self, &mut text);
        text
    }

    /// The indented text, which may stop once it is longer than `limit`, because indentation can
    /// multiply the size by 100.
    pub(crate) fn indented_past(&self, limit: usize) -> String {
        let mut text = String::new();
        write::value(self, 0, limit, &mut text);
        text
    }

    /// The value's type, as an error message names it.
    pub(crate) fn type_name(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool(_) => "a boolean",
            Self::Number(_) => "a number",
            Self::String(_) => "a string",
            Self::Array(_) => "an array",
            Self::Object(_) => "an object",
        }
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        Self::String(text.to_owned())
    }
}

impl From<String> for Json {
    fn from(text: String) -> Self {
        Self::String(text)
    }
}

impl From<i64> for Json {
    fn from(value: i64) -> Self {
        Self::Number(Number::new(value.to_string()))
    }
}

impl From<f64> for Json {
    fn from(value: f64) -> Self {
        Self::Number(Number::new(write::float(value)))
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_unit(),
            Self::Bool(value) => serializer.serialize_bool(*value),
            // Strict JSON has no NaN or Infinity.
            Self::Number(number) if !number.is_finite() => serializer.serialize_unit(),
            Self::Number(Number { text, .. }) => {
                RawValue::from_string(text.clone()).map_err(S::Error::custom)?.serialize(serializer)
            }
            Self::String(text) => serializer.serialize_str(text),
            Self::Array(items) => items.serialize(serializer),
            Self::Object(members) => members.serialize(serializer),
        }
    }
}
