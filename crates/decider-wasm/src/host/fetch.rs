//! HTTP through the global `fetch`. Node's worker replaces that to add files and proxies.

use std::sync::Arc;

use bytes::Bytes;
use decider::{Fetch, FetchError, HttpReply, HttpRequest, Pending, RangeReader};
use futures_lite::{StreamExt, stream};
use gloo_net::http::{Method, RequestBuilder, Response};
use js_sys::Uint8Array;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{AbortController, ReadableStreamDefaultReader, ReferrerPolicy, RequestCache};

use super::node::NodePlatform;
use super::{message, property};

pub(super) struct WebFetch(pub Option<NodePlatform>);

/// A request in progress, which is aborted when this is dropped.
struct Connection(AbortController);

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Fetch for WebFetch {
    fn send<'a>(&'a self, request: &'a HttpRequest) -> Pending<'a, Result<HttpReply, FetchError>> {
        Box::pin(async move {
            let connection =
                AbortController::new().map_err(|error| FetchError::Fatal(message(&error)));
            let connection = Connection(connection?);
            let response = send(request, &connection).await?;
            let headers: Vec<_> = response.headers().entries().collect();
            let reader = response.body().map(|body| body.get_reader().unchecked_into());
            let body = stream::try_unfold((reader, connection), async |(reader, connection)| {
                let Some(open) = &reader else { return Ok(None) };
                Ok(read(open).await?.map(|chunk| (chunk, (reader, connection))))
            });
            // A response that a script made has no URL.
            let url =
                Some(response.url()).filter(|url| !url.is_empty()).unwrap_or(request.url.clone());
            let mut reply = HttpReply {
                status: response.status(),
                url,
                headers,
                length: None,
                body: body.boxed_local(),
            };
            // Across origins `Content-Encoding` is hidden, so `Content-Length` may be a compressed
            // size. It is trusted only for weights, which servers do not compress.
            let path = request.url.split('?').next().unwrap_or_default().to_ascii_lowercase();
            let is_weights = path.ends_with(".safetensors") || path.ends_with(".gguf");
            if is_weights && reply.header("content-encoding").is_none() {
                reply.length =
                    reply.header("content-length").and_then(|length| length.parse().ok());
            }
            Ok(reply)
        })
    }

    fn open_local(&self, url: &str) -> Option<Arc<dyn RangeReader>> {
        self.0.as_ref().filter(|_| url.starts_with("file:"))?.open_url(url)
    }
}

async fn send(request: &HttpRequest, connection: &Connection) -> Result<Response, FetchError> {
    let mut builder = RequestBuilder::new(&request.url)
        .method(if request.is_head { Method::HEAD } else { Method::GET })
        // The HTTP cache is bypassed: the library stores files itself, and a bad reply must not be
        // kept.
        .cache(RequestCache::NoStore)
        // The Hub refuses some sites by their Referer, and has no need to know which page asks.
        .referrer_policy(ReferrerPolicy::NoReferrer)
        .abort_signal(Some(&connection.0.signal()));
    if let Some(token) = &request.token {
        if !token.trim().bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(FetchError::Fatal("the token must be ASCII without spaces".to_owned()));
        }
        // Browsers and Node drop this header when a redirect leaves the origin.
        builder = builder.header("authorization", &format!("Bearer {}", token.trim()));
    }
    if let Some(range) = &request.range {
        builder = builder.header("range", range);
    }
    let built = builder.build().map_err(|error| FetchError::Fatal(reason(error)))?;
    built.send().await.map_err(|error| FetchError::Retryable(reason(error)))
}

fn reason(error: gloo_net::Error) -> String {
    match error {
        gloo_net::Error::JsError(error) => error.message,
        error => error.to_string(),
    }
}

async fn read(reader: &ReadableStreamDefaultReader) -> Result<Option<Bytes>, FetchError> {
    let read = JsFuture::from(reader.read()).await;
    let chunk = property(&read.map_err(|error| FetchError::Retryable(message(&error)))?, "value");
    Ok(chunk.map(|chunk| chunk.unchecked_into::<Uint8Array>().to_vec().into()))
}
