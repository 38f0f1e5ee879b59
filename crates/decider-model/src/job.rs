//! From logits to responses.

use std::time::Duration;

use decider_core::{Calibration, Prompt, Request, Response};

use crate::{Error, Work};

/// How long the CPU works before it looks for a place to ask whether to go on.
const SLICE: Duration = Duration::from_millis(50);

/// Requests on their way through the model. Dropping it cancels the passes that remain.
pub struct Job<'a> {
    pub(crate) name: &'a str,
    pub(crate) calibration: &'a Calibration,
    pub(crate) requests: Vec<&'a Request>,
    pub(crate) prompts: Vec<Result<Prompt, Error>>,
    pub(crate) work: Work<'a>,
}

impl Job<'_> {
    /// Runs the next pass. Returns `false` when none was left. If the future is dropped, the next
    /// step computes that pass again.
    pub async fn step(&mut self) -> Result<bool, Error> {
        self.work.step().await
    }

    /// Whether no pass is left.
    pub fn is_done(&self) -> bool {
        self.work.is_done()
    }

    /// Like [`finish`](Self::finish), but asks whether to go on: between passes, and on the CPU
    /// also within one, as [`Work::step_for`] allows, after every 50 ms of work.
    pub async fn finish_while(
        mut self,
        mut proceed: impl AsyncFnMut() -> bool,
    ) -> Result<Vec<Result<Response, Error>>, Error> {
        while self.work.step_for(SLICE).await? {
            if !self.is_done() && !proceed().await {
                return Err(Error::Cancelled);
            }
        }
        self.finish().await
    }

    /// Runs the remaining passes. The outer error fails the whole job; an inner one, one request.
    pub async fn finish(self) -> Result<Vec<Result<Response, Error>>, Error> {
        let mut logits = self.work.finish().await?.into_iter();
        let respond = |(request, prompt): (&Request, Result<Prompt, Error>)| {
            let prompt = prompt?;
            let own = logits.by_ref().take(request.questions.len()).collect();
            respond(self.name, self.calibration, request, &prompt, own)
        };
        Ok(self.requests.into_iter().zip(self.prompts).map(respond).collect())
    }
}

/// The response of the model `name`, from the logits of each of `request`'s questions.
pub(crate) fn respond(
    name: &str,
    calibration: &Calibration,
    request: &Request,
    prompt: &Prompt,
    logits: Vec<Vec<f32>>,
) -> Result<Response, Error> {
    if logits.len() != request.questions.len() {
        return Err(Error::Cancelled);
    }
    let answers = request.questions.iter().zip(logits).map(|((name, question), logits)| {
        if !logits.iter().all(|logit| logit.is_finite()) {
            return Err(Error::NonFinite { question: name.clone() });
        }
        Ok((name.clone(), calibration.answer(question, &logits)))
    });
    let answers = answers.collect::<Result<_, _>>()?;
    Ok(Response::new(name.to_owned(), answers, prompt.usage(), prompt.truncated.clone()))
}
