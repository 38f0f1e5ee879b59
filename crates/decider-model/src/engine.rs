//! From a model folder to answers.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use bytes::Bytes;
use decider_core::{
    Prompt, PromptGroup, Prompter, QuestionTokens, Request, RequestError, Response, Window,
};
use decider_kernels::{Accelerator, DeviceChoice, DeviceError, DeviceInfo, DeviceKind};

use crate::folder::{EMBEDDING_AFFINE, FileEntry, MANIFEST, Manifest, Method, Records, Source};
use crate::model::{Embedding, Weights};
use crate::{Error, Format, Model, Runner, RunnerOptions, Work, runner, self_check};

/// How an engine treats requests.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
#[non_exhaustive]
pub struct Options {
    /// The name in responses. By default, the manifest's.
    pub model_name: Option<String>,
    /// Refuse a prompt that does not fit the window, instead of cutting it.
    pub strict_window: bool,
    /// A long state is cut to fit the longest question in each group of this many. By default 32.
    pub max_batch: Option<NonZeroUsize>,
    /// Pass size and cache size.
    pub runner: RunnerOptions,
}

/// What loading reports on its way.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum LoadEvent {
    /// Another file was read and verified.
    Read {
        /// Bytes so far.
        loaded: u64,
        /// Bytes in all.
        total: u64,
    },
    /// The device was left to choose, its GPU could not be used, and the CPU takes over.
    GpuRejected(Error),
}

/// A request that is tokenized and fits the window of the engine that prepared it.
#[derive(Debug, Clone, PartialEq)]
pub struct Prepared {
    request: Request,
    prompt: Prompt,
}

impl Prepared {
    /// Its `usage.input_tokens`.
    pub fn tokens(&self) -> usize {
        self.prompt.usage().input_tokens
    }
}

/// A loaded model that answers requests, one job at a time.
pub struct Engine {
    manifest: Manifest,
    name: String,
    prompter: Prompter,
    window: Window,
    runner: Runner,
    gpu_rejected: Option<Error>,
}

impl Engine {
    /// Loads the folder behind `source`, verifying every file, onto a device that has passed its self-check.
    pub async fn load(
        source: &impl Source,
        device: DeviceChoice,
        options: Options,
        report: &mut impl FnMut(LoadEvent),
    ) -> Result<Self, Error> {
        let manifest = Manifest::parse(&source.read(MANIFEST).await?)?;
        let on_device = async {
            Self::load_on(source, &manifest, Accelerator::open(device).await?, &options, report)
                .await
        };
        match on_device.await {
            Err(error @ (Error::Device(_) | Error::SelfCheck { .. }))
                if device == DeviceChoice::Auto =>
            {
                report(LoadEvent::GpuRejected(error.clone()));
                let on_cpu = Self::load_on(source, &manifest, Accelerator::cpu(), &options, report);
                Ok(Self { gpu_rejected: Some(error), ..on_cpu.await? })
            }
            loaded => loaded,
        }
    }

    /// Like [`load`](Self::load), on a device that is already open.
    pub async fn load_on(
        source: &impl Source,
        manifest: &Manifest,
        accelerator: Accelerator,
        options: &Options,
        report: &mut impl FnMut(LoadEvent),
    ) -> Result<Self, Error> {
        let config = &manifest.config;
        if accelerator.info().kind == DeviceKind::Gpu {
            runner::check_gpu_pools(config, manifest.max_length, options.runner)?;
        }
        // Before the weights, so that a bad device costs no download.
        let mut formats = BTreeSet::from([manifest.quantization.format, Format::F32]);
        formats.extend((manifest.quantization.method == Method::Calibrated).then_some(Format::Q8));
        self_check::run(&accelerator, config, &formats).await?;

        let total =
            manifest.files().fold(0_u64, |total, entry| total.saturating_add(entry.size as u64));
        let mut loaded = 0;
        let mut read = async |entry: &FileEntry| -> Result<Bytes, Error> {
            let bytes = source.read_listed(entry).await?;
            loaded += entry.size as u64;
            report(LoadEvent::Read { loaded, total });
            Ok(bytes)
        };

        let prompter =
            Prompter::new(&read(&manifest.tokenizer).await?, manifest.forced_bos.as_deref())
                .map_err(|error| Error::InvalidModel(error.to_string()))?;
        let mut embedding = Embedding::new(config.hidden_size);
        for part in &manifest.embedding.parts {
            let format = part.format.unwrap_or(manifest.embedding.format);
            embedding.push(part.rows, format, read(&part.record).await?.slice(part.offset..));
        }
        let mut records = Records::new(accelerator.device());
        for entry in &manifest.records {
            let record = read(entry).await?;
            // Waiting for each upload keeps one record in host memory at a time.
            let uploaded = accelerator.complete(|| records.add(&entry.file, record)).await;
            uploaded.map_err(|error| with_size(error, manifest))??;
        }
        if manifest.embedding.standardized {
            embedding.affine = Some(records.floats(EMBEDDING_AFFINE, &[2, config.hidden_size])?);
        }
        let model = accelerator.complete(|| Model::new(config, embedding, &mut records)).await??;
        let used = records.finish()?;
        if !used.is_subset(&formats) {
            self_check::run(&accelerator, config, &used).await?;
        }

        let mut window = Window::new(manifest.max_length);
        window.strict = options.strict_window;
        window.max_batch = options.max_batch.unwrap_or(window.max_batch);
        Ok(Self {
            name: options.model_name.clone().unwrap_or_else(|| manifest.name.clone()),
            manifest: manifest.clone(),
            prompter,
            window,
            runner: Runner::new(model, accelerator, options.runner),
            gpu_rejected: None,
        })
    }

