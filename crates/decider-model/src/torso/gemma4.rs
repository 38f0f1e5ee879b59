//! Gemma 4: sliding and full attention, with a norm at both ends of each branch. Some sizes add
//! layers that read the keys of others, an embedding for each layer, or a mixture of experts.

use burn::module::Module;
use burn::tensor::Tensor;
use decider_core::Dialect;
use decider_core::plan::{Mask, Pass};
use decider_kernels::{
    Activation, AttentionShape, BranchNorm, Experts, Layout, Matrix, Operand, Ops, Pointwise,
    RmsNorm, Rotary, Rows,
};

use super::decoder::{DecoderConfig, DecoderLayer, Mixer};
use super::family::Family;
use super::layer::{Entry, Layer, Stage, Stream};
use crate::config::{MAX_WIDTH, in_blocks, within};
use crate::weights::Weights;
use crate::{Error, LayerType, ModelConfig};

/// The sizes of a Gemma 4.
#[derive(Debug, Clone, PartialEq)]
pub struct Config {
    pub decoder: DecoderConfig,
    pub sliding: SlidingConfig,
    pub layer_types: Vec<LayerType>,
    pub mask: Mask,
    /// Whether the full layers project their values with the weights of their keys.
    pub attention_k_eq_v: bool,
    /// How many final layers store no keys, and read those of the last earlier layer of their type.
    pub num_kv_shared_layers: usize,
    /// Whether the layers that share keys have twice the `intermediate_size`.
    pub use_double_wide_mlp: bool,
    pub hidden_size_per_layer_input: Option<usize>,
    pub experts: Option<ExpertsConfig>,
}

/// How the sliding layers differ from the full ones.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SlidingConfig {
    pub num_key_value_heads: usize,
    pub head_dim: usize,
    pub rope_theta: f64,
    pub sliding_window: usize,
}

/// The mixture of experts beside each dense MLP.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ExpertsConfig {
    pub num_experts: usize,
    pub top_k_experts: usize,
    pub moe_intermediate_size: usize,
}

impl Config {
    pub(super) fn of(stored: &ModelConfig) -> Self {
        let own = stored.gemma4;
        Self {
            decoder: DecoderConfig {
                num_key_value_heads: own.num_global_key_value_heads,
                head_dim: own.global_head_dim,
                ..DecoderConfig::of(stored)
            },
            sliding: SlidingConfig {
                num_key_value_heads: stored.num_key_value_heads,
                head_dim: stored.head_dim,
                rope_theta: own.sliding_rope_theta,
                sliding_window: own.sliding_window,
            },
            layer_types: stored.layer_types.clone(),
            // A manifest has no key for the mask. The torsos of version 2 checkpoints were trained
            // to attend both ways, and the others are causal.
            mask: match stored.dialect {
                Dialect::Codes { .. } => Mask::PrefixBidirectional,
                _ => Mask::Causal,
            },
            attention_k_eq_v: own.attention_k_eq_v,
            num_kv_shared_layers: own.num_kv_shared_layers,
            use_double_wide_mlp: own.use_double_wide_mlp,
            hidden_size_per_layer_input: Some(own.hidden_size_per_layer_input)
                .filter(|&width| width > 0),
            experts: (own.num_experts > 0).then_some(ExpertsConfig {
                num_experts: own.num_experts,
                top_k_experts: own.top_k_experts,
                moe_intermediate_size: own.moe_intermediate_size,
            }),
        }
    }

    /// Whether layer `index` attends to the latest tokens only.
    pub fn is_sliding(&self, index: usize) -> bool {
        self.layer_types[index] == LayerType::SlidingAttention
    }
}

