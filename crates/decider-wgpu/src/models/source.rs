//! A checkpoint and its base model, each in a folder, on the Hub or in the binary.

use std::fs;
use std::path::Path;

use decider_convert::{
    CHECKPOINT_FILES, Checkpoint, ConvertError, LocalRepository, Options, Repository, StagedFolder,
    hub,
};
use decider_model::DeviceChoice;
use decider_model::folder::{Manifest, Origin};
use futures_lite::future::block_on;

use super::conversion::{Conversion, replay_sample, show_evidence, show_progress};
use super::hub::HubRepository;
use super::{disk, memory, starter};
use crate::error::Error;
use crate::terminal;

enum Place {
    Folder(LocalRepository),
    Hub(HubRepository),
    Starter,
}

impl Repository for Place {
    fn location(&self) -> String {
        match self {
            Self::Folder(folder) => folder.location(),
            Self::Hub(hub) => hub.id().to_owned(),
            Self::Starter => starter::NAME.to_owned(),
        }
    }

    async fn read(&self, file: &str) -> Result<Option<Vec<u8>>, ConvertError> {
        if let Self::Starter = self {
            return Ok(starter::file(file).map(<[u8]>::to_vec));
        }
        match self.with(file)? {
            Some(folder) => folder.read(file).await,
            None => Ok(None),
        }
    }

    async fn read_range(
        &self,
        file: &str,
        offset: u64,
        length: usize,
    ) -> Result<Vec<u8>, ConvertError> {
        let missing =
            || ConvertError::MissingFile { repository: self.location(), file: file.to_owned() };
        self.with(file)?.ok_or_else(missing)?.read_range(file, offset, length).await
    }
}

impl Place {
    /// The folder to read `file` from, once it is downloaded; `None` if the Hub has no such file.
    fn with(&self, file: &str) -> Result<Option<LocalRepository>, ConvertError> {
        match self {
            Self::Folder(folder) => Ok(Some(folder.clone())),
            Self::Hub(hub) => Ok(hub.fetch(file)?.map(LocalRepository::new)),
            Self::Starter => Ok(None),
        }
    }

    fn commit(&self) -> Option<String> {
        match self {
            Self::Folder(_) | Self::Starter => None,
            Self::Hub(hub) => Some(hub.commit().to_owned()),
        }
    }
}

pub struct CheckpointSource {
    place: Place,
    origin: Origin,
}

impl CheckpointSource {
    pub fn find(model: &str) -> Result<Self, Error> {
        if model == starter::NAME {
            let origin = Origin { repository: model.to_owned(), revision: None };
            return Ok(Self { place: Place::Starter, origin });
        }
        if let Some(folder) = fs::canonicalize(model).ok().filter(|path| path.is_dir()) {
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let origin = Origin { repository: name, revision: None };
            return Ok(Self { place: Place::Folder(LocalRepository::new(folder)), origin });
        }
        let (id, revision) =
            model.split_once('@').map_or((model, None), |(id, revision)| (id, Some(revision)));
        if !hub::is_id(id) || Path::new(model).exists() {
            return Err(Error::Usage(format!(
                "{model:?} is neither a folder nor a Hub id (org/name[@revision])"
            )));
        }
        let place = Place::Hub(HubRepository::open(id, revision, CHECKPOINT_FILES[0])?);
        Ok(Self { origin: Origin { repository: id.to_owned(), revision: place.commit() }, place })
    }

    pub fn name(&self) -> &str {
        self.origin.name()
    }

    /// Tells this checkpoint from others of the same name.
    pub fn identity(&self) -> String {
        format!("{}@{}", self.place.location(), self.origin.revision.as_deref().unwrap_or_default())
    }

    /// Changes when the files behind [`identity`](Self::identity) do. A commit on the Hub never does.
    pub fn stamp(&self) -> Result<String, Error> {
        let folder = match &self.place {
            Place::Folder(folder) => folder,
            Place::Hub(_) => return Ok(String::new()),
            Place::Starter => return Ok(starter::stamp()),
        };
        let mut files: Vec<_> =
            CHECKPOINT_FILES.iter().map(|file| folder.path().join(file)).collect();
        let torso = match block_on(decider_convert::base_origin(folder))? {
            Some(base) => self.base_folder(&base),
            None => Some(folder.clone()),
        };
        if let Some(entries) = torso.and_then(|torso| fs::read_dir(torso.path()).ok()) {
            files.extend(entries.flatten().map(|entry| entry.path()));
        }
        files.sort();
        let describe = |path: &Path| {
            let metadata = path.metadata().ok()?;
            Some(format!("{} {} {:?}\n", path.display(), metadata.len(), metadata.modified().ok()))
        };
        Ok(files.iter().filter_map(|path| describe(path)).collect())
    }

