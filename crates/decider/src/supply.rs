//! The *supply* of a model: whether the one in the cache is current, and how a new one is
//! downloaded or converted.

use std::cell::Cell;
use std::rc::Rc;

use decider_convert::{ConvertError, Sink};
use decider_model::Error as EngineError;
use decider_model::folder::{FileEntry, MANIFEST, Manifest, Method, sha256};

use crate::budget::Footprint;
use crate::cache::{Files, Shelf, folder_of, uncached};
use crate::conversion::Plan;
use crate::hub::Remote;
use crate::net::{Extent, Net, NetError, Wanted};
use crate::place::resolve;
use crate::published::{self, MODEL_PROBES};
use crate::{
    CacheMode, Conversion, Error, Layout, Loader, Location, NoticeKind, Options, Vision, budget,
};

/// A model that is converted into the cache, or downloaded into it.
pub(crate) struct Supply {
    pub net: Rc<Net>,
    pub shelf: Rc<Shelf>,
    pub options: Options,
    /// Where the model is. In [`Layout::ModelFolders`], a branch has been resolved to a commit.
    pub location: Location,
    /// A fingerprint of a checkpoint that can change under its name, such as a local folder.
    stamp: Option<String>,
    /// The manifest's URL, if the model is converted already.
    url: Option<String>,
    /// The Hub repository that `url` is in, if it is in one.
    published: Option<Remote>,
}

/// A manifest, with its text as it was written.
pub(crate) struct Listing {
    pub manifest: Manifest,
    pub text: String,
}

impl Supply {
    pub async fn open(loader: &Loader) -> Result<Self, Error> {
        let (net, options) = (&loader.net(), &loader.options);
        let (host, mut location) = (&net.host, loader.location.clone());
        let is_local = matches!(&location, Location::Url(url) if url.starts_with("file:"));
        let store = match &host.store {
            _ if is_local || options.cache == CacheMode::Off => None,
            store => {
                store.clone().inspect_err(|why| uncached(&net.events, why, host.cures.storage)).ok()
            }
        };
        let layout = store.as_ref().map_or(Layout::Hashed, |store| store.layout());
        if let (Location::Hub { id, revision }, Layout::ModelFolders) = (&mut location, layout) {
            *revision = Some(resolve(net, id, revision.as_deref(), &MODEL_PROBES).await?.revision);
        }
        let stamp = match &mut location {
            Location::Gguf(file) => Box::pin(crate::gguf::settle(net, file, layout)).await?,
            Location::Starter if layout == Layout::ModelFolders => Some(host.starter.stamp()),
            Location::Mini if layout == Layout::ModelFolders => Some(host.mini.stamp()),
            #[cfg(not(target_arch = "wasm32"))]
            Location::Checkpoint(path) => Some(crate::native::stamp(path).await?),
            _ => None,
        };
        let shelf_for = async |conversion: Option<Conversion>| {
            let (folder, source) = folder_of(host, layout, &location, conversion.as_ref())?;
            let shelf = Rc::new(Shelf::new(host, &net.events, store.clone(), folder, source));
            shelf.refresh().await;
            Ok::<_, Error>(shelf)
        };
        let mut url = if let Location::Url(url) = &location { Some(url.clone()) } else { None };
        let converting = loader.options_to_convert();
        let mut shelf =
            shelf_for(url.is_none().then(|| converting.conversion()).transpose()?).await?;

        // Whether a Hub id is a checkpoint or a converted folder is asked of the Hub only if the
        // cache does not tell.
        let (mut published, trusts_storage) = (None, options.cache == CacheMode::Use);
        if let Location::Hub { id, revision } = &location
            && !published::is_release(id)
            && !(trusts_storage && shelf.entry.borrow().is_conversion())
        {
            let downloaded = shelf_for(None).await?;
            let stored = downloaded.entry.borrow().revision.clone().filter(|_| trusts_storage);
            published = match stored {
                Some(stored) => Some(Remote::new(net, id, &stored)),
                None => published::find(net, id, revision.as_deref()).await?,
            };
            if let Some(remote) = &published {
                (url, shelf) = (Some(remote.url(MANIFEST)), downloaded);
            }
        }
        let options = if url.is_some() { options.clone() } else { converting };
        Ok(Self { net: Rc::clone(net), shelf, options, location, stamp, url, published })
    }

