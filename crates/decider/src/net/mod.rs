//! Requests that outlast a busy or absent host, and downloads that are resumed and checked.

mod check;
mod retry;
mod transfer;

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use futures_lite::future;
use web_time::Instant;

pub(crate) use check::{Contents, Expected, is_hash, is_sound};
use retry::Retry;
pub(crate) use transfer::{Destination, Extent, Wanted};

use crate::event::Events;
use crate::{FetchError, Host, HttpReply, HttpRequest};

/// How long a host has to answer when a stored model could be used without it.
const BRIEF: Duration = Duration::from_secs(3);

/// Why a request or a download failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum NetError {
    /// An HTTP error status, with the pause that the host asked for, if any.
    Status(u16, Option<Duration>),
    Network(String),
    /// A sign-in page or an error page came with status 200.
    WebPage,
    /// Twice, the file was not the one that was expected.
    Mismatch,
    Fatal(String),
}

impl From<FetchError> for NetError {
    fn from(error: FetchError) -> Self {
        match error {
            FetchError::Retryable(reason) => Self::Network(reason),
            FetchError::Fatal(reason) => Self::Fatal(reason),
        }
    }
}

impl NetError {
    pub fn is_retryable(&self) -> bool {
        matches!(self, Self::Network(_) | Self::Status(408 | 429 | 500.., _))
    }
}

/// The network, as one load has found it so far.
pub(crate) struct Net {
    pub host: Host,
    pub events: Events,
    /// The origins that have replied. Only their outages are waited out, so that a wrong address or
    /// a machine with no network fails in seconds.
    answered: RefCell<BTreeSet<String>>,
    /// Set while a stored model could be used instead of waiting. Requests then get one short try.
    /// The first good reply clears it.
    pub is_hurried: Cell<bool>,
    /// The bytes of a model that were reported before its load began, while the GPU was tuned.
    pub head_start: Cell<u64>,
    /// When a pause that a host asked for ends. All requests wait for it.
    not_before: Cell<Option<Instant>>,
    /// Whether the user has been told of the present outage.
    has_told: Cell<bool>,
}

impl Net {
    pub fn new(host: Host, events: Events) -> Self {
        Self {
            host,
            events,
            answered: RefCell::default(),
            is_hurried: Cell::default(),
            head_start: Cell::default(),
            not_before: Cell::default(),
            has_told: Cell::default(),
        }
    }

    /// The reply to a `HEAD` request. A 404 counts as one, since its headers say what is missing.
    pub async fn head(&self, url: &str, token: Option<&str>) -> Result<HttpReply, NetError> {
        let (url, token) = (url.to_owned(), token.map(str::to_owned));
        let request = HttpRequest { is_head: true, url, token, range: None };
        let mut retry = Retry::new(self, &request.url);
        loop {
            match self.send(&request).await {
                Ok(reply) => return Ok(reply),
                Err(error) => retry.after(error).await?,
            }
        }
    }

    /// Sends `request` once, with no retry.
    async fn send(&self, request: &HttpRequest) -> Result<HttpReply, NetError> {
        if let Some(pause) = self.pause_left() {
            self.host.runtime.sleep(pause).await;
        }
        let reply = self.unless_silent(self.host.fetch.send(request)).await??;
        self.answered.borrow_mut().insert(origin(&request.url).to_owned());
        if reply.status >= 400 && !(reply.status == 404 && request.is_head) {
            return Err(NetError::Status(reply.status, retry::asked_pause(&reply)));
        }
        self.is_hurried.set(false);
        self.has_told.set(false);
        Ok(reply)
    }

    fn pause_left(&self) -> Option<Duration> {
        self.not_before.get()?.checked_duration_since(Instant::now())
    }

    async fn unless_silent<T>(&self, step: impl Future<Output = T>) -> Result<T, NetError> {
        let limit = if self.is_hurried.get() { BRIEF } else { self.host.stall };
        let silence = async {
            self.host.runtime.sleep(limit).await;
            Err(NetError::Network(format!("the server sent nothing for {} s", limit.as_secs())))
        };
        future::or(async { Ok(step.await) }, silence).await
    }

    /// A message for `error`, with what to do about it.
    pub fn explain(&self, error: &NetError) -> String {
        match error {
            NetError::Status(status, Some(pause)) => format!(
                "HTTP {status}: the server is busy; try again in {} s",
                pause.as_secs_f64().ceil()
            ),
            NetError::Status(status, None) if error.is_retryable() => {
                format!("HTTP {status}: the server is busy; try again later")
            }
            NetError::Status(status, None) => format!("HTTP {status}"),
            NetError::Network(reason) => format!("{reason}; {}", self.host.cures.network),
            NetError::WebPage => {
                "a web page came in place of the file; check the address, and whether this network \
                 or its proxy wants you to sign in"
                    .to_owned()
            }
            NetError::Mismatch => {
                "twice it came without the size, SHA-256 or Git hash that is listed for it, or not \
                 in its format; check any proxy or mirror"
                    .to_owned()
            }
            NetError::Fatal(reason) => reason.clone(),
        }
    }
}

/// The scheme and authority of `url`.
pub(crate) fn origin(url: &str) -> &str {
    let authority = url.find("://").map_or(0, |end| end + 3);
    url[authority..].find(['/', '?', '#']).map_or(url, |end| &url[..authority + end])
}
