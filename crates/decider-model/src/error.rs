//! Why a model could not be loaded or a request answered.

use decider_core::RequestError;
use decider_core::stored::StoredError;
use decider_kernels::DeviceError;

/// Any failure of the engine.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request is at fault.
    #[error(transparent)]
    Request(#[from] RequestError),
    /// The device is missing or has failed.
    #[error(transparent)]
    Device(#[from] DeviceError),
    /// A file of the model folder could not be fetched.
    #[error("cannot read {file}: {reason}")]
    Unreadable {
        /// Its path or URL.
        file: String,
        /// What the file system or the network said.
        reason: String,
    },
    /// A file of the model folder is not what the manifest lists.
    #[error("{file} is damaged: {reason}; convert or copy the model again")]
    Damaged {
        /// Its name in the folder.
        file: String,
        /// How the file differs from its entry.
        reason: String,
    },
    /// The folder's files are intact but do not make a model that can be run.
    #[error("not a usable model folder: {0}")]
    InvalidModel(String),
    /// The folder was written in a format that this version does not know.
    #[error(
        "the model folder has format version {found}, and this release reads up to {supported}; update decider-wgpu"
    )]
    UnsupportedVersion {
        /// The manifest's version.
        found: u64,
        /// The newest version that can be read.
        supported: u64,
    },
    /// The device got a computation with a known answer wrong.
    #[error("{device} failed its self-check: {reason}")]
    SelfCheck {
        /// The device's name.
        device: String,
        /// Which result was wrong.
        reason: String,
    },
    /// The model's output was NaN or infinite.
    #[error("the model produced a logit that is not finite for question {question:?}")]
    NonFinite {
        /// The question's name.
        question: String,
    },
    /// A fit or a policy cannot be used.
    #[error(transparent)]
    Stored(#[from] StoredError),
    /// The work was stopped before its last pass.
    #[error("the request was cancelled")]
    Cancelled,
}

impl Error {
    /// A stable name for the kind of fault.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Request(error) => error.code(),
            Self::Device(error) => error.code(),
            Self::Unreadable { .. } => "model_unreadable",
            Self::Damaged { .. } => "model_damaged",
            Self::InvalidModel(_) => "invalid_model",
            Self::UnsupportedVersion { .. } => "unsupported_version",
            Self::SelfCheck { .. } => "self_check_failed",
            Self::NonFinite { .. } => "non_finite",
            Self::Stored(error) => error.code(),
            Self::Cancelled => "cancelled",
        }
    }
}
