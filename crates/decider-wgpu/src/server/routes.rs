//! The routes. `openapi.json` describes them.

use std::sync::{Arc, MutexGuard};
use std::time::Instant;

use axum::extract::{Request as HttpRequest, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use decider_core::{ManyStates, Request, RequestError, Response};
use serde::Serialize;
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use super::body::{Content, Held, Upload};
use super::health::{Health, Status};
use super::recent::{self, Recent};
use super::refusal::Refusal;
use super::{Shared, guard};

type Context = State<Arc<Shared>>;

#[derive(Serialize)]
struct Timed<T> {
    #[serde(flatten)]
    body: T,
    latency_ms: f64,
}

#[derive(Serialize)]
struct Many {
    responses: Vec<Response>,
}

pub fn router(shared: Arc<Shared>) -> Router {
    let about = json!({ "name": "decider-wgpu", "version": env!("CARGO_PKG_VERSION"), "openapi": "/openapi.json" });
    let openapi = ([(header::CONTENT_TYPE, "application/json")], include_str!("openapi.json"));
    Router::new()
        .route("/", get(Json(about)))
        .route("/v1/systemone", post(system_one))
        .route("/v1/systemone/batch", post(many_states))
        .route("/v1/models", get(models))
        .route("/health", get(health))
        // SageMaker and AgentCore know the health check and the request by these names.
        .route("/ping", get(health))
        .route("/invocations", post(system_one))
        .route("/metrics", get(metrics))
        .route("/openapi.json", get(openapi))
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "not_found", "no such route"))
        .method_not_allowed_fallback(async || {
            Refusal::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "method_not_allowed",
                "the route does not take this method",
            )
        })
        .layer(middleware::from_fn_with_state(Arc::clone(&shared), guard::guard))
        .with_state(shared)
}

async fn system_one(
    State(shared): Context,
    request: HttpRequest,
) -> Result<Json<Timed<Response>>, Refusal> {
    let started = Instant::now();
    let read =
        |body: &Content| Ok((Request::from_parts(&body.json, &body.parts)?, recent::key(body)));
    let ((request, key), mut held) = receive(&shared, request, read).await?;
    if let Some(response) = recent(&shared).and_then(|mut recent| recent.get(&key)) {
        shared.metrics.repeated.inc();
        return Ok(timed(response, started));
    }
    let (_place, decider) = (take_place(&shared)?, shared.decider.clone());
    let prepared = off_thread(move || Ok(decider.prepare(request)?)).await?;
    held.add_prompt(&prepared)?;
    // Dropping this future, as happens when the client leaves, tells the queue to drop the work.
    let in_flight = shared.metrics.begin();
    let response = in_turn(&shared, shared.decider.answer(prepared)).await;
    in_flight.finish(response.as_ref().map_or(&[], std::slice::from_ref));
    let response = response?;
    if let Some(mut recent) = recent(&shared) {
        recent.put(key, &response);
    }
    Ok(timed(response, started))
}

async fn many_states(
    State(shared): Context,
    request: HttpRequest,
) -> Result<Json<Timed<Many>>, Refusal> {
    let started = Instant::now();
    let read = |body: &Content| ManyStates::from_parts(&body.json, &body.parts);
    let (states, _held) = receive(&shared, request, read).await?;
    let (_place, in_flight) = (take_place(&shared)?, shared.metrics.begin());
    let responses = in_turn(&shared, shared.decider.system_one_many(states)).await;
    in_flight.finish(responses.as_deref().unwrap_or_default());
    let responses =
        responses.map_err(|failure| Refusal::from(failure.error).about_state(failure.index))?;
    Ok(timed(Many { responses }, started))
}

async fn models(State(shared): Context) -> impl IntoResponse {
    Json(Health::new(&shared.decider, &shared.settings).models())
}

/// A load balancer needs no key for the status, and gets nothing else without one.
async fn health(State(shared): Context, headers: HeaderMap) -> impl IntoResponse {
    let health = Health::new(&shared.decider, &shared.settings);
    let status =
        if health.status == Status::Ok { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    let body = if shared.settings.access.knows(&headers) {
        json!(health)
    } else {
        json!({ "status": health.status })
    };
    (status, Json(body))
}

async fn metrics(State(shared): Context) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)],
        shared.metrics.text(shared.decider.status()),
    )
}

async fn receive<T: Send + 'static>(
    shared: &Shared,
    request: HttpRequest,
    read: fn(&Content) -> Result<T, RequestError>,
) -> Result<(T, Held), Refusal> {
    let upload = Upload::receive(request, &shared.body_bytes).await?;
    off_thread(move || {
        let (content, held) = upload.decode()?;
        Ok((read(&content)?, held))
    })
    .await
}

/// Runs `work` where it holds up neither the connections nor the model.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    // The task fails only if a decoder panics on a malformed body.
    let undecodable =
        |_| Refusal::new(StatusCode::BAD_REQUEST, "unreadable_body", "the body cannot be decoded");
    tokio::task::spawn_blocking(work).await.map_err(undecodable)?
}

/// Runs `work` once fewer than `--max-concurrency` others are running. Requests wait in their order.
async fn in_turn<T>(shared: &Shared, work: impl Future<Output = T>) -> T {
    let _turn = shared.turns.acquire().await;
    work.await
}

fn take_place(shared: &Shared) -> Result<OwnedSemaphorePermit, Refusal> {
    Arc::clone(&shared.places).try_acquire_owned().map_err(|_| Refusal::queue_full())
}

fn recent(shared: &Shared) -> Option<MutexGuard<'_, Recent>> {
    shared.recent.as_ref()?.lock().ok()
}

fn timed<T>(body: T, started: Instant) -> Json<Timed<T>> {
    Json(Timed { body, latency_ms: (started.elapsed().as_secs_f64() * 1e5).round() / 100.0 })
}
