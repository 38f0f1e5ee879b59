//! Why a checkpoint could not be converted.

/// Any failure of a conversion. Nothing is left at the destination.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConvertError {
    /// A file could not be read, fetched or written.
    #[error("{location}: {reason}")]
    Io {
        /// Its path or URL.
        location: String,
        /// What went wrong.
        reason: String,
    },
    /// A file that the checkpoint needs is not there.
    #[error("{repository} has no {file}")]
    MissingFile {
        /// The folder or Hub repository.
        repository: String,
        /// The file's name in it.
        file: String,
    },
    /// A file is not in its format.
    #[error("{file} is malformed: {reason}")]
    Malformed {
        /// The file's name.
        file: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A file is not the one that the checkpoint's own list of hashes names.
    #[error("{file} has SHA-256 {found}, but {listed_in} says {expected}")]
    HashMismatch {
        /// The file's name.
        file: String,
        /// The hash that the file has.
        found: String,
        /// The file that lists another hash for it.
        listed_in: String,
        /// The hash that is listed.
        expected: String,
    },
    /// A tensor that the model needs is not there.
    #[error("tensor {0} is missing")]
    MissingTensor(String),
    /// A tensor is there that no layer would read.
    #[error("tensor {0} matches nothing in the model")]
    UnmatchedTensor(String),
    /// A tensor has the wrong shape.
    #[error("tensor {name} has shape {found:?}, expected {expected:?}")]
    Misshapen {
        /// The tensor's name.
        name: String,
        /// Its shape.
        found: Vec<usize>,
        /// The shape that the configuration implies.
        expected: Vec<usize>,
    },
    /// A tensor holds NaN, infinity, or a value too large to quantize.
    #[error("tensor {0} holds a value that is not finite or is too large to store")]
    NotFinite(String),
    /// The checkpoint uses something that the engine does not implement.
    #[error("{file}: {feature} is not supported")]
    Unsupported {
        /// The file that asks for it.
        file: String,
        /// The option and its value.
        feature: String,
    },
    /// The requests for GPTQ calibration cannot be used.
    #[error("the calibration set cannot be used: {0}")]
    Calibration(String),
    /// Every weight is finite, but the model's activations are not.
    #[error("the model gives values that are not finite, so it would answer nothing")]
    Overflow,
    /// The tensors do not make a layer that the engine can run.
    #[error("{0}")]
    Unrunnable(String),
}

impl From<decider_model::Error> for ConvertError {
    fn from(error: decider_model::Error) -> Self {
        Self::Unrunnable(error.to_string())
    }
}

impl ConvertError {
    /// A stable name for the kind of fault.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Io { .. } => "io",
            Self::MissingFile { .. } => "missing_file",
            Self::Malformed { .. } => "malformed_file",
            Self::HashMismatch { .. } => "hash_mismatch",
            Self::MissingTensor(_) => "missing_tensor",
            Self::UnmatchedTensor(_) => "unmatched_tensor",
            Self::Misshapen { .. } => "misshapen_tensor",
            Self::NotFinite(_) => "non_finite_tensor",
            Self::Unsupported { .. } => "unsupported",
            Self::Calibration(_) => "invalid_calibration",
            Self::Overflow => "non_finite",
            Self::Unrunnable(_) => "invalid_model",
        }
    }

    /// A failure to read, fetch or write `location`.
    pub fn io(location: impl ToString, reason: impl ToString) -> Self {
        Self::Io { location: location.to_string(), reason: reason.to_string() }
    }

    pub(crate) fn malformed(file: &str, reason: impl ToString) -> Self {
        Self::Malformed { file: file.to_owned(), reason: reason.to_string() }
    }

    pub(crate) fn unsupported(file: &str, feature: impl ToString) -> Self {
        Self::Unsupported { file: file.to_owned(), feature: feature.to_string() }
    }
}
