//! A checkpoint in a folder, which may change under its name.

use std::fs;
use std::path::Path;

use decider_convert::{CHECKPOINT_FILES, ConvertError, LocalRepository};
use decider_model::folder::Origin;

/// A checkpoint in a folder may name a folder as its base: absolutely, from itself, or from here.
pub(crate) fn base_folder(checkpoint: &Path, base: &Origin) -> Option<LocalRepository> {
    let candidates = [checkpoint.join(&base.repository), base.repository.clone().into()];
    candidates.into_iter().find(|path| path.is_dir()).map(LocalRepository::new)
}

/// The size and time of each file of the checkpoint, and of a base model that is a folder too.
pub(crate) async fn stamp(checkpoint: &Path) -> Result<String, ConvertError> {
    let folder = LocalRepository::new(checkpoint);
    let mut files: Vec<_> = CHECKPOINT_FILES.iter().map(|file| checkpoint.join(file)).collect();
    let torso = match decider_convert::base_origin(&folder).await? {
        Some(base) => base_folder(checkpoint, &base),
        None => Some(folder),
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
