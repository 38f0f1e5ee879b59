//! A loaded model. It keeps its folder, to load the vision tower later and to verify the files.

use std::cell::Cell;
use std::slice;
use std::sync::Arc;

use decider_kernels::Accelerator;
use decider_model::folder::{Manifest, total_size};
use decider_model::tuning::{Record, Shape};
use decider_model::verify::{Release, Report};
use decider_model::{
    DeviceChoice, DeviceInfo, DeviceKind, Engine, Error as EngineError, LoadEvent,
};

use crate::budget::Footprint;
use crate::conversion::report_unverified;
use crate::folder::Folder;
use crate::supply::Supply;
use crate::{CacheMode, Error, Loader, Memory, NoticeKind, Tuning, Vision};

/// A model on its device, for one caller on one thread. [`Model::into_queue`] shares it.
pub struct Model {
    engine: Engine,
    folder: Folder,
    pub(crate) loader: Loader,
    tuning: Option<Record>,
    /// Why the CPU was preferred to a GPU that had not failed.
    case_for_cpu: Option<String>,
}

/// A model and its device.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Description {
    /// The name that responses give.
    pub name: String,
    /// The same for two models that give the same answers about text. See [`Manifest::id`].
    pub id: String,
    /// Its sources, sizes and files.
    pub manifest: Arc<Manifest>,
    /// The tokens that a state and one question may take together.
    pub max_length: usize,
    /// Whether requests may have images.
    pub takes_images: bool,
    /// Whether the model is in the cache, so that the next load fetches nothing.
    pub is_cached: bool,
    /// The device that answers.
    pub device: DeviceInfo,
    /// Why a GPU that was present is not used.
    pub gpu_rejected: Option<String>,
    /// The measurements that chose the kernel, and for `auto` the device.
    pub tuning: Option<Record>,
}

impl Model {
    /// Loads `manifest`'s files on the fastest device that has room and passes its self-check.
    pub(crate) async fn load(
        loader: &Loader,
        folder: Folder,
        manifest: &Manifest,
    ) -> Result<Self, Error> {
        loader.check_options(manifest)?;
        let Loader { host, options, events, .. } = loader;
        let mut settings = options.engine.clone();
        settings.vision = options.vision == Vision::Required;
        // In wasm the engine knows its own address space, which is the limit unless this is lower.
        let Memory { machine, wasm_heap, .. } = host.memory;
        settings.memory_bytes = machine.filter(|&bytes| wasm_heap.is_none_or(|heap| bytes < heap));
        let footprint = Footprint::of(manifest, settings.vision);
        let rejected_kernel = Cell::new(None);
        let load_on = async |accelerator: Accelerator| {
            let device = accelerator.info().clone();
            let fits = || footprint.require(host, slice::from_ref(&device), folder.is_on_disk());
            fits()?;
            let files = folder.reading(footprint.bytes, None, &fits);
            let mut report = |event| match event {
                LoadEvent::KernelRejected(kernel, error) => {
                    let message = format!("Not using the kernel {kernel}: {error}");
                    events.notice(NoticeKind::Device, message);
                    rejected_kernel.set(Some((kernel, error)));
                }
                event => folder.report(event, loader),
            };
            let loaded =
                Engine::load_on(&files, manifest, accelerator, &settings, &mut report).await;
            loaded.or_else(|error| fits().and(Err(error.into())))
        };

        let choice = host.offered(options.device)?;
        let shape = Shape::of(&manifest.config, manifest.quantization.format);
        let open = async || Engine::open_device(manifest, choice, &settings).await;
        let (mut opened, mut tuning) = match Box::pin(loader.tuned(shape, open)).await {
            Ok((accelerator, tuning)) => (Ok(accelerator), tuning),
            Err(error) => (Err(error), None),
        };
        let fits_cpu =
            || footprint.require(host, &[DeviceInfo::cpu()], folder.is_on_disk()).is_ok();
        let case_for_cpu = tuning.as_ref().and_then(Record::case_for_cpu);
        let case_for_cpu = case_for_cpu.filter(|_| choice == DeviceChoice::Auto && fits_cpu());
        if let (Some(reason), Ok(gpu)) = (&case_for_cpu, &mut opened) {
            events.notice(NoticeKind::Device, format!("Using the CPU: {reason}"));
            std::mem::replace(gpu, Accelerator::cpu()).destroy();
        }
        let is_cpu = opened.as_ref().is_ok_and(|opened| opened.info().kind == DeviceKind::Cpu);
        let loaded = match opened {
            Ok(accelerator) => load_on(accelerator).await,
            Err(error) => Err(error),
        };
        // A kernel that failed the self-check is banned only if the load then worked with the
        // cautious variant. Otherwise the fault was not the kernel's.
        if let (Some((kernel, error)), Some(record), true) =
            (rejected_kernel.take(), &mut tuning, loaded.is_ok())
        {
            loader.ban(record, kernel, &error).await;
        }
        let mut engine = match loaded.map_err(|error| (rejection(&error), error)) {
            Err((Some(rejection), _)) if choice == DeviceChoice::Auto && !is_cpu => {
                events.notice(NoticeKind::Device, format!("Using the CPU: {rejection}"));
                load_on(Accelerator::cpu()).await?.instead_of_gpu(rejection)
            }
            loaded => loaded.map_err(|(_, error)| error)?,
        };
        if options.warm_up {
            engine.warm_up().await?;
        }
        Ok(Self { engine, folder, loader: loader.clone(), tuning, case_for_cpu })
    }