    /// The manifest's URL, if the model is converted already.
    pub fn url(&self) -> Option<&str> {
        self.url.as_deref()
    }

    fn token(&self) -> Option<&str> {
        self.published.as_ref()?.token()
    }

    fn require_online(&self) -> Result<(), ConvertError> {
        self.published.as_ref().map_or(Ok(()), Remote::require_online)
    }

    /// Whether the model's files lie on a disk, so that a table can be left there.
    pub fn is_on_disk(&self) -> bool {
        self.shelf.is_writable() || self.url().is_some_and(|url| url.starts_with("file:"))
    }

    /// A source of the model's files, whose progress counts to `total` bytes. `loaded` is its
    /// manifest, if the model has loaded already.
    pub fn files<'a>(&'a self, total: u64, loaded: Option<&'a Manifest>) -> Files<'a> {
        let (net, shelf, token) = (&*self.net, &*self.shelf, self.token());
        let (url, offline) = (self.url(), self.require_online().err());
        Files { net, shelf, url, token, offline, loaded, total, done: Cell::new(0) }
    }

    /// The model as it last loaded, unless the caller wants it afresh or its checkpoint has
    /// changed, or it lacks a tower or a GPTQ calibration that is required.
    pub fn stored(&self) -> Option<Listing> {
        let (entry, options) = (self.shelf.entry.borrow(), &self.options);
        let (manifest, text) = entry.manifest()?;
        let lacks_tower = options.vision == Vision::Required && manifest.config.vision.is_none();
        // A model that GPTQ does not support is stored under the calibrated name but rounded to
        // nearest. It suits only callers who did not insist on calibration.
        let lacks_calibration = options.method == Some(Method::Calibrated)
            && manifest.quantization.method != Method::Calibrated;
        let is_current = options.cache == CacheMode::Use && entry.stamp == self.stamp;
        (is_current && !lacks_tower && !lacks_calibration)
            .then(|| Listing { manifest, text: text.to_owned() })
    }

    pub async fn settle(&self, listing: &Listing) -> Result<(), Error> {
        let revision = self.published.as_ref().map(|remote| remote.revision.clone());
        let listed = (&listing.manifest, listing.text.as_str());
        Ok(self.shelf.settle(listed, self.stamp.clone(), revision).await?)
    }

    /// The manifest at `url`.
    pub async fn fetch_manifest(&self, url: &str) -> Result<Listing, Error> {
        self.require_online()?;
        let (wanted, mut bytes) =
            (Wanted { url, token: self.token(), extent: Extent::Claimed(None) }, vec![]);
        let fetched = self.net.transfer(&wanted, &mut bytes).await;
        fetched.map_err(|error| match (self.net.explain(&error), error) {
            (reason, NetError::WebPage) => EngineError::InvalidModel(format!("{url}: {reason}")),
            (reason, _) => EngineError::Unreadable { file: url.to_owned(), reason },
        })?;
        let manifest = Manifest::parse(&bytes)?;
        if let Some(own) = manifest.files().find(|listed| Shelf::is_reserved(&listed.file)) {
            let reason = format!("{url} lists {}, a name that the cache needs", own.file);
            return Err(EngineError::InvalidModel(reason).into());
        }
        Ok(Listing { manifest, text: String::from_utf8_lossy(&bytes).into() })
    }

    pub async fn plan(&self) -> Result<Plan, Error> {
        let needs_tower = self.options.vision == Vision::Required;
        let mut conversion = self.options.conversion()?;
        // Every program on the machine shares a model folder, and another may need the tower.
        conversion.vision |= self.shelf.is_model_folder();
        let plan =
            Plan::new(&self.net, &self.shelf, &self.location, conversion, needs_tower).await?;
        plan.require_format(self.options.format).map(|()| plan)
    }

