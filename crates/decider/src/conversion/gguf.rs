//! The plan for a GGUF file, which stands in for a checkpoint's base and adapter.

use decider_convert::{CHECKPOINT_FILES, Checkpoint, ConvertError, Gguf, Repository};
use decider_model::Format;
use futures_lite::future::zip;

use super::{Plan, TOKENIZER, is_large, open_base};
use crate::gguf::Pairing;
use crate::place::{FileState, Place, Surroundings};
use crate::{Conversion, Error, GgufLocation, NoticeKind};

/// The GGUF file of a plan, with its state when the plan was made.
pub(crate) struct Torso {
    pub gguf: Gguf,
    /// See [`Pairing::inputs`].
    pub inputs: Option<String>,
    state: FileState,
    around: Surroundings,
}

/// A checkpoint's files but for its adapter.
fn decider_files() -> Vec<&'static str> {
    CHECKPOINT_FILES.into_iter().filter(|file| !file.starts_with("lora/")).collect()
}

impl Plan {
    pub(super) async fn of_gguf(
        around: Surroundings,
        location: &GgufLocation,
        mut conversion: Conversion,
    ) -> Result<Self, Error> {
        let Pairing { gguf, torso, state, decider, origin, inputs } =
            Pairing::open(&around, location).await?;
        if let Some(own) = gguf.format() {
            // `q8` is let through, because it is also the default of a caller who chose nothing.
            if conversion.must_calibrate || ![own, Format::Q8].contains(&conversion.format) {
                return Err(rounded_already(&gguf, own));
            }
            (conversion.format, conversion.calibration) = (own, None);
        }
        conversion.vision = false;

        let (large, small): (Vec<_>, Vec<_>) = decider_files().into_iter().partition(is_large);
        let (checkpoint_bytes, ()) = zip(decider.size(&large), decider.prefetch(&small)).await;
        let estimate = gguf.estimate(&decider, conversion.format).await?;
        let meter = around.meter.clone();
        meter.fetched.set(0);
        Ok(Self {
            conversion,
            origin,
            tokenizer_bytes: decider.size(&[TOKENIZER]).await?,
            checkpoint: decider,
            base: Some(torso),
            gguf: Some(Torso { gguf, inputs, state, around }),
            estimate,
            checkpoint_bytes: checkpoint_bytes?,
            meter,
        })
    }

    /// Refuses a quantized file if the caller has `chosen` another precision.
    pub fn require_format(&self, chosen: Option<Format>) -> Result<(), Error> {
        match &self.gguf {
            Some(torso) if chosen.is_some_and(|chosen| chosen != self.conversion.format) => {
                Err(rounded_already(&torso.gguf, self.conversion.format))
            }
            _ => Ok(()),
        }
    }
}

impl Torso {
    /// Reads the checkpoint in `decider`, and returns it with the GGUF file, which then records its
    /// head's hash.
    pub(super) async fn open(&self, decider: &Place) -> Result<(Checkpoint, Gguf), ConvertError> {
        let (mut gguf, events) = (self.gguf.clone(), &self.around.net.events);
        let message = format!("Taking the head and the tokenizer from {}", decider.location());
        events.notice(NoticeKind::Info, message);
        gguf.second_rounding().inspect(|cost| events.notice(NoticeKind::Requantized, cost));
        decider.prefetch(&decider_files()).await;
        let mut checkpoint = gguf.open_decider(decider).await?;
        if checkpoint.lacks_tokenizer()
            && let Some(base) = decider_convert::base_origin(decider).await?
        {
            let base = open_base(&self.around, decider, &base).await;
            let base = base.map_err(|error| ConvertError::io(TOKENIZER, error))?;
            checkpoint.take_tokenizer(&base).await?;
        }
        Ok((checkpoint, gguf))
    }

    /// Fails if the file in `place` was replaced while its ranges were read. A commit never changes.
    pub(super) async fn require_unchanged(&self, place: &Place) -> Result<(), ConvertError> {
        let file = &self.gguf.origin().file;
        if place.commit().is_some() || place.state(file).await?.as_ref() == Some(&self.state) {
            return Ok(());
        }
        Err(ConvertError::io(file, "it changed while it was read; try again"))
    }
}

fn rounded_already(gguf: &Gguf, own: Format) -> Error {
    let (file, kind) = (&gguf.origin().file, &gguf.origin().tensor_type);
    Error::InvalidOption(format!(
        "{file} is rounded to {kind} already, and loads at {own} alone; for anything else, name an \
         F16 or BF16 file, or the checkpoint"
    ))
}
