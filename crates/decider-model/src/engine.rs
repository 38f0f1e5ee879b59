//! From a model folder to answers.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use decider_core::fit::{Fit, Reading};
use decider_core::plan::Mask;
use decider_core::{
    Dialect, Prompt, PromptGroup, Prompter, QuestionTokens, Request, RequestError, Response, Window,
};
use decider_kernels::{Accelerator, DeviceChoice, DeviceError, DeviceInfo, DeviceKind, Variant};

use crate::folder::{EMBEDDING_AFFINE, MANIFEST, Manifest, Method, Source};
use crate::job::respond;
use crate::model::Weights;
use crate::reader::Reader;
use crate::vision::Vision;
use crate::{
    Adjustments, Error, Format, Job, LoadEvent, Model, Options, Prepared, Preparer, Runner,
    capacity, self_check,
};

/// A loaded model that answers requests, one job at a time.
pub struct Engine {
    manifest: Manifest,
    name: String,
    preparer: Preparer,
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
            let accelerator = Self::open_device(&manifest, device, &options).await?;
            Self::load_on(source, &manifest, accelerator, &options, report).await
        };
        match on_device.await {
            Err(error @ (Error::Device(_) | Error::SelfCheck { .. }))
                if device == DeviceChoice::Auto =>
            {
                report(LoadEvent::GpuRejected(error.clone()));
                let on_cpu = Self::load_on(source, &manifest, Accelerator::cpu(), &options, report);
                Ok(on_cpu.await?.instead_of_gpu(error))
            }
            loaded => loaded,
        }
    }

    /// Opens the device that `choice` stands for, with limits that suit the model. With
    /// [`load_on`](Self::load_on), this lets a caller decide what to do when a GPU fails.
    pub async fn open_device(
        manifest: &Manifest,
        choice: DeviceChoice,
        options: &Options,
    ) -> Result<Accelerator, DeviceError> {
        let pool = capacity::pool_bytes(&manifest.config, options.window(manifest), options.runner);
        Accelerator::open_for(choice, pool).await
    }

    /// Like [`load`](Self::load), for a manifest that is read and a device that is open.
    pub async fn load_on(
        source: &impl Source,
        manifest: &Manifest,
        accelerator: Accelerator,
        options: &Options,
        report: &mut impl FnMut(LoadEvent),
    ) -> Result<Self, Error> {
        let config = &manifest.config;
        let accelerator = suited(accelerator, manifest, options.kernel)?;
        let accelerator = accelerator.with_activations(options.activations);
        // These checks come before the weights are read, so that a bad device costs no download.
        let window = fitting_window(manifest, &accelerator, options)?;
        capacity::check_memory(accelerator.info(), &manifest.records)?;
        let with_tower = manifest.records.iter().chain(&manifest.vision_records);
        let tower_fits = capacity::check_memory(accelerator.info(), with_tower);
        if options.vision {
            tower_fits.clone()?;
        }
        let mut formats = BTreeSet::from([manifest.quantization.format, Format::F32]);
        formats.extend((manifest.quantization.method == Method::Calibrated).then_some(Format::Q8));
        let accelerator = Self::checked(accelerator, manifest, &formats, options, report).await?;

        let mut reader = Reader::new(source, manifest.text_files(), report);
        let prompter = config
            .prompter(&reader.read(&manifest.tokenizer).await?, manifest.forced_bos.as_deref())
            .map_err(|error| Error::InvalidModel(error.to_string()))?;
        let mut embedding = reader.table(&manifest.embedding, config.hidden_size).await?;
        let per_layer = match &manifest.per_layer_embedding {
            Some(table) => Some(reader.table_on_disk(table, config.per_layer_width()).await?),
            None => None,
        };
        let mut adjustments = Adjustments::default();
        if let Some(entry) = manifest.fit() {
            let fit = Fit::parse(&reader.read(entry).await?)?;
            manifest.check_fit(&fit)?;
            adjustments.fit = Some(Arc::new(fit));
        }
        let mut records = reader.records(manifest.weight_records(), &accelerator).await?;
        if manifest.embedding.standardized {
            embedding.affine = Some(records.floats(EMBEDDING_AFFINE, &[2, config.hidden_size])?);
        }
        let model = accelerator.complete(|| Model::new(config, embedding, per_layer, &mut records));
        let (model, used) = (model.await??, records.finish()?);
        if !used.is_subset(&formats) {
            self_check::run(&accelerator, config, &used).await?;
        }

        let mut engine = Self {
            name: options.model_name.clone().unwrap_or_else(|| manifest.name.clone()),
            manifest: manifest.clone(),
            preparer: Preparer::new(prompter, window, config).with(adjustments),
            runner: Runner::new(model, accelerator, options.runner),
            gpu_rejected: None,
        };
        if options.vision {
            engine.load_vision(source, report).await?;
        } else if let Err(error) = tower_fits {
            let reason = format!("its vision tower does not fit: {error}");
            engine.runner.vision = Vision::Unavailable(Error::InvalidModel(reason));
        } else {
            engine.runner.vision = Vision::hold(source, &manifest.vision_records);
        }
        Ok(engine)
    }

    /// Runs the self-check, and returns the accelerator that passed. If a GPU's kernel variant
    /// fails and was not pinned, the check is repeated with the cautious variant.
    async fn checked(
        accelerator: Accelerator,
        manifest: &Manifest,
        formats: &BTreeSet<Format>,
        options: &Options,
        report: &mut impl FnMut(LoadEvent),
    ) -> Result<Accelerator, Error> {
        let Err(error) = self_check::run(&accelerator, &manifest.config, formats).await else {
            return Ok(accelerator);
        };
        let can_yield =
            |&variant: &Variant| variant != Variant::CAUTIOUS && options.kernel.is_none();
        let Some(variant) = accelerator.info().variant.filter(can_yield) else { return Err(error) };
        report(LoadEvent::KernelRejected(variant, error.clone()));
        // A GPU stays usable after a wrong result, but must be opened again after a device error.
        let gpu = match error {
            Error::Device(_) => {
                accelerator.destroy();
                Self::open_device(manifest, DeviceChoice::Gpu, options).await?
            }
            _ => accelerator,
        };
        let gpu = suited(gpu, manifest, Some(Variant::CAUTIOUS))?;
        self_check::run(&gpu, &manifest.config, formats).await.map(|()| gpu)
    }

    /// Records that this engine is on the CPU because a GPU failed with `error`.
    #[must_use]
    pub fn instead_of_gpu(self, error: Error) -> Self {
        Self { gpu_rejected: Some(error), ..self }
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

    /// The most tokens of a prompt: the options' or the manifest's `max_length`, unless there is room for fewer.
    pub fn max_length(&self) -> usize {
        self.preparer.window.max_length
    }

    /// Whether images can be answered with no call to [`load_vision`](Self::load_vision).
    pub fn sees(&self) -> bool {
        self.runner.vision.is_available().is_ok()
    }

    /// Loads the vision tower of the folder that the engine came from, unless it is loaded.
    pub async fn load_vision(
        &mut self,
        source: &impl Source,
        report: &mut impl FnMut(LoadEvent),
    ) -> Result<(), Error> {
        self.preparer.check_takes_images()?;
        if !matches!(self.runner.vision, Vision::Loaded(..)) {
            let (config, files) = (&self.manifest.config, &self.manifest.vision_records);
            let reader = Reader::new(source, files, report);
            self.runner.vision =
                Vision::load(reader, files, config, self.runner.accelerator()).await?;
        }
        Ok(())
    }

    /// The GPU's error, if `auto` found a GPU and had to fall back to the CPU.
    pub fn gpu_rejected(&self) -> Option<&Error> {
        self.gpu_rejected.as_ref()
    }

    /// The part of the engine that works on token ids.
    pub fn runner(&mut self) -> &mut Runner {
        &mut self.runner
    }

    /// `request` as the token ids that the model would read.
    pub fn prompt(&self, request: &Request) -> Result<Prompt, RequestError> {
        self.preparer.prompt(request)
    }

    pub(crate) fn parts(&mut self) -> (&mut Runner, &Prompter, Window) {
        (&mut self.runner, &self.preparer.prompter, self.preparer.window)
    }

    /// Tokenizes `request` ahead of [`start_prepared`](Self::start_prepared).
    pub fn prepare(&self, request: Request) -> Result<Prepared, RequestError> {
        self.preparer.prepare(request)
    }

    /// A handle that prepares requests for this engine on other threads.
    pub fn preparer(&self) -> Preparer {
        self.preparer.clone()
    }

    /// The response to `prepared`, from the logits that the [`Runner`] gave for its questions. A
    /// fit also needs hidden states: see [`respond_from`](Self::respond_from).
    pub fn respond(
        &self,
        prepared: &Prepared,
        logits: impl IntoIterator<Item = Vec<f32>>,
    ) -> Result<Response, Error> {
        let readings = logits.into_iter().map(|logits| Reading::new(logits, Vec::new()));
        self.respond_from(prepared, &readings.collect::<Vec<_>>())
    }

    /// The response to `prepared`, from [the readings](crate::Work::into_readings) of its questions.
    pub fn respond_from(
        &self,
        prepared: &Prepared,
        readings: &[Reading],
    ) -> Result<Response, Error> {
        respond(&self.name, &self.manifest.calibration, prepared, readings)
    }

    /// Whether `requests` together fit one pass, so that they can share a job without delaying each
    /// other. A longer job then holds a single request, and can be dropped as soon as nobody waits
    /// for it.
    pub fn fits_one_pass<'p>(&self, requests: impl IntoIterator<Item = &'p Prepared>) -> bool {
        // An image that has yet to load the tower goes alone: a failed load fails its whole job.
        let loads_tower = matches!(self.runner.vision, Vision::Held(_));
        let tokens = |one: &Prepared| (!loads_tower || !one.has_images()).then(|| one.tokens());
        let tokens: Option<usize> = requests.into_iter().map(tokens).sum();
        tokens.is_some_and(|tokens| tokens <= self.runner.pass_tokens())
    }

    /// Runs a pass of a usual size, so that the first request finds its memory allocated and the
    /// weights in place. An emulated GPU is left alone: it would take minutes and gain nothing.
    pub async fn warm_up(&mut self) -> Result<(), Error> {
        if !self.device().software {
            let question = QuestionTokens { ids: vec![0; 64], options: vec![0] };
            let group = PromptGroup::new(vec![0], vec![question]);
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
        self.start_with(requests, self.preparer.adjustments.clone())
    }

    pub(crate) fn start_with(&mut self, requests: &[Request], adjustments: Adjustments) -> Job<'_> {
        let preparer = self.preparer().with(adjustments);
        self.job(requests.iter().map(|request| preparer.prepare(request.clone()).map(Cow::Owned)))
    }

    /// Like [`start`](Self::start), for requests that this engine has prepared.
    pub fn start_prepared<'a>(
        &'a mut self,
        prepared: impl IntoIterator<Item = &'a Prepared>,
    ) -> Job<'a> {
        self.job(prepared.into_iter().map(|one| Ok(Cow::Borrowed(one))))
    }

    fn job<'a>(
        &'a mut self,
        requests: impl Iterator<Item = Result<Cow<'a, Prepared>, RequestError>>,
    ) -> Job<'a> {
        let runnable = |prepared: Result<Cow<'a, Prepared>, RequestError>| match prepared? {
            one if one.prompt.groups.iter().all(|group| group.images.is_empty()) => Ok(one),
            one => self.runner.vision.is_available().map(|()| one),
        };
        let requests: Vec<_> = requests.map(runnable).collect();
        let work = self.runner.start(requests.iter().flatten().flat_map(|one| &one.prompt.groups));
        Job { name: &self.name, calibration: &self.manifest.calibration, requests, work }
    }
}

