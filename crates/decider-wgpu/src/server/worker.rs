//! Feeds waiting requests to the engine.

use std::sync::mpsc::Receiver;

use decider_core::{Request, Response};
use decider_model::{Engine, Error};
use futures_lite::future::block_on;
use tokio::sync::oneshot;

/// Requests that may share one job. All of them wait for the longest.
const MAX_MERGED: usize = 32;

pub struct Ticket {
    pub request: Request,
    pub reply: oneshot::Sender<Result<Response, Error>>,
}

/// Runs until the queue closes, or until the device fails: after that no answer can be trusted.
pub fn run(mut engine: Engine, tickets: Receiver<Ticket>) -> Result<(), Error> {
    while let Ok(first) = tickets.recv() {
        let (requests, replies): (Vec<_>, Vec<_>) = [first]
            .into_iter()
            .chain(tickets.try_iter().take(MAX_MERGED - 1))
            .filter(|ticket| !ticket.reply.is_closed())
            .map(|ticket| (ticket.request, ticket.reply))
            .unzip();
        let outcome = block_on(async {
            let mut job = engine.start(&requests);
            while job.step().await? {
                if replies.iter().all(oneshot::Sender::is_closed) {
                    return Err(Error::Cancelled);
                }
            }
            job.finish().await
        });
        let responses = outcome.clone().unwrap_or_else(|error| vec![Err(error); replies.len()]);
        for (reply, response) in replies.into_iter().zip(responses) {
            let _ = reply.send(response);
        }
        if let Err(error @ Error::Device(_)) = outcome {
            return Err(error);
        }
    }
    Ok(())
}
