//! Converting a checkpoint: first a plan from its small files, so that nothing large is fetched in
//! vain, and then the work.

mod gguf;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use decider_convert::hub::is_id;
use decider_convert::{
    CHECKPOINT_FILES, Checkpoint, ConvertError, Estimate, Progress, Repository, Sink, Stage,
};
use decider_model::folder::{Manifest, Origin};
use decider_model::tuning::Shape;
use decider_model::verify::{GOLDENS, Release};
use futures_lite::future::zip;

use crate::budget::Footprint;
use crate::bundled::Bundled;
use crate::cache::Shelf;
use crate::event::Events;
use crate::location::{MINI, STARTER};
use crate::net::Net;
use crate::place::{CHECKPOINT_PROBES, Place, Surroundings, resolve};
use crate::{Conversion, Error, Location, NoticeKind, Phase};

/// Base models are published in 16 bits.
const BYTES_PER_WEIGHT: u64 = 2;
/// A GPTQ calibration that should take less than this gets no notice of its time.
const LONG: Duration = Duration::from_secs(10);

const TOKENIZER: &str = "tokenizer.json";
const WEIGHTS: &str = "model.safetensors";
const BASE_CONFIG: &str = "config.json";
const BASE_FILES: [&str; 3] =
    [BASE_CONFIG, "model.safetensors.index.json", "preprocessor_config.json"];

/// Counts the bytes of a checkpoint's own files as the first part of its conversion.
pub(crate) struct Meter {
    events: Events,
    fetched: Cell<u64>,
    /// The bytes of the checkpoint's own files and of the whole conversion, once the work has
    /// begun.
    totals: Cell<Option<(u64, u64)>>,
}

impl Meter {
    pub fn add(&self, bytes: usize) {
        self.fetched.set(self.fetched.get() + bytes as u64);
        if let Some((own, total)) = self.totals.get().filter(|_| bytes > 0) {
            self.events.progress(Phase::Convert, self.fetched.get().min(own), total);
        }
    }
}

/// A conversion whose sources are found and whose size is known.
pub(crate) struct Plan {
    pub conversion: Conversion,
    pub origin: Origin,
    checkpoint: Place,
    /// Where the base model or the GGUF file is. It is `None` for a checkpoint that holds its own
    /// torso.
    base: Option<Place>,
    pub gguf: Option<gguf::Torso>,
    estimate: Estimate,
    tokenizer_bytes: u64,
    /// The bytes of the checkpoint's own files, which are fetched before the base model's weights.
    pub checkpoint_bytes: u64,
    meter: Rc<Meter>,
}

impl Plan {
    /// Plans the conversion of the checkpoint at `location`. Unless `needs_tower` is set, a vision
    /// tower that is not implemented is left out, with a notice.
    pub async fn new(
        net: &Rc<Net>,
        shelf: &Rc<Shelf>,
        location: &Location,
        mut conversion: Conversion,
        needs_tower: bool,
    ) -> Result<Self, Error> {
        let (fetched, totals) = Default::default();
        let meter = Rc::new(Meter { events: net.events.clone(), fetched, totals });
        let around =
            Surroundings { net: Rc::clone(net), shelf: Rc::clone(shelf), meter: Rc::clone(&meter) };
        if let Location::Gguf(file) = location {
            return Box::pin(Self::of_gguf(around, file, conversion)).await;
        }
        let (checkpoint, repository) = open_checkpoint(&around, location).await?;
        let origin = Origin { repository, revision: checkpoint.commit() };

        let (large, small): (Vec<_>, Vec<_>) = CHECKPOINT_FILES.into_iter().partition(is_large);
        let (sizes, ()) = zip(checkpoint.size(&large), checkpoint.prefetch(&small)).await;
        let base = match decider_convert::base_origin(&checkpoint).await {
            Ok(Some(base)) => Some(open_base(&around, &checkpoint, &base).await?),
            Ok(None) => None,
            Err(ConvertError::MissingFile { file, .. }) if checkpoint.remote().is_some() => {
                let reason =
                    format!("it has no {file}; check that this is a decider's name and revision");
                return Err(ConvertError::io(checkpoint.location(), reason).into());
            }
            Err(error) => return Err(error.into()),
        };
        let torso = base.as_ref().unwrap_or(&checkpoint);
        torso.prefetch(&BASE_FILES[..2 + usize::from(conversion.vision)]).await;

        let format = conversion.format;
        let sized = |vision| decider_convert::estimate(&checkpoint, torso, format, vision);
        let estimate = match sized(conversion.vision).await {
            Err(error @ ConvertError::Unsupported { .. }) if conversion.vision && !needs_tower => {
                conversion.vision = false;
                let estimate = sized(false).await?;
                net.events.notice(NoticeKind::Info, format!("Text only: {error}"));
                estimate
            }
            estimate => estimate?,
        };
        if conversion.calibration.take_if(|_| !estimate.calibrates).is_some() {
            let limit =
                format!("{} is a {}, which cannot be calibrated", origin.name(), estimate.family);
            if conversion.must_calibrate {
                return Err(Error::InvalidOption(format!(
                    "{limit}; use q8, or the method nearest"
                )));
            }
            let message =
                format!("{limit}. Rounding to nearest changes more answers than q8 does.");
            net.events.notice(NoticeKind::Info, message);
        }
        let (checkpoint_bytes, tokenizer_bytes) = (sizes?, checkpoint.size(&[TOKENIZER]).await?);
        let checkpoint_bytes = match &checkpoint {
            Place::Bundled(bundled) => checkpoint_bytes + bundled.asset_size(WEIGHTS),
            _ => checkpoint_bytes,
        };
        meter.fetched.set(0);
        Ok(Self {
            conversion,
            origin,
            checkpoint,
            base,
            gguf: None,
            estimate,
            tokenizer_bytes,
            checkpoint_bytes,
            meter,
        })
    }

