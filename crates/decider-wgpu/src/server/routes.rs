//! `POST /v1/systemone` and `GET /health`.

use std::sync::mpsc::{SyncSender, TrySendError};
use std::time::Instant;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use decider_core::limits::MAX_REQUEST_BYTES;
use decider_core::{Request, RequestError, Response};
use decider_model::{DeviceInfo, DeviceKind, Engine, Format};
use serde::Serialize;
use tokio::sync::oneshot;

use super::refusal::Refusal;
use super::worker::Ticket;

/// The reference's keys, then two of our own.
#[derive(Clone, Serialize)]
pub struct Health {
    status: &'static str,
    model: String,
    checkpoint: String,
    base_model: String,
    num_slots: usize,
    max_length: usize,
    temperature: f64,
    device: DeviceKind,
    prefix_cache: bool,
    vision: bool,
    quant: Format,
    device_info: DeviceInfo,
}

impl Health {
    pub fn new(engine: &Engine, checkpoint: &str, prefix_cache: bool) -> Self {
        let manifest = engine.manifest();
        Self {
            status: "ok",
            model: engine.name().to_owned(),
            checkpoint: checkpoint.to_owned(),
            base_model: manifest.base.repository.clone(),
            num_slots: manifest.num_slots,
            max_length: manifest.max_length,
            temperature: manifest.calibration.temperature,
            device: engine.device().kind,
            prefix_cache,
            vision: false,
            quant: manifest.quantization.format,
            device_info: engine.device().clone(),
        }
    }
}

#[derive(Serialize)]
struct Timed {
    #[serde(flatten)]
    response: Response,
    latency_ms: f64,
}

pub fn router(queue: SyncSender<Ticket>, health: Health) -> Router {
    Router::new()
        .route("/v1/systemone", post(system_one))
        .route("/health", get(Json(health)))
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "not_found", "no such route"))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(queue)
}

async fn system_one(
    State(queue): State<SyncSender<Ticket>>,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Timed>, Refusal> {
    let started = Instant::now();
    let body = body.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => RequestError::TooLarge { limit: MAX_REQUEST_BYTES }.into(),
        status => Refusal::new(status, "unreadable_body", rejection.body_text()),
    })?;
    let (reply, answered) = oneshot::channel();
    let stopping =
        || Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "stopping", "the server is stopping");
    queue.try_send(Ticket { request: Request::from_json(&body)?, reply }).map_err(|error| {
        match error {
            TrySendError::Full(_) => Refusal::new(
                StatusCode::TOO_MANY_REQUESTS,
                "queue_full",
                "too many requests are waiting",
            ),
            TrySendError::Disconnected(_) => stopping(),
        }
    })?;
    let response = answered.await.map_err(|_| stopping())??;
    Ok(Json(Timed {
        response,
        latency_ms: (started.elapsed().as_secs_f64() * 1e5).round() / 100.0,
    }))
}
