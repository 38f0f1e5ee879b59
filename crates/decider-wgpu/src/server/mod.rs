//! The HTTP server. One thread speaks HTTP; the library runs the model on another.

mod body;
mod guard;
mod health;
mod listener;
mod metrics;
mod recent;
mod refusal;
mod routes;

use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use decider::Decider;
use futures_lite::future;
use tokio::sync::Semaphore;

pub use guard::Access;
use metrics::Metrics;
use recent::Recent;

use crate::error::Error;

pub struct Settings {
    /// The `MODEL` argument.
    pub checkpoint: String,
    /// Whether states and responses are kept for later requests.
    pub caches: bool,
    /// Requests that may wait or run. More are told to come back.
    pub max_queue: usize,
    /// Requests that may be in the model's queue at once. The others wait for them.
    pub max_concurrency: usize,
    pub access: Access,
}

/// What the routes share.
struct Shared {
    settings: Settings,
    decider: Decider,
    places: Arc<Semaphore>,
    turns: Semaphore,
    body_bytes: Arc<Semaphore>,
    recent: Option<Mutex<Recent>>,
    metrics: Metrics,
}

/// Serves until a signal, finishing what was accepted, or until a lost device cannot be replaced.
pub fn run(listener: TcpListener, decider: Decider, settings: Settings) -> Result<(), Error> {
    let model = decider.description();
    let greeting = format!("{} ({})", model.name, model.device.name);
    let router = routes::router(Arc::new(Shared {
        decider: decider.clone(),
        places: Arc::new(Semaphore::new(settings.max_queue)),
        turns: Semaphore::new(settings.max_concurrency),
        body_bytes: Arc::new(Semaphore::new(body::MAX_BYTES_IN_FLIGHT)),
        recent: settings.caches.then(Mutex::default),
        metrics: Metrics::new(),
        settings,
    }));
    // The blocking threads decode bodies and images, each with a body's worth of memory.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(2).build();
    let serve = listener::serve(listener, router, &greeting, decider.stopped());
    let served = runtime.and_then(|runtime| runtime.block_on(serve));
    match future::block_on(future::poll_once(decider.stopped())) {
        Some(cause) => Err(cause.into()),
        None => served.map_err(Error::io("the server failed")),
    }
}
