//! Why a request or a tokenizer was refused.

use crate::json::JsonError;

/// A fault in a request. Sending it again will not help.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum RequestError {
    /// The body is not JSON.
    #[error("the request is not valid JSON: {0}")]
    Json(#[from] JsonError),
    /// The body is over [`MAX_REQUEST_BYTES`](crate::limits::MAX_REQUEST_BYTES).
    #[error("the request is larger than the limit of {limit} bytes")]
    TooLarge {
        /// The limit, in bytes.
        limit: usize,
    },
    /// A field is missing, has the wrong type or breaks a limit.
    #[error("{}: {reason}", if path.is_empty() { "request".to_owned() } else { path.join(".") })]
    Invalid {
        /// Keys from the request's root to the field.
        path: Vec<String>,
        /// What is wrong with it.
        reason: String,
    },
    /// The prompt does not fit and cutting it is not allowed.
    #[error("a prompt of at least {tokens} tokens exceeds the context window of {window} tokens")]
    WindowExceeded {
        /// The tokens of the state and of its longest question, as far as they were read.
        tokens: usize,
        /// The model's window.
        window: usize,
    },
    /// An option has no token of its own left to be scored from.
    #[error(
        "questions.{question}: option {option:?} does not fit in the {reserve} tokens that a \
         question may take; use fewer or shorter options"
    )]
    OptionCut {
        /// The question's name.
        question: String,
        /// The first option that was lost.
        option: String,
        /// Tokens that a question may take of the window.
        reserve: usize,
    },
}

impl RequestError {
    /// A stable name for the kind of fault.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Json(_) => "invalid_json",
            Self::TooLarge { .. } => "request_too_large",
            Self::Invalid { .. } => "invalid_request",
            Self::WindowExceeded { .. } | Self::OptionCut { .. } => "window_exceeded",
        }
    }

    /// Keys from the request's root to the field at fault; empty if it is the whole request.
    pub fn path(&self) -> Vec<String> {
        match self {
            Self::Invalid { path, .. } => path.clone(),
            Self::OptionCut { question, .. } => vec!["questions".to_owned(), question.clone()],
            Self::Json(_) | Self::TooLarge { .. } | Self::WindowExceeded { .. } => Vec::new(),
        }
    }

    pub(crate) fn invalid(path: &[&str], reason: impl Into<String>) -> Self {
        Self::Invalid {
            path: path.iter().map(|&key| key.to_owned()).collect(),
            reason: reason.into(),
        }
    }
}

/// A `tokenizer.json` that cannot be used.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("the tokenizer cannot be used: {0}")]
pub struct TokenizerError(pub(crate) String);
