//! Writing a model folder that has a fit, so that whoever loads the folder gets the fit too.

use std::fs;
use std::path::Path;

use decider_convert::{ConvertError, Sink, StagedFolder};
use decider_model::folder::{FIT, LocalFolder, MANIFEST, Manifest, Source};

use super::card::{self, Licences, MODEL_CARD, is_model_card};
use crate::{Error, Fit};

/// Copies the converted model in `from` to `folder`, checking each file against its hash. Its
/// model card is copied too. A folder without one gets a new card, which names no licence.
pub async fn copy_folder(from: &Path, folder: &mut StagedFolder) -> Result<Manifest, Error> {
    let source = LocalFolder::new(from);
    let manifest = super::manifest_of(&source).await?;
    for entry in manifest.files() {
        folder.write(&entry.file, &source.read_listed(entry).await?).await?;
    }
    folder.write(MANIFEST, &source.read(MANIFEST).await?).await?;
    let card = card_in(from).unwrap_or_else(|| card::write(&manifest, &Licences::default()));
    folder.write(MODEL_CARD, card.as_bytes()).await?;
    Ok(manifest)
}

/// Puts `fit` into `folder`, which holds `manifest`'s model, and updates its model card. A fit for
/// another model is refused.
pub async fn add_fit(
    fit: &Fit,
    manifest: &mut Manifest,
    folder: &mut StagedFolder,
) -> Result<(), Error> {
    manifest.set_fit(fit)?;
    folder.write(FIT, fit.to_text().as_bytes()).await?;
    if let Some(card) = card_in(&folder.partial()) {
        folder.write(MODEL_CARD, card::update(&card, manifest).as_bytes()).await?;
    }
    let text = serde_json::to_string_pretty(manifest);
    let text = text.map_err(|error| ConvertError::io(MANIFEST, error))? + "\n";
    Ok(folder.write(MANIFEST, text.as_bytes()).await?)
}

/// The text of the card that a conversion wrote in `folder`, if there is one.
fn card_in(folder: &Path) -> Option<String> {
    fs::read_to_string(folder.join(MODEL_CARD)).ok().filter(|text| is_model_card(text))
}