impl Family for Config {
    fn name(&self) -> &'static str {
        if self.has_experts() { "Gemma 4 with experts" } else { "Gemma 4" }
    }

    fn check(&self) -> Result<(), String> {
        let (storing, sharing) = self.layer_types.split_at(self.storing_layers());
        if !sharing.iter().all(|layer| storing.contains(layer)) {
            return Err(format!(
                "num_kv_shared_layers is {}, which leaves a layer with no keys to read",
                self.num_kv_shared_layers
            ));
        }
        within("sliding_window", self.sliding.sliding_window, 1 << 24)?;
        within("sliding_rope_theta", self.sliding.rope_theta as usize, usize::MAX)?;
        within("global_head_dim", self.decoder.head_dim, MAX_WIDTH)?;
        within("head_dim", self.sliding.head_dim, MAX_WIDTH)?;
        self.decoder.check(self)?;
        if let Some(width) = self.hidden_size_per_layer_input {
            in_blocks("hidden_size_per_layer_input", width)?;
            in_blocks("the width of the per-layer embedding", self.layers() * width)?;
        }
        if let Some(sizes) = self.experts {
            within("num_experts", sizes.num_experts, 256)?;
            within("top_k_experts", sizes.top_k_experts, sizes.num_experts.min(16))?;
            in_blocks("moe_intermediate_size", sizes.moe_intermediate_size)?;
            let widest = sizes.moe_intermediate_size.max(self.decoder.hidden_size);
            within("the width of a token's experts", sizes.top_k_experts * widest, MAX_WIDTH)?;
        }
        Ok(())
    }

    fn mask(&self) -> Mask {
        self.mask
    }

    fn layers(&self) -> usize {
        self.layer_types.len()
    }

    fn attention(&self, index: usize) -> AttentionShape {
        let mut shape = self.decoder.attention();
        if self.is_sliding(index) {
            (shape.kv_heads, shape.head_dim) =
                (self.sliding.num_key_value_heads, self.sliding.head_dim);
            shape.window = Some(self.sliding.sliding_window);
        }
        shape.scale = 1.0;
        shape.has_keys = index < self.storing_layers();
        shape.norms_values = true;
        shape
    }

    fn has_qk_norm(&self) -> bool {
        true
    }

    fn rotary(&self, index: usize) -> Rotary {
        if self.is_sliding(index) {
            return Rotary::new(self.sliding.head_dim, self.sliding.rope_theta);
        }
        let DecoderConfig { head_dim, rope_theta, rotary_dim, .. } = self.decoder;
        Rotary::new(head_dim, rope_theta).proportional(rotary_dim)
    }

    fn mlp_width(&self, index: usize) -> usize {
        let doubled = self.use_double_wide_mlp && index >= self.storing_layers();
        self.decoder.intermediate_size * if doubled { 2 } else { 1 }
    }

    fn layer(&self, index: usize, weights: &mut dyn Weights) -> Result<Box<dyn Layer>, Error> {
        Ok(Box::new(GemmaLayer::new(self, index, weights)?))
    }

    fn final_norm(&self, weights: &mut dyn Weights) -> Result<Option<RmsNorm>, Error> {
        self.decoder.norm("norm", weights).map(Some)
    }

    fn entry(&self, weights: &mut dyn Weights) -> Result<Option<Box<dyn Entry>>, Error> {
        let Some(width) = self.hidden_size_per_layer_input else { return Ok(None) };
        Ok(Some(Box::new(PerLayerInput::new(self, width, weights)?)))
    }

    fn storing_layers(&self) -> usize {
        self.layers().saturating_sub(self.num_kv_shared_layers)
    }

    fn pool_owner(&self, index: usize) -> usize {
        let earlier = &self.layer_types[..self.storing_layers().min(index + 1)];
        earlier.iter().rposition(|&layer| layer == self.layer_types[index]).unwrap_or(index)
    }

    fn per_layer_width(&self) -> Option<usize> {
        self.hidden_size_per_layer_input.map(|width| self.layers() * width)
    }

    fn has_experts(&self) -> bool {
        self.experts.is_some()
    }

    /// Gemma's activations are known to exceed the range of f16.
    fn fits_f16(&self) -> bool {
        false
    }

    /// Only version 2 checkpoints take images: version 1's reference does so for Qwen3.5 alone.
    fn can_have_tower(&self) -> bool {
        self.mask == Mask::PrefixBidirectional
    }

    fn why_text_only(&self) -> &'static str {
        if self.can_have_tower() {
            "this model's checkpoint takes no images, or it was converted without a vision \
             tower, so it reads text only"
        } else {
            "Gemma 4 models take images from version 2 on, and this one reads text only"
        }
    }
}

