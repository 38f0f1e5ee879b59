//! Checkpoints that were converted on first use.

use std::path::{Path, PathBuf};
use std::{env, fs};

use decider_convert::{Sink, StagedFolder};
use decider_model::Format;
use decider_model::folder::{VERSION, sha256};
use futures_lite::future::block_on;

use super::CheckpointSource;
use crate::error::Error;
use crate::terminal;

/// Says which state of its checkpoint a cached folder was made from.
const STAMP: &str = "source.stamp";

/// The cached conversion of `source`, made or remade if need be.
pub fn converted(source: &CheckpointSource, format: Format) -> Result<PathBuf, Error> {
    let key = &sha256(source.identity().as_bytes())[..12];
    let folder = root()?.join("models").join(format!("{}-{key}-{format}", source.name()));
    let stamp = format!("{VERSION}\n{}\n{}", source.identity(), source.stamp()?);
    let is_current = || fs::read_to_string(folder.join(STAMP)).is_ok_and(|found| found == stamp);
    if is_current() {
        return Ok(folder);
    }
    let mut staged = StagedFolder::create(&folder)?;
    // Another process may have done the work while this one waited for the lock.
    if !is_current() {
        terminal::notice(format!(
            "Converting {} to {format}, once, into {}",
            source.name(),
            folder.display()
        ));
        source.convert(format, &mut staged)?;
        block_on(staged.write(STAMP, stamp.as_bytes()))?;
        staged.commit()?;
    }
    Ok(folder)
}

/// Marks `folder` to be converted again, if it is one of the cache's. Returns whether it was.
pub fn discard(folder: &Path) -> bool {
    root().is_ok_and(|root| folder.starts_with(root)) && fs::remove_file(folder.join(STAMP)).is_ok()
}

fn root() -> Result<PathBuf, Error> {
    let chosen =
        env::var_os("DECIDER_WGPU_CACHE").filter(|path| !path.is_empty()).map(PathBuf::from);
    chosen
        .or_else(|| Some(dirs::cache_dir()?.join("decider-wgpu")))
        .ok_or_else(|| Error::Usage("there is no cache folder; set DECIDER_WGPU_CACHE".to_owned()))
}
