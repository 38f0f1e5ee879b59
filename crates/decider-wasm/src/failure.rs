//! Errors as plain objects, which can be posted from the worker as they are.

use decider::{EngineError, Error, RequestError};
use serde::Serialize;
use tsify::Tsify;
use wasm_bindgen::JsValue;

/// What every rejected call throws.
#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    code: &'static str,
    message: String,
    /// For a fault in a request, the keys that lead to the field.
    path: Vec<String>,
    /// Whether the model can answer nothing more, so that its worker must be replaced.
    is_final: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            code: error.code(),
            message: error.to_string(),
            path: error.in_request().map(RequestError::path).unwrap_or_default(),
            is_final: matches!(error, Error::Stopped(_) | Error::Engine(EngineError::Device(_)))
                && error.code() != "no_gpu",
        }
    }
}

impl From<EngineError> for Failure {
    fn from(error: EngineError) -> Self {
        Error::from(error).into()
    }
}

impl From<RequestError> for Failure {
    fn from(error: RequestError) -> Self {
        Error::from(error).into()
    }
}

/// A conversion across the boundary can fail only on a value that the caller passed.
impl From<tsify::Error> for Failure {
    fn from(error: tsify::Error) -> Self {
        Error::InvalidOption(error.to_string()).into()
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self { code: "internal", message: error.to_string(), path: Vec::new(), is_final: false }
    }
}

impl From<Failure> for JsValue {
    fn from(failure: Failure) -> Self {
        serde_wasm_bindgen::to_value(&failure).unwrap_or_else(Self::from)
    }
}
