//! What the readers of fits and policies share. Both are JSON files that users keep.

use std::fmt;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::{Json, Question, Request, RequestError};

/// The most bytes of a fit or a policy.
pub const MAX_STORED_BYTES: usize = 32 << 20;

/// Which kind of file is at fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum StoredKind {
    /// What `fit` writes.
    Fit,
    /// What `tune` writes.
    Policy,
}

impl fmt::Display for StoredKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(if *self == Self::Fit { "fit" } else { "policy" })
    }
}

/// Why a fit or a policy cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoredError {
    /// It is damaged, or is another kind of file.
    #[error("not a usable {0}: {1}")]
    Invalid(StoredKind, String),
    /// It is over [`MAX_STORED_BYTES`].
    #[error("the {0} is larger than the limit of {MAX_STORED_BYTES} bytes")]
    TooLarge(StoredKind),
    /// It was written in a format that this release does not know.
    #[error("the {0} has format version {1}, which this release cannot read; update decider-wgpu")]
    UnsupportedVersion(StoredKind, u64),
    /// A fit was made for another model, or for another precision of this one.
    #[error("the fit was made for {fitted}, and this is {loaded}; load that model, or fit again")]
    OtherModel {
        /// The fit's model.
        fitted: String,
        /// The model that it was offered to.
        loaded: String,
    },
}

impl StoredError {
    /// A stable name for the kind of fault.
    pub fn code(&self) -> &'static str {
        match self {
            Self::UnsupportedVersion(..) => "unsupported_version",
            Self::Invalid(StoredKind::Policy, _) | Self::TooLarge(StoredKind::Policy) => {
                "invalid_policy"
            }
            Self::Invalid(..) | Self::TooLarge(_) | Self::OtherModel { .. } => "invalid_fit",
        }
    }
}

/// Reads a file whose `format_version` must be `version`. That is checked first, because another
/// version may lack any of this one's fields.
pub(crate) fn parse<File: DeserializeOwned>(
    bytes: &[u8],
    kind: StoredKind,
    version: u64,
) -> Result<File, StoredError> {
    #[derive(Deserialize)]
    #[serde(expecting = "an object with a format_version")]
    struct Versioned {
        format_version: u64,
    }
    if bytes.len() > MAX_STORED_BYTES {
        return Err(StoredError::TooLarge(kind));
    }
    let invalid = |error: serde_json::Error| StoredError::Invalid(kind, error.to_string());
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    match serde_json::from_slice::<Versioned>(bytes).map_err(invalid)?.format_version {
        found if found == version => serde_json::from_slice(bytes).map_err(invalid),
        found => Err(StoredError::UnsupportedVersion(kind, found)),
    }
}

/// Reads and validates `wire`, the `questions` of a request.
pub fn questions(wire: &Json) -> Result<IndexMap<String, Question>, RequestError> {
    let body = [("state".to_owned(), Json::Null), ("questions".to_owned(), wire.clone())];
    Ok(Request::from_value(Json::Object(body.into()))?.questions)
}

/// For `#[serde(with)]`: bytes as base64 text.
pub(crate) mod base64_bytes {
    use base64::prelude::{BASE64_STANDARD, Engine};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
