//! The grammar of Python's `json.loads`: RFC 8259 plus `NaN` and `Infinity`.

use indexmap::IndexMap;
use serde::de::IgnoredAny;

use super::{Json, Number, write};
use crate::limits::{MAX_JSON_VALUES, MAX_NESTING};

/// Where and why a text is not JSON.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{reason} at byte {offset}")]
pub struct JsonError {
    /// Bytes from the start of the text.
    pub offset: usize,
    /// What was found there.
    pub reason: String,
}

/// Whether nothing will read the value that these keys lead to from the root.
pub(crate) type IsIgnored = fn(&[String]) -> bool;

pub(super) fn document(bytes: &[u8], is_ignored: IsIgnored) -> Result<Json, JsonError> {
    let text = str::from_utf8(bytes).map_err(|error| JsonError {
        offset: error.valid_up_to(),
        reason: "invalid UTF-8".to_owned(),
    })?;
    let mut parser = Parser { text, at: 0, values: 0, keys: Vec::new(), is_ignored };
    parser.eat("\u{feff}");
    let value = parser.value(0)?;
    parser.skip_space();
    match parser.peek() {
        None => Ok(value),
        Some(_) => parser.fail("text after the end of the value"),
    }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
    values: usize,
    /// The keys that lead from the root to the value that is being read.
    keys: Vec<String>,
    is_ignored: IsIgnored,
}

impl Parser<'_> {
    fn value(&mut self, depth: usize) -> Result<Json, JsonError> {
        self.skip_space();
        self.values += 1;
        match self.peek() {
            _ if self.values > MAX_JSON_VALUES => {
                self.fail(&format!("more than {MAX_JSON_VALUES} values"))
            }
            Some(b'[' | b'{') if depth == MAX_NESTING => {
                self.fail(&format!("nesting deeper than {MAX_NESTING} levels"))
            }
            Some(b'[') => self.array(depth + 1),
            Some(b'{') => self.object(depth + 1),
            Some(b'"') => self.string().map(Json::String),
            _ if self.eat("null") => Ok(Json::Null),
            _ if self.eat("true") => Ok(Json::Bool(true)),
            _ if self.eat("false") => Ok(Json::Bool(false)),
            _ if self.eat("NaN") => Ok(f64::NAN.into()),
            _ if self.eat("Infinity") => Ok(f64::INFINITY.into()),
            _ if self.eat("-Infinity") => Ok(f64::NEG_INFINITY.into()),
            Some(b'-' | b'0'..=b'9') => self.number(),
            _ => self.fail("expected a value"),
        }
    }

    fn array(&mut self, depth: usize) -> Result<Json, JsonError> {
        let mut items = Vec::new();
        self.sequence("]", |parser| {
            items.push(parser.value(depth)?);
            Ok(())
        })?;
        items.shrink_to_fit();
        Ok(Json::Array(items))
    }

    fn object(&mut self, depth: usize) -> Result<Json, JsonError> {
        let mut members = IndexMap::new();
        self.sequence("}", |parser| {
            parser.skip_space();
            if parser.peek() != Some(b'"') {
                return parser.fail("expected a key in double quotes");
            }
            // A key with half a surrogate pair names no known field. The empty key stands in for it
            // while it is read, so that `is_ignored` treats it as unknown.
            let level = parser.keys.len();
            parser.keys.push(String::new());
            parser.keys[level] = parser.string()?;
            parser.skip_space();
            if !parser.eat(":") {
                return parser.fail("expected ':'");
            }
            let value = parser.value(depth)?;
            members.insert(parser.keys.remove(level), value);
            Ok(())
        })?;
        members.shrink_to_fit();
        Ok(Json::Object(members))
    }

    /// Reads from an opening bracket to `close`, calling `item` between the commas.
    fn sequence(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<(), JsonError>,
    ) -> Result<(), JsonError> {
        self.at += 1;
        self.skip_space();
        if self.eat(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            self.skip_space();
            if self.eat(close) {
                return Ok(());
            }
            if !self.eat(",") {
                return self.fail(&format!("expected ',' or '{close}'"));
            }
        }
    }

    /// Finds the closing quote and leaves the escapes to serde_json.
    fn string(&mut self) -> Result<String, JsonError> {
        let bytes = self.text.as_bytes();
        let mut end = self.at + 1;
        loop {
            match bytes.get(end) {
                Some(b'"') => break,
                Some(b'\\') => end += 2,
                Some(_) => end += 1,
                None => return self.fail("a string that never ends"),
            }
        }
        let quoted = &self.text[self.at..=end];
        // When it skips a string, serde_json checks everything but that surrogates come in pairs.
        let is_skippable = || serde_json::from_str::<IgnoredAny>(quoted).is_ok();
        let text = match serde_json::from_str(quoted) {
            Ok(text) => text,
            Err(_) if (self.is_ignored)(&self.keys) && is_skippable() => String::new(),
            Err(_) => {
                return self.fail(
                    "a bad escape, half a surrogate pair or a raw control character in the string",
                );
            }
        };
        self.at = end + 1;
        Ok(text)
    }

    fn number(&mut self) -> Result<Json, JsonError> {
        let start = self.at;
        self.eat("-");
        if !self.eat("0") {
            self.digits()?;
        }
        let integer_end = self.at;
        if self.eat(".") {
            self.digits()?;
        }
        if self.eat("e") || self.eat("E") {
            let _signed = self.eat("+") || self.eat("-");
            self.digits()?;
        }
        let source = &self.text[start..self.at];
        let text = match source {
            "-0" => "0".to_owned(),
            integer if self.at == integer_end => integer.to_owned(),
            float => float.parse().map(write::float).or_else(|_| self.fail("a bad number"))?,
        };
        Ok(Json::Number(Number { source: (text != source).then(|| source.into()), text }))
    }

    fn digits(&mut self) -> Result<(), JsonError> {
        match self.skip_while(|byte| byte.is_ascii_digit()) {
            0 => self.fail("expected a digit"),
            _ => Ok(()),
        }
    }

    fn skip_space(&mut self) {
        self.skip_while(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r'));
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) -> usize {
        let count = self.text[self.at..].bytes().take_while(|&byte| wanted(byte)).count();
        self.at += count;
        count
    }

    fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    fn eat(&mut self, literal: &str) -> bool {
        let found = self.text[self.at..].starts_with(literal);
        self.at += if found { literal.len() } else { 0 };
        found
    }

    fn fail<T>(&self, reason: &str) -> Result<T, JsonError> {
        Err(JsonError { offset: self.at, reason: reason.to_owned() })
    }
}