    /// The same model on a device that is opened anew.
    pub(crate) async fn load_again(&self) -> Result<Self, Error> {
        let mut loader = self.loader.clone();
        if let Some(supply) = self.folder.supply() {
            // A branch on the Hub may have moved on since.
            loader.location = supply.location.clone();
        }
        if loader.options.cache == CacheMode::Refresh {
            loader.options.cache = CacheMode::Use;
        }
        if loader.options.tuning == Tuning::Full {
            loader.options.tuning = Tuning::Quick;
        }
        loader.load().await
    }

    /// The engine, for work on token ids and for measurements.
    pub fn engine(&mut self) -> &mut Engine {
        &mut self.engine
    }

    /// The model and its device.
    pub fn description(&self) -> Description {
        let (engine, manifest) = (&self.engine, self.engine.manifest());
        let has_tower = manifest.config.vision.is_some();
        let can_load_tower = self.folder.supply().is_some() && has_tower;
        Description {
            name: engine.name().to_owned(),
            id: manifest.id(),
            manifest: Arc::new(manifest.clone()),
            max_length: engine.max_length(),
            takes_images: self.loader.options.vision != Vision::Off
                && (engine.sees() || can_load_tower),
            is_cached: self.folder.supply().is_some_and(|supply| supply.shelf.is_writable()),
            device: engine.device().clone(),
            gpu_rejected: engine
                .gpu_rejected()
                .map(ToString::to_string)
                .or(self.case_for_cpu.clone()),
            tuning: self.tuning.clone(),
        }
    }

    /// Makes the model ready for images, unless it is. A tower that is not stored is fetched, and
    /// one that is damaged is fetched or converted again.
    pub async fn load_vision(&mut self) -> Result<(), Error> {
        if self.engine.sees() {
            return Ok(());
        }
        match (self.read_tower().await, self.folder.supply().cloned()) {
            (Err(error), Some(supply)) if error.is_damage() && supply.url().is_none() => {
                let folder = supply.shelf.locate();
                let message = format!(
                    "the vision tower in {folder} is damaged, and is being converted again"
                );
                self.loader.events.notice(NoticeKind::Repaired, message);
                let _lock = supply.shelf.lock().await;
                supply.settle(&supply.convert(&self.loader).await?).await?;
                self.read_tower().await
            }
            (loaded, _) => loaded,
        }
    }

    async fn read_tower(&mut self) -> Result<(), Error> {
        let (manifest, device) = (self.engine.manifest().clone(), [self.engine.device().clone()]);
        Footprint::of(&manifest, true).require(
            &self.loader.host,
            &device,
            self.folder.is_on_disk(),
        )?;
        let total = total_size(&manifest.vision_records);
        let files = self.folder.reading(total, Some(&manifest), &|| Ok(()));
        Ok(self.engine.load_vision(&files, &mut drop).await?)
    }

