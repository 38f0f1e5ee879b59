//! HTTP through `ureq`. It blocks, so each request has a thread. Redirects are followed here, so
//! that the token stays with its origin and each host gets its own proxy.

use std::collections::HashMap;
use std::io::Read;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use async_channel::Sender;
use bytes::Bytes;
use futures_lite::StreamExt;
use ureq::http::{Method, Request, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy};

use super::environment::variable;
use super::on_thread;
use crate::net::origin;
use crate::{Fetch, FetchError, HttpReply, HttpRequest, Pending, proxy_for};

const MAX_REDIRECTS: usize = 10;
const CONNECT_TIME: Duration = Duration::from_secs(15);
/// The longest that one request's thread lives. The library gives up on a silent host sooner, and
/// this ends the thread that it abandons. A transfer that is cut off by it is resumed.
const THREAD_TIME: Duration = Duration::from_secs(600);
const CHUNK_BYTES: usize = 1 << 16;
/// The chunks that may wait for the disk.
const CHUNKS_AHEAD: usize = 64;

/// HTTP with the system's certificates, and the proxies that the environment names.
#[derive(Debug, Clone, Default)]
pub struct HttpClient {
    /// One agent for each proxy. Each keeps its connections open.
    agents: Arc<Mutex<HashMap<Option<String>, Agent>>>,
}

impl Fetch for HttpClient {
    fn send<'a>(&'a self, request: &'a HttpRequest) -> Pending<'a, Result<HttpReply, FetchError>> {
        let (client, request) = (self.clone(), request.clone());
        Box::pin(async move {
            let is_head = request.is_head;
            let (url, reply) =
                on_thread(move || client.follow(&request)).await.map_err(fatal)??;
            let (head, body) = reply.into_parts();
            let (sender, chunks) = async_channel::bounded(CHUNKS_AHEAD);
            if !is_head {
                thread::Builder::new().spawn(move || pump(body, &sender)).map_err(fatal)?;
            }
            let text = |(name, value): (_, &ureq::http::HeaderValue)| {
                Some((format!("{name}"), value.to_str().ok()?.to_owned()))
            };
            let (status, headers) =
                (head.status.as_u16(), head.headers.iter().filter_map(text).collect());
            let mut reply =
                HttpReply { status, url, headers, length: None, body: chunks.boxed_local() };
            // Nothing is compressed, since the request does not offer to take that.
            reply.length = reply.header("content-length").and_then(|length| length.parse().ok());
            Ok(reply)
        })
    }
}

impl HttpClient {
    fn agent(&self, url: &str) -> Result<Agent, FetchError> {
        let address = proxy_for(url, variable);
        let mut agents = self.agents.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(agent) = agents.get(&address) {
            return Ok(agent.clone());
        }
        // The address is left out of the message, since it may hold a password.
        let unusable =
            |_| fatal("the proxy in https_proxy, http_proxy or all_proxy is not a usable address");
        let proxy = address.as_deref().map(Proxy::new).transpose().map_err(unusable)?;
        #[allow(deprecated, reason = "the alternative needs a far heavier C build")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(provider));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(proxy)
            .user_agent(concat!("decider-wgpu/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIME))
            .timeout_recv_response(Some(THREAD_TIME))
            .timeout_recv_body(Some(THREAD_TIME));
        Ok(agents.entry(address).or_insert(config.build().into()).clone())
    }

    /// The last reply, and the URL that gave it.
    fn follow(&self, asked: &HttpRequest) -> Result<(String, Response<Body>), FetchError> {
        let invalid = || fatal("not a usable address or token; check HF_ENDPOINT and HF_TOKEN");
        let (home, mut url) = (origin(&asked.url).to_ascii_lowercase(), asked.url.clone());
        for _ in 0..MAX_REDIRECTS {
            let here = origin(&url).to_ascii_lowercase();
            if !is_absolute(&url) {
                return Err(invalid());
            } else if home.starts_with("https:") && !here.starts_with("https:") {
                return Err(fatal(format!("a redirect leads to {here}, which is not encrypted")));
            }
            let method = if asked.is_head { Method::HEAD } else { Method::GET };
            let mut request = Request::builder().method(method).uri(&url);
            if let Some(token) = asked.token.as_ref().filter(|_| here == home) {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            if let Some(range) = &asked.range {
                request = request.header("range", range);
            }
            let reply = self.agent(&url)?.run(request.body(()).map_err(|_| invalid())?);
            let reply = reply.map_err(|error| FetchError::Retryable(error.to_string()))?;
            let has = |name| reply.headers().contains_key(name);
            let location = reply.headers().get("location").and_then(|value| value.to_str().ok());
            let Some(next) =
                location.filter(|_| reply.status().is_redirection()).map(|to| join(&url, to))
            else {
                return Ok((url, reply));
            };
            // The Hub's redirect has the file's size, hash and commit. The storage that it points
            // to does not.
            let leaves_the_hub = has("x-repo-commit") && !origin(&next).eq_ignore_ascii_case(&home);
            if asked.is_head && (has("x-linked-size") || leaves_the_hub) {
                return Ok((url, reply));
            }
            url = next;
        }
        Err(fatal("too many redirects"))
    }
}

/// Forwards `body` to `chunks` until it ends or the receiver is dropped.
fn pump(body: Body, chunks: &Sender<Result<Bytes, FetchError>>) {
    let (mut reader, mut buffer) = (body.into_reader(), vec![0; CHUNK_BYTES]);
    loop {
        let chunk = match reader.read(&mut buffer) {
            Ok(0) => return,
            Ok(count) => Ok(Bytes::copy_from_slice(&buffer[..count])),
            Err(error) => Err(FetchError::Retryable(error.to_string())),
        };
        let has_failed = chunk.is_err();
        if chunks.send_blocking(chunk).is_err() || has_failed {
            return;
        }
    }
}

fn fatal(reason: impl ToString) -> FetchError {
    FetchError::Fatal(reason.to_string())
}

fn is_absolute(url: &str) -> bool {
    url.parse::<Uri>().is_ok_and(|uri| uri.scheme().is_some() && uri.authority().is_some())
}

/// The URL that `location` means in a reply from `url`.
fn join(url: &str, location: &str) -> String {
    let (here, before) = (origin(url), |mark| url.split_once(mark).map_or(url, |(start, _)| start));
    match location {
        _ if is_absolute(location) => location.to_owned(),
        _ if location.starts_with("//") => format!("{}{location}", before("//")),
        _ if location.starts_with('/') => format!("{here}{location}"),
        _ => format!(
            "{}/{location}",
            before("?").rsplit_once('/').map_or(here, |(folder, _)| folder)
        ),
    }
}