    pub fn convert(
        &self,
        conversion: &Conversion,
        sink: &mut StagedFolder,
    ) -> Result<Manifest, Error> {
        let Conversion { format, insists, evidence, mut vision, device, .. } = *conversion;
        // From the small files alone, so that nothing large is fetched in vain.
        let origin = block_on(decider_convert::base_origin(&self.place))
            .map_err(|error| self.advised(error))?;
        let separate = origin.map(|origin| self.base(&origin)).transpose()?;
        let base = separate.as_ref().unwrap_or(&self.place);
        let sized = |vision| block_on(decider_convert::estimate(&self.place, base, format, vision));
        let estimate = match sized(vision) {
            // Only `convert` has a flag to leave the tower out.
            Err(error @ ConvertError::Unsupported { .. }) if vision && device.is_some() => {
                vision = false;
                sized(vision).inspect(|_| terminal::notice(format!("Text only: {error}")))?
            }
            estimate => estimate?,
        };
        let fits = |device| memory::require(self.name(), format, &estimate, device);
        device.map(fits).transpose()?;
        let mut calibration = conversion.calibration.clone();
        if calibration.take_if(|_| !estimate.calibrates).is_some() {
            let limit = format!("{} is a Gemma 4, which cannot be calibrated", self.name());
            if insists {
                return Err(Error::Usage(format!("{limit}; use q8, or --method nearest")));
            }
            terminal::notice(format!(
                "{limit}. Rounding to nearest changes more answers than q8 does."
            ));
        }
        let bytes = estimate.bytes + calibration.as_ref().map_or(0, |_| estimate.calibration_bytes);
        disk::require(sink.destination(), bytes, "free some, or use another folder")?;

        let checkpoint = block_on(Checkpoint::open(&self.place))?;
        let mut options = Options::new(self.origin.clone(), format);
        options.base_revision = separate.as_ref().and_then(Place::commit);
        (options.calibration, options.evidence, options.vision) = (calibration, evidence, vision);
        let manifest = block_on(decider_convert::convert(
            checkpoint,
            base,
            &options,
            sink,
            &mut show_progress(),
        ))?;
        if evidence {
            show_evidence(&manifest);
        }
        if evidence && manifest.goldens.is_some() {
            // A GPU that fails must not cost the conversion, so the CPU may always take over.
            let device = device.filter(|&it| it == DeviceChoice::Cpu).unwrap_or(DeviceChoice::Auto);
            match fits(device) {
                Ok(()) => replay_sample(&sink.partial(), device)?,
                Err(error) => {
                    terminal::notice(format!("Its goldens were not replayed, since {error}"))
                }
            }
        }
        Ok(manifest)
    }

    fn advised(&self, error: ConvertError) -> ConvertError {
        match (&self.place, &error) {
            (Place::Hub(_), ConvertError::MissingFile { file, .. }) => ConvertError::io(
                self.identity(),
                format!("it has no {file}; check that this is a decider's name and revision"),
            ),
            _ => error,
        }
    }

    fn base(&self, base: &Origin) -> Result<Place, Error> {
        match self.base_folder(base) {
            Some(folder) => Ok(Place::Folder(folder)),
            None if hub::is_id(&base.repository) => Ok(Place::Hub(HubRepository::open(
                &base.repository,
                base.revision.as_deref(),
                "config.json",
            )?)),
            None => Err(ConvertError::io(
                &base.repository,
                "the checkpoint's base_model is neither a folder nor a Hub id",
            )
            .into()),
        }
    }

    /// A checkpoint in a folder may name a folder as its base: absolutely, from itself, or from here.
    fn base_folder(&self, base: &Origin) -> Option<LocalRepository> {
        let Place::Folder(checkpoint) = &self.place else { return None };
        let candidates = [checkpoint.path().join(&base.repository), base.repository.clone().into()];
        candidates.into_iter().find(|path| path.is_dir()).map(LocalRepository::new)
    }
}
