//! From the `MODEL` argument to a model folder.

pub mod cache;
mod disk;
mod download;
mod http;
mod hub;
mod source;
pub mod starter;

use std::fs;
use std::path::{Path, PathBuf};

use decider_model::Format;
use decider_model::folder::{MANIFEST, Manifest};

pub use source::CheckpointSource;

use crate::error::Error;

/// What a `MODEL` argument names.
pub enum Located {
    Converted(PathBuf),
    Checkpoint(Box<CheckpointSource>),
}

pub fn locate(model: &str) -> Result<Located, Error> {
    if model != starter::NAME && Path::new(model).join(MANIFEST).exists() {
        return Ok(Located::Converted(model.into()));
    }
    CheckpointSource::find(model).map(Box::new).map(Located::Checkpoint)
}

/// The folder to load for `model`, converting it first if it is a checkpoint that is not cached.
pub fn prepare(model: &str, format: Option<Format>) -> Result<PathBuf, Error> {
    match (locate(model)?, format) {
        (Located::Checkpoint(source), _) => cache::converted(&source, format.unwrap_or(Format::Q8)),
        (Located::Converted(folder), None) => Ok(folder),
        (Located::Converted(folder), Some(wanted)) => {
            let path = folder.join(MANIFEST);
            let bytes =
                fs::read(&path).map_err(Error::io(format!("cannot read {}", path.display())))?;
            match Manifest::parse(&bytes)?.quantization.format {
                stored if stored == wanted => Ok(folder),
                stored => Err(Error::Usage(format!(
                    "{model} was converted to {stored}; for {wanted}, name its checkpoint"
                ))),
            }
        }
    }
}
