//! Small computations with known answers, run before a device is trusted with a model.
//!
//! A driver that miscompiles a shader reports no error. These checks use every shader that the
//! model will, so they also leave none to be compiled during a request.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use burn::tensor::{Bytes, DType, Tensor, TensorData};
use decider_core::{PromptGroup, QuestionTokens};
use decider_kernels::{Accelerator, DeviceKind, Format, Matrix, MatrixPart, Ops};

use crate::model::Noise;
use crate::{Error, LayerType, Model, ModelConfig, Runner, RunnerOptions};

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

async fn check_ops(
    accelerator: &Accelerator,
    ops: impl Ops + Send + Sync + 'static,
    config: &ModelConfig,
    formats: &BTreeSet<Format>,
) -> Result<(), Error> {
    let failure = |what: String| {
        let device = accelerator.info().name.clone();
        move |reason| Error::SelfCheck { device, reason: format!("{what} {reason}") }
    };
    for &format in formats {
        for tokens in TILE_HEIGHTS {
            let (found, expected) = product(accelerator, &ops, format, tokens).await?;
            let budget = if format == Format::F32 { FLOAT_BUDGET } else { PACKED_BUDGET };
            compare(&found, &expected, budget)
                .map_err(failure(format!("a {format} matrix product")))?;
        }
    }
    if accelerator.info().kind == DeviceKind::Gpu {
        let (config, cpu) = (miniature(config), Accelerator::cpu());
        let found = logits(accelerator, ops, &config).await?;
        let expected = logits(&cpu, cpu.clone(), &config).await?;
        compare(&found, &expected, FLOAT_BUDGET)
            .map_err(failure("a miniature of the model".to_owned()))?;
    }
    Ok(())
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
    let mut small = config.clone();
    small.layer_types = [LayerType::LinearAttention, LayerType::FullAttention].to_vec();
    small.layer_types.retain(|layer| config.layer_types.contains(layer));
    (small.vocab_size, small.hidden_size, small.intermediate_size, small.pointer_dim) =
        (32, 32, 32, 16);
    (small.num_attention_heads, small.num_key_value_heads) = (2, 1);
    small.linear_attention.linear_num_key_heads = 1;
    small.linear_attention.linear_num_value_heads = 1;
    small
}

/// Three questions on a state that takes two passes, so that forks and both pools are used.
async fn logits(
    accelerator: &Accelerator,
    ops: impl Ops + Send + Sync + 'static,
    config: &ModelConfig,
) -> Result<Vec<f32>, Error> {
    let model = accelerator
        .complete(|| Model::synthetic(config, Format::F32, accelerator.device()))
        .await??;
    let pass_tokens = NonZeroUsize::MIN.saturating_add(15);
    let mut runner = Runner::new(
        model,
        accelerator.clone(),
        RunnerOptions { pass_tokens, ..RunnerOptions::default() },
    );
    runner.set_ops(ops);
    let question = |ids: &[u32]| QuestionTokens { ids: ids.to_vec(), options: vec![0, 1, 2] };
    let group = PromptGroup {
        state: (0..19).collect(),
        questions: vec![
            question(&[20, 21, 22, 23]),
            question(&[20, 24, 25, 26]),
            question(&[27, 28, 29, 30]),
        ],
    };
    Ok(runner.start([&group]).finish().await?.concat())
}

fn compare(found: &[f32], expected: &[f32], budget: f32) -> Result<(), String> {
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