    /// The name that the model will have.
    pub fn name(&self) -> &str {
        self.gguf.as_ref().map_or(self.origin.name(), |torso| torso.gguf.origin().name())
    }

    pub fn shape(&self) -> Shape {
        self.estimate.shape
    }

    pub fn has_tower(&self) -> bool {
        self.estimate.vision_bytes > 0
    }

    pub fn footprint(&self, with_tower: bool) -> Footprint {
        let (name, format) = (self.name(), self.conversion.format);
        let mut footprint = Footprint::estimated(name, format, &self.estimate, with_tower);
        footprint.bytes += self.tokenizer_bytes;
        footprint
    }

    /// The most that the converted model takes in storage.
    pub fn stored_bytes(&self) -> u64 {
        let calibration = self.conversion.calibration.as_ref();
        self.footprint(true).bytes + calibration.map_or(0, |_| self.estimate.calibration_bytes)
    }

    /// The bytes that are read of the base model's weights. `mini`'s are among its checkpoint's own
    /// bytes.
    pub fn base_bytes(&self) -> u64 {
        if let Some(torso) = &self.gguf {
            return torso.gguf.bytes();
        }
        match (&self.checkpoint, &self.base) {
            (Place::Bundled(_), None) => 0,
            _ => self.estimate.weights * BYTES_PER_WEIGHT,
        }
    }

    /// The base model's commit, or `Some(None)` for a folder. `None` if a mirror names no commits.
    pub fn base_commit(&self) -> Option<Option<String>> {
        let base = self.base.as_ref().unwrap_or(&self.checkpoint);
        if base.remote().is_some() { base.commit().map(Some) } else { Some(None) }
    }

    /// Writes the model's files to `sink`.
    pub async fn run(&self, sink: &mut impl Sink) -> Result<Manifest, ConvertError> {
        let Conversion { format, evidence, vision, .. } = self.conversion;
        let (base, events) = (self.base.as_ref().unwrap_or(&self.checkpoint), &self.meter.events);
        let all_bytes = self.checkpoint_bytes + self.base_bytes();
        self.meter.totals.set(Some((self.checkpoint_bytes, all_bytes)));
        let mut options = decider_convert::Options::new(self.origin.clone(), format);
        let checkpoint = if let Some(torso) = &self.gguf {
            let (checkpoint, gguf) = torso.open(&self.checkpoint).await?;
            options.gguf = Some(gguf);
            checkpoint
        } else {
            options.base_revision = self.base.as_ref().and_then(Place::commit);
            self.checkpoint.prefetch(&CHECKPOINT_FILES).await;
            Checkpoint::open(&self.checkpoint).await?
        };
        options.calibration.clone_from(&self.conversion.calibration);
        (options.evidence, options.vision) = (evidence, vision);
        let mut has_warned = false;
        let mut report = |Progress { stage, done, total }| match stage {
            Stage::Calibration { expected } => {
                if expected >= LONG && !std::mem::replace(&mut has_warned, true) {
                    events.notice(NoticeKind::Info, long_calibration(expected));
                }
                events.progress(Phase::Calibrate, done, total);
            }
            Stage::Evidence => events.progress(Phase::Record, done, total),
            _ if all_bytes == 0 => {}
            _ => {
                let read =
                    u128::from(self.base_bytes()) * u128::from(done) / u128::from(total.max(1));
                events.progress(Phase::Convert, self.checkpoint_bytes + read as u64, all_bytes);
            }
        };
        let manifest =
            decider_convert::convert(checkpoint, base, &options, sink, &mut report).await?;
        if let Some(torso) = &self.gguf {
            torso.require_unchanged(base).await?;
        }
        if evidence {
            report_evidence(&manifest, events);
        }
        Ok(manifest)
    }

