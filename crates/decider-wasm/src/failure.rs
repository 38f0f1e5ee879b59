//! Errors as plain objects, which can be posted from the worker as they are.

use decider_convert::ConvertError;
use decider_core::RequestError;
use decider_model::Error;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use wasm_bindgen::JsValue;

#[derive(Serialize)]
pub struct Failure {
    code: &'static str,
    message: String,
    path: Vec<String>,
}

impl Failure {
    pub fn new(code: &'static str, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), path: Vec::new() }
    }
}

/// The value of the option `name` that `text` spells.
pub fn option<T: DeserializeOwned>(name: &str, text: &str) -> Result<T, Failure> {
    serde_json::from_value(json!(text))
        .map_err(|error| Failure::new("invalid_option", format!("{name}: {error}")))
}

/// The `message` of something that the worker threw.
pub fn message(thrown: &JsValue) -> String {
    let message = js_sys::Reflect::get(thrown, &"message".into()).ok();
    message.and_then(|message| message.as_string()).unwrap_or_else(|| format!("{thrown:?}"))
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let path = if let Error::Request(error) = &error { error.path() } else { Vec::new() };
        Self { path, ..Self::new(error.code(), error) }
    }
}

impl From<RequestError> for Failure {
    fn from(error: RequestError) -> Self {
        Error::from(error).into()
    }
}

impl From<ConvertError> for Failure {
    fn from(error: ConvertError) -> Self {
        let code = match error {
            ConvertError::Io { .. } | ConvertError::MissingFile { .. } => "model_unreadable",
            ConvertError::HashMismatch { .. } => "model_damaged",
            _ => "invalid_model",
        };
        Self::new(code, error)
    }
}

impl From<Failure> for JsValue {
    fn from(failure: Failure) -> Self {
        js_sys::JSON::parse(&json!(failure).to_string()).unwrap_or_else(|error| error)
    }
}
