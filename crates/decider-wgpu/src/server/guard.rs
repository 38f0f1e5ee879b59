//! Access control. This middleware runs before every route, and adds the common response headers.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::refusal::Refusal;
use super::{Shared, body};

const REQUEST_ID: &str = "x-typesafe-request-id";
/// The routes that need no API key: liveness checks and documentation.
const OPEN_ROUTES: [&str; 4] = ["/", "/health", "/ping", "/openapi.json"];

pub struct Access {
    /// Web pages that may call the server. `*` stands for all.
    pub origins: Vec<String>,
    /// On loopback, the names allowed in `Host` besides its own. `None` allows any.
    pub hosts: Option<Vec<String>>,
    pub api_key: Option<String>,
}

impl Access {
    pub(super) fn knows(&self, headers: &HeaderMap) -> bool {
        let Some(key) = &self.api_key else { return true };
        let sent = headers.get(header::AUTHORIZATION).map_or(&[][..], HeaderValue::as_bytes);
        let Some((scheme, token)) = sent.split_at_checked("Bearer ".len()) else { return false };
        // Hashed, so that the time taken says nothing of the key's length either.
        scheme.eq_ignore_ascii_case(b"Bearer ")
            && bool::from(Sha256::digest(token.trim_ascii()).ct_eq(&Sha256::digest(key)))
    }

    fn allows_origin(&self, origin: &HeaderValue) -> bool {
        self.origins.iter().any(|listed| {
            listed == "*" || listed.as_bytes().eq_ignore_ascii_case(origin.as_bytes())
        })
    }

    /// Guards against DNS rebinding. A page whose name resolves to loopback counts as same-origin,
    /// so only its `Host` gives it away.
    fn allows_host(&self, host: &HeaderValue) -> bool {
        let Some(listed) = &self.hosts else { return true };
        let Ok(authority) = Authority::try_from(host.as_bytes()) else { return false };
        let name = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        name == "localhost"
            || name
                .parse::<IpAddr>()
                .is_ok_and(|address| address.is_loopback() || address.is_unspecified())
            || listed.iter().any(|listed| {
                [&*name, authority.as_str()].iter().any(|form| listed.eq_ignore_ascii_case(form))
            })
    }

    fn check(&self, request: &Request) -> Result<(), Refusal> {
        let headers = request.headers();
        if !headers.get_all(header::HOST).iter().all(|host| self.allows_host(host)) {
            let message = "the Host header is not a loopback name; list it with --allow-host";
            return Err(Refusal::new(StatusCode::FORBIDDEN, "host_not_allowed", message));
        }
        if !headers.get_all(header::ORIGIN).iter().all(|origin| self.allows_origin(origin)) {
            let message = "web pages may not call this server; list the origin with --allow-origin";
            return Err(Refusal::new(StatusCode::FORBIDDEN, "origin_not_allowed", message));
        }
        if !(is_preflight(request)
            || OPEN_ROUTES.contains(&request.uri().path())
            || self.knows(headers))
        {
            let message = "send the server's API key as `Authorization: Bearer KEY`";
            return Err(Refusal::new(StatusCode::UNAUTHORIZED, "unauthorized", message));
        }
        Ok(())
    }
}

pub(super) async fn guard(
    State(shared): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Response {
    let started = Instant::now();
    let route = request.extensions().get::<MatchedPath>().cloned();
    let origin = request
        .headers()
        .get(header::ORIGIN)
        .filter(|origin| shared.settings.access.allows_origin(origin))
        .cloned();
    let mut response = match shared.settings.access.check(&request) {
        Err(refusal) => {
            body::discard(request.into_body());
            refusal.into_response()
        }
        Ok(()) if is_preflight(&request) => preflight(request.headers()),
        Ok(()) => next.run(request).await,
    };

    let headers = response.headers_mut();
    if let Ok(id) = HeaderValue::try_from(format!("req_{:032x}", fastrand::u128(..))) {
        headers.insert(REQUEST_ID, id);
    }
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::VARY, HeaderValue::from_static("origin"));
    if let Some(origin) = origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        let exposed =
            HeaderValue::from_static("x-typesafe-request-id, retry-after, retry-after-ms");
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
    }
    let route = route.as_ref().map_or("other", MatchedPath::as_str);
    shared.metrics.count_request(route, response.status(), started.elapsed());
    response
}

fn is_preflight(request: &Request) -> bool {
    request.method() == Method::OPTIONS && request.headers().contains_key(header::ORIGIN)
}

/// Answers a CORS preflight. The origin has been checked, so it may send whatever headers it asks
/// for.
fn preflight(asked: &HeaderMap) -> Response {
    let fixed = [
        ("access-control-allow-methods", "GET, POST"),
        ("access-control-allow-private-network", "true"),
        ("access-control-max-age", "600"),
    ];
    let headers = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let headers = headers.map(|headers| [(header::ACCESS_CONTROL_ALLOW_HEADERS, headers)]);
    (StatusCode::NO_CONTENT, fixed, headers, ()).into_response()
}
