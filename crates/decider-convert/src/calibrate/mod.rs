//! Calibrated 4-bit weights. Requests go through the unrounded model a layer at a time; each matrix
//! is rounded to keep its outputs on them, and those that still do the most damage get 8 bits.

mod layer;
mod moments;
mod rounding;
mod sensitivity;
mod table;

use std::time::Duration;

use decider_core::{Prompt, Prompter, Window};
use decider_kernels::Format;
use decider_kernels::dense::{View, product};
use decider_model::ModelConfig;
use decider_model::stepwise::{Layer, Prompts};
use decider_simd::parallel;
use web_time::Instant;

use layer::Statistics;
pub(crate) use rounding::encode_searched;
use sensitivity::{Candidate, LAYERS_PER_STREAM, Probes};
pub(crate) use table::Affine;

use crate::merged::Merged;
use crate::recipe::{self, Kind};
use crate::storage::Storage;
use crate::{CalibrationSet, ConvertError, Progress, Repository, Stage, prompts};

/// The fewest requests that calibration takes.
pub const MIN_CALIBRATION_REQUESTS: usize = 8;
/// The most tokens that it takes. Time and memory grow with them.
pub const MAX_CALIBRATION_TOKENS: usize = 65_536;

/// What 8-bit tensors may add. The first keeps a small model under 5.2 bits a weight, and the second
/// keeps the 2B model under 1.15 GB.
const EXTRA_BITS_PER_WEIGHT: f64 = 0.6;
const MAX_EXTRA_BYTES: usize = 48_000_000;
/// A probe token goes through the model some fifteen times, so a large model gets few: this many
/// over its weights, which is 750 for the 2B model.
const PROBE_WORK: u64 = 1_400_000_000_000;
const MAX_PROBE_TOKENS: u64 = 2500;
const MIN_PROBES: usize = 2;
/// At most one request in so many is a probe.
const PROBE_SPACING: usize = 4;
/// Ends of the embedding's bands, as fractions of it. Tokenizers number common tokens first.
const BANDS: [usize; 2] = [32, 8];

/// The bytes that calibration may add to a model of so many `weights`.
pub(crate) fn budget(weights: u64) -> usize {
    ((weights as f64 * EXTRA_BITS_PER_WEIGHT / 8.0) as usize).min(MAX_EXTRA_BYTES)
}

/// The prompts that the rounding is fitted to, and those that it is tried on.
pub(crate) struct Samples {
    fitted: Prompts,
    probes: Prompts,
}

impl Samples {
    pub fn new(
        set: &CalibrationSet,
        config: &ModelConfig,
        prompter: &Prompter,
        window: &Window,
    ) -> Result<Self, ConvertError> {
        let mut built_in;
        let requests = match set {
            CalibrationSet::Own(requests) => requests,
            CalibrationSet::BuiltIn => {
                built_in = prompts::built_in_calibration();
                built_in.retain(|request| prompter.prompt(request, window).is_ok());
                &built_in
            }
        };
        if requests.len() < MIN_CALIBRATION_REQUESTS {
            let (found, needed) = (requests.len(), MIN_CALIBRATION_REQUESTS);
            return Err(ConvertError::Calibration(format!(
                "it has {found} requests; {needed} are needed"
            )));
        }
        let length = |prompt: &Prompt| prompt.usage().input_tokens;
        let (mut prompts, mut tokens) = (Vec::new(), 0);
        for (number, request) in (1..).zip(requests) {
            let prompt = prompter
                .prompt(request, window)
                .map_err(|error| ConvertError::Calibration(format!("request {number}: {error}")))?;
            tokens += length(&prompt);
            if tokens > MAX_CALIBRATION_TOKENS {
                return Err(ConvertError::Calibration(format!(
                    "it may have {MAX_CALIBRATION_TOKENS} tokens, which its first {} requests fill",
                    number - 1
                )));
            }
            prompts.push(prompt);
        }

        let mut room = (PROBE_WORK / recipe::weights(config)).min(MAX_PROBE_TOKENS) as usize;
        let spaced = (0..prompts.len()).step_by((tokens / room.max(1)).max(PROBE_SPACING));
        let fits =
            |&at: &usize| room.checked_sub(length(&prompts[at])).map(|left| room = left).is_some();
        let mut chosen: Vec<usize> = spaced.filter(fits).collect();
        if chosen.len() < MIN_PROBES {
            chosen = (0..prompts.len()).collect();
            chosen.sort_by_key(|&at| length(&prompts[at]));
            chosen.truncate(MIN_PROBES);
        }
        let side = |probing: bool| {
            let own = prompts.iter().enumerate().filter(|(at, _)| chosen.contains(at) == probing);
            Prompts::new(own.map(|(_, prompt)| prompt))
        };
        Ok(Self { fitted: side(false), probes: side(true) })
    }

