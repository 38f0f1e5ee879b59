//! One HTTP request on its way through the worker.

use decider_core::{ManyStates, Response};
use decider_model::{Engine, Error, Prepared};
use prometheus::IntGauge;
use tokio::sync::oneshot;

use crate::server::Metrics;

/// A response for each state, or the first state that failed.
pub type Outcome = Result<Vec<Response>, (usize, Error)>;

pub struct Ticket {
    /// The states that are not tokenized yet.
    states: ManyStates,
    total: usize,
    /// The next state, if it did not fit the last job.
    next: Option<Prepared>,
    outcome: Outcome,
    reply: oneshot::Sender<Outcome>,
    place: Place,
}

/// Counts as in flight, and holds its share of the queue, until it is dropped.
struct Place {
    in_flight: IntGauge,
    _permits: Box<dyn Send>,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.in_flight.dec();
    }
}

impl Ticket {
    pub fn new(
        states: ManyStates,
        reply: oneshot::Sender<Outcome>,
        metrics: &Metrics,
        permits: Box<dyn Send>,
    ) -> Self {
        metrics.in_flight.inc();
        let place = Place { in_flight: metrics.in_flight.clone(), _permits: permits };
        Self { total: states.len(), states, next: None, outcome: Ok(Vec::new()), reply, place }
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.reply.is_closed()
    }

    /// Moves states to `job` while they fit. Returns whether it had room for all that are left.
    pub(super) fn fill(&mut self, engine: &Engine, job: &mut Vec<Prepared>) -> bool {
        while self.outcome.is_ok() {
            let index = self.total - self.states.len();
            let next =
                self.next.take().map(Ok).or_else(|| Some(engine.prepare(self.states.next()?)));
            match next {
                None => break,
                Some(Err(error)) => self.outcome = Err((index, error.into())),
                Some(Ok(state))
                    if job.is_empty() || engine.fits_one_pass(job.iter().chain([&state])) =>
                {
                    job.push(state)
                }
                Some(Ok(state)) => {
                    self.next = Some(state);
                    return false;
                }
            }
        }
        true
    }

    /// Takes the result for its earliest state that has none.
    pub(super) fn record(&mut self, result: Result<Response, Error>) {
        if let Ok(responses) = &mut self.outcome {
            match result {
                Ok(response) => responses.push(response),
                Err(error) => self.outcome = Err((responses.len(), error)),
            }
        }
    }

    /// Replies, or gives itself back if states are left.
    pub(super) fn finish(self) -> Option<Self> {
        if self.outcome.as_ref().is_ok_and(|responses| responses.len() < self.total) {
            return Some(self);
        }
        // First, so that the client's next request finds the place free.
        drop(self.place);
        let _ = self.reply.send(self.outcome);
        None
    }
}
