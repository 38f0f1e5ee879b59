//! Requests to the Hub. Redirects are followed here, so that the token stays with its origin.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{Method, Request, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

/// Tries in a row that may get nowhere.
const ATTEMPTS: u32 = 4;
const MAX_REDIRECTS: usize = 10;
/// A transfer is dropped and resumed after this long, which also ends one that has stalled.
const TRANSFER_TIME: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    /// Another try may succeed.
    #[error("{0}")]
    Passing(String),
    #[error("{0}")]
    Lasting(String),
}

impl HttpError {
    pub fn network(error: impl std::fmt::Display) -> Self {
        Self::Passing(format!(
            "{error}; check the network and HTTPS_PROXY, or set HF_HUB_OFFLINE=1 to use only the cache"
        ))
    }

    pub fn status(status: u16) -> Self {
        let advice = match status {
            401 => "the model does not exist or is private; check its name, or set HF_TOKEN",
            403 => "access is refused; accept the model's terms on the Hub and set HF_TOKEN",
            404 => "there is no such model, revision or file on the Hub; check the name",
            408 | 429 | 500.. => {
                return Self::Passing(format!("HTTP {status}: the Hub is busy; try again later"));
            }
            _ => "check HF_ENDPOINT",
        };
        Self::Lasting(format!("HTTP {status}: {advice}"))
    }
}

impl From<io::Error> for HttpError {
    /// For errors of the disk.
    fn from(error: io::Error) -> Self {
        Self::Lasting(format!("it cannot be saved: {error}"))
    }
}

pub struct Client {
    agent: Agent,
    token: Option<String>,
}

impl Client {
    /// Proxies come from the environment, and certificates from the system.
    pub fn new(token: Option<String>) -> Self {
        #[allow(deprecated, reason = "the alternative needs a far heavier C build")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(provider));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("decider-wgpu/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(Duration::from_secs(15)))
            .timeout_recv_response(Some(TRANSFER_TIME))
            .timeout_recv_body(Some(TRANSFER_TIME));
        Self { agent: config.build().into(), token }
    }

    /// The Hub's own reply about a file. It has the facts; the storage that it redirects to does not.
    pub fn head(&self, url: &str) -> Result<Response<Body>, HttpError> {
        self.follow(Method::HEAD, url, 0)
    }

    /// The file from byte `from` on, unless the server ignores ranges.
    pub fn get(&self, url: &str, from: u64) -> Result<Response<Body>, HttpError> {
        self.follow(Method::GET, url, from)
    }

    fn follow(&self, method: Method, url: &str, from: u64) -> Result<Response<Body>, HttpError> {
        let invalid = || {
            HttpError::Lasting(
                "not a usable address or token; check HF_ENDPOINT and HF_TOKEN".to_owned(),
            )
        };
        let home = origin(url).ok_or_else(invalid)?;
        let mut url = url.to_owned();
        for _ in 0..MAX_REDIRECTS {
            let here = origin(&url).ok_or_else(invalid)?;
            if home.starts_with("https:") && !here.starts_with("https:") {
                return Err(HttpError::Lasting(format!(
                    "a redirect leads to {here}, which is not encrypted"
                )));
            }
            let mut request = Request::builder().method(&method).uri(&url);
            if let Some(token) = self.token.as_ref().filter(|_| here == home) {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            if from > 0 {
                request = request.header("range", format!("bytes={from}-"));
            }
            let reply = self
                .agent
                .run(request.body(()).map_err(|_| invalid())?)
                .map_err(HttpError::network)?;
            let has_facts = method == Method::HEAD && reply.headers().contains_key("x-linked-size");
            url = match header(&reply, "location")
                .filter(|_| reply.status().is_redirection() && !has_facts)
            {
                None => return Ok(reply),
                Some(location) => resolve(&url, &here, location),
            };
            if method == Method::HEAD
                && reply.headers().contains_key("x-repo-commit")
                && origin(&url).as_ref() != Some(&home)
            {
                return Ok(reply);
            }
        }
        Err(HttpError::Lasting("too many redirects".to_owned()))
    }
}

pub fn header<'a>(reply: &'a Response<Body>, name: &str) -> Option<&'a str> {
    reply.headers().get(name)?.to_str().ok()
}

/// Repeats `attempt` until it succeeds, fails for good, or keeps failing while `progress` stands still.
pub fn retrying<T>(
    mut attempt: impl FnMut() -> Result<T, HttpError>,
    progress: impl Fn() -> u64,
) -> Result<T, HttpError> {
    let (mut failures, mut furthest) = (0, progress());
    loop {
        let outcome = attempt();
        failures = if progress() > furthest { 0 } else { failures + 1 };
        furthest = furthest.max(progress());
        if failures == ATTEMPTS || !matches!(outcome, Err(HttpError::Passing(_))) {
            return outcome;
        }
        std::thread::sleep(Duration::from_millis(200) * failures * failures);
    }
}

fn origin(url: &str) -> Option<String> {
    let uri: Uri = url.parse().ok()?;
    Some(format!("{}://{}", uri.scheme()?, uri.authority()?).to_ascii_lowercase())
}

fn resolve(url: &str, here: &str, location: &str) -> String {
    let before = |mark: &str| url.split_once(mark).map_or(url, |(start, _)| start);
    match location {
        _ if origin(location).is_some() => location.to_owned(),
        _ if location.starts_with("//") => format!("{}{location}", before("//")),
        _ if location.starts_with('/') => format!("{here}{location}"),
        _ => format!(
            "{}/{location}",
            before("?").rsplit_once('/').map_or(here, |(folder, _)| folder)
        ),
    }
}