    /// Converts the checkpoint onto the shelf, whose lock the caller holds. Records from a
    /// conversion that was cut short are used again. `loader` tunes its GPU meanwhile.
    pub async fn convert(&self, loader: &Loader) -> Result<Listing, Error> {
        let (plan, shelf, host) = (self.plan().await?, &self.shelf, &self.net.host);
        let with_tower = self.options.vision == Vision::Required;
        require_tower(plan.name(), plan.has_tower(), &self.options)?;
        let devices = budget::devices(host, self.options.device).await?;
        let fits = |footprint: &Footprint| footprint.require(host, &devices, shelf.is_writable());
        // What storage does not take stays in memory until the load ends, the tower too.
        let check = || fits(&plan.footprint(with_tower || !shelf.is_writable()));
        check()?;

        // Without commits, nothing says that the earlier records came from the same weights. And
        // GPTQ calibration on another processor chooses other scales, which must not be mixed.
        let checkpoint = match (&self.stamp, &self.location) {
            (Some(stamp), _) => Some(sha256(stamp.as_bytes())),
            (None, Location::Starter) => Some(crate::STARTER.to_owned()),
            (None, Location::Mini) => Some(crate::MINI.to_owned()),
            (None, _) => plan.origin.revision.clone(),
        };
        let inputs = match &plan.gguf {
            Some(torso) => torso.inputs.clone().map(|inputs| (inputs, None)),
            None => checkpoint.zip(plan.base_commit()),
        };
        let can_resume = inputs.is_some() && plan.conversion.calibration.is_none();
        let (checkpoint, base) = inputs.unwrap_or_default();
        let format = plan.conversion.format;
        shelf
            .entry
            .borrow_mut()
            .begin(&format!("{checkpoint} {}", base.unwrap_or_default()), can_resume);
        shelf
            .require_room(plan.stored_bytes().saturating_sub(self.converted_bytes().await))
            .await?;
        shelf.update(|entry| entry.quant = Some(format)).await?;
        check()?;
        let (name, folder) = (plan.name(), shelf.locate());
        self.net.events.notice(
            NoticeKind::Info,
            format!("Converting {name} to {format}, once, into {folder}"),
        );

        let mut records = Records { shelf, check: &check, text: String::new() };
        match loader.while_tuning(plan.shape(), async |_| plan.run(&mut records).await).await {
            Ok(manifest) => Ok(Listing { manifest, text: records.text }),
            Err(error) => {
                if !matches!(error, ConvertError::Io { .. }) {
                    shelf.drop_inputs().await;
                }
                check().and(Err(error.into()))
            }
        }
    }

    /// The bytes of the records that the latest conversion has finished.
    pub async fn converted_bytes(&self) -> u64 {
        let attempt = self.shelf.entry.borrow().conversion.clone().unwrap_or_default();
        let files: Vec<_> =
            attempt.files.keys().filter_map(|name| self.shelf.finished(name)).collect();
        self.shelf.sizes().await.of(&files)
    }
}

/// Refuses a model without a tower, if `options` require one.
pub(crate) fn require_tower(name: &str, has_tower: bool, options: &Options) -> Result<(), Error> {
    if has_tower || options.vision != Vision::Required {
        return Ok(());
    }
    Err(Error::InvalidOption(format!(
        "{name} has no vision tower that can be used, and reads text only; load it without vision"
    )))
}

/// Puts a conversion's files on the shelf. The manifest stays here until the model has loaded.
struct Records<'a> {
    shelf: &'a Shelf,
    /// Fails once storage is full, if the rest would not fit in memory.
    check: &'a dyn Fn() -> Result<(), Error>,
    text: String,
}

impl Sink for Records<'_> {
    async fn write(&mut self, file: &str, bytes: &[u8]) -> Result<(), ConvertError> {
        if file == MANIFEST {
            self.text = String::from_utf8_lossy(bytes).into_owned();
            return Ok(());
        }
        self.shelf.keep(file, bytes).await?;
        (self.check)().map_err(|error| ConvertError::io(file, error))
    }

    async fn kept(&mut self, file: &str) -> Option<FileEntry> {
        let entry = self.shelf.finished(file)?;
        self.shelf.read(&entry).await.map(|_| entry)
    }
}