/// `device` with `kernel` if it is a GPU, and with f32 tiles if the model's activations need them.
fn suited(
    device: Accelerator,
    manifest: &Manifest,
    kernel: Option<Variant>,
) -> Result<Accelerator, DeviceError> {
    let device = if manifest.config.torso().fits_f16() { device } else { device.without_f16() };
    match kernel {
        Some(kernel) if device.info().kind == DeviceKind::Gpu => device.with_variant(kernel),
        _ => Ok(device),
    }
}

/// The window that the device has room for. Version 1 cuts prompts to fit the window, so a smaller
/// one would change its answers, and the device is refused instead.
fn fitting_window(
    manifest: &Manifest,
    accelerator: &Accelerator,
    options: &Options,
) -> Result<Window, DeviceError> {
    let (config, wanted) = (&manifest.config, options.window(manifest));
    let limit = accelerator.max_tensor_bytes().unwrap_or(u64::MAX);
    let most = capacity::window_within(config, limit, options.runner);
    if most < wanted && (config.dialect == Dialect::Pointer || most == 0) {
        let bytes = capacity::pool_bytes(config, wanted, options.runner);
        return Err(DeviceError::Unavailable(format!(
            "a layer's keys need {bytes} bytes at the full window, and the limit is {limit}"
        )));
    }
    let room = match config.torso().mask() {
        Mask::Causal => usize::MAX,
        _ => capacity::window_in_memory(manifest, accelerator.info(), options),
    };
    if room == 0 {
        return Err(DeviceError::Unavailable(
            "the weights leave no memory for a prompt".to_owned(),
        ));
    }
    let mut window = Window::new(wanted.min(most).min(room));
    window.strict = options.strict_window;
    window.max_batch = options.max_batch.unwrap_or(window.max_batch);
    Ok(window)
}
