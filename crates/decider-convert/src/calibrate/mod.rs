//! GPTQ calibration of 4-bit weights. Sample requests go through the unrounded model a layer at a
//! time. Each matrix is rounded so as to preserve its outputs on them, and the matrices whose
//! rounding still changes the logits most get 8 bits.

mod layer;
mod moments;
mod rounding;
mod samples;
mod sensitivity;

use std::time::Duration;

use decider_kernels::Format;
use decider_kernels::dense::{View, product};
use decider_model::ModelConfig;
use decider_model::stepwise::{Layer, Prompts};
use decider_simd::parallel;
use web_time::Instant;

use layer::Statistics;
pub(crate) use samples::Samples;
pub use samples::{MAX_CALIBRATION_TOKENS, MIN_CALIBRATION_REQUESTS};
use sensitivity::{Candidate, LAYERS_PER_STREAM, Probes, Sized};

use crate::affine::Affine;
use crate::merged::Merged;
use crate::recipe::{self, Kind, Recipe};
use crate::storage::Storage;
use crate::{ConvertError, Progress, Repository, Stage};

/// Limits on the size that 8-bit tensors add. The limit per weight keeps a small model under 5.2
/// bits a weight, and the limit in bytes keeps the 2B model under 1.15 GB.
const EXTRA_BITS_PER_WEIGHT: f64 = 0.6;
const MAX_EXTRA_BYTES: usize = 48_000_000;
/// The first 1/32 and the first 1/8 of the embedding's rows are bands that may get 8 bits, because
/// tokenizers give common tokens the lowest ids.
const BANDS: [usize; 2] = [32, 8];
/// How many evenly spaced rows of the embedding its columns' statistics are taken from.
const AFFINE_SAMPLE: usize = 4096;

/// The bytes that 8-bit tensors may add to a model with this number of `weights`.
pub(crate) fn budget(weights: u64) -> usize {
    ((weights as f64 * EXTRA_BITS_PER_WEIGHT / 8.0) as usize).min(MAX_EXTRA_BYTES)
}

pub(crate) async fn calibrate(
    model: &Merged<'_, impl Repository>,
    samples: Samples,
    report: &mut impl FnMut(Progress),
) -> Result<Storage, ConvertError> {
    let config = &model.config;
    let (width, layers) = (config.hidden_size, 0..config.layer_types.len());
    let work: Vec<u64> = layers.clone().map(|index| work(&samples, config, index)).collect();
    let total = work.iter().sum();
    let stage = Stage::Calibration { expected: expected_time(total) };
    let mut report = |done| report(Progress { stage, done, total });
    report(0);

    let exact = Storage::nearest(Format::F32);
    let mut storage =
        Storage { table: Some(fit_affine(model).await?), ..Storage::nearest(Format::Q4) };
    let Samples { fitted, probes } = samples;
    let mut hidden = model.embed(fitted.tokens(), &exact, |_| Format::F32).await?;
    let mut carried = model.enter(&fitted, &mut hidden, &exact, &exact).await?;
    let mut probes = enter_probes(model, probes, &storage).await?;

    for index in layers {
        let recipes = recipe::layer(config, index);
        let matrices = layer::matrices(&recipes);
        let floats = recipes.iter().filter(|recipe| matches!(recipe.kind, Kind::Floats { .. }));
        let mut weights =
            model.weights(floats.chain(layer::small_matrices(&recipes)), &exact).await?;
        let mut values = [(); 4].map(|()| Vec::new());
        for (recipe, values) in matrices.iter().zip(&mut values) {
            *values = model.matrix(recipe, 0..recipe.matrix_shape()[0]).await?;
            weights.set(layer::float_part(recipe, values)?)?;
        }
        let unrounded = Layer::new(config, index, weights.clone())?;
        let mut statistics = Statistics::new(&recipes);
        hidden = unrounded.forward(
            &fitted,
            &hidden,
            &mut carried,
            Some(&mut |pass| statistics.add(pass, width)),
        );
        if !hidden.iter().all(|value| value.is_finite()) {
            return Err(ConvertError::Overflow);
        }

        let mut variants = Vec::new();
        let read_back = layer::round(&recipes, values, statistics, &mut storage)?;
        for (recipe, values) in matrices.iter().zip(read_back) {
            let mut weights = weights.clone();
            weights.set(layer::float_part(recipe, &values)?)?;
            variants.push((candidate(recipe), Layer::new(config, index, weights)?));
        }
        for recipe in layer::small_matrices(&recipes) {
            let mut weights = weights.clone();
            for piece in storage.pieces(recipe) {
                weights.set(model.make(piece, &storage).await?)?;
            }
            variants.push((candidate(recipe), Layer::new(config, index, weights)?));
        }
        probes.advance(index, &unrounded, variants);
        report(work[..=index].iter().sum());
    }

    let mut damages = probes.damages(&model.readout().await?);
    // The sensitivity probes follow an error along the residual stream only. Keys and values that
    // later layers share spread their error further, so the matrices that make them get 8 bits
    // first.
    let torso = config.torso();
    for reader in torso.storing_layers()..torso.layers() {
        let owner = candidate(layer::matrices(&recipe::layer(config, torso.pool_owner(reader)))[0]);
        let found = damages.iter_mut().filter(|(one, _)| *one == owner);
        found.for_each(|(_, damage)| *damage = f32::INFINITY);
    }
    sensitivity::widen(damages, budget(recipe::weights(config)), &mut storage);
    Ok(storage)
}

