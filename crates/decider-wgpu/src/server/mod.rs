//! The HTTP server. One thread speaks HTTP; the thread that loaded the model runs it.

mod body;
mod guard;
mod health;
mod listener;
mod metrics;
mod recent;
mod refusal;
mod routes;
mod worker;

use std::net::TcpListener;
use std::sync::{Arc, Mutex, mpsc};
use std::{io, thread};

use decider_model::Engine;
use tokio::sync::{Semaphore, oneshot, watch};

pub use guard::Access;
use health::Health;
use metrics::Metrics;
use recent::Recent;
use worker::{Ticket, Worker};

use crate::error::Error;

pub struct Settings {
    /// The `MODEL` argument.
    pub checkpoint: String,
    /// Whether states and responses are kept for later requests.
    pub caches: bool,
    /// Requests that may wait or run. More are told to come back.
    pub max_queue: usize,
    pub access: Access,
}

/// What the routes share.
struct Shared {
    access: Access,
    tickets: mpsc::Sender<Ticket>,
    places: Arc<Semaphore>,
    body_bytes: Arc<Semaphore>,
    recent: Option<Mutex<Recent>>,
    health: watch::Receiver<Health>,
    metrics: Arc<Metrics>,
}

/// Serves until a signal, finishing what was accepted, or until `reload` cannot replace a lost device.
pub fn run(
    listener: TcpListener,
    engine: Engine,
    reload: &mut dyn FnMut() -> Result<Engine, Error>,
    settings: Settings,
) -> Result<(), Error> {
    let (tickets, waiting) = mpsc::channel();
    let (health, health_seen) = watch::channel(Health::new(&engine, &settings));
    let metrics = Arc::new(Metrics::new());
    let greeting = format!("{} ({})", engine.name(), engine.device().name);
    let shared = Shared {
        access: settings.access,
        tickets,
        places: Arc::new(Semaphore::new(settings.max_queue)),
        body_bytes: Arc::new(Semaphore::new(body::MAX_BYTES_IN_FLIGHT)),
        recent: settings.caches.then(Mutex::default),
        health: health_seen,
        metrics: Arc::clone(&metrics),
    };
    let (worker_alive, worker_gone) = oneshot::channel();
    let http = thread::spawn(move || {
        // The blocking threads decode bodies, each with a body's worth of memory.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(2)
            .build()?;
        runtime.block_on(listener::serve(
            listener,
            routes::router(Arc::new(shared)),
            &greeting,
            worker_gone,
        ))
    });
    let worked = Worker { engine, reload, health: &health, metrics: &metrics }.run(waiting);
    let _ = worker_alive.send(());
    let served = http.join().unwrap_or_else(|_| Err(io::Error::other("its thread panicked")));
    worked?;
    served.map_err(Error::io("the server failed"))
}
