//! What Gemma 4 adds to a layer: a norm after each branch, experts, and an embedding of its own.

use burn::module::Module;
use burn::tensor::Tensor;
use decider_kernels::{Activation, BranchNorm, Experts, Matrix, Operand, Ops, Pointwise, RmsNorm};

use super::Weights;
use super::layer::Stream;
use crate::{Error, ModelConfig};

/// The layer's `layer_scalar` is the scale of its last branch.
#[derive(Module, Debug)]
pub(super) struct GemmaParts {
    pub post_attention_layernorm: BranchNorm,
    post_feedforward_layernorm: BranchNorm,
    mixture: Option<Mixture>,
    per_layer: Option<PerLayerBranch>,
}

/// Experts beside the dense MLP.
#[derive(Module, Debug)]
struct Mixture {
    /// Of the dense MLP's output.
    post_feedforward_layernorm_1: RmsNorm,
    router_norm: RmsNorm,
    router_proj: Matrix,
    pre_feedforward_layernorm_2: RmsNorm,
    experts: Experts,
    post_feedforward_layernorm_2: RmsNorm,
}

#[derive(Module, Debug)]
struct PerLayerBranch {
    per_layer_input_gate: Matrix,
    per_layer_projection: Matrix,
    post_per_layer_input_norm: BranchNorm,
    /// Where this layer's share of a [`PerLayerInput`] begins.
    first_column: usize,
}

impl GemmaParts {
    pub fn new(
        index: usize,
        config: &ModelConfig,
        weights: &mut impl Weights,
    ) -> Result<Self, Error> {
        let name = |suffix: &str| format!("layers.{index}.{suffix}");
        let (hidden, width) = (config.hidden_size, config.gemma4.hidden_size_per_layer_input);
        let mut scale = weights.floats(&name("layer_scalar"), &[1])?[0];
        let mut branch = |module: &str| {
            let norm = weights.rms_norm(&name(module), hidden, config)?;
            Ok::<_, Error>(BranchNorm { norm, scale: std::mem::replace(&mut scale, 1.0) })
        };
        // From the last branch to the first.
        let last = (width > 0).then(|| branch("post_per_layer_input_norm")).transpose()?;
        let post_feedforward_layernorm = branch("post_feedforward_layernorm")?;
        let post_attention_layernorm = branch("post_attention_layernorm")?;
        let per_layer = match last {
            Some(post_per_layer_input_norm) => Some(PerLayerBranch {
                per_layer_input_gate: weights
                    .matrix(&name("per_layer_input_gate.weight"), [width, hidden])?,
                per_layer_projection: weights
                    .matrix(&name("per_layer_projection.weight"), [hidden, width])?,
                post_per_layer_input_norm,
                first_column: index * width,
            }),
            None => None,
        };
        let has_experts = config.gemma4.num_experts > 0;
        let mixture = has_experts.then(|| Mixture::new(name, config, weights)).transpose()?;
        Ok(Self { post_attention_layernorm, post_feedforward_layernorm, mixture, per_layer })
    }

    pub fn add_mlp(
        &self,
        ops: &dyn Ops,
        gated: Tensor<2>,
        down_proj: &Matrix,
        hidden: Tensor<2>,
        next_norm: &RmsNorm,
    ) -> Stream {
        let end = &self.post_feedforward_layernorm;
        let Some(mixture) = &self.mixture else {
            return ops.add_projection(gated, down_proj, Some(end), hidden, next_norm).into();
        };
        let both = mixture.join(ops, ops.linear(gated, down_proj), &hidden);
        let hidden = add(ops, ops.rms_norm(both, &end.norm), hidden, end.scale);
        Stream { normed: ops.rms_norm(hidden.clone(), next_norm), hidden }
    }

    /// `input` is `[tokens, layers · width]`, and is there if the model has such embeddings.
    pub fn add_per_layer(
        &self,
        ops: &dyn Ops,
        stream: Stream,
        input: Option<&Tensor<2>>,
        next_norm: &RmsNorm,
    ) -> Stream {
        let Some((branch, input)) = self.per_layer.as_ref().zip(input) else { return stream };
        let steps = Pointwise {
            activation: Activation::GeluTanh,
            operand: Operand::Times(input.clone(), branch.first_column),
            ..Pointwise::default()
        };
        let gate = ops.linear(stream.hidden.clone(), &branch.per_layer_input_gate);
        let (gated, end) = (ops.pointwise(gate, &steps), Some(&branch.post_per_layer_input_norm));
        ops.add_projection(gated, &branch.per_layer_projection, end, stream.hidden, next_norm)
            .into()
    }
}