/// One Gemma 4 layer. The checkpoint's `layer_scalar` is held as the scale of its last branch.
#[derive(Module, Debug)]
struct GemmaLayer {
    decoder: DecoderLayer,
    post_attention_layernorm: BranchNorm,
    post_feedforward_layernorm: BranchNorm,
    mixture: Option<Mixture>,
    per_layer: Option<PerLayerBranch>,
}

/// Experts beside the dense MLP.
#[derive(Module, Debug)]
struct Mixture {
    /// The norm of the dense MLP's output.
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

impl GemmaLayer {
    fn new(config: &Config, index: usize, weights: &mut dyn Weights) -> Result<Self, Error> {
        let name = |suffix: &str| format!("layers.{index}.{suffix}");
        let sizes = DecoderConfig { intermediate_size: config.mlp_width(index), ..config.decoder };
        let mixer = Mixer::attention(config, &sizes, index, weights)?;
        let decoder =
            DecoderLayer::new(&sizes, index, mixer, "pre_feedforward_layernorm", weights)?;

        let (hidden, width) = (sizes.hidden_size, config.hidden_size_per_layer_input);
        let mut scale = weights.floats(&name("layer_scalar"), &[1])?[0];
        let mut branch = |module: &str| {
            let norm = sizes.norm(&name(module), weights)?;
            Ok::<_, Error>(BranchNorm { norm, scale: std::mem::replace(&mut scale, 1.0) })
        };
        // The norms are built from the last branch to the first, so that the last takes the scale.
        let last = width.map(|_| branch("post_per_layer_input_norm")).transpose()?;
        let post_feedforward_layernorm = branch("post_feedforward_layernorm")?;
        let post_attention_layernorm = branch("post_attention_layernorm")?;
        let per_layer = match last.zip(width) {
            Some((post_per_layer_input_norm, width)) => Some(PerLayerBranch {
                per_layer_input_gate: weights
                    .matrix(&name("per_layer_input_gate.weight"), [width, hidden])?,
                per_layer_projection: weights
                    .matrix(&name("per_layer_projection.weight"), [hidden, width])?,
                post_per_layer_input_norm,
                first_column: index * width,
            }),
            None => None,
        };
        let mixture = config.experts.map(|experts| Mixture::new(name, &sizes, experts, weights));
        let mixture = mixture.transpose()?;
        Ok(Self {
            decoder,
            post_attention_layernorm,
            post_feedforward_layernorm,
            mixture,
            per_layer,
        })
    }

    fn add_mlp(
        &self,
        ops: &dyn Ops,
        gated: Tensor<2>,
        hidden: Tensor<2>,
        next_norm: &RmsNorm,
    ) -> Stream {
        let (down_proj, end) = (&self.decoder.down_proj, &self.post_feedforward_layernorm);
        let Some(mixture) = &self.mixture else {
            return ops.add_projection(gated, down_proj, Some(end), hidden, next_norm).into();
        };
        let both = mixture.join(ops, ops.linear(gated, down_proj), &hidden);
        let hidden = add(ops, ops.rms_norm(both, &end.norm), hidden, end.scale);
        Stream { normed: ops.rms_norm(hidden.clone(), next_norm), hidden }
    }
}

impl Layer for GemmaLayer {
    fn input_norm(&self) -> Option<&RmsNorm> {
        self.decoder.input_norm()
    }

    fn matrices(&self, stage: Stage) -> Vec<&Matrix> {
        let mut matrices = self.decoder.matrices(stage);
        if stage == Stage::AddGated {
            if let Some(Mixture { router_proj, experts, .. }) = &self.mixture {
                matrices.extend([router_proj, &experts.gate_up_proj, &experts.down_proj]);
            }
            if let Some(branch) = &self.per_layer {
                matrices.extend([&branch.per_layer_input_gate, &branch.per_layer_projection]);
            }
        }
        matrices
    }