    /// The licences that the sources' model cards name. A card that cannot be read gives none, and
    /// does not fail the conversion.
    #[cfg(not(target_arch = "wasm32"))]
    pub async fn licences(&self) -> crate::native::Licences {
        let of = async |place: &Place| {
            if let Place::Bundled(_) = place {
                return Some(env!("CARGO_PKG_LICENSE").to_ascii_lowercase());
            }
            place.remote().inspect(|remote| remote.net.is_hurried.set(true));
            let card = place.read(crate::MODEL_CARD).await.ok()??;
            crate::native::licence_in(&String::from_utf8_lossy(&card))
        };
        let torso = if let Some(base) = &self.base { of(base).await } else { None };
        crate::native::Licences { checkpoint: of(&self.checkpoint).await, torso }
    }
}

/// Whether a checkpoint's file is too large to fetch for a plan.
fn is_large(file: &&str) -> bool {
    file.ends_with(".safetensors") || [TOKENIZER, GOLDENS].contains(file)
}

/// The checkpoint's files, and the repository's name.
pub(crate) async fn open_checkpoint(
    around: &Surroundings,
    location: &Location,
) -> Result<(Place, String), Error> {
    let bundled = |name, checkpoint| {
        Ok((Place::Bundled(Bundled::new(name, checkpoint, around)), name.to_owned()))
    };
    match location {
        Location::Starter => bundled(STARTER, &around.net.host.starter),
        Location::Mini => bundled(MINI, &around.net.host.mini),
        Location::Hub { id, revision } => {
            let remote = resolve(&around.net, id, revision.as_deref(), &CHECKPOINT_PROBES).await?;
            Ok((Place::on_hub(remote, around), id.clone()))
        }
        #[cfg(not(target_arch = "wasm32"))]
        Location::Checkpoint(path) => {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            Ok((Place::Folder(decider_convert::LocalRepository::new(path)), name))
        }
        _ => Err(Error::InvalidOption(
            "the model is converted already; name the checkpoint that it came from".to_owned(),
        )),
    }
}

#[cfg_attr(target_arch = "wasm32", expect(unused_variables, reason = "there are no folders"))]
async fn open_base(
    around: &Surroundings,
    checkpoint: &Place,
    base: &Origin,
) -> Result<Place, Error> {
    #[cfg(not(target_arch = "wasm32"))]
    if let Place::Folder(checkpoint) = checkpoint
        && let Some(folder) = crate::native::base_folder(checkpoint.path(), base)
    {
        return Ok(Place::Folder(folder));
    }
    let Origin { repository: id, revision } = base;
    if !is_id(id) {
        let reason = "the checkpoint's base_model is neither a folder nor a Hub id";
        return Err(ConvertError::io(id, reason).into());
    }
    let remote = resolve(&around.net, id, revision.as_deref(), &[BASE_CONFIG]).await?;
    Ok(Place::on_hub(remote, around))
}

fn long_calibration(expected: Duration) -> String {
    let time = match expected.as_secs() {
        seconds @ ..90 => format!("{seconds} seconds"),
        seconds => format!("{} minutes", (seconds + 30) / 60),
    };
    format!(
        "Calibrating will take about {time}. The method `nearest` skips it, and changes more answers."
    )
}

/// Says what quantizing cost, and whether a known release gave its published answers.
fn report_evidence(manifest: &Manifest, events: &Events) {
    if let Some(accuracy) = manifest.accuracy() {
        events.notice(NoticeKind::Info, accuracy);
    }
    match manifest.published_check() {
        Some(check) if check.passed == Some(true) => {
            events.notice(NoticeKind::Info, format!("As published: {}.", check.detail));
        }
        Some(check) => report_unverified(&manifest.name, &check.detail, events),
        None if Release::of(manifest).is_some() && manifest.config.gguf.is_none() => events.notice(
            NoticeKind::Unverified,
            "WARNING: this release's published requests do not fit its window, so it is unchecked.",
        ),
        None => {}
    }
}

pub(crate) fn report_unverified(name: &str, detail: &str, events: &Events) {
    let message = format!(
        "WARNING: THIS MODEL DOES NOT GIVE ITS PUBLISHED ANSWERS: {detail}. Do not rely on {name}. \
         Either its files are not the release's, or decider-wgpu computes it wrongly: please report that."
    );
    events.notice(NoticeKind::Unverified, message);
}
