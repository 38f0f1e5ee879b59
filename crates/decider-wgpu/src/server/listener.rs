//! Connections: how many, how slow, and how they end.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::terminal;

/// The most open connections: below the usual limit of 1,024 files. Further clients wait.
const MAX_CONNECTIONS: usize = 900;
/// The time limit for a request's headers, from the connection's start or its last response. It
/// outlasts the time for which the SDKs keep an idle connection.
const HEADER_TIME: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 64 << 10;
/// How long accepted requests get after a signal, unless a second one comes.
const DRAIN: Duration = Duration::from_secs(30);
/// How long error replies get to reach their clients after the model's worker has stopped.
const LAST_REPLIES: Duration = Duration::from_secs(1);

pub async fn serve(
    listener: std::net::TcpListener,
    router: Router,
    greeting: &str,
    model_stopped: impl Future,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    let mut signals = Signals::new()?;
    terminal::notice(format!("Serving {greeting} on http://{}", listener.local_addr()?));

    let (open, places) = (GracefulShutdown::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(MAX_HEADER_BYTES);
    let accept = async {
        while let Ok(place) = Arc::clone(&places).acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                // The process has most likely run out of file descriptors, so wait for some to
                // close.
                sleep(Duration::from_millis(50)).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let service = TowerToHyperService::new(router.clone());
            let connection = open.watch(http.serve_connection(TokioIo::new(stream), service));
            tokio::spawn(async move { drop((connection.await, place)) });
        }
    };
    let patience = tokio::select! {
        () = accept => Duration::ZERO,
        () = signals.next() => DRAIN,
        _ = model_stopped => LAST_REPLIES,
    };
    drop(listener);
    tokio::select! {
        _ = timeout(patience, open.shutdown()) => {}
        () = signals.next() => {}
    }
    Ok(())
}

/// SIGINT and SIGTERM, caught from the moment that this is made.
#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
