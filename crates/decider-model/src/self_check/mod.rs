//! Small computations with known answers, run before a device is trusted with a model.
//!
//! A driver that miscompiles a shader reports no error. These checks use every shader that the
//! model will, so they also leave none to be compiled during a request.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use decider_core::{Dialect, PromptGroup, QuestionTokens};
use decider_kernels::{Accelerator, DeviceKind, Format, Ops, Variant};

use crate::kernel_check::{check_product, check_products, compare, failure};
use crate::{Error, LayerType, Model, ModelConfig, Runner, RunnerOptions};

/// Checks `accelerator` for a model of `config` whose matrices are stored in `formats`.
pub(crate) async fn run(
    accelerator: &Accelerator,
    config: &ModelConfig,
    formats: &BTreeSet<Format>,
) -> Result<(), Error> {
    if accelerator.info().variant.is_some_and(Variant::has_half_tiles) {
        // A pass that overflows is repeated on these shaders.
        check_product(&accelerator.clone().without_f16(), formats).await?;
    }
    check_ops(accelerator, accelerator.clone().batched(), config, formats).await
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
    // The miniature runs in a quantized format only for the experts' shaders. The products above
    // have already run every other shader that depends on the format.
    let has_experts = config.torso().has_experts();
    let is_needed = |&&format: &&Format| format == Format::F32 || has_experts;
    let mut trials: Vec<_> = formats
        .iter()
        .filter(is_needed)
        .map(|&format| ("a miniature of the model", config.clone(), format, Prompt::FORKED))
        .collect();
    // A lone layer attends only from the rows that are read, so a long state costs little.
    if config.layer_types.contains(&LayerType::FullAttention) {
        trials.push((
            "attention over a long state",
            lone_attention(&config),
            Format::F32,
            Prompt::LONG,
        ));
    }
    for (what, config, format, prompt) in trials {
        let found = logits(accelerator, ops.clone(), &config, format, prompt).await?;
        compare(&found, &logits(&cpu, cpu.clone(), &config, format, prompt).await?, format)
            .map_err(failure(accelerator, what))?;
    }
    Ok(())
}

/// The sizes of a state that three questions are asked about.
#[derive(Clone, Copy)]
struct Prompt {
    state_tokens: u32,
    pass_tokens: NonZeroUsize,
}

impl Prompt {
    /// The state takes two passes, so that forks and both pools are used.
    const FORKED: Self = Self { state_tokens: 19, pass_tokens: NonZeroUsize::new(16).unwrap() };
    /// The GPU's attention takes 64 keys at a time, so this state makes its loop run twice.
    const LONG: Self = Self { state_tokens: 112, pass_tokens: NonZeroUsize::new(128).unwrap() };
}

/// The `miniature` with one layer, of full attention. That attends only from the rows that are
/// read, so a long state costs little.
fn lone_attention(miniature: &ModelConfig) -> ModelConfig {
    let mut lone = ModelConfig { layer_types: vec![LayerType::FullAttention], ..miniature.clone() };
    lone.gemma4.num_kv_shared_layers = 0;
    lone
}

/// One layer of each kind, with the model's head sizes, since those are compiled into the shaders.
/// Each has several heads, some of which share their keys.
fn miniature(config: &ModelConfig) -> ModelConfig {
    use LayerType::{FullAttention, LinearAttention, SlidingAttention};
    let mut small = ModelConfig { vision: None, ..config.clone() };
    if matches!(config.dialect, Dialect::Codes { .. }) {
        small.dialect = Dialect::Pointer;
    }
    small.layer_types = [LinearAttention, SlidingAttention, FullAttention].to_vec();
    small.layer_types.retain(|layer| config.layer_types.contains(layer));
    (small.vocab_size, small.hidden_size, small.intermediate_size, small.pointer_dim) =
        (32, 32, 32, 16);
    (small.num_attention_heads, small.num_key_value_heads) = (4, 2);
    small.linear_attention.linear_num_key_heads = 1;
    small.linear_attention.linear_num_value_heads = 2;
    let gemma = &mut small.gemma4;
    for (size, most) in [
        (&mut gemma.num_global_key_value_heads, 2),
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

/// The logits of a model of `config` with seeded weights.
async fn logits(
    accelerator: &Accelerator,
    ops: impl Ops + Send + Sync + 'static,
    config: &ModelConfig,
    format: Format,
    Prompt { state_tokens, pass_tokens }: Prompt,
) -> Result<Vec<f32>, Error> {
    let model =
        accelerator.complete(|| Model::synthetic(config, format, accelerator.device())).await??;
    let mut runner = Runner::new(
        model,
        accelerator.clone(),
        RunnerOptions { pass_tokens, ..RunnerOptions::default() },
    );
    runner.set_ops(ops);
    let question = |ids: &[u32]| QuestionTokens { ids: ids.to_vec(), options: vec![0, 1, 2] };
    let group = PromptGroup::new(
        (0..state_tokens).map(|position| position % 31).collect(),
        vec![question(&[20, 21, 22, 23]), question(&[20, 24, 25, 26]), question(&[27, 28, 29, 30])],
    );
    Ok(runner.start([&group]).finish().await?.concat())
}

#[cfg(test)]
mod tests;
