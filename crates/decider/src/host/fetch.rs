//! HTTP, as little of it as downloading needs.

use std::sync::Arc;

use bytes::Bytes;
use decider_model::folder::RangeReader;
use futures_lite::stream::BoxedLocal;

use super::Pending;

/// Makes single HTTP requests. Retrying, resuming, time limits and checks are the library's.
pub trait Fetch: Send + Sync {
    /// Sends `request` and follows its redirects. The token must not leave the request's origin.
    ///
    /// The Hub puts a large file's size and hash on its redirect. For a `HEAD` request, an
    /// implementation that can see that reply returns it. Dropping the future or the body hangs up.
    fn send<'a>(&'a self, request: &'a HttpRequest) -> Pending<'a, Result<HttpReply, FetchError>>;

    /// Opens the file in place, if `url` names one on this machine.
    fn open_local(&self, url: &str) -> Option<Arc<dyn RangeReader>> {
        let _ = url;
        None
    }
}

/// A `GET` or `HEAD` request.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HttpRequest {
    /// Whether it is a `HEAD`.
    pub is_head: bool,
    /// An absolute URL.
    pub url: String,
    /// The token for `Authorization: Bearer`.
    pub token: Option<String>,
    /// The value of `Range`.
    pub range: Option<String>,
}

/// A reply of any status, whose body may still be on its way.
pub struct HttpReply {
    /// The HTTP status.
    pub status: u16,
    /// The URL that answered, after redirects.
    pub url: String,
    /// The headers, with their names in lower case.
    pub headers: Vec<(String, String)>,
    /// The length of the body once it is decompressed, if that is certain.
    pub length: Option<u64>,
    /// The body, in pieces.
    pub body: BoxedLocal<Result<Bytes, FetchError>>,
}

impl HttpReply {
    /// The header `name`, which is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }
}

/// Why there is no reply, or no more of its body.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum FetchError {
    /// The network failed. Another try may succeed.
    #[error("{0}")]
    Retryable(String),
    /// The request cannot be made.
    #[error("{0}")]
    Fatal(String),
}