    /// Floating-point operations in calibrating layer `index`.
    fn work(&self, config: &ModelConfig, index: usize) -> u64 {
        let [fitted, probes] = [&self.fitted, &self.probes].map(|set| set.tokens().count() as u64);
        let streams = (1 + BANDS.len() + index.div_ceil(LAYERS_PER_STREAM) + 4) as u64;
        let work = |[rows, columns]: [u64; 2]| {
            let forward = 2 * rows * columns * (fitted + streams * probes);
            forward + columns * columns * (fitted + columns / 3 + rows)
        };
        let recipes = recipe::layer(config, index);
        layer::matrices(&recipes).iter().map(|one| work(one.matrix_shape().map(|n| n as u64))).sum()
    }
}

pub(crate) async fn calibrate(
    model: &Merged<'_, impl Repository>,
    samples: Samples,
    report: &mut impl FnMut(Progress),
) -> Result<Storage, ConvertError> {
    let config = &model.config;
    let (width, layers) = (config.hidden_size, 0..config.layer_types.len());
    let work: Vec<u64> = layers.clone().map(|index| samples.work(config, index)).collect();
    let total = work.iter().sum();
    let stage = Stage::Calibration { expected: expected_time(total) };
    let mut report = |done| report(Progress { stage, done, total });
    report(0);

    let exact = Storage::nearest(Format::F32);
    let mut storage =
        Storage { table: Some(Affine::fit(model).await?), ..Storage::nearest(Format::Q4) };
    let Samples { fitted, probes } = samples;
    let mut hidden = model.embed(fitted.tokens(), &exact, |_| Format::F32).await?;
    let embedded = model.embed(probes.tokens(), &exact, |_| Format::F32).await?;
    let (mut probes, mut start) = (Probes::new(probes, embedded, width), 0);
    for end in BANDS.map(|fraction| config.vocab_size.div_ceil(fraction)) {
        let format_of =
            |token| if (start..end).contains(&token) { Format::Q4 } else { Format::F32 };
        let embedded = model.embed(probes.prompts.tokens(), &storage, format_of).await?;
        probes.disturb_embedding((Candidate::Rows(end), (end - start) * width), embedded);
        start = end;
    }

    for index in layers {
        let recipes = recipe::layer(config, index);
        let matrices = layer::matrices(&recipes);
        let floats = recipes.iter().filter(|recipe| matches!(recipe.kind, Kind::Floats { .. }));
        let mut weights = model.weights(floats, &exact).await?;
        let mut values = [(); 4].map(|()| Vec::new());
        for (recipe, values) in matrices.iter().zip(&mut values) {
            *values = model.matrix(recipe, 0..recipe.matrix_shape()[0]).await?;
            weights.set(layer::float_part(recipe, values)?)?;
        }
        let unrounded = Layer::new(config, index, weights.clone())?;
        let mut statistics = Statistics::new(&matrices);
        hidden = unrounded.forward(&fitted, &hidden, Some(&mut |pass| statistics.add(pass, width)));
        if !hidden.iter().all(|value| value.is_finite()) {
            return Err(ConvertError::Overflow);
        }

        let mut variants = Vec::new();
        let read_back = layer::round(&recipes, values, statistics, &mut storage)?;
        for (recipe, values) in matrices.iter().zip(read_back) {
            let mut weights = weights.clone();
            weights.set(layer::float_part(recipe, &values)?)?;
            let candidate = (Candidate::Matrix(recipe.name.clone()), values.len());
            variants.push((candidate, Layer::new(config, index, weights)?));
        }
        probes.advance(index, &unrounded, variants);
        report(work[..=index].iter().sum());
    }

    let damages = probes.damages(&model.readout().await?);
    sensitivity::widen(damages, budget(recipe::weights(config)), &mut storage);
    Ok(storage)
}

/// From this machine's speed at a product of the usual shape.
fn expected_time(operations: u64) -> Duration {
    const SIDE: usize = 512;
    /// Calibration's time over that of its products alone, measured on the 2B model.
    const OVERHEAD: f64 = 1.5;
    let (matrix, tasks) = (vec![0.5; SIDE * SIDE], 8 * parallel::threads());
    let started = Instant::now();
    parallel::for_each(0..tasks, |_| {
        let view = View::new(&matrix, [SIDE, SIDE], SIDE);
        product(&mut vec![0.0; SIDE * SIDE], SIDE, false, view, view.transposed());
    });
    started.elapsed().mul_f64(OVERHEAD * operations as f64 / (2 * SIDE.pow(3) * tasks) as f64)
}
