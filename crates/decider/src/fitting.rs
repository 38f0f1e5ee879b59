//! Running a model over examples, and learning a fit from what it made of them.

use std::time::Duration;

use decider_eval::QuestionFile;
use decider_eval::fit::{Course, Example, Fitted, Refinement};
use decider_model::Adjustments;
use web_time::Instant;

use crate::{Decider, Error, RequestError, TURN_TOKENS};

/// The most examples that are tokenized and held at a time.
const TURN_EXAMPLES: usize = 256;
/// Learning goes on for about this long before other calls and an abort get their turn.
const SLICE: Duration = Duration::from_millis(30);

/// How far a fit is.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum FitProgress {
    /// The model is running over the examples. This takes most of the time.
    Reading {
        /// Examples so far.
        done: usize,
        /// Examples that have a label.
        total: usize,
    },
    /// The corrections are being learned.
    Learning {
        /// From 0 to 1.
        done: f64,
    },
}

impl Decider {
    /// Learns a correction for each of `questions` from `examples`. This handle's answers do not
    /// change: [`with_fit`](Self::with_fit) gives one that uses the result. A fit that the handle has
    /// already plays no part.
    ///
    /// The second phase computes on the caller's thread and on the CPU's pool, in short stretches.
    pub async fn fit(
        &self,
        questions: &QuestionFile,
        examples: Vec<Example>,
        on_progress: impl FnMut(FitProgress),
    ) -> Result<Fitted, Error> {
        self.learn(Course::new(questions, examples)?, on_progress).await
    }

    /// Like [`fit`](Self::fit), but from a few `corrections` of wrong yes/no answers. One is enough.
    /// Nothing is held out, so the report has no figures.
    pub async fn refine(
        &self,
        questions: &QuestionFile,
        corrections: Vec<Example>,
        refinement: Refinement,
        on_progress: impl FnMut(FitProgress),
    ) -> Result<Fitted, Error> {
        let manifest = self.description().manifest;
        refinement.from.iter().try_for_each(|fit| manifest.check_fit(fit))?;
        self.learn(Course::new(questions, corrections)?.refining(refinement)?, on_progress).await
    }

    async fn learn(
        &self,
        mut course: Course<'_>,
        mut on_progress: impl FnMut(FitProgress),
    ) -> Result<Fitted, Error> {
        self.read_examples(&mut course, &mut on_progress).await?;
        let mut paused = Instant::now();
        let pause = |done| {
            let is_due = paused.elapsed() >= SLICE;
            if is_due {
                paused = Instant::now();
                on_progress(FitProgress::Learning { done });
            }
            // An empty call returns once the queue has listened for other calls and for aborts.
            let turn = is_due.then(|| self.answer_all(Vec::new()));
            async {
                if let Some(turn) = turn {
                    drop(turn.await);
                }
            }
        };
        let fitted = course.learn(self.description().manifest.to_fitted_model(), pause).await?;
        on_progress(FitProgress::Learning { done: 1.0 });
        Ok(fitted)
    }

    /// Runs the model over each labelled example, and adds its readings to `course`. An example
    /// that the model refuses is left out, and if it refuses all, this fails.
    async fn read_examples(
        &self,
        course: &mut Course<'_>,
        on_progress: &mut impl FnMut(FitProgress),
    ) -> Result<(), Error> {
        let (plain, manifest) =
            (self.adjusted(Adjustments::default()), self.description().manifest);
        let labelled = course.labelled();
        let (total, mut waiting) = (labelled.len(), labelled.into_iter());
        let mut refused: Vec<(usize, Error)> = Vec::new();
        while waiting.len() > 0 {
            on_progress(FitProgress::Reading { done: total - waiting.len(), total });
            let (mut turn, mut prepared, mut tokens) = (Vec::new(), Vec::new(), 0);
            for example in waiting.by_ref().take(TURN_EXAMPLES) {
                let request = course.request(example);
                let questions = request.questions.values();
                let temperatures: Vec<_> =
                    questions.map(|own| manifest.calibration.temperature_of(own)).collect();
                match plain.prepare(request) {
                    Ok(own) => {
                        tokens += own.tokens();
                        turn.push((example, temperatures));
                        prepared.push(own);
                    }
                    Err(error) => refused.push((example, error.into())),
                }
                if tokens >= TURN_TOKENS {
                    break;
                }
            }
            for ((example, temperatures), own) in turn.into_iter().zip(plain.read(prepared).await?)
            {
                match own {
                    Ok((response, readings)) => {
                        let readings = readings.into_iter().zip(temperatures);
                        let readings = readings.map(|(own, at)| own.at_temperature(at)).collect();
                        course.add(example, readings, response.truncated.is_some());
                    }
                    Err(error) => refused.push((example, error)),
                }
            }
        }
        on_progress(FitProgress::Reading { done: total, total });
        refused.sort_by_key(|&(example, _)| example);
        if let Some((example, error)) = refused.first().filter(|_| refused.len() == total) {
            let path = vec!["examples".to_owned(), example.to_string()];
            return Err(RequestError::Invalid { path, reason: error.to_string() }.into());
        }
        refused
            .into_iter()
            .for_each(|(example, error)| course.leave_out(example, error.to_string()));
        Ok(())
    }
}
