//! From logits to responses.

use std::borrow::Cow;
use std::time::Duration;

use decider_core::fit::{Correction, Reading};
use decider_core::{Calibration, Question, Response};

use crate::{Error, Prepared, Work};

/// How long the CPU computes before it stops, at the next stage, to ask whether to go on.
const SLICE: Duration = Duration::from_millis(50);

/// Requests on their way through the model. Dropping it cancels the passes that remain.
pub struct Job<'a> {
    pub(crate) name: &'a str,
    pub(crate) calibration: &'a Calibration,
    pub(crate) requests: Vec<Result<Cow<'a, Prepared>, Error>>,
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
    pub async fn finish(mut self) -> Result<Vec<Result<Response, Error>>, Error> {
        while self.work.step().await? {}
        let mut readings = self.work.into_readings().into_iter();
        let respond = |prepared: Result<Cow<Prepared>, Error>| {
            let prepared = prepared?;
            let count = prepared.request.questions.len();
            let own: Vec<_> = readings.by_ref().take(count).flatten().collect();
            respond(self.name, self.calibration, &prepared, &own)
        };
        Ok(self.requests.into_iter().map(respond).collect())
    }
}

/// The response of the model `name`, from its reading of each question of `prepared`.
pub(crate) fn respond(
    name: &str,
    calibration: &Calibration,
    Prepared { request, prompt, adjustments }: &Prepared,
    readings: &[Reading],
) -> Result<Response, Error> {
    if readings.len() != request.questions.len() {
        return Err(Error::Cancelled);
    }
    let mut fitted = Vec::new();
    let answers = request.questions.iter().zip(readings).map(|((name, question), reading)| {
        let mut logits = Cow::from(&reading.logits);
        if let Some((_, own)) = adjustments.fit.as_ref().and_then(|fit| fit.find(name, question)) {
            let lacking =
                || Error::InvalidModel("its fit needs each question's reading".to_owned());
            logits = corrected(own, reading, question, calibration).ok_or_else(lacking)?.into();
            fitted.push(name.clone());
        }
        if !logits.iter().all(|logit| logit.is_finite()) {
            return Err(Error::NonFinite { question: name.clone() });
        }
        Ok((name.clone(), calibration.answer(question, &logits)))
    });
    let answers = answers.collect::<Result<_, _>>()?;
    let mut response =
        Response::new(name.to_owned(), answers, prompt.usage(), prompt.truncated.clone());
    response.fitted = adjustments.fit.is_some().then_some(fitted);
    if let Some(policy) = &adjustments.policy {
        policy.apply(&request.questions, &mut response);
    }
    Ok(response)
}

/// The logits after a fit's `correction`, in the order of `question`'s options. They are multiplied
/// by the temperature, because temperature calibration divides by it afterwards.
fn corrected(
    correction: &Correction,
    reading: &Reading,
    question: &Question,
    calibration: &Calibration,
) -> Option<Vec<f32>> {
    let temperature = calibration.temperature_of(question);
    let logits = correction.apply(&reading.clone().at_temperature(temperature))?;
    let logit = |option: &String| Some(logits[correction.position(option)?] * temperature as f32);
    question.options().iter().map(logit).collect()
}
