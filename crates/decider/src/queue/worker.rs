//! Gives the waiting calls their turns on the model.
//!
//! Short requests share a pass. A long call runs on undisturbed while it is alone. When another
//! comes, it is set aside at the end of a pass with the answers that it has, and goes to the back of
//! the line with the questions that are left.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_channel::Receiver;
use decider_core::fit::Reading;
use decider_kernels::DeviceError;
use decider_model::Error as EngineError;
use futures_lite::{FutureExt, future};
use web_time::Instant;

use super::line::Line;
use super::ticket::{Item, Task, Ticket};
use super::{Shared, TURN_TOKENS};
use crate::{Error, Model, NoticeKind, Runtime};

/// The CPU computes for about this long before it listens for new calls and aborts.
const SLICE: Duration = Duration::from_millis(20);
/// The seconds before each try at replacing a failed device, since a driver may take a while to
/// come back. After the last try the queue stops.
const RELOAD_DELAYS: [u64; 4] = [0, 1, 3, 10];
/// A browser's device cannot be replaced from inside its worker, so there the page starts another.
const RELOADS: bool = cfg!(not(target_arch = "wasm32"));

/// The calls of one turn, each with its requests in it.
type Turn = Vec<(Box<Ticket>, Vec<Item>)>;

pub(super) struct Worker {
    model: Model,
    line: Line,
    shared: Arc<Shared>,
    runtime: Arc<dyn Runtime>,
}

impl Worker {
    pub fn new(model: Model, incoming: Receiver<Task>, shared: Arc<Shared>) -> Self {
        let runtime = Arc::clone(&model.loader.host.runtime);
        Self { model, line: Line::new(incoming), shared, runtime }
    }

    /// Runs until no more calls can come, or until the model can answer nothing more.
    pub async fn run(mut self) {
        while self.line.wait().await {
            self.runtime.yield_now().await;
            self.line.admit();
            let mut turn = self.gather().await;
            if turn.is_empty() {
                continue;
            }
            if let Err(cause) = self.run_turn(&mut turn).await {
                // The cause is stored before the tickets are dropped, which wakes their callers to
                // read it.
                self.shared.state().stopped = Some(cause);
                return;
            }
            // A call with requests left goes behind those that came meanwhile.
            self.line.admit();
            for ticket in turn.into_iter().filter_map(|(ticket, _)| ticket.finish()) {
                self.line.add(Task::Ask(ticket));
            }
        }
    }

    /// Takes the requests of the next turn. Work that needs the model to itself is done here.
    async fn gather(&mut self) -> Turn {
        let is_alone = self.line.waiting.len() == 1;
        let (mut turn, mut tokens, mut is_full) = (Turn::new(), 0, false);
        while !is_full && let Some(task) = self.line.waiting.pop_front() {
            let mut ticket = match task {
                Task::Ask(ticket) => ticket,
                Task::Verify(reply) if turn.is_empty() => {
                    let runtime = &self.runtime;
                    let proceed = async || {
                        runtime.yield_now().await;
                        !reply.is_closed()
                    };
                    let _ = reply.try_send(self.model.verify(proceed).await);
                    break;
                }
                task => {
                    self.line.waiting.push_front(task);
                    break;
                }
            };
            let mut items: Vec<Item> = Vec::new();
            while !is_full && let Some(next) = ticket.peek() {
                let engine = self.model.engine();
                let is_first = turn.is_empty() && items.is_empty();
                let lacks_tower = next.prepared.has_images() && !engine.sees();
                let fits = match is_alone {
                    true => tokens < TURN_TOKENS,
                    false => {
                        let taken = turn.iter().flat_map(|(_, items)| items).chain(&items);
                        engine.fits_one_pass(taken.chain([next]).map(|item| &item.prepared))
                    }
                };
                if is_first && lacks_tower {
                    self.load_tower(&mut ticket).await;
                    is_full = ticket.reply.is_closed();
                } else if is_first || fits && !lacks_tower {
                    tokens += next.prepared.tokens();
                    items.extend(ticket.take());
                } else {
                    is_full = true;
                }
            }
            match (items.is_empty(), is_full) {
                (true, true) => self.line.waiting.push_front(Task::Ask(ticket)),
                (true, false) => drop(ticket.finish()),
                (false, _) => turn.push((ticket, items)),
            }
        }
        turn
    }