impl Mixture {
    fn new(
        name: impl Fn(&str) -> String,
        config: &ModelConfig,
        weights: &mut impl Weights,
    ) -> Result<Self, Error> {
        let (hidden, sizes) = (config.hidden_size, config.gemma4);
        let (count, inner) = (sizes.num_experts, sizes.moe_intermediate_size);
        let mut norm = |module: &str| weights.rms_norm(&name(module), hidden, config);
        Ok(Self {
            post_feedforward_layernorm_1: norm("post_feedforward_layernorm_1")?,
            router_norm: norm("router.norm")?,
            pre_feedforward_layernorm_2: norm("pre_feedforward_layernorm_2")?,
            post_feedforward_layernorm_2: norm("post_feedforward_layernorm_2")?,
            router_proj: weights.matrix(&name("router.proj.weight"), [count, hidden])?,
            experts: Experts {
                gate_up_proj: weights
                    .matrix(&name("experts.gate_up_proj"), [count * 2 * inner, hidden])?,
                down_proj: weights.matrix(&name("experts.down_proj"), [count * hidden, inner])?,
                per_expert_scale: weights.parameter(&name("router.per_expert_scale"), [count])?,
                top_k: sizes.top_k_experts,
            },
        })
    }

    /// The `dense` MLP's output plus the experts', each normed.
    fn join(&self, ops: &dyn Ops, dense: Tensor<2>, hidden: &Tensor<2>) -> Tensor<2> {
        let normed = |norm| ops.rms_norm(hidden.clone(), norm);
        let logits = ops.linear(normed(&self.router_norm), &self.router_proj);
        let routed = ops.experts(normed(&self.pre_feedforward_layernorm_2), logits, &self.experts);
        let dense = ops.rms_norm(dense, &self.post_feedforward_layernorm_1);
        add(ops, ops.rms_norm(routed, &self.post_feedforward_layernorm_2), dense, 1.0)
    }
}

/// Makes every layer's own input from the token's embedding and its row of a second table.
#[derive(Module, Debug)]
pub(super) struct PerLayerInput {
    /// `[layers · width, hidden]`.
    per_layer_model_projection: Matrix,
    /// Over one layer's `width`.
    per_layer_projection_norm: RmsNorm,
}

impl PerLayerInput {
    /// `None` for a model without such a table.
    pub fn new(config: &ModelConfig, weights: &mut impl Weights) -> Result<Option<Self>, Error> {
        let width = config.gemma4.hidden_size_per_layer_input;
        if width == 0 {
            return Ok(None);
        }
        let shape = [config.per_layer_width(), config.hidden_size];
        let mut norm = weights.rms_norm("per_layer_projection_norm", width, config)?;
        // The same as dividing its input by √hidden.
        norm.eps *= config.hidden_size as f32;
        Ok(Some(Self {
            per_layer_model_projection: weights
                .matrix("per_layer_model_projection.weight", shape)?,
            per_layer_projection_norm: norm,
        }))
    }

    /// `[tokens, hidden]` and `[tokens, layers · width]` to `[tokens, layers · width]`.
    pub fn forward(&self, ops: &dyn Ops, embedded: Tensor<2>, rows: Tensor<2>) -> Tensor<2> {
        let [tokens, all] = rows.dims();
        let [width] = self.per_layer_projection_norm.weight.val().dims();
        let projected = ops.linear(embedded, &self.per_layer_model_projection);
        let by_layer = projected.reshape([tokens * all / width, width]);
        let normed = ops.rms_norm(by_layer, &self.per_layer_projection_norm);
        add(ops, normed.reshape([tokens, all]), rows, 1.0)
    }
}

fn add(ops: &dyn Ops, x: Tensor<2>, y: Tensor<2>, scale: f32) -> Tensor<2> {
    ops.pointwise(x, &Pointwise { operand: Operand::Plus(y), scale, ..Pointwise::default() })
}
