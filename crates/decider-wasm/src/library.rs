//! The calls that need no loaded model.

use std::num::NonZeroUsize;
use std::time::Duration;

use decider::{CacheMode, Format, Loader, Location, Tuning, Vision};
use decider_kernels::ActivationBits;
use decider_model::ModelConfig;
use tsify::Ts;
use wasm_bindgen::prelude::*;

use crate::bench::{Bench, Subject};
use crate::failure::Failure;
use crate::host::{self, Platform};
use crate::model::Model;
use crate::values::{Cache, CachedModel, Inspection, Report, Settings};

/// Fetches, converts and stores the model as need be, and starts its queue.
#[wasm_bindgen]
pub async fn load(platform: Platform, settings: Ts<Settings>) -> Result<Model, Failure> {
    let loader = reporting(loader(&platform, settings.to_rust()?).await?, platform);
    let (decider, work) = loader.load().await?.into_queue();
    wasm_bindgen_futures::spawn_local(work);
    Ok(Model(decider))
}

/// What [`load`] would take.
#[wasm_bindgen]
pub async fn inspect(
    platform: Platform,
    settings: Ts<Settings>,
) -> Result<Ts<Inspection>, Failure> {
    let inspection = loader(&platform, settings.to_rust()?).await?.inspect().await?;
    Ok(Ts::from_rust(&inspection.into())?)
}

/// The models in storage.
#[wasm_bindgen(js_name = listCached)]
pub async fn list_cached(platform: Platform) -> Result<Vec<Ts<CachedModel>>, Failure> {
    let models = host::open(&platform, true).await?.cached().await?.into_iter();
    Ok(models.map(|model| Ts::from_rust(&model.into())).collect::<Result<_, _>>()?)
}

/// Deletes the model with this key, or all. Returns how many there were.
#[wasm_bindgen(js_name = deleteCached)]
pub async fn delete_cached(platform: Platform, key: Option<String>) -> Result<usize, Failure> {
    Ok(host::open(&platform, true).await?.remove_cached(key.as_deref()).await?)
}

/// Loads a model to be measured, or with `shape` makes random weights of the 2B model's sizes.
#[wasm_bindgen(js_name = startBench)]
pub async fn start_bench(
    platform: Platform,
    settings: Ts<Settings>,
    shape: bool,
) -> Result<Bench, Failure> {
    let mut loader = reporting(loader(&platform, settings.to_rust()?).await?, platform);
    loader.options.tuning = Tuning::Full;
    if !shape {
        return Ok(Bench(Subject::Model(Box::new(loader.load().await?))));
    }
    let format = loader.options.format.unwrap_or(Format::Q8);
    let runner = loader.synthetic(&ModelConfig::qwen3_5_2b()).await?;
    Ok(Bench(Subject::Shape(Box::new(runner), format)))
}

/// The Markdown of `decider-wgpu bench --report`. With `runs` of 0, the benchmark decides how many.
#[wasm_bindgen(js_name = deviceReport)]
pub async fn device_report(
    platform: Platform,
    settings: Ts<Settings>,
    runs: usize,
) -> Result<String, Failure> {
    let loader = reporting(loader(&platform, settings.to_rust()?).await?, platform.clone());
    let on_step = |step: &str| {
        if let Ok(report) = Ts::from_rust(&Report::Step { step: step.to_owned() }) {
            platform.post(report);
        }
    };
    Ok(loader.device_report(NonZeroUsize::new(runs), on_step).await?)
}

async fn loader(platform: &Platform, settings: Settings) -> Result<Loader, Failure> {
    let location = Location::named(&settings.name).or(settings.url.as_deref().map(Location::url));
    let unusable = || decider::Error::InvalidOption(format!("{:?} is not a URL", settings.name));
    let location = location.ok_or_else(unusable)?;
    let mut host = host::open(platform, settings.cache != Cache::Off).await?;
    (host.hub, host.token) = (settings.hub, settings.token.filter(|token| !token.is_empty()));
    if let Some(seconds) = settings.patience {
        host.patience = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
    }

    let mut loader = Loader::on(host, location).frugal();
    let options = &mut loader.options;
    (options.device, options.format) = (settings.device, settings.quant);
    let kernel = settings.kernel.map(|name| name.parse()).transpose();
    options.engine.kernel =
        kernel.map_err(|error| decider::Error::InvalidOption(format!("kernel: {error}")))?;
    options.engine.strict_window = settings.strict_window;
    options.engine.activations =
        if settings.activations == 8 { ActivationBits::Eight } else { ActivationBits::Sixteen };
    // Recording answers for `verify` would read the base model twice more, and the package does not
    // keep its weights.
    options.evidence = false;
    options.cache = match settings.cache {
        Cache::Use => CacheMode::Use,
        Cache::Refresh => CacheMode::Refresh,
        Cache::Off => CacheMode::Off,
    };
    options.vision = if settings.vision { Vision::Required } else { Vision::OnDemand };
    Ok(loader)
}

fn reporting(loader: Loader, platform: Platform) -> Loader {
    loader.on_event(move |event| {
        if let Some(Ok(report)) = Report::of(event).as_ref().map(Ts::from_rust) {
            platform.post(report);
        }
    })
}
