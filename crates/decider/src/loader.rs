//! From a model's name to a loaded model.

use std::cell::Cell;
use std::rc::Rc;
use std::slice;
use std::sync::Arc;

use decider_model::folder::{Manifest, Method, Source, total_size};
use decider_model::tuning::Shape;
use decider_model::{DeviceInfo, Format};

use crate::budget::{self, Footprint};
use crate::event::Events;
use crate::folder::Folder;
use crate::net::Net;
use crate::supply::{Listing, Supply, require_tower};
use crate::{Error, Event, Host, Location, Model, NoticeKind, Options, Vision};

/// Which model to load, how, and on what platform.
///
/// ```no_run
/// use decider::{DeviceChoice, Event, Format, Loader};
///
/// let mut loader = Loader::new("StrandsAgents/strands-decider-2B-qwen3.5-v1-2610")?;
/// loader.options.device = DeviceChoice::Gpu;
/// loader.options.format = Some(Format::Q4);
/// let decider = loader.on_event(|event: Event| eprintln!("{event:?}")).start_blocking()?;
/// # Ok::<(), decider::Error>(())
/// ```
#[derive(Clone)]
pub struct Loader {
    /// Where the model is.
    pub location: Location,
    /// How it is converted and run.
    pub options: Options,
    /// The platform and its settings.
    pub host: Host,
    pub(crate) events: Events,
    pub(crate) is_frugal: bool,
}

/// What loading a model would take.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Inspection {
    /// The model's name.
    pub name: String,
    /// Its precision.
    pub format: Format,
    /// Its size, with the tower's if that is required. Before a conversion, an estimate.
    pub bytes: u64,
    /// How much of `bytes` is stored already.
    pub cached_bytes: u64,
    /// The bytes that are still to be fetched, or read from a checkpoint on this machine.
    pub download_bytes: u64,
    /// Whether it loads with no download and no conversion.
    pub is_cached: bool,
    /// Whether storage has room for the rest, as far as it tells.
    pub fits_storage: bool,
    /// The device that would be tried first, as far as the stored [tuning](crate::Tuning) tells.
    pub device: Option<DeviceInfo>,
    /// Why it cannot run, if it cannot.
    pub obstacle: Option<Error>,
}

impl Loader {
    /// For the model at `location`, with the default options.
    pub fn on(host: Host, location: Location) -> Self {
        Self {
            location,
            options: Options::default(),
            host,
            events: Events::default(),
            is_frugal: false,
        }
    }

    /// Converts a checkpoint with the least download, for a host that does not keep its weights:
    /// with no GPTQ calibration unless the options ask for it, and no tower unless they require
    /// one. A model that is converted already is taken as it is.
    #[must_use]
    pub fn frugal(self) -> Self {
        Self { is_frugal: true, ..self }
    }

    /// The options for a model that has to be converted.
    pub(crate) fn options_to_convert(&self) -> Options {
        let mut options = self.options.clone();
        if self.is_frugal {
            options.method.get_or_insert(Method::Nearest);
            if options.vision == Vision::OnDemand {
                options.vision = Vision::Off;
            }
        }
        options
    }

    /// Sends progress and notices to `listener`, which is called on the thread that does the work.
    #[must_use]
    pub fn on_event(self, listener: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self { events: Events(Some(Arc::new(listener))), ..self }
    }

    pub(crate) fn net(&self) -> Rc<Net> {
        Rc::new(Net::new(self.host.clone(), self.events.clone()))
    }

    /// Fetches, converts, stores and repairs as need be, and loads the model on this thread. The
    /// future computes for long stretches. Dropping it keeps what was fetched for the next try.
    pub async fn load(&self) -> Result<Model, Error> {
        #[cfg(not(target_arch = "wasm32"))]
        if let Location::Converted(path) = &self.location {
            let folder = decider_model::folder::LocalFolder::new(path);
            let manifest = crate::native::manifest_of(&folder).await?;
            return Model::load(self, Folder::Local(folder), &manifest).await;
        }
        let supply = Rc::new(Supply::open(self).await?);
        Self { options: supply.options.clone(), ..self.clone() }.load_from(supply).await
    }

