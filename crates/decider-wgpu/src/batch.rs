//! Answering a file's rows in shared passes.

use std::time::{Duration, Instant};

use decider_core::{Request, Response};
use decider_eval::Fault;
use decider_model::{Engine, Error as EngineError};
use futures_lite::future::block_on;

use crate::error::Error;

/// A job ends at whichever comes first. The last of its passes is seldom full, so it has several.
const JOB_TOKENS: usize = 2048;
const JOB_ROWS: usize = 256;

fn fault(error: EngineError) -> Fault {
    Fault { code: error.code(), message: error.to_string() }
}

pub type Outcome = Result<Response, Fault>;

/// Answers the next few `rows` together, at most `most` of them. Returns them in order, with the
/// time that the model took; none when the rows have run out.
pub fn answer_some<T>(
    engine: &mut Engine,
    rows: &mut impl Iterator<Item = Result<(T, Result<Request, Fault>), Error>>,
    most: usize,
) -> Result<(Vec<(T, Outcome)>, Duration), Error> {
    let (mut job, mut tokens) = (Vec::new(), 0);
    let started = Instant::now();
    while tokens < JOB_TOKENS && job.len() < most.min(JOB_ROWS) {
        let Some((row, request)) = rows.next().transpose()? else { break };
        let prepared = request
            .and_then(|request| engine.prepare(request).map_err(|error| fault(error.into())));
        tokens += prepared.as_ref().map_or(0, |prepared| prepared.tokens());
        job.push((row, prepared));
    }
    let sound = job.iter().filter_map(|(_, prepared)| prepared.as_ref().ok());
    let mut responses = block_on(engine.start_prepared(sound).finish())?.into_iter();
    let outcomes = job.into_iter().map(|(row, prepared)| {
        let response = |_| responses.next().unwrap_or(Err(EngineError::Cancelled)).map_err(fault);
        (row, prepared.and_then(response))
    });
    Ok((outcomes.collect(), started.elapsed()))
}
