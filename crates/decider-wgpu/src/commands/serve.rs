//! `serve`.

use std::net::TcpListener;
use std::num::NonZeroUsize;

use decider_model::Options;

use super::ModelArgs;
use crate::error::Error;
use crate::server::{self, Health};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// The address to listen on.
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on; 0 takes a free one.
    #[arg(long, default_value_t = 8000)]
    port: u16,
    /// Refuse a prompt that does not fit the model's window, instead of cutting it.
    #[arg(long)]
    strict_window: bool,
    /// The `model` in responses [default: the checkpoint's name].
    #[arg(long, value_name = "NAME")]
    model_name: Option<String>,
    /// A long state is cut to fit the longest question in each group of this many [default: 32].
    #[arg(long, value_name = "QUESTIONS")]
    max_batch: Option<NonZeroUsize>,
    /// Keep no states from earlier requests.
    #[arg(long)]
    no_prefix_cache: bool,
}

pub fn run(args: &Args) -> Result<(), Error> {
    let listen = || {
        TcpListener::bind((args.host.as_str(), args.port))
            .map_err(Error::io(format!("cannot listen on {}:{}", args.host, args.port)))
    };
    // A busy port is reported before the long load, but nobody can connect until the model is ready.
    drop(listen()?);

    let mut options = Options::default();
    options.model_name = args.model_name.clone();
    options.strict_window = args.strict_window;
    options.max_batch = args.max_batch;
    if args.no_prefix_cache {
        options.runner.cache_bytes = 0;
    }
    let engine = args.model.load(options)?;

    let listener = listen()?;
    let address = listener.local_addr().map_err(Error::io("cannot listen"))?;
    terminal::notice(format!(
        "Serving {} on http://{address} ({})",
        engine.name(),
        engine.device().name
    ));
    let health = Health::new(&engine, args.model.name(), !args.no_prefix_cache);
    server::run(listener, engine, health)
}