    async fn load_from(&self, supply: Rc<Supply>) -> Result<Model, Error> {
        let (shelf, converts) = (&supply.shelf, supply.url().is_none());
        let is_outdated = || converts && shelf.entry.borrow().is_outdated();

        // A stored conversion is only read, so it needs no lock, and its cache may be read-only.
        let mut lock = None;
        let is_ready = match supply.stored() {
            Some(stored) => converts && !is_outdated() && shelf.is_settled(&stored.text).await,
            None => false,
        };
        if !is_ready {
            lock = shelf.lock().await;
        }
        let mut may_settle = lock.is_some();
        if supply.stored().is_some() && is_outdated() {
            supply.net.is_hurried.set(true);
            match self.load_new(&supply).await {
                Err(error) if error.code() == "model_unreadable" => {
                    let message = format!("using a model that an older release converted: {error}");
                    self.events.notice(NoticeKind::Outdated, message);
                }
                loaded => return loaded,
            }
            // The next load goes on with what this one has converted.
            may_settle = false;
            supply.net.is_hurried.set(false);
        }
        if let Some(stored) = supply.stored() {
            match Model::load(self, Folder::Cached(Rc::clone(&supply)), &stored.manifest).await {
                Ok(model) if may_settle => return supply.settle(&stored).await.map(|()| model),
                // A converted record is damaged, or the server has another model by now.
                Err(error) if error.is_damage() && converts => self.events.notice(
                    NoticeKind::Repaired,
                    format!(
                        "the model in {} is damaged, and is being converted again",
                        shelf.locate()
                    ),
                ),
                Err(error) if error.is_damage() => {
                    return self.load_changed(&supply, stored, error).await;
                }
                loaded => return loaded,
            }
        }
        if is_ready {
            lock = shelf.lock().await;
        }
        let model = self.load_new(&supply).await;
        drop(lock);
        model
    }

    async fn load_new(&self, supply: &Rc<Supply>) -> Result<Model, Error> {
        let Some(url) = supply.url() else {
            let listing = supply.convert(self).await?;
            let mut model =
                Model::load(self, Folder::Cached(Rc::clone(supply)), &listing.manifest).await?;
            match listing.manifest.config.gguf {
                Some(_) => crate::gguf::check_published(&mut model).await?,
                None => model.check_conversion().await?,
            }
            return supply.settle(&listing).await.map(|()| model);
        };
        self.download(supply, &supply.fetch_manifest(url).await?).await
    }

    /// After a stored download has failed with `error`, tries the model that is at its address now.
    async fn load_changed(
        &self,
        supply: &Rc<Supply>,
        stored: Listing,
        error: Error,
    ) -> Result<Model, Error> {
        supply.net.is_hurried.set(true);
        match supply.fetch_manifest(supply.url().unwrap_or_default()).await {
            Ok(listing) if listing.manifest != stored.manifest => {
                self.download(supply, &listing).await
            }
            _ => Err(error),
        }
    }

    async fn download(&self, supply: &Rc<Supply>, listing: &Listing) -> Result<Model, Error> {
        let (manifest, shelf) = (&listing.manifest, &supply.shelf);
        self.check_options(manifest)?;
        let missing =
            total_size(manifest.text_files()) - shelf.sizes().await.of(manifest.text_files());
        shelf.require_room(missing).await?;
        // The entry is written first, so that the list of models can name a download that is cut
        // short.
        shelf
            .update(|entry| entry.quant = entry.quant.or(Some(manifest.quantization.format)))
            .await?;
        self.download_while_tuning(supply, manifest).await?;
        let model = Model::load(self, Folder::Cached(Rc::clone(supply)), manifest).await?;
        supply.settle(listing).await.map(|()| model)
    }

    /// Stores the model's first files for as long as the GPU is being tuned, if it is.
    async fn download_while_tuning(
        &self,
        supply: &Supply,
        manifest: &Manifest,
    ) -> Result<(), Error> {
        let footprint = Footprint::of(manifest, self.options.vision == Vision::Required);
        let shape = Shape::of(&manifest.config, manifest.quantization.format);
        let download = async |is_tuning: &Cell<bool>| {
            // A model that will be refused costs no download.
            if !is_tuning.get()
                || self.inspection(&footprint, shape, Ok(()), true).await.obstacle.is_some()
            {
                return Ok(());
            }
            let files = supply.files(footprint.bytes, None);
            let goes_on = |_: &_| is_tuning.get() && supply.shelf.is_writable();
            for entry in manifest.text_files().take_while(goes_on) {
                files.read_listed(entry).await?;
            }
            supply.net.head_start.set(files.done.get());
            Ok(())
        };
        self.while_tuning(shape, download).await
    }

