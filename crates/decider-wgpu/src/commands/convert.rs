//! `convert`.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use clap::ValueEnum;
use decider_convert::StagedFolder;
use decider_model::folder::{MANIFEST, Manifest};
use indicatif::DecimalBytes;

use super::Quant;
use crate::error::Error;
use crate::models::Located;
use crate::{models, terminal};

#[derive(Clone, Copy, ValueEnum)]
enum Method {
    /// Each weight to its nearest level.
    Nearest,
}

#[derive(clap::Args)]
pub struct Args {
    /// A checkpoint folder, a Hub id (org/name[@revision]) or `starter`.
    model: String,
    /// The folder to write. It appears only when it is complete.
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The precision of the weights.
    #[arg(long, value_enum, default_value = "q8")]
    quant: Quant,
    /// How weights are rounded.
    #[arg(long, value_enum, default_value = "nearest")]
    method: Method,
    /// Replace a model that is already in DIR.
    #[arg(long)]
    force: bool,
}

pub fn run(args: &Args) -> Result<(), Error> {
    let Located::Checkpoint(source) = models::locate(&args.model)? else {
        return Err(Error::Usage(format!(
            "{} is converted already; name the checkpoint that it came from",
            args.model
        )));
    };
    let mut staged = StagedFolder::create(&args.out)?;
    check_destination(&args.out, args.force)?;
    let manifest = match args.method {
        Method::Nearest => source.convert(args.quant.into(), &mut staged)?,
    };
    // Again, since a conversion takes minutes.
    check_destination(&args.out, args.force)?;
    staged.commit()?;
    let size = DecimalBytes(manifest.files().map(|entry| entry.size as u64).sum());
    terminal::notice(format!(
        "Wrote {} at {}: {size}",
        manifest.name, manifest.quantization.format
    ));
    terminal::print(&args.out.display().to_string())
}

/// Only an empty folder may be replaced, or with `force` one that holds a model and nothing else.
fn check_destination(out: &Path, force: bool) -> Result<(), Error> {
    if !out.exists() {
        return Ok(());
    }
    let entries = fs::read_dir(out)
        .map_err(Error::io(format!("cannot write a model to {}", out.display())))?;
    let names: Vec<String> =
        entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    let manifest = fs::read(out.join(MANIFEST)).ok().and_then(|bytes| Manifest::parse(&bytes).ok());
    let own: HashSet<&str> = manifest
        .iter()
        .flat_map(|manifest| manifest.files().map(|entry| entry.file.as_str()).chain([MANIFEST]))
        .collect();
    match names.iter().find(|name| !own.contains(name.as_str())) {
        Some(name) => Err(Error::Usage(format!(
            "{} holds {name:?}, which is not part of a model; choose another folder",
            out.display()
        ))),
        None if names.is_empty() || force => Ok(()),
        None => Err(Error::Usage(format!(
            "{} holds a model already; add --force to replace it",
            out.display()
        ))),
    }
}
