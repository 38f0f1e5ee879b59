//! One set of questions about many states.

use crate::limits::{MAX_REQUEST_BYTES, MAX_STATES};
use crate::request::{content, count, mismatch, object, parse};
use crate::{Json, Parts, Request, RequestError};

/// A request with `states` in place of `state`. It yields the request for each in turn.
#[derive(Debug, Clone)]
pub struct ManyStates {
    states: std::vec::IntoIter<Json>,
    /// The request that every state shares, with no state of its own.
    common: Request,
}

impl ManyStates {
    /// Reads and validates a body in the wire format.
    pub fn from_json(body: &[u8]) -> Result<Self, RequestError> {
        let mut fields = object(parse(body)?, &[])?;
        let states = match fields.swap_remove("states").unwrap_or_default() {
            Json::Array(states) => states,
            other => return Err(mismatch(&["states"], "an array", &other)),
        };
        count(states.len(), MAX_STATES, "states", &["states"])?;
        for (index, state) in states.iter().enumerate() {
            content(state, &["states", &index.to_string()])?;
        }
        // Each response repeats the questions' names, options and levels.
        let repeated = serde_json::to_vec(&fields.get("questions")).map_or(0, |text| text.len());
        if repeated.saturating_mul(states.len()) > MAX_REQUEST_BYTES {
            let reason =
                format!("the questions, once for each state, are over {MAX_REQUEST_BYTES} bytes");
            return Err(RequestError::invalid(&["states"], reason));
        }
        if fields.insert("state".to_owned(), Json::Null).is_some() {
            return Err(RequestError::invalid(
                &["state"],
                "must be left out where there are states",
            ));
        }
        let common = Request::from_value(Json::Object(fields))?;
        if !common.images.is_empty() {
            return Err(no_pictures("images"));
        }
        Ok(Self { states: states.into_iter(), common })
    }

    /// Like [`from_json`](Self::from_json), for a multipart body. It may have no other `parts`.
    pub fn from_parts(body: &[u8], parts: &Parts) -> Result<Self, RequestError> {
        if parts.is_empty() { Self::from_json(body) } else { Err(no_pictures("assets")) }
    }
}

fn no_pictures(field: &str) -> RequestError {
    RequestError::invalid(&[field], "they belong to one state, so send a request for each")
}

impl From<Request> for ManyStates {
    fn from(mut common: Request) -> Self {
        Self { states: vec![std::mem::take(&mut common.state)].into_iter(), common }
    }
}

impl Iterator for ManyStates {
    type Item = Request;

    fn next(&mut self) -> Option<Request> {
        self.states.next().map(|state| Request { state, ..self.common.clone() })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.states.size_hint()
    }
}

impl ExactSizeIterator for ManyStates {}