    /// The name that responses give.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The folder's manifest.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The device that answers.
    pub fn device(&self) -> &DeviceInfo {
        self.runner.accelerator().info()
    }

    /// Why the CPU answers although the device was left to choose and there is a GPU.
    pub fn gpu_rejected(&self) -> Option<&Error> {
        self.gpu_rejected.as_ref()
    }

    /// The part of the engine that works on token ids.
    pub fn runner(&mut self) -> &mut Runner {
        &mut self.runner
    }

    /// `request` as the token ids that the model would read.
    pub fn prompt(&self, request: &Request) -> Result<Prompt, RequestError> {
        self.prompter.prompt(request, &self.window)
    }

    pub(crate) fn parts(&mut self) -> (&mut Runner, &Prompter, Window) {
        (&mut self.runner, &self.prompter, self.window)
    }

    /// Tokenizes `request` ahead of [`start_prepared`](Self::start_prepared).
    pub fn prepare(&self, request: Request) -> Result<Prepared, RequestError> {
        Ok(Prepared { prompt: self.prompt(&request)?, request })
    }

    /// Whether `requests` may share a job at no cost to any of them: they take one pass at most.
    /// A longer job then holds a single request, and can be dropped as soon as nobody waits for it.
    pub fn fits_one_pass<'p>(&self, requests: impl IntoIterator<Item = &'p Prepared>) -> bool {
        requests.into_iter().map(Prepared::tokens).sum::<usize>() <= self.runner.pass_tokens()
    }

    /// Runs a pass of a usual size, so that the first request finds its memory allocated and the
    /// weights in place. An emulated GPU is left alone: it would take minutes and gain nothing.
    pub async fn warm_up(&mut self) -> Result<(), Error> {
        if !self.device().software {
            let question = QuestionTokens { ids: vec![0; 64], options: vec![0] };
            let group = PromptGroup { state: vec![0], questions: vec![question] };
            self.runner.start([&group]).finish().await?;
        }
        Ok(())
    }

    /// Answers one request.
    pub async fn system_one(&mut self, request: &Request) -> Result<Response, Error> {
        let mut responses = self.start(std::slice::from_ref(request)).finish().await?;
        responses.pop().unwrap_or(Err(Error::Cancelled))
    }

    /// Plans `requests` to share their passes. Each gets the answer that it would get alone.
    pub fn start<'a>(&'a mut self, requests: &'a [Request]) -> Job<'a> {
        let prompts = requests.iter().map(|request| self.prompt(request)).collect();
        self.job(requests.iter().collect(), prompts)
    }

    /// Like [`start`](Self::start), for requests that this engine has prepared.
    pub fn start_prepared<'a>(
        &'a mut self,
        prepared: impl IntoIterator<Item = &'a Prepared>,
    ) -> Job<'a> {
        let (requests, prompts) =
            prepared.into_iter().map(|one| (&one.request, Ok(one.prompt.clone()))).unzip();
        self.job(requests, prompts)
    }

    fn job<'a>(
        &'a mut self,
        requests: Vec<&'a Request>,
        prompts: Vec<Result<Prompt, RequestError>>,
    ) -> Job<'a> {
        let work = self.runner.start(prompts.iter().flatten().flat_map(|prompt| &prompt.groups));
        Job { name: &self.name, manifest: &self.manifest, requests, prompts, work }
    }
}

/// A failed upload is most often for want of memory, so it says how much the weights take.
fn with_size(error: DeviceError, manifest: &Manifest) -> DeviceError {
    let DeviceError::Failed(reason) = error else { return error };
    let bytes = manifest.records.iter().map(|entry| entry.size as u64).fold(0, u64::saturating_add);
    DeviceError::Failed(format!("{reason} (the weights need {bytes} bytes of its memory)"))
}

/// Requests on their way through the model. Dropping it cancels the passes that remain.
pub struct Job<'a> {
    name: &'a str,
    manifest: &'a Manifest,
    requests: Vec<&'a Request>,
    prompts: Vec<Result<Prompt, RequestError>>,
    work: Work<'a>,
}

impl Job<'_> {
    /// Runs the next pass. Returns `false` when none was left.
    pub async fn step(&mut self) -> Result<bool, Error> {
        self.work.step().await
    }

    /// Whether no pass is left.
    pub fn is_done(&self) -> bool {
        self.work.is_done()
    }

    /// Runs the remaining passes. The outer error fails the whole job; an inner one, one request.
    pub async fn finish(self) -> Result<Vec<Result<Response, Error>>, Error> {
        let mut logits = self.work.finish().await?.into_iter();
        let respond = |(request, prompt): (&Request, Result<Prompt, RequestError>)| {
            let prompt = prompt?;
            let own: Vec<_> = logits.by_ref().take(request.questions.len()).collect();
            let answers = request.questions.iter().zip(own).map(|((name, question), logits)| {
                if !logits.iter().all(|logit| logit.is_finite()) {
                    return Err(Error::NonFinite { question: name.clone() });
                }
                Ok((name.clone(), self.manifest.calibration.answer(question, &logits)))
            });
            let answers = answers.collect::<Result<_, _>>()?;
            Ok(Response::new(self.name.to_owned(), answers, prompt.usage(), prompt.truncated))
        };
        Ok(self.requests.into_iter().zip(self.prompts).map(respond).collect())
    }
}
