//! One call on its way through the queue.

use std::collections::VecDeque;

use async_channel::Sender;
use decider_core::fit::Reading;
use decider_core::{PromptGroup, RequestError, Response};
use decider_model::verify::Report;
use decider_model::{Engine, Prepared};

use super::StateError;
use crate::Error;

/// A response, and with [`Mode::WithReadings`] the reading of each of its questions.
pub(crate) type Answered = (Response, Vec<Reading>);

/// What a call wants back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// A response or an error for each request.
    Each,
    /// The same, with the readings that a fit is learned from.
    WithReadings,
    /// A request that fails ends the call.
    AllOrNone,
}

/// A result for each request, unless one failure ended the whole call.
pub(super) type Outcome = Result<Vec<Result<Answered, Error>>, StateError>;

pub(super) enum Task {
    Ask(Box<Ticket>),
    Verify(Sender<Result<Report, Error>>),
}

impl Task {
    pub fn priority(&self) -> f64 {
        if let Self::Ask(ticket) = self { ticket.priority } else { 0.0 }
    }

    /// Whether its caller has dropped the future that waited for it.
    pub fn is_abandoned(&self) -> bool {
        match self {
            Self::Ask(ticket) => ticket.reply.is_closed(),
            Self::Verify(reply) => reply.is_closed(),
        }
    }
}

/// Requests that one caller waits for.
pub(super) struct Ticket {
    pub priority: f64,
    /// Requests that were taken from `rest` and are not answered yet.
    begun: VecDeque<Item>,
    /// The requests that have not begun. They are tokenized one at a time, since together they
    /// could be large.
    rest: Box<dyn Iterator<Item = Result<Prepared, RequestError>> + Send>,
    /// A result, once there is one, for each request that was taken from `rest`.
    results: Vec<Option<Result<Answered, Error>>>,
    mode: Mode,
    failure: Option<StateError>,
    pub reply: Sender<Outcome>,
}

/// A request, with the readings of the questions that earlier turns have answered.
pub(super) struct Item {
    pub index: usize,
    pub prepared: Prepared,
    readings: Vec<Option<Reading>>,
}

impl Item {
    /// Its prompt, less the questions that are answered.
    pub fn unanswered(&self) -> impl Iterator<Item = PromptGroup> {
        let mut readings = self.readings.iter();
        let groups = self.prepared.prompt().groups.iter().cloned().map(move |mut group| {
            group.questions.retain(|_| readings.next().is_some_and(Option::is_none));
            group
        });
        groups.filter(|group| !group.questions.is_empty())
    }
}

impl Ticket {
    pub fn new(
        requests: impl Iterator<Item = Result<Prepared, RequestError>> + Send + 'static,
        mode: Mode,
        priority: f64,
        reply: Sender<Outcome>,
    ) -> Self {
        let (begun, results, failure) = Default::default();
        Self { priority, begun, rest: Box::new(requests), results, mode, failure, reply }
    }

    /// The next request to run, if any is left.
    pub fn peek(&mut self) -> Option<&Item> {
        while self.begun.is_empty() && self.failure.is_none() {
            let (next, index) = (self.rest.next()?, self.results.len());
            self.results.push(None);
            match next {
                Ok(prepared) => {
                    let readings = vec![None; prepared.prompt().usage().output_tokens];
                    self.begun.push_back(Item { index, prepared, readings });
                }
                Err(error) => self.record(index, Err(error.into())),
            }
        }
        self.begun.front().filter(|_| self.failure.is_none())
    }

    /// Takes the request that [`peek`](Self::peek) showed.
    pub fn take(&mut self) -> Option<Item> {
        self.begun.pop_front()
    }

    /// Takes back `items` after their turn. `readings` has an entry for each question that they ran.
    pub fn take_back(
        &mut self,
        items: Vec<Item>,
        readings: &mut impl Iterator<Item = Option<Reading>>,
        engine: &Engine,
    ) {
        let mut unfinished = VecDeque::new();
        for mut item in items {
            for slot in item.readings.iter_mut().filter(|slot| slot.is_none()) {
                *slot = readings.next().flatten();
            }
            if item.readings.contains(&None) {
                unfinished.push_back(item);
            } else {
                let own: Vec<_> = item.readings.into_iter().flatten().collect();
                let response = engine.respond_from(&item.prepared, &own).map_err(Error::from);
                let kept = if self.mode == Mode::WithReadings { own } else { Vec::new() };
                self.record(item.index, response.map(|response| (response, kept)));
            }
        }
        unfinished.append(&mut self.begun);
        self.begun = unfinished;
    }

    pub fn record(&mut self, index: usize, result: Result<Answered, Error>) {
        match result {
            Err(error) if self.mode == Mode::AllOrNone => self.fail(index, error),
            result => self.results[index] = Some(result),
        }
    }

    /// Ends the call. The earliest request that fails is the one that is reported.
    pub fn fail(&mut self, index: usize, error: Error) {
        if self.failure.as_ref().is_none_or(|failure| index < failure.index) {
            self.failure = Some(StateError { index, error });
        }
    }

    /// Sends the reply, or returns the ticket if it has requests left.
    pub fn finish(mut self: Box<Self>) -> Option<Box<Self>> {
        if self.peek().is_some() {
            return Some(self);
        }
        let results = self.results.into_iter().flatten().collect();
        // A caller that has left needs no reply.
        let _ = self.reply.try_send(self.failure.map_or(Ok(results), Err));
        None
    }
}
