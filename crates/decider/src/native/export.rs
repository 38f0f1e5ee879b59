//! Converting a checkpoint into a folder of the caller's, outside the cache.

use std::rc::Rc;

use decider_convert::{Sink, StagedFolder};
use decider_model::folder::{LocalFolder, Manifest};
use decider_model::verify::Release;

use super::disk::free_bytes;
use crate::cache::{Shelf, no_room};
use crate::conversion::Plan;
use crate::folder::Folder;
use crate::gguf::check_published;
use crate::{Conversion, DeviceChoice, Error, Loader, MODEL_CARD, Model, NoticeKind, Options};

impl Loader {
    /// Writes the model's files and its card to `folder`, which the caller then [commits](StagedFolder::commit).
    /// The folder may be for another machine, so it need not fit this one's memory.
    pub async fn convert(
        &self,
        conversion: Conversion,
        folder: &mut StagedFolder,
    ) -> Result<Manifest, Error> {
        let nowhere =
            Rc::new(Shelf::new(&self.host, &self.events, None, String::new(), String::new()));
        let plan = Plan::new(&self.net(), &nowhere, &self.location, conversion, true).await?;
        let (needed, destination) = (plan.stored_bytes(), folder.destination());
        if let Some(free) = free_bytes(destination).filter(|&free| free < needed) {
            return Err(no_room(
                destination.display(),
                needed,
                free,
                "free some, or use another folder",
            )
            .into());
        }
        let manifest = plan.run(folder).await?;
        let card = super::card::write(&manifest, &plan.licences().await);
        folder.write(MODEL_CARD, card.as_bytes()).await?;
        let is_build_of_release =
            manifest.config.gguf.is_some() && Release::of(&manifest).is_some();
        if plan.conversion.evidence && (manifest.goldens.is_some() || is_build_of_release) {
            // The answers are checked with `auto` even if a GPU was asked for, so that a GPU's
            // failure does not discard the conversion.
            let device = if self.options.device == DeviceChoice::Cpu {
                DeviceChoice::Cpu
            } else {
                DeviceChoice::Auto
            };
            let loader = Self { options: Options { device, ..Options::default() }, ..self.clone() };
            match Model::load(&loader, Folder::Local(LocalFolder::new(folder.partial())), &manifest)
                .await
            {
                Ok(mut model) if is_build_of_release => check_published(&mut model).await?,
                Ok(mut model) => model.check_conversion().await?,
                Err(Error::TooLarge(reason)) => {
                    let known = if is_build_of_release { "published answers" } else { "goldens" };
                    let message = format!("Its {known} were not replayed, since {reason}");
                    self.events.notice(NoticeKind::Info, message);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(manifest)
    }
}
