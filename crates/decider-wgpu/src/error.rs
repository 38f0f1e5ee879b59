//! Why a command failed.

use std::process::ExitCode;

use decider_convert::ConvertError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command line asks for something that cannot be done.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Engine(#[from] decider_model::Error),
    #[error(transparent)]
    Convert(#[from] ConvertError),
    #[error(transparent)]
    Eval(#[from] decider_eval::Error),
    #[error("{0}")]
    TooLarge(String),
    #[error("no rule has a threshold for acting, so there is no policy")]
    NoPolicy,
    #[error("the model failed a check on this device; do not rely on its answers")]
    Unverified,
    #[error("{action}: {source}")]
    Io { action: String, source: std::io::Error },
}

impl Error {
    pub fn io(action: impl Into<String>) -> impl FnOnce(std::io::Error) -> Self {
        move |source| Self::Io { action: action.into(), source }
    }

    /// 2 when the arguments are at fault, as for clap's own errors; otherwise 1.
    pub fn exit_code(&self) -> ExitCode {
        match self {
            Self::Usage(_) | Self::Engine(decider_model::Error::Request(_)) => ExitCode::from(2),
            Self::Eval(error) if error.is_usage() => ExitCode::from(2),
            _ => ExitCode::FAILURE,
        }
    }
}
