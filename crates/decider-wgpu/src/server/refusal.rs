//! Errors in the shapes that the existing clients can print.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use decider::{EngineError, Error, RequestError};
use serde_json::{Value, json};

pub struct Refusal {
    status: StatusCode,
    /// The message is sent beside `detail` too, because some clients print nothing when that is a
    /// list.
    message: String,
    detail: Detail,
}

enum Detail {
    Code(&'static str),
    Fields(Box<Value>),
}

impl Refusal {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, message: message.into(), detail: Detail::Code(code) }
    }

    pub fn queue_full() -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, "queue_full", "too many requests are waiting")
    }

    pub fn about_state(mut self, index: usize) -> Self {
        self.message = format!("states.{index}: {}", self.message);
        self
    }
}

impl From<RequestError> for Refusal {
    fn from(error: RequestError) -> Self {
        let message = error.to_string();
        let reason = match &error {
            RequestError::TooLarge { .. } => {
                return Self::new(StatusCode::PAYLOAD_TOO_LARGE, error.code(), message);
            }
            // Strands Agents recognises a context overflow only in this form. The message is the
            // reference's.
            RequestError::WindowExceeded { .. } => {
                return Self::new(StatusCode::BAD_REQUEST, "max_tokens_exceeded", message);
            }
            RequestError::Invalid { reason, .. } => reason,
            _ => &message,
        };
        let location = [vec!["body".to_owned()], error.path()].concat();
        let fields = json!([{ "loc": location, "msg": reason, "type": error.code() }]);
        Self {
            status: StatusCode::UNPROCESSABLE_ENTITY,
            detail: Detail::Fields(Box::new(fields)),
            message,
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Engine(EngineError::Request(error)) => return error.into(),
            Error::Stopped(_) => {
                return Self::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "stopping",
                    "the server is stopping",
                );
            }
            Error::Engine(EngineError::Device(_)) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error.code(), error.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self { status, message, detail } = self;
        let detail = match detail {
            Detail::Code(code) => json!({ "error_type": code, "message": message }),
            Detail::Fields(fields) => *fields,
        };
        let advice = match status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((header::RETRY_AFTER, "1"))
            }
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        let advice = advice.map(|(name, value)| [(name, HeaderValue::from_static(value))]);
        (status, advice, Json(json!({ "detail": detail, "message": message }))).into_response()
    }
}
