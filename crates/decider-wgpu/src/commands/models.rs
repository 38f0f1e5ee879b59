//! `models list` and `models rm`.

use decider_model::Format;
use indicatif::DecimalBytes;

use super::Quant;
use crate::error::Error;
use crate::models::cache::{self, Cached};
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

pub fn run(command: &Command) -> Result<(), Error> {
    let cached = cache::list()?;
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
        Command::Rm(args) => remove(cached, args),
    }
}

fn remove(mut cached: Vec<Cached>, args: &Remove) -> Result<(), Error> {
    cached.retain(|model| {
        args.model.as_ref().is_none_or(|name| model.is_called(name))
            && args.quant.is_none_or(|quant| model.quant == Some(quant.into()))
    });
    if let (Some(name), []) = (&args.model, cached.as_slice()) {
        return Err(Error::Usage(format!("{name:?} is not in the cache; see `models list`")));
    }
    for model in &cached {
        model.remove(args.downloads)?;
        terminal::print(&terminal::printable(&model.folder.display().to_string()))?;
    }
    Ok(())
}