    /// Hashes the stored files again, and checks this device against the answers that were recorded
    /// at conversion or published for the model. A failed check is in the report, and is no error.
    /// `proceed` is asked now and then whether to go on.
    pub async fn verify(&mut self, proceed: impl AsyncFnMut() -> bool) -> Result<Report, Error> {
        let manifest = self.engine.manifest().clone();
        // A tower on a local disk costs nothing to fetch, and loading it checks its kernels.
        if self
            .folder
            .supply()
            .is_some_and(|supply| supply.shelf.is_model_folder() && supply.url().is_none())
            && self.description().takes_images
        {
            self.load_vision().await.or_else(|error| match error {
                Error::TooLarge(_) => Ok(()),
                error => Err(error),
            })?;
        }
        let stored = match self.folder.supply() {
            Some(supply) => check_files(supply, &manifest).await,
            None => None,
        };
        let files = self.folder.reading(0, Some(&manifest), &|| Ok(()));
        let mut report = self.engine.verify(&files, proceed).await?;
        if let Some((passed, detail)) = stored {
            for check in report.checks.iter_mut().filter(|check| check.name == "files") {
                (check.passed, check.detail) = (Some(passed), detail.clone());
            }
            report.passed &= passed;
        }
        Ok(report)
    }

    /// Fails if a checkpoint that was just converted misses a sample of its own goldens, and warns
    /// if a release misses its published answers.
    pub(crate) async fn check_conversion(&mut self) -> Result<(), Error> {
        let (manifest, events) = (self.engine.manifest().clone(), &self.loader.events);
        let files = self.folder.reading(0, None, &|| Ok(()));
        if manifest.goldens.is_some() {
            let message = match self.engine.verify_sample(&files, async || true).await? {
                Some(sample) => format!(
                    "On {} of its own golden questions, the mean error is {:.4}. `verify` replays them all.",
                    sample.questions, sample.mean_error
                ),
                None => {
                    "None of its goldens is text that fits the window, so it is unchecked.".into()
                }
            };
            events.notice(NoticeKind::Info, message);
        // A conversion that recorded evidence has compared the published answers already. On an
        // emulated GPU the comparison would take minutes.
        } else if Release::of(&manifest).is_some()
            && !self.loader.options.evidence
            && !self.engine.device().software
        {
            let report = self.engine.verify(&files, async || true).await?;
            let published = report.checks.iter().find(|check| check.name == "published");
            if let Some(check) = published.filter(|check| check.passed == Some(false)) {
                report_unverified(&manifest.name, &check.detail, events);
            }
        }
        Ok(())
    }
}

/// `error` as a fault of the device, if the CPU might do better.
fn rejection(error: &Error) -> Option<EngineError> {
    match error {
        Error::Engine(error @ (EngineError::Device(_) | EngineError::SelfCheck { .. })) => {
            Some(error.clone())
        }
        Error::TooLarge(reason) => {
            Some(decider_kernels::DeviceError::Unavailable(reason.clone()).into())
        }
        _ => None,
    }
}

/// Whether the stored files are intact, and a sentence on it. `None` if the model is not stored.
async fn check_files(supply: &Supply, manifest: &Manifest) -> Option<(bool, String)> {
    let sizes = supply.shelf.sizes().await;
    if sizes.of(manifest.text_files()) == 0 {
        return None;
    }
    let extras = manifest.vision_records.iter().chain(&manifest.goldens);
    let fetched = extras.filter(|&file| sizes.of([file]) == file.size as u64);
    let (mut all, mut bad) = (0, 0);
    for file in manifest.text_files().chain(fetched) {
        (all, bad) = (all + 1, bad + usize::from(supply.shelf.read(file).await.is_none()));
    }
    Some(match bad {
        0 => (true, format!("all {all} in storage match their SHA-256")),
        _ => (
            false,
            format!(
                "{bad} of {all} are missing or damaged in storage; the next load replaces them"
            ),
        ),
    })
}
