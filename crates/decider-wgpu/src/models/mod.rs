//! From the `MODEL` argument to a model folder.

pub mod cache;
mod conversion;
mod disk;
mod download;
mod http;
mod hub;
pub mod memory;
mod source;
pub mod starter;

use std::fs;
use std::path::{Path, PathBuf};

use decider_model::folder::{MANIFEST, Manifest, Method};
use decider_model::{DeviceChoice, Format};

pub use conversion::Conversion;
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
pub fn prepare(
    model: &str,
    format: Option<Format>,
    method: Option<Method>,
    device: DeviceChoice,
) -> Result<PathBuf, Error> {
    let folder = match locate(model)? {
        Located::Checkpoint(source) => {
            let conversion =
                Conversion { device: Some(device), ..Conversion::new(format, method)? };
            return cache::converted(&source, &conversion);
        }
        Located::Converted(folder) => folder,
    };
    if format.is_some() || method.is_some() {
        let path = folder.join(MANIFEST);
        let bytes =
            fs::read(&path).map_err(Error::io(format!("cannot read {}", path.display())))?;
        let stored = Manifest::parse(&bytes)?.quantization;
        let (format, method) = (format.unwrap_or(stored.format), method.unwrap_or(stored.method));
        if (format, method) != (stored.format, stored.method) {
            return Err(Error::Usage(format!(
                "{model} was converted to {}, {}; for anything else, name its checkpoint",
                stored.format, stored.method
            )));
        }
    }
    Ok(folder)
}