    /// Loads the vision tower for `ticket`'s next request. If that fails, so does the request. It
    /// stops if the caller leaves.
    async fn load_tower(&mut self, ticket: &mut Ticket) {
        let left = async {
            ticket.reply.closed().await;
            Ok(())
        };
        if let Err(error) = future::or(self.model.load_vision(), left).await
            && let Some(item) = ticket.take()
        {
            ticket.record(item.index, Err(error));
        }
    }

    /// Runs one turn. If the device fails, the model is loaded again and the turn gets one more
    /// try. An error from here stops the queue.
    async fn run_turn(&mut self, turn: &mut Turn) -> Result<(), Error> {
        let mut has_tried = false;
        let error = loop {
            // wgpu meets some uses of a lost device with a panic.
            let attempt = AssertUnwindSafe(self.compute(turn)).catch_unwind().await;
            let panicked = || Err(DeviceError::Failed("its runtime panicked".to_owned()).into());
            let error = match attempt.unwrap_or_else(|_| panicked()) {
                Ok(readings) => {
                    let mut readings = readings.into_iter();
                    for (ticket, items) in turn {
                        ticket.take_back(std::mem::take(items), &mut readings, self.model.engine());
                    }
                    return Ok(());
                }
                Err(error) => error,
            };
            // `Unreadable` means that an embedding table's file was deleted or changed while in
            // use.
            let is_lost = matches!(error, EngineError::Device(_) | EngineError::Unreadable { .. });
            if is_lost {
                self.reload(error.clone().into()).await?;
            }
            if std::mem::replace(&mut has_tried, true) || !is_lost {
                break error;
            }
        };
        for (ticket, items) in turn {
            items.iter().for_each(|item| ticket.fail(item.index, error.clone().into()));
        }
        Ok(())
    }

    /// The readings of each unanswered question of `turn`, as far as it got.
    async fn compute(&mut self, turn: &Turn) -> Result<Vec<Option<Reading>>, EngineError> {
        let items = || turn.iter().flat_map(|(_, items)| items);
        // A model that was just loaded again has no tower yet.
        if items().any(|item| item.prepared.has_images()) && !self.model.engine().sees() {
            self.model
                .load_vision()
                .await
                .map_err(|error| EngineError::InvalidModel(error.to_string()))?;
        }
        let groups: Vec<_> = items().flat_map(Item::unanswered).collect();
        let priority = turn.first().map_or(0.0, |(ticket, _)| ticket.priority);
        let mut work = self.model.engine().runner().start(&groups);
        // A state that the state cache cannot keep is computed again in every turn. So a turn lasts
        // at least twice as long as that took, and yielding to other calls at most doubles this
        // call's work.
        let (began, mut preamble) = (Instant::now(), Duration::ZERO);
        while !work.is_done() {
            let before = work.counters();
            work.step_for(SLICE).await?;
            let done = work.counters().since(before);
            self.shared.update_status(|status| {
                status.tokens += done.tokens;
                status.passes += done.passes;
            });
            if work.is_done() {
                break;
            }
            self.runtime.yield_now().await;
            self.line.admit();
            if turn.iter().all(|(ticket, _)| ticket.reply.is_closed()) {
                break;
            }
            if work.is_between_passes() && work.answered() == 0 {
                preamble = began.elapsed();
            } else if work.is_between_passes()
                && self.line.has_rival(priority)
                && began.elapsed() >= 2 * preamble
            {
                break;
            }
        }
        Ok(work.into_readings())
    }

    async fn reload(&mut self, cause: Error) -> Result<(), Error> {
        if !RELOADS {
            return Err(cause);
        }
        self.model
            .loader
            .events
            .notice(NoticeKind::Device, format!("Loading the model again: {cause}"));
        self.shared.update_status(|status| status.is_reloading = true);
        self.model.engine().runner().accelerator().destroy();
        let mut reloaded = Err(cause);
        for seconds in RELOAD_DELAYS {
            self.runtime.sleep(Duration::from_secs(seconds)).await;
            reloaded = Box::pin(self.model.load_again()).await;
            if reloaded.is_ok() {
                break;
            }
        }
        let mut model = reloaded?;
        if model.description().id != self.model.description().id {
            let reason = "it has changed since it was first loaded".to_owned();
            return Err(EngineError::InvalidModel(reason).into());
        }
        self.shared.describe(&mut model);
        self.shared.update_status(|status| {
            (status.is_reloading, status.reloads) = (false, status.reloads + 1)
        });
        self.model = model;
        Ok(())
    }
}