    fn project(&self, ops: &dyn Ops, normed: Tensor<2>) -> Tensor<2> {
        self.decoder.project(ops, normed)
    }

    fn mix(
        &self,
        ops: &dyn Ops,
        normed: Tensor<2>,
        projected: Tensor<2>,
        pool: Tensor<2>,
        layout: &Layout,
        rows: Rows,
    ) -> (Tensor<2>, Tensor<2>) {
        self.decoder.mix(ops, normed, projected, pool, layout, rows)
    }

    fn add_mixed(&self, ops: &dyn Ops, mixed: Tensor<2>, hidden: Tensor<2>) -> Stream {
        let DecoderLayer { mixer, mlp_norm, .. } = &self.decoder;
        let end = Some(&self.post_attention_layernorm);
        ops.add_projection(mixed, &mixer.out_proj, end, hidden, mlp_norm).into()
    }

    fn gate(&self, ops: &dyn Ops, normed: Tensor<2>) -> Tensor<2> {
        ops.glu(normed, &self.decoder.gate_up_proj, Activation::GeluTanh)
    }

    fn add_gated(
        &self,
        ops: &dyn Ops,
        gated: Tensor<2>,
        hidden: Tensor<2>,
        per_layer: Option<Tensor<2>>,
        next_norm: Option<&RmsNorm>,
    ) -> Stream {
        let next_norm = self.decoder.or_own(next_norm);
        let stream = self.add_mlp(ops, gated, hidden, next_norm);
        let Some((branch, input)) = self.per_layer.as_ref().zip(per_layer) else { return stream };
        let steps = Pointwise {
            activation: Activation::GeluTanh,
            operand: Operand::Times(input, branch.first_column),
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
        config: &DecoderConfig,
        sizes: ExpertsConfig,
        weights: &mut dyn Weights,
    ) -> Result<Self, Error> {
        let (hidden, count, inner) =
            (config.hidden_size, sizes.num_experts, sizes.moe_intermediate_size);
        let mut norm = |module: &str| config.norm(&name(module), weights);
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
struct PerLayerInput {
    /// The projection of the token's embedding, `[layers · width, hidden]`.
    per_layer_model_projection: Matrix,
    /// The norm of that projection, applied to each layer's `width` columns separately.
    per_layer_projection_norm: RmsNorm,
}

impl PerLayerInput {
    fn new(config: &Config, width: usize, weights: &mut dyn Weights) -> Result<Self, Error> {
        let hidden = config.decoder.hidden_size;
        // The larger epsilon does the same as dividing the norm's input by √hidden.
        let eps = config.decoder.eps() * hidden as f32;
        Ok(Self {
            per_layer_projection_norm: weights.rms_norm("per_layer_projection_norm", width, eps)?,
            per_layer_model_projection: weights
                .matrix("per_layer_model_projection.weight", [config.layers() * width, hidden])?,
        })
    }
}

impl Entry for PerLayerInput {
    /// The table's rows and the layers' inputs are both `[tokens, layers · width]`.
    fn forward(
        &self,
        ops: &dyn Ops,
        _: &Pass,
        embedded: Tensor<2>,
        per_layer: Option<Tensor<2>>,
    ) -> (Tensor<2>, Option<Tensor<2>>) {
        let Some(rows) = per_layer else { return (embedded, None) };
        let [tokens, all] = rows.dims();
        let [width] = self.per_layer_projection_norm.weight.val().dims();
        let projected = ops.linear(embedded.clone(), &self.per_layer_model_projection);
        let by_layer = projected.reshape([tokens * all / width, width]);
        let normed = ops.rms_norm(by_layer, &self.per_layer_projection_norm);
        (embedded, Some(add(ops, normed.reshape([tokens, all]), rows, 1.0)))
    }
}

fn add(ops: &dyn Ops, x: Tensor<2>, y: Tensor<2>, scale: f32) -> Tensor<2> {
    ops.pointwise(x, &Pointwise { operand: Operand::Plus(y), scale, ..Pointwise::default() })
}
