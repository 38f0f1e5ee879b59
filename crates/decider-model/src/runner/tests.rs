//! A model whose activations are too large for f16 tiles.

use burn::tensor::Device;
use decider_core::QuestionTokens;
use decider_kernels::{DeviceChoice, Format, Matrix};
use futures_lite::future::block_on;

use super::*;
use crate::kernel_check::compare;
use crate::model::{Synthetic, Weights};
use crate::{LayerType, ModelConfig};

/// Seeded weights, of which the norm in front of the first MLP is 100,000 times too large.
struct Loud(Synthetic);

impl Weights for Loud {
    fn device(&self) -> &Device {
        self.0.device()
    }

    fn matrix(&mut self, name: &str, shape: [usize; 2]) -> Result<Matrix, Error> {
        self.0.matrix(name, shape)
    }

    fn floats(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        let gain = if name.ends_with(".0.post_attention_layernorm.weight") { 1e5 } else { 1.0 };
        Ok(self.0.floats(name, shape)?.iter().map(|value| gain * value).collect())
    }
}

fn runner(accelerator: Accelerator) -> Runner {
    use LayerType::{FullAttention, LinearAttention};
    let mut config = ModelConfig::qwen3_5_2b();
    // A recurrent layer and an attention layer follow the overflow, so both kinds of pool see it.
    config.layer_types = vec![LinearAttention, LinearAttention, FullAttention];
    (config.vocab_size, config.hidden_size, config.intermediate_size) = (64, 32, 32);
    (config.num_attention_heads, config.num_key_value_heads, config.pointer_dim) = (1, 1, 16);
    config.linear_attention.linear_num_key_heads = 1;
    config.linear_attention.linear_num_value_heads = 1;
    let mut weights = Loud(Synthetic::new(Format::Q4, accelerator.device()));
    let embedding = weights.0.embedding(64, 32);
    let model = Model::new(&config, embedding, None, &mut weights).unwrap();
    let pass_tokens = NonZeroUsize::new(32).unwrap();
    Runner::new(model, accelerator, RunnerOptions { pass_tokens, ..RunnerOptions::default() })
}

#[test]
fn a_pass_that_overflows_is_repeated_with_f32_tiles() {
    let gpu = block_on(Accelerator::open(DeviceChoice::Gpu)).unwrap();
    let gpu = gpu.with_variant("rolled-f16".parse().unwrap()).unwrap();
    let (mut gpu, mut cpu) = (runner(gpu), runner(Accelerator::cpu()));
    // The first request computes the state in passes that read no row. By the third request, the
    // state comes from the cache.
    let mut passes = Vec::new();
    for first in [1, 11, 21] {
        let question = QuestionTokens { ids: (first..first + 4).collect(), options: vec![0, 1, 2] };
        let group = PromptGroup::new((0..70).map(|at| at % 64).collect(), vec![question]);
        let [(found, on_gpu), (expected, on_cpu)] = [&mut gpu, &mut cpu].map(|runner| {
            let before = runner.counters();
            let logits = block_on(runner.start([&group]).finish()).unwrap().concat();
            (logits, runner.counters().since(before).passes)
        });
        assert_eq!(compare(&found, &expected, Format::Q4), Ok(()));
        assert_eq!(on_gpu, on_cpu + 1, "only the first pass is computed twice");
        passes.push(on_cpu);
    }
    assert_eq!((passes[0], passes[2]), (3, 1));
}
