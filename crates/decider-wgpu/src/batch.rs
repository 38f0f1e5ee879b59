//! Answering a file's rows in shared passes.

use std::time::{Duration, Instant};

use decider::{Decider, EngineError, Request, Response, TURN_TOKENS};
use decider_eval::Fault;
use futures_lite::future::block_on;

use crate::error::Error;

/// The most rows in one job. A job usually ends sooner, at `TURN_TOKENS` tokens.
const JOB_ROWS: usize = 256;

fn fault(error: decider::Error) -> Fault {
    Fault { code: error.code(), message: error.to_string() }
}

pub type Outcome = Result<Response, Fault>;

/// Answers the next few `rows` together, at most `most` of them. Returns them in order, with the
/// time that they took. The list is empty when the rows have run out.
pub fn answer_some<T>(
    decider: &Decider,
    rows: &mut impl Iterator<Item = Result<(T, Result<Request, Fault>), Error>>,
    most: usize,
) -> Result<(Vec<(T, Outcome)>, Duration), Error> {
    let (mut job, mut sound, mut tokens) = (Vec::new(), Vec::new(), 0);
    let started = Instant::now();
    while tokens < TURN_TOKENS && job.len() < most.min(JOB_ROWS) {
        let Some((row, request)) = rows.next().transpose()? else { break };
        let prepared = request
            .and_then(|request| decider.prepare(request).map_err(|error| fault(error.into())));
        tokens += prepared.as_ref().map_or(0, |prepared| prepared.tokens());
        job.push((row, prepared.map(|prepared| sound.push(prepared))));
    }
    let mut responses = block_on(decider.answer_all(sound))?.into_iter();
    let outcomes = job.into_iter().map(|(row, taken)| {
        let response =
            |()| responses.next().unwrap_or(Err(EngineError::Cancelled.into())).map_err(fault);
        (row, taken.and_then(response))
    });
    Ok((outcomes.collect(), started.elapsed()))
}
