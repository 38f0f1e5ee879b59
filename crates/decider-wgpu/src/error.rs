//! Why a command failed.

use std::process::ExitCode;

use decider::{ConvertError, EngineError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command line asks for something that cannot be done.
    #[error("{0}")]
    Usage(String),
    /// Standard error is redirected to an input, so even this message must not be printed.
    #[error("standard error is an input")]
    NoticesOverInput,
    #[error(transparent)]
    Model(#[from] decider::Error),
    #[error(transparent)]
    Eval(#[from] decider_eval::Error),
    #[error("nothing has a threshold for acting or routing, so there is no policy")]
    NoPolicy,
    #[error("the model failed a check on this device; do not rely on its answers")]
    Unverified,
    #[error("{action}: {source}")]
    Io { action: String, source: std::io::Error },
}

impl From<EngineError> for Error {
    fn from(error: EngineError) -> Self {
        Self::Model(error.into())
    }
}

impl From<ConvertError> for Error {
    fn from(error: ConvertError) -> Self {
        Self::Model(error.into())
    }
}

impl Error {
    pub fn io(action: impl Into<String>) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { action: action.into(), source }
    }

    /// 2 when the arguments are at fault, as for clap's own errors; otherwise 1.
    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::Usage(_) | Self::NoticesOverInput => ExitCode::from(2),
            Self::Model(decider::Error::InvalidOption(_)) => ExitCode::from(2),
            Self::Model(error) if error.in_request().is_some() => ExitCode::from(2),
            Self::Model(decider::Error::Engine(EngineError::Stored(_))) => ExitCode::from(2),
            Self::Eval(error) if error.is_usage() => ExitCode::from(2),
            _ => ExitCode::FAILURE,
        }
    }
}
