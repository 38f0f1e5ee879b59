//! A checkpoint in a folder, which may change under its name.

use std::fs;
use std::path::{Path, PathBuf};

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
    let torso = match decider_convert::base_origin(&folder).await? {
        Some(base) => base_folder(checkpoint, &base),
        None => Some(folder),
    };
    let entries = torso.and_then(|torso| fs::read_dir(torso.path()).ok()).into_iter().flatten();
    Ok(stamp_of_files(checkpoint, entries.flatten().map(|entry| entry.path())))
}

/// The size and time of each file of the checkpoint, and of the `others`.
pub(crate) fn stamp_of_files(
    checkpoint: &Path,
    others: impl IntoIterator<Item = PathBuf>,
) -> String {
    let own = CHECKPOINT_FILES.iter().map(|file| checkpoint.join(file));
    let mut files: Vec<_> = own.chain(others).collect();
    files.sort();
    let describe = |path: &Path| {
        let metadata = path.metadata().ok()?;
        Some(format!("{} {} {:?}\n", path.display(), metadata.len(), metadata.modified().ok()))
    };
    files.iter().filter_map(|path| describe(path)).collect()
}
