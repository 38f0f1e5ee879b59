//! Why a model could not be loaded, or a request answered.

use decider_convert::ConvertError;
use decider_core::RequestError;
use decider_core::stored::StoredError;
use decider_kernels::DeviceError;
use decider_model::Error as EngineError;

/// Any failure of the library. [`code`](Self::code) names its kind.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The options ask for something that cannot be done.
    #[error("{0}")]
    InvalidOption(String),
    /// The name cannot be that of a model on the Hub.
    #[error("{0}")]
    InvalidName(String),
    /// The request, the device or the model's folder is at fault.
    #[error(transparent)]
    Engine(#[from] EngineError),
    /// The checkpoint could not be fetched or converted.
    #[error(transparent)]
    Convert(#[from] ConvertError),
    /// The model does not fit in memory.
    #[error("{0}")]
    TooLarge(String),
    /// The cache could not be read or written.
    #[error("{0}")]
    Storage(String),
    /// The queue has stopped for good, with this cause. Load the model again.
    #[error(transparent)]
    Stopped(Box<Error>),
}

impl Error {
    /// A stable name for the kind of fault. The npm package's errors have the same codes.
    pub fn code(&self) -> &'static str {
        match self {
            Self::InvalidOption(_) => "invalid_option",
            Self::Engine(error) => error.code(),
            Self::Convert(ConvertError::Io { .. } | ConvertError::MissingFile { .. }) => {
                "model_unreadable"
            }
            Self::Convert(ConvertError::HashMismatch { .. }) => "model_damaged",
            Self::InvalidName(_) | Self::Convert(_) => "invalid_model",
            Self::TooLarge(_) => "model_too_large",
            Self::Storage(_) => "storage_failed",
            Self::Stopped(cause) => cause.code(),
        }
    }

    /// The fault in the request, if that is the cause.
    pub fn in_request(&self) -> Option<&RequestError> {
        if let Self::Engine(EngineError::Request(error)) = self { Some(error) } else { None }
    }

    /// Whether a file of a converted model is missing, or is not the one that its manifest lists.
    pub(crate) fn is_damage(&self) -> bool {
        matches!(self, Self::Engine(EngineError::Damaged { .. } | EngineError::Unreadable { .. }))
    }
}

impl From<RequestError> for Error {
    fn from(error: RequestError) -> Self {
        Self::Engine(error.into())
    }
}

impl From<StoredError> for Error {
    fn from(error: StoredError) -> Self {
        Self::Engine(error.into())
    }
}

impl From<DeviceError> for Error {
    fn from(error: DeviceError) -> Self {
        Self::Engine(error.into())
    }
}

/// `bytes` for a message, in decimal units.
pub(crate) fn size(bytes: u64) -> String {
    let units = [(1e15, "PB"), (1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    match units.into_iter().find(|&(unit, _)| bytes as f64 >= unit) {
        Some((unit, "GB")) => format!("{:.1} GB", bytes as f64 / unit),
        Some((unit, name)) => format!("{:.2} {name}", bytes as f64 / unit),
        None => format!("{bytes} B"),
    }
}
