//! Recording the *evidence*: the model's answers to fixed requests before and after quantization.
//! They go into the manifest, and `verify` replays them. The model is run a layer at a time, to
//! save memory.

use decider_core::{Calibration, Prompt, Prompter, Request, Window};
use decider_kernels::Format;
use decider_model::stepwise::{Layer, Prompts};
use decider_model::verify::{Case, Probabilities, Release, probabilities};

use crate::merged::Merged;
use crate::storage::Storage;
use crate::{ConvertError, Progress, Repository, Stage, prompts, recipe};

/// The requests whose answers will be recorded, tokenized.
pub(crate) struct Trial<'a> {
    cases: Vec<(&'static str, Request, Prompt)>,
    calibration: &'a Calibration,
}

impl<'a> Trial<'a> {
    /// The built-in requests, and those that a known release has figures for.
    pub fn new(
        release: Option<&'static Release>,
        prompter: &Prompter,
        window: &Window,
        calibration: &'a Calibration,
    ) -> Self {
        let published = release.into_iter().flat_map(|release| &release.cases);
        let texts = prompts::evidence().chain(published.map(|case| case.request.as_str()));
        // A request that does not fit this model's window is left out, which is no fault of the
        // model.
        let prepare = |text: &'static str| {
            let request = Request::from_json(text.as_bytes()).ok()?;
            let prompt = prompter.prompt(&request, window).ok()?;
            prompt.truncated.is_none().then_some((text, request, prompt))
        };
        Self { cases: texts.filter_map(prepare).collect(), calibration }
    }

    pub async fn run(
        &self,
        model: &Merged<'_, impl Repository>,
        storage: &Storage,
        report: &mut impl FnMut(Progress),
    ) -> Result<Vec<Case>, ConvertError> {
        if self.cases.is_empty() {
            return Ok(Vec::new());
        }
        let quantized = storage.format != Format::F32;
        let total = (model.config.layer_types.len() * (1 + usize::from(quantized))) as u64;
        let mut done = 0;
        let mut step = || {
            report(Progress { stage: Stage::Evidence, done, total });
            done += 1;
        };
        let exact = self.answers(model, &Storage::nearest(Format::F32), &mut step).await?;
        let stored =
            if quantized { self.answers(model, storage, &mut step).await? } else { vec![] };
        let cases = self.cases.iter().zip(exact).enumerate();
        let case =
            |(index, ((text, _, prompt), probabilities)): (_, (&(&str, _, Prompt), _))| Case {
                request: (*text).to_owned(),
                input_tokens: prompt.usage().input_tokens,
                probabilities,
                quantized: stored.get::<usize>(index).cloned(),
            };
        Ok(cases.map(case).collect())
    }

    async fn answers(
        &self,
        model: &Merged<'_, impl Repository>,
        storage: &Storage,
        step: &mut impl FnMut(),
    ) -> Result<Vec<Probabilities>, ConvertError> {
        let config = &model.config;
        let prompts = Prompts::of(self.cases.iter().map(|case| &case.2), config);
        let table = recipe::embedding(config);
        let format_of = |token| storage.row_format(&table, token);
        let mut hidden = model.embed(prompts.tokens(), storage, format_of).await?;
        let mut carried = model.enter(&prompts, &mut hidden, storage, storage).await?;
        for index in 0..config.layer_types.len() {
            step();
            let weights = model.weights(&recipe::layer(config, index), storage).await?;
            hidden =
                Layer::new(config, index, weights)?.forward(&prompts, &hidden, &mut carried, None);
        }
        let logits = model.readout().await?.logits(&prompts, &hidden);
        if !logits.iter().flatten().all(|logit| logit.is_finite()) {
            return Err(ConvertError::Overflow);
        }
        let mut logits = logits.iter();
        let answers = self.cases.iter().map(|(_, request, _)| {
            let questions = request.questions.values().zip(&mut logits);
            questions
                .map(|(question, logits)| probabilities(&self.calibration.answer(question, logits)))
                .collect()
        });
        Ok(answers.collect())
    }
}
