//! Errors in the shapes that the existing clients can print.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use decider_core::RequestError;
use decider_model::Error;
use serde_json::{Value, json};

pub struct Refusal {
    status: StatusCode,
    detail: Value,
    /// Repeated at the top level, for clients that print nothing when `detail` is a list.
    message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, code: &str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { status, detail: json!({ "error_type": code, "message": message }), message }
    }
}

impl From<RequestError> for Refusal {
    fn from(error: RequestError) -> Self {
        let message = error.to_string();
        let reason = match &error {
            RequestError::TooLarge { .. } => {
                return Self::new(StatusCode::PAYLOAD_TOO_LARGE, error.code(), message);
            }
            RequestError::Invalid { reason, .. } => reason,
            _ => &message,
        };
        let location = [vec!["body".to_owned()], error.path()].concat();
        let detail = json!([{ "loc": location, "msg": reason, "type": error.code() }]);
        Self { status: StatusCode::UNPROCESSABLE_ENTITY, detail, message }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Request(error) => error.into(),
            error => Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.code(), error.to_string()),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response =
            (self.status, Json(json!({ "detail": self.detail, "message": self.message })))
                .into_response();
        if self.status == StatusCode::TOO_MANY_REQUESTS {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}
