//! The HTTP server. One thread speaks HTTP; the thread that loaded the model runs it.

mod refusal;
mod routes;
mod worker;

use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

use decider_model::Engine;
use tokio::sync::oneshot;

pub use routes::Health;

use crate::error::Error;

/// Requests that may wait for the model. More are told to come back.
const QUEUE: usize = 256;

/// How long accepted requests get after a signal, unless a second one comes.
const DRAIN: Duration = Duration::from_secs(30);
/// How long the errors of a failed device get to reach their clients.
const LAST_REPLIES: Duration = Duration::from_secs(1);

/// Serves until a signal, finishing what was accepted, or until the device fails.
pub fn run(listener: TcpListener, engine: Engine, health: Health) -> Result<(), Error> {
    let (queue, tickets) = mpsc::sync_channel(QUEUE);
    let (worker_alive, worker_gone) = oneshot::channel::<()>();
    let http = thread::spawn(move || -> io::Result<()> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            listener.set_nonblocking(true)?;
            // A client that stalls must not keep the process alive.
            let give_up = async {
                tokio::select! {
                    _ = worker_gone => tokio::time::sleep(LAST_REPLIES).await,
                    () = interrupted() => drop(tokio::time::timeout(DRAIN, interrupted()).await),
                }
            };
            let listener = tokio::net::TcpListener::from_std(listener)?;
            let serving = axum::serve(listener, routes::router(queue, health))
                .with_graceful_shutdown(interrupted());
            tokio::select! {
                served = serving.into_future() => served,
                () = give_up => Ok(()),
            }
        })
    });
    let worked = worker::run(engine, tickets);
    drop(worker_alive);
    let served = http.join().unwrap_or_else(|_| Err(io::Error::other("its thread panicked")));
    worked?;
    served.map_err(Error::io("the server failed"))
}

async fn interrupted() {
    #[cfg(unix)]
    if let Ok(mut terminate) =
        tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate())
    {
        tokio::select! {
            _ = terminate.recv() => return,
            _ = tokio::signal::ctrl_c() => return,
        }
    }
    let _ = tokio::signal::ctrl_c().await;
}
