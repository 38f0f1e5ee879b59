//! Feeds waiting requests to the engine, and replaces a device that fails.

#[cfg(test)]
mod tests;
mod ticket;

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::Receiver;
use std::time::Duration;

use decider_core::Response;
use decider_kernels::DeviceError;
use decider_model::{Engine, Error as EngineError, Prepared};
use futures_lite::future::block_on;
use tokio::sync::watch;

pub use ticket::{Outcome, Ticket};

use super::health::Status;
use super::{Health, Metrics};
use crate::error::Error;
use crate::terminal;

/// A driver may need some seconds to come back. After the last try the server ends.
const RELOAD_DELAYS: [u64; 4] = [0, 1, 3, 10];

type Results = Vec<Result<Response, EngineError>>;

pub struct Worker<'a> {
    pub engine: Engine,
    pub reload: &'a mut dyn FnMut() -> Result<Engine, Error>,
    pub health: &'a watch::Sender<Health>,
    pub metrics: &'a Metrics,
}

impl Worker<'_> {
    /// Runs until no more tickets can come.
    pub fn run(mut self, incoming: Receiver<Ticket>) -> Result<(), Error> {
        let mut waiting = VecDeque::new();
        loop {
            if waiting.is_empty() {
                let Ok(first) = incoming.recv() else { return Ok(()) };
                waiting.push_back(first);
            }
            waiting.extend(incoming.try_iter());
            self.drop_abandoned(&mut waiting);

            // Each ticket of the job, with the number of its states in it.
            let (mut job, mut shares, mut room) = (Vec::new(), Vec::new(), true);
            while room && let Some(mut ticket) = waiting.pop_front() {
                let before = job.len();
                room = ticket.fill(&self.engine, &mut job);
                match job.len() - before {
                    0 if !room => waiting.push_front(ticket),
                    0 => waiting.extend(ticket.finish()),
                    count => shares.push((ticket, count)),
                }
            }
            let abandoned = || shares.iter().all(|(ticket, _)| ticket.is_abandoned());
            let mut results = self.answer(&job, abandoned)?.into_iter();
            // A ticket with states left goes behind those that came meanwhile.
            waiting.extend(incoming.try_iter());
            for (mut ticket, count) in shares {
                results.by_ref().take(count).for_each(|result| ticket.record(result));
                waiting.extend(if ticket.is_abandoned() { Some(ticket) } else { ticket.finish() });
            }
        }
    }

    fn drop_abandoned(&self, waiting: &mut VecDeque<Ticket>) {
        let before = waiting.len();
        waiting.retain(|ticket| !ticket.is_abandoned());
        self.metrics.abandoned.inc_by((before - waiting.len()) as u64);
    }

    /// A job whose device fails gets one more try, on a new one.
    fn answer(&mut self, job: &[Prepared], abandoned: impl Fn() -> bool) -> Result<Results, Error> {
        let mut tried = false;
        loop {
            match self.attempt(job, &abandoned) {
                Ok(results) => return Ok(results),
                Err(error) => {
                    let lost = matches!(error, EngineError::Device(_));
                    if lost {
                        self.replace_device(&error)?;
                    }
                    if std::mem::replace(&mut tried, true) || !lost {
                        return Ok(vec![Err(error); job.len()]);
                    }
                }
            }
        }
    }

    fn attempt(
        &mut self,
        states: &[Prepared],
        abandoned: &impl Fn() -> bool,
    ) -> Result<Results, EngineError> {
        let before = self.engine.runner().counters();
        let run =
            async { self.engine.start_prepared(states).finish_while(async || !abandoned()).await };
        // wgpu meets some uses of a lost device with a panic.
        let results = catch_unwind(AssertUnwindSafe(|| block_on(run)))
            .unwrap_or_else(|_| Err(DeviceError::Failed("its runtime panicked".to_owned()).into()));

        let work = self.engine.runner().counters().since(before);
        self.metrics.tokens_computed.inc_by(work.tokens);
        self.metrics.passes.inc_by(work.passes);
        for response in results.iter().flatten().flatten() {
            self.metrics.tokens_requested.inc_by(response.usage.input_tokens as u64);
            self.metrics.truncated.inc_by(response.truncated.is_some().into());
        }
        results
    }

    fn replace_device(&mut self, cause: &EngineError) -> Result<(), Error> {
        terminal::notice(format!("Loading the model again: {cause}"));
        self.health.send_modify(|health| health.status = Status::Reloading);
        self.engine.runner().accelerator().destroy();
        let mut reloaded = Err(cause.clone().into());
        for seconds in RELOAD_DELAYS {
            std::thread::sleep(Duration::from_secs(seconds));
            reloaded = (self.reload)();
            if reloaded.is_ok() {
                break;
            }
        }
        let engine = reloaded?;
        if engine.manifest().id() != self.engine.manifest().id() {
            return Err(EngineError::InvalidModel(
                "it has changed since the server started".to_owned(),
            )
            .into());
        }
        self.engine = engine;
        self.metrics.reloads.inc();
        self.health.send_modify(|health| health.recover(self.engine.device()));
        Ok(())
    }
}
