//! Small computations with known answers, run before a device is trusted with a model.
//!
//! A driver that miscompiles a shader reports no error. These checks use every shader that the
//! model will, so they also leave none to be compiled during a request.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use burn::tensor::{Bytes, DType, Tensor, TensorData};
use decider_core::{Dialect, PromptGroup, QuestionTokens};
use decider_kernels::{Accelerator, DeviceKind, Format, Matrix, MatrixPart, Ops};

use crate::model::{Noise, Synthetic, Tower};
use crate::{Error, LayerType, Model, ModelConfig, Runner, RunnerOptions, VisionConfig};

/// Token counts that need each height of the GPU's matrix tile.
const TILE_HEIGHTS: [usize; 4] = [13, 30, 47, 64];
/// Largest error as a share of the results' root mean square. Tiles in f16 that flush their
/// subnormals stay under 0.01; a wrong lane or a dropped block gives about 1.
const PACKED_BUDGET: f32 = 0.04;
const FLOAT_BUDGET: f32 = 0.002;

/// Checks `accelerator` for a model of `config` whose matrices are stored in `formats`.
pub(crate) async fn run(
    accelerator: &Accelerator,
    config: &ModelConfig,
    formats: &BTreeSet<Format>,
) -> Result<(), Error> {
    check_ops(accelerator, accelerator.clone().batched(), config, formats).await
}

/// The same for a vision tower, on the operations that it will use.
pub(crate) async fn run_tower(
    ops: &Accelerator,
    config: &VisionConfig,
    formats: &BTreeSet<Format>,
) -> Result<(), Error> {
    check_products(ops, ops, formats).await?;
    if ops.info().kind != DeviceKind::Gpu {
        return Ok(());
    }
    let mut small = *config;
    (small.hidden_size, small.num_heads) = (config.attention().head_dim, 1);
    (small.depth, small.intermediate_size, small.num_position_embeddings) = (1, 32, 4);
    let grid = [1, 2].map(|tokens| tokens * small.spatial_merge_size);
    let encode = async |ops: &Accelerator| -> Result<Vec<f32>, Error> {
        let mut weights = Synthetic::new(Format::F32, ops.device());
        let tower = ops.complete(|| Tower::new(&small, 32, &mut weights)).await??;
        let patches = Noise(1).floats(grid[0] * grid[1] * small.patch_width(), 0.0, 1.0);
        Ok(ops.compute(|| Some(tower.forward(ops, patches, grid))).await?)
    };
    compare(&encode(ops).await?, &encode(&Accelerator::cpu()).await?, Format::F32)
        .map_err(failure(ops, "a miniature of the vision tower"))
}

async fn check_ops(
    accelerator: &Accelerator,
    ops: impl Ops + Clone + Send + Sync + 'static,
    config: &ModelConfig,
    formats: &BTreeSet<Format>,
) -> Result<(), Error> {
    check_products(accelerator, &ops, formats).await?;
    if accelerator.info().kind != DeviceKind::Gpu {
        return Ok(());
    }
    let (config, cpu) = (miniature(config), Accelerator::cpu());
    // Only the experts have shaders for a format that the products above did not use.
    let is_needed = |&&format: &&Format| format == Format::F32 || config.gemma4.num_experts > 0;
    for &format in formats.iter().filter(is_needed) {
        let found = logits(accelerator, ops.clone(), &config, format).await?;
        compare(&found, &logits(&cpu, cpu.clone(), &config, format).await?, format)
            .map_err(failure(accelerator, "a miniature of the model"))?;
    }
    Ok(())
}

async fn check_products(
    accelerator: &Accelerator,
    ops: &(impl Ops + Sync),
    formats: &BTreeSet<Format>,
) -> Result<(), Error> {
    for &format in formats {
        for tokens in TILE_HEIGHTS {
            let (found, expected) = product(accelerator, ops, format, tokens).await?;
            compare(&found, &expected, format)
                .map_err(failure(accelerator, &format!("a {format} matrix product")))?;
        }
    }
    Ok(())
}

fn failure(accelerator: &Accelerator, what: &str) -> impl FnOnce(String) -> Error {
    let device = accelerator.info().name.clone();
    move |reason| Error::SelfCheck { device, reason: format!("{what} {reason}") }
}

