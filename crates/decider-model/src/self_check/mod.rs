//! Small computations with known answers, run before a device is trusted with a model.
//!
//! A driver that miscompiles a shader reports no error. These checks use every shader that the
//! model will, so they also leave none to be compiled during a request.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use decider_core::{Dialect, PromptGroup, QuestionTokens};
use decider_kernels::{Accelerator, DeviceKind, Format, Ops};

use crate::kernel_check::{check_products, compare, failure};
use crate::{Error, LayerType, Model, ModelConfig, Runner, RunnerOptions};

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
    let has_experts = config.torso().has_experts();
    let is_needed = |&&format: &&Format| format == Format::F32 || has_experts;
    for &format in formats.iter().filter(is_needed) {
        let found = logits(accelerator, ops.clone(), &config, format).await?;
        compare(&found, &logits(&cpu, cpu.clone(), &config, format).await?, format)
            .map_err(failure(accelerator, "a miniature of the model"))?;
    }
    Ok(())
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

#[cfg(test)]
mod tests;