    /// Refuses a converted model that is not what the options ask for.
    pub(crate) fn check_options(&self, manifest: &Manifest) -> Result<(), Error> {
        let (Options { format, method, .. }, own) = (&self.options, manifest.quantization);
        if format.is_some_and(|it| it != own.format) || method.is_some_and(|it| it != own.method) {
            return Err(Error::InvalidOption(format!(
                "{} was converted to {}, {}; for anything else, name its checkpoint",
                manifest.name, own.format, own.method
            )));
        }
        require_tower(&manifest.name, manifest.config.vision.is_some(), &self.options)
    }

    /// What [`load`](Self::load) would take, and whether the model can run. It fetches no weights.
    pub async fn inspect(&self) -> Result<Inspection, Error> {
        let with_tower = self.options.vision == Vision::Required;
        #[cfg(not(target_arch = "wasm32"))]
        if let Location::Converted(path) = &self.location {
            let folder = decider_model::folder::LocalFolder::new(path);
            let manifest = crate::native::manifest_of(&folder).await?;
            let footprint = Footprint::of(&manifest, with_tower);
            let shape = Shape::of(&manifest.config, footprint.format);
            let found =
                self.inspection(&footprint, shape, self.check_options(&manifest), true).await;
            return Ok(Inspection { cached_bytes: footprint.bytes, is_cached: true, ..found });
        }
        let supply = Supply::open(self).await?;
        let (stored, sizes) = (supply.stored(), supply.shelf.sizes().await);
        let was_loaded = stored.is_some();
        let listing = match (stored, supply.url()) {
            (None, Some(url)) => Some(supply.fetch_manifest(url).await?),
            (stored, _) => stored,
        };
        let listed = listing.map(|Listing { manifest, .. }| {
            let tower = manifest.vision_records.iter().filter(|_| with_tower);
            let (footprint, cached) = (
                Footprint::of(&manifest, with_tower),
                sizes.of(manifest.text_files().chain(tower)),
            );
            let shape = Shape::of(&manifest.config, footprint.format);
            (footprint.bytes - cached, footprint, shape, self.check_options(&manifest), cached)
        });
        let (download_bytes, footprint, shape, suits, cached_bytes) = match listed {
            Some(listed @ (missing, ..)) if missing == 0 || supply.url().is_some() => listed,
            _ => {
                let plan = supply.plan().await?;
                let footprint = plan.footprint(with_tower);
                let cached = supply.converted_bytes().await.min(footprint.bytes);
                let share_left = 1.0 - cached as f64 / footprint.bytes as f64;
                let base_bytes = (plan.base_bytes() as f64 * share_left).round() as u64;
                let suits = require_tower(&footprint.name, plan.has_tower(), &self.options);
                (plan.checkpoint_bytes + base_bytes, footprint, plan.shape(), suits, cached)
            }
        };
        Ok(Inspection {
            cached_bytes,
            download_bytes,
            is_cached: was_loaded && download_bytes == 0,
            fits_storage: supply.shelf.has_room(footprint.bytes - cached_bytes).await,
            ..self.inspection(&footprint, shape, suits, supply.is_on_disk()).await
        })
    }

    /// The part of an inspection that does not depend on how much of the model is stored.
    async fn inspection(
        &self,
        footprint: &Footprint,
        shape: Shape,
        suits: Result<(), Error>,
        is_stored: bool,
    ) -> Inspection {
        let devices = budget::devices(&self.host, self.options.device).await;
        let fits = devices.clone().and_then(|all| footprint.require(&self.host, &all, is_stored));
        let devices = devices.unwrap_or_default();
        Inspection {
            name: footprint.name.clone(),
            format: footprint.format,
            bytes: footprint.bytes,
            cached_bytes: 0,
            download_bytes: 0,
            is_cached: false,
            fits_storage: true,
            device: self.first_device(&devices, footprint, shape, is_stored).await,
            obstacle: suits.and(fits).err(),
        }
    }

    /// The one of `devices` that a load would begin with. They are in the order of `budget::devices`.
    pub(crate) async fn first_device(
        &self,
        devices: &[DeviceInfo],
        footprint: &Footprint,
        shape: Shape,
        is_stored: bool,
    ) -> Option<DeviceInfo> {
        if let [gpu, cpu] = devices
            && footprint.require(&self.host, slice::from_ref(cpu), is_stored).is_ok()
            && self.passes_over(gpu, shape).await
        {
            return Some(cpu.clone());
        }
        devices.first().cloned()
    }
}
