//! Gemma 4's vision tower: an encoder over patches, whose outputs are averaged in squares.
//!
//! The towers of 26B-A4B and 31B have heads of 72 columns and an MLP of 4,304, and the kernels work
//! on blocks of 32. So a folder pads both with zeros.

use burn::tensor::{Device, Tensor};
use decider_core::Bitmap;
use decider_core::plan::Pass;
use decider_kernels::{
    Accelerator, Activation, AttentionCore, BLOCK, DeviceError, Layout, Matrix, Operand, Ops,
    Pointwise, RmsNorm, Rotary, Rows, parameter,
};

use super::clipped::Clipped;
use super::gemma4_parts::{Patcher, Projection};
use crate::model::{Pools, Weights, matrix};
use crate::{Error, Gemma4VisionConfig, VisionConfig};

#[derive(Debug)]
pub(crate) struct Tower {
    config: VisionConfig,
    own: Gemma4VisionConfig,
    device: Device,
    patcher: Patcher,
    input_proj: Matrix,
    layers: Vec<Layer>,
    /// `std_bias` and `std_scale`, each `[hidden]`, in a tower that has them.
    standardization: Option<[Vec<f32>; 2]>,
    projection: Projection,
}

#[derive(Debug)]
struct Layer {
    input_layernorm: RmsNorm,
    qkv_proj: Clipped,
    core: AttentionCore,
    /// The share of a head's columns that are not padding.
    filled: f32,
    o_proj: Clipped,
    post_attention_layernorm: RmsNorm,
    pre_feedforward_layernorm: RmsNorm,
    gate_proj: Clipped,
    up_proj: Clipped,
    down_proj: Clipped,
    post_feedforward_layernorm: RmsNorm,
}

impl Tower {
    /// `output` is the width of the torso.
    pub fn new(
        config: &VisionConfig,
        own: &Gemma4VisionConfig,
        output: usize,
        weights: &mut dyn Weights,
    ) -> Result<Self, Error> {
        let (name, hidden) = (|suffix: &str| format!("vision_tower.{suffix}"), config.hidden_size);
        let table = name("patch_embedder.position_embedding_table");
        let patcher = Patcher::new(config, own, &table, weights)?;
        let layers = (0..config.depth).map(|index| Layer::new(config, own, index, weights));
        let layers = layers.collect::<Result<_, _>>()?;
        let mut floats = |tensor: &str| weights.floats(&name(tensor), &[hidden]);
        let standardization =
            if own.standardize { Some([floats("std_bias")?, floats("std_scale")?]) } else { None };
        Ok(Self {
            config: *config,
            own: *own,
            device: weights.device().clone(),
            input_proj: weights
                .matrix(&name("patch_embedder.input_proj.weight"), [hidden, patcher.width()])?,
            patcher,
            layers,
            standardization,
            projection: Projection::new([output, hidden], own.rms_norm_eps, weights)?,
        })
    }

    /// The embeddings `[tokens, output]` of a picture whose sides are whole numbers of tokens.
    pub async fn encode(&self, on: &Accelerator, bitmap: &Bitmap) -> Result<Vec<f32>, DeviceError> {
        let patches = on.compute(|| Some(self.encode_patches(on, bitmap))).await?;
        // Pooling is a tiny share of the work, so the host does it and no kernel is needed.
        let pooled = self.pooled(&patches, bitmap);
        let tokens = pooled.len() / self.config.hidden_size;
        on.compute(|| Some(self.projection.forward(on, matrix(pooled, tokens, &self.device)))).await
    }

    /// The encoder's output, `[patches, hidden]`. Every patch attends to all of the others.
    fn encode_patches(&self, ops: &dyn Ops, bitmap: &Bitmap) -> Tensor<2> {
        let [patches, positions] = self.patcher.cut(bitmap, &self.device);
        let pass = Pass::unordered(patches.dims()[0]);
        let places = self.patcher.places(bitmap).map(|[x, y]| [0, x as u32, y as u32]);
        let rotary = Rotary::axial(self.own.head_dim, self.own.rope_theta);
        let layout = Layout::at(&pass, &rotary, places);
        // The size is rounded up, because a GPU keeps a buffer for each distinct size of pool.
        let rows = pass.tokens.len().next_multiple_of(Pools::ROW_STEP);
        let mut pool = ops.pool(None, [rows, 2 * self.own.attention(&self.config).kv_width()]);
        let mut x = add(ops, ops.linear(patches, &self.input_proj), positions);
        for layer in &self.layers {
            (x, pool) = layer.attend(ops, x, pool, &layout);
            x = layer.feed_forward(ops, x);
        }
        x
    }

    /// `[tokens, hidden]`: the mean of each token's square of `patches`, times √hidden.
    fn pooled(&self, patches: &[f32], bitmap: &Bitmap) -> Vec<f32> {
        let VisionConfig { hidden_size: hidden, spatial_merge_size: side, .. } = self.config;
        let across = bitmap.width / (side * self.config.patch_size);
        let factor = (hidden as f32).sqrt() / side.pow(2) as f32;
        let mut tokens = vec![0.0; patches.len() / side.pow(2)];
        for ([x, y], patch) in self.patcher.places(bitmap).zip(patches.chunks_exact(hidden)) {
            let token = &mut tokens[(y / side * across + x / side) * hidden..];
            token.iter_mut().zip(patch).for_each(|(sum, value)| *sum += factor * value);
        }
        if let Some([bias, scale]) = &self.standardization {
            for (value, (bias, scale)) in tokens.iter_mut().zip(bias.iter().zip(scale).cycle()) {
                *value = (*value - bias) * scale;
            }
        }
        tokens
    }
}

