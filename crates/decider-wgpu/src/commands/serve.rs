//! `serve`, with the flags of `strands-decider serve`.

use std::net::TcpListener;
use std::num::NonZeroUsize;

use axum::http::Uri;
use clap::builder::NonEmptyStringValueParser;
use decider::{Options, Vision};

use super::ModelArgs;
use super::adjusting::AdjustingArgs;
use crate::error::Error;
use crate::server::{self, Access, Settings};
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    adjusting: AdjustingArgs,
    /// The address to listen on.
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// The port to listen on; 0 takes a free one.
    #[arg(long, default_value_t = 8000)]
    port: u16,
    /// Require `Authorization: Bearer KEY`. Other users of this machine can see a flag; prefer the variable.
    #[arg(long, value_name = "KEY", env = "DECIDER_WGPU_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    /// Let web pages of this origin call the server, such as https://example.com, or * for all. May be repeated.
    #[arg(long, value_name = "ORIGIN", value_parser = origin)]
    allow_origin: Vec<String>,
    /// On loopback, also answer to this name in `Host`, as behind a proxy. May be repeated.
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Requests that may wait or run. More get 429.
    #[arg(long, value_name = "REQUESTS", default_value_t = 256, value_parser = clap::value_parser!(u16).range(1..))]
    max_queue: u16,
    /// Requests that may run at once. The others wait for them [default: all, in shared passes].
    #[arg(long, value_name = "REQUESTS", value_parser = clap::value_parser!(u16).range(1..))]
    max_concurrency: Option<u16>,
    /// The longest prompt, in place of the checkpoint's window.
    #[arg(long, value_name = "TOKENS", value_parser = clap::value_parser!(u32).range(1..=131_072))]
    max_length: Option<u32>,
    /// Accept connections without running the model once first.
    #[arg(long)]
    no_warmup: bool,
    /// Run the model once before accepting connections. The default.
    #[arg(long, overrides_with = "no_warmup", hide = true)]
    warmup: bool,
    /// Refuse a prompt that does not fit the model's window, instead of cutting it.
    #[arg(long)]
    strict_window: bool,
    /// The `model` in responses [default: the checkpoint's name].
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    model_name: Option<String>,
    /// A long state is cut to fit the longest question in each group of this many [default: 32].
    #[arg(long, value_name = "QUESTIONS")]
    max_batch: Option<NonZeroUsize>,
    /// The most tokens in one forward pass, if fewer than 512.
    #[arg(long, value_name = "TOKENS")]
    max_batch_tokens: Option<NonZeroUsize>,
    /// Keep no states or responses from earlier requests.
    #[arg(long)]
    no_prefix_cache: bool,
    /// Load the vision tower now, and fail without one. Otherwise the first image loads it.
    #[arg(long)]
    vision: bool,
}

pub fn run(args: &Args) -> Result<(), Error> {
    // An empty key is more likely a variable that was never set than a wish for no key.
    if args
        .api_key
        .as_ref()
        .is_some_and(|key| key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()))
    {
        return Err(Error::Usage(
            "the API key must be ASCII without spaces, and not empty".to_owned(),
        ));
    }
    let adjusting = args.adjusting.read()?;
    let listen = || {
        TcpListener::bind((args.host.as_str(), args.port))
            .map_err(Error::io(format!("cannot listen on {}:{}", args.host, args.port)))
    };
    // A busy port is reported before the long load, but nobody can connect until the model is warm.
    let on_loopback = listen()?.local_addr().is_ok_and(|address| address.ip().is_loopback());
    if !on_loopback && args.api_key.is_none() {
        terminal::notice(
            "warning: anyone who can reach this machine can use the server; consider --api-key",
        );
    }

    let decider = adjusting.apply(args.model.start(options(args))?)?;
    let window = decider.description().max_length;
    if let Some(asked) = args.max_length.filter(|&asked| asked as usize > window) {
        terminal::notice(format!(
            "warning: --max-length is {asked}, and there is room for {window} tokens; that is the window"
        ));
    }
    let settings = Settings {
        checkpoint: args.model.name().to_owned(),
        caches: !args.no_prefix_cache,
        max_queue: args.max_queue.into(),
        max_concurrency: args.max_concurrency.unwrap_or(args.max_queue).into(),
        access: Access {
            origins: args.allow_origin.clone(),
            hosts: on_loopback
                .then(|| args.allow_host.iter().chain([&args.host]).cloned().collect()),
            api_key: args.api_key.clone(),
        },
    };
    server::run(listen()?, decider, settings)
}

fn options(args: &Args) -> Options {
    let mut options = Options::default();
    options.warm_up = !args.no_warmup;
    options.vision = if args.vision { Vision::Required } else { Vision::OnDemand };
    let engine = &mut options.engine;
    engine.model_name = args.model_name.clone();
    engine.strict_window = args.strict_window;
    engine.max_length = args.max_length.and_then(|tokens| NonZeroUsize::new(tokens as usize));
    engine.max_batch = args.max_batch;
    if let Some(tokens) = args.max_batch_tokens {
        engine.runner.pass_tokens = engine.runner.pass_tokens.min(tokens);
    }
    if args.no_prefix_cache {
        engine.runner.cache_bytes = 0;
    }
    options
}

fn origin(text: &str) -> Result<String, &'static str> {
    let text = text.strip_suffix('/').unwrap_or(text);
    let whole = |uri: Uri| Some(format!("{}://{}", uri.scheme()?, uri.authority()?));
    match text.parse().ok().and_then(whole) {
        _ if text == "*" => Ok(text.to_owned()),
        Some(origin) if origin.eq_ignore_ascii_case(text) && !text.contains('*') => Ok(origin),
        _ => Err("an origin is a scheme and a host, with no path, such as http://localhost:5173"),
    }
}