/// A product on the device, and the same by the definition.
async fn product(
    accelerator: &Accelerator,
    ops: &(impl Ops + Sync),
    format: Format,
    tokens: usize,
) -> Result<(Vec<f32>, Vec<f32>), Error> {
    const SHAPE: [usize; 2] = [70, 96];
    let [rows, columns] = SHAPE;
    let mut noise = Noise(tokens as u64);
    // Weights so small that q8 scales are subnormal.
    let (x, packed) =
        (noise.floats(tokens * columns, 0.0, 1.0), noise.packed(format, rows * columns, 0.005));
    let mut weights = vec![0.0; rows * columns];
    format.decode_all(&packed, &mut weights);
    let dot = |x: &[f32], row: &[f32]| x.iter().zip(row).map(|(x, weight)| x * weight).sum::<f32>();
    let expected = x
        .chunks(columns)
        .flat_map(|x| weights.chunks(columns).map(move |row| dot(x, row)))
        .collect();

    let device = accelerator.device();
    let found = accelerator.compute(|| {
        let matrix = Matrix::new(vec![MatrixPart::new(
            Bytes::from_bytes_vec(packed),
            format,
            SHAPE,
            device,
        )]);
        Some(ops.linear(
            Tensor::from_data(TensorData::new(x, [tokens, columns]), (device, DType::F32)),
            &matrix,
        ))
    });
    Ok((found.await?, expected))
}

/// One layer of each kind, with the model's head sizes, since those are compiled into the shaders.
fn miniature(config: &ModelConfig) -> ModelConfig {
    use LayerType::{FullAttention, LinearAttention, SlidingAttention};
    let mut small = ModelConfig { dialect: Dialect::Pointer, vision: None, ..config.clone() };
    small.layer_types = [LinearAttention, SlidingAttention, FullAttention].to_vec();
    small.layer_types.retain(|layer| config.layer_types.contains(layer));
    (small.vocab_size, small.hidden_size, small.intermediate_size, small.pointer_dim) =
        (32, 32, 32, 16);
    (small.num_attention_heads, small.num_key_value_heads) = (2, 1);
    small.linear_attention.linear_num_key_heads = 1;
    small.linear_attention.linear_num_value_heads = 1;
    let gemma = &mut small.gemma4;
    for (size, most) in [
        (&mut gemma.num_global_key_value_heads, 1),
        (&mut gemma.sliding_window, 8),
        (&mut gemma.num_kv_shared_layers, 1),
        (&mut gemma.hidden_size_per_layer_input, 32),
        (&mut gemma.num_experts, 3),
        (&mut gemma.top_k_experts, 2),
        (&mut gemma.moe_intermediate_size, 32),
    ] {
        *size = most.min(*size);
    }
    small.layer_types.extend_from_within(..gemma.num_kv_shared_layers);
    small
}

/// Three questions on a state that takes two passes, so that forks and both pools are used.
async fn logits(
    accelerator: &Accelerator,
    ops: impl Ops + Send + Sync + 'static,
    config: &ModelConfig,
    format: Format,
) -> Result<Vec<f32>, Error> {
    let model =
        accelerator.complete(|| Model::synthetic(config, format, accelerator.device())).await??;
    let pass_tokens = NonZeroUsize::MIN.saturating_add(15);
    let mut runner = Runner::new(
        model,
        accelerator.clone(),
        RunnerOptions { pass_tokens, ..RunnerOptions::default() },
    );
    runner.set_ops(ops);
    let question = |ids: &[u32]| QuestionTokens { ids: ids.to_vec(), options: vec![0, 1, 2] };
    let group = PromptGroup::new(
        (0..19).collect(),
        vec![question(&[20, 21, 22, 23]), question(&[20, 24, 25, 26]), question(&[27, 28, 29, 30])],
    );
    Ok(runner.start([&group]).finish().await?.concat())
}

fn compare(found: &[f32], expected: &[f32], format: Format) -> Result<(), String> {
    let budget = if format == Format::F32 { FLOAT_BUDGET } else { PACKED_BUDGET };
    let size =
        (expected.iter().map(|value| value * value).sum::<f32>() / expected.len() as f32).sqrt();
    // Written so that NaN fails.
    let agrees = |(found, expected): &(&f32, &f32)| (*found - *expected).abs() <= budget * size;
    match found.iter().zip(expected).find(|pair| !agrees(pair)) {
        Some((found, expected)) => Err(format!("gave {found} where {expected} was expected")),
        None if found.len() != expected.len() => {
            Err(format!("gave {} values, not {}", found.len(), expected.len()))
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests;
