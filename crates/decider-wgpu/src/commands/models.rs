//! `models list` and `models rm`.

use std::fs;

use decider::{CachedModel, Format, Host, Method};
use futures_lite::future::block_on;
use indicatif::DecimalBytes;
use serde::Serialize;

use super::Quant;
use crate::error::Error;
use crate::terminal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the models that were converted on first use.
    List {
        /// Print the list as JSON.
        #[arg(long)]
        json: bool,
    },
    /// Delete converted models. They are converted again when they are next used.
    Rm(Remove),
}

#[derive(clap::Args)]
pub struct Remove {
    /// A name, source or folder from `models list`.
    #[arg(required_unless_present = "all")]
    model: Option<String>,
    /// Delete every converted model.
    #[arg(long, conflicts_with = "model")]
    all: bool,
    /// Delete only this precision.
    #[arg(long, value_enum)]
    quant: Option<Quant>,
    /// Also delete their checkpoints and base models from the Hub cache, which Python tools share.
    #[arg(long)]
    downloads: bool,
}

/// A line of the list.
#[derive(Serialize)]
struct Cached {
    name: String,
    /// A Hub id, a checkpoint's folder, a URL, `mini` or `starter`.
    source: String,
    revision: Option<String>,
    /// `None` if the folder is damaged or unfinished.
    quant: Option<Format>,
    method: Option<Method>,
    folder: String,
    bytes: u64,
    /// What its checkpoint and base take in the Hub cache.
    download_bytes: u64,
    #[serde(skip)]
    own: CachedModel,
}

impl Cached {
    fn new(own: CachedModel, host: &Host) -> Self {
        let manifest = own.manifest.as_ref();
        Self {
            name: manifest.map_or(&own.key, |manifest| &manifest.name).clone(),
            source: own.source.as_ref().unwrap_or(&own.key).clone(),
            revision: manifest.and_then(|manifest| manifest.checkpoint.revision.clone()),
            quant: manifest.map(|manifest| manifest.quantization.format),
            method: manifest.map(|manifest| manifest.quantization.method),
            folder: own.folder.clone(),
            bytes: own.bytes,
            download_bytes: host.download_bytes(&own),
            own,
        }
    }

    fn is_called(&self, name: &str) -> bool {
        let named = fs::canonicalize(name).ok();
        let same = |path: &String| named.is_some() && fs::canonicalize(path).ok() == named;
        name == self.name || name == self.source || same(&self.folder) || same(&self.source)
    }
}

pub fn run(command: &Command) -> Result<(), Error> {
    let host = Host::native()?;
    let cached = block_on(host.cached())?.into_iter();
    let cached: Vec<_> = cached.map(|model| Cached::new(model, &host)).collect();
    match command {
        Command::List { json: true } => terminal::print_json(&cached),
        Command::List { .. } if cached.is_empty() => {
            terminal::notice("No model is cached.");
            Ok(())
        }
        Command::List { .. } => {
            let row = |model: &Cached| {
                let mut quant = model.quant.map_or("damaged", Format::name).to_owned();
                if let Some(method) = model.method.filter(|_| model.quant == Some(Format::Q4)) {
                    quant += &format!(", {method}");
                }
                let [bytes, downloads] = [model.bytes, model.download_bytes]
                    .map(|bytes| DecimalBytes(bytes).to_string());
                vec![model.source.clone(), quant, bytes, downloads]
            };
            terminal::print(&terminal::table(
                &["model", "quant", "size", "in the Hub cache"],
                cached.iter().map(row),
            ))
        }
        Command::Rm(args) => remove(&host, cached, args),
    }
}

fn remove(host: &Host, mut cached: Vec<Cached>, args: &Remove) -> Result<(), Error> {
    cached.retain(|model| {
        args.model.as_ref().is_none_or(|name| model.is_called(name))
            && args.quant.is_none_or(|quant| model.own.format == Some(quant.into()))
    });
    if let (Some(name), []) = (&args.model, cached.as_slice()) {
        return Err(Error::Usage(format!("{name:?} is not in the cache; see `models list`")));
    }
    for model in &cached {
        // This waits for a conversion in progress, which is still reading the downloads.
        block_on(host.remove_cached(Some(&model.own.key)))?;
        if args.downloads {
            host.remove_downloads(&model.own)?;
        }
        terminal::print(&terminal::printable(&model.folder))?;
    }
    Ok(())
}