impl Layer {
    fn new(
        config: &VisionConfig,
        own: &Gemma4VisionConfig,
        index: usize,
        weights: &mut dyn Weights,
    ) -> Result<Self, Error> {
        let name = |suffix: &str| format!("vision_tower.encoder.layers.{index}.{suffix}");
        let (hidden, shape, head) = (config.hidden_size, own.attention(config), own.head_columns());
        let inner = config.intermediate_size.next_multiple_of(BLOCK);

        // The kernel's RMS norm averages over a head's padding too. With the epsilon scaled by
        // `filled`, its result is too large by exactly 1 / √filled, which the weights then cancel.
        let filled = own.head_dim as f32 / shape.head_dim as f32;
        let mut head_norm = |module: &str| -> Result<RmsNorm, Error> {
            let stored = weights.floats(&name(&format!("{module}.weight")), &[own.head_dim])?;
            let scaled = head.iter().map(|at| at.map_or(0.0, |at| stored[at] * filled.sqrt()));
            let weight = parameter(scaled.collect(), [shape.head_dim], weights.device());
            Ok(RmsNorm { weight, eps: own.rms_norm_eps * filled })
        };
        let qk_norm = Some((head_norm("self_attn.q_norm")?, head_norm("self_attn.k_norm")?));

        let mut clipped = |module: &str, parts: &[&str], rows: &[Option<usize>], columns| {
            let parts = parts.iter().filter(|_| own.use_clipped_linears).map(|part| name(part));
            Clipped::new(&name(module), &parts.collect::<Vec<_>>(), rows, columns, weights)
        };
        let heads = |part: usize, count: usize| {
            head.repeat(count).into_iter().map(move |column| column.and(Some(part)))
        };
        let rows: Vec<_> = (0..)
            .zip([shape.heads, shape.kv_heads, shape.kv_heads])
            .flat_map(|(part, count)| heads(part, count))
            .collect();
        let parts = ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"];
        let qkv_proj = clipped("self_attn.qkv_proj", &parts, &rows, hidden)?;
        let mut single = |module: &str, [rows, columns]: [usize; 2]| {
            clipped(module, &[module], &vec![Some(0); rows], columns)
        };
        let o_proj = single("self_attn.o_proj", [hidden, shape.heads * shape.head_dim])?;
        let gate_proj = single("mlp.gate_proj", [inner, hidden])?;
        let up_proj = single("mlp.up_proj", [inner, hidden])?;
        let down_proj = single("mlp.down_proj", [hidden, inner])?;

        let mut norm = |module: &str| weights.rms_norm(&name(module), hidden, own.rms_norm_eps);
        Ok(Self {
            input_layernorm: norm("input_layernorm")?,
            qkv_proj,
            core: AttentionCore { qk_norm, shape },
            filled,
            o_proj,
            post_attention_layernorm: norm("post_attention_layernorm")?,
            pre_feedforward_layernorm: norm("pre_feedforward_layernorm")?,
            gate_proj,
            up_proj,
            down_proj,
            post_feedforward_layernorm: norm("post_feedforward_layernorm")?,
        })
    }

    /// The stream `x` with the attention branch added, and the pool.
    fn attend(
        &self,
        ops: &dyn Ops,
        x: Tensor<2>,
        pool: Tensor<2>,
        layout: &Layout,
    ) -> (Tensor<2>, Tensor<2>) {
        let projected = self.qkv_proj.forward(ops, ops.rms_norm(x.clone(), &self.input_layernorm));
        let (mut mixed, pool) = ops.attention(projected, pool, &self.core, layout, Rows::All);
        // The values' norm has no weights that could cancel the padding, so the output is scaled.
        if self.filled < 1.0 {
            let steps = Pointwise { scale: self.filled.sqrt(), ..Pointwise::default() };
            mixed = ops.pointwise(mixed, &steps);
        }
        let branch = ops.rms_norm(self.o_proj.forward(ops, mixed), &self.post_attention_layernorm);
        (add(ops, branch, x), pool)
    }

    /// The stream `x` with the MLP's branch added.
    fn feed_forward(&self, ops: &dyn Ops, x: Tensor<2>) -> Tensor<2> {
        let normed = ops.rms_norm(x.clone(), &self.pre_feedforward_layernorm);
        let steps = Pointwise {
            activation: Activation::GeluTanh,
            operand: Operand::Times(self.up_proj.forward(ops, normed.clone()), 0),
            ..Pointwise::default()
        };
        let gated = ops.pointwise(self.gate_proj.forward(ops, normed), &steps);
        let branch = self.down_proj.forward(ops, gated);
        add(ops, ops.rms_norm(branch, &self.post_feedforward_layernorm), x)
    }
}

fn add(ops: &dyn Ops, x: Tensor<2>, y: Tensor<2>) -> Tensor<2> {
    ops.pointwise(x, &Pointwise { operand: Operand::Plus(y), ..Pointwise::default() })
}