fn candidate(matrix: &Recipe) -> Sized {
    (Candidate::Matrix(matrix.name.clone()), matrix.values() as usize)
}

/// The sensitivity probes as they enter the first layer. They have one disturbed stream for each
/// band of the embedding, and one for Gemma's entry projection, since those may get 8 bits too.
async fn enter_probes(
    model: &Merged<'_, impl Repository>,
    prompts: Prompts,
    rounded: &Storage,
) -> Result<Probes, ConvertError> {
    let (config, exact) = (&model.config, Storage::nearest(Format::F32));
    let embedded = model.embed(prompts.tokens(), &exact, |_| Format::F32).await?;
    let mut hidden = embedded.clone();
    let carried = model.enter(&prompts, &mut hidden, &exact, &exact).await?;
    let (mut probes, mut start) = (Probes::new(prompts, hidden, carried, config.hidden_size), 0);
    for end in BANDS.map(|fraction| config.vocab_size.div_ceil(fraction)) {
        let format_of =
            |token| if (start..end).contains(&token) { Format::Q4 } else { Format::F32 };
        let mut hidden = model.embed(probes.prompts.tokens(), rounded, format_of).await?;
        let carried = model.enter(&probes.prompts, &mut hidden, &exact, &exact).await?;
        let band = (Candidate::Rows(end), (end - start) * config.hidden_size);
        probes.disturb_entry(band, hidden, carried);
        start = end;
    }
    // Only Gemma has a matrix before the first layer: the projection that makes the per-layer
    // inputs.
    if let Some(matrix) = layer::all_matrices(&recipe::entry(config)).next() {
        let mut hidden = embedded;
        let carried = model.enter(&probes.prompts, &mut hidden, rounded, &exact).await?;
        probes.disturb_entry(candidate(matrix), hidden, carried);
    }
    Ok(probes)
}

async fn fit_affine(model: &Merged<'_, impl Repository>) -> Result<Affine, ConvertError> {
    let table = recipe::embedding(&model.config);
    let [rows, width] = table.matrix_shape();
    let mut sample = Vec::new();
    for row in (0..rows).step_by(rows.div_ceil(AFFINE_SAMPLE)) {
        sample.extend(model.matrix(&table, row..row + 1).await?);
    }
    Ok(Affine::of(&sample, width))
}

/// Floating-point operations in calibrating layer `index`.
fn work(samples: &Samples, config: &ModelConfig, index: usize) -> u64 {
    let [fitted, probes] =
        [&samples.fitted, &samples.probes].map(|set| set.tokens().count() as u64);
    let streams = (1 + BANDS.len() + index.div_ceil(LAYERS_PER_STREAM) + 4) as u64;
    let work = |[rows, columns]: [u64; 2]| {
        let forward = 2 * rows * columns * (fitted + streams * probes);
        forward + columns * columns * (fitted + columns / 3 + rows)
    };
    let recipes = recipe::layer(config, index);
    layer::matrices(&recipes).iter().map(|one| work(one.matrix_shape().map(|n| n as u64))).sum()
}

/// Estimates the time of `operations` from this machine's speed at a typical matrix product.
fn expected_time(operations: u64) -> Duration {
    const SIDE: usize = 512;
    /// The time of a GPTQ calibration divided by that of its matrix products, measured on the 2B
    /// model.
    const OVERHEAD: f64 = 1.3;
    let (matrix, tasks) = (vec![0.5; SIDE * SIDE], 8 * parallel::threads());
    let started = Instant::now();
    parallel::for_each(0..tasks, |_| {
        let view = View::new(&matrix, [SIDE, SIDE], SIDE);
        product(&mut vec![0.0; SIDE * SIDE], SIDE, false, view, view.transposed());
    });
    started.elapsed().mul_f64(OVERHEAD * operations as f64 / (2 * SIDE.pow(3) * tasks) as f64)
}
