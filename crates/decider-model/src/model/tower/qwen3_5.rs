//! Qwen3.5's vision tower: an encoder over patches, which are then merged into tokens.

use burn::module::Module;
use burn::tensor::{Device, Tensor};
use decider_core::Bitmap;
use decider_core::plan::Pass;
use decider_kernels::{Activation, AttentionCore, LayerNorm, Layout, Ops, Rotary, Rows};

use crate::linear::Linear;
use crate::model::{Pools, Weights, matrix};
use crate::{Error, VisionConfig};

/// The architecture fixes this epsilon and the rotary base, so no configuration has them.
const LAYER_NORM_EPS: f32 = 1e-6;
const ROPE_THETA: f64 = 10_000.0;

#[derive(Debug)]
pub(crate) struct Tower {
    config: VisionConfig,
    device: Device,
    patch_embed: Linear,
    /// The learnt positions, `[side · side, hidden]`. The host interpolates them for each picture.
    pos_embed: Vec<f32>,
    blocks: Vec<Block>,
    merger: Mlp,
}

#[derive(Module, Debug)]
struct Block {
    norm1: LayerNorm,
    qkv: Linear,
    proj: Linear,
    mlp: Mlp,
}

#[derive(Module, Debug)]
struct Mlp {
    norm: LayerNorm,
    linear_fc1: Linear,
    linear_fc2: Linear,
}

impl Tower {
    /// `output` is the width of the torso.
    pub fn new(
        config: &VisionConfig,
        output: usize,
        weights: &mut dyn Weights,
    ) -> Result<Self, Error> {
        let (hidden, merged) = (config.hidden_size, config.merged_width());
        let block = |index: usize| {
            let name = |suffix: &str| format!("visual.blocks.{index}.{suffix}");
            let norm2 = weights.layer_norm(&name("norm2"), hidden, LAYER_NORM_EPS)?;
            Ok(Block {
                norm1: weights.layer_norm(&name("norm1"), hidden, LAYER_NORM_EPS)?,
                qkv: Linear::new(&name("attn.qkv"), [3 * hidden, hidden], weights)?,
                proj: Linear::new(&name("attn.proj"), [hidden, hidden], weights)?,
                mlp: Mlp::new(
                    &name("mlp"),
                    norm2,
                    [hidden, config.intermediate_size, hidden],
                    weights,
                )?,
            })
        };
        let blocks = (0..config.depth).map(block).collect::<Result<_, Error>>()?;
        let norm = weights.layer_norm("visual.merger.norm", hidden, LAYER_NORM_EPS)?;
        let (patch, positions) = (config.patch_width(), config.num_position_embeddings);
        Ok(Self {
            config: *config,
            device: weights.device().clone(),
            patch_embed: Linear::new("visual.patch_embed.proj", [hidden, patch], weights)?,
            pos_embed: weights.floats("visual.pos_embed.weight", &[positions, hidden])?,
            blocks,
            merger: Mlp::new("visual.merger", norm, [merged, merged, output], weights)?,
        })
    }

    /// The embeddings `[tokens, output]` of a picture whose sides are whole numbers of tokens.
    pub fn encode(&self, ops: &dyn Ops, bitmap: &Bitmap) -> Tensor<2> {
        let VisionConfig { patch_size: side, image_mean, image_std, .. } = self.config;
        let grid = [bitmap.height / side, bitmap.width / side];
        let mut patches = Vec::with_capacity(grid[0] * grid[1] * self.config.patch_width());
        for [row, column] in self.places(grid) {
            for channel in 0..3 {
                let value = |index: usize| {
                    let pixel =
                        bitmap.pixel(row * side + index / side, column * side + index % side);
                    (f32::from(pixel[channel]) / 255.0 - image_mean[channel]) / image_std[channel]
                };
                // The tower takes video, so a still picture is repeated for each frame of a patch.
                for _ in 0..self.config.temporal_patch_size {
                    patches.extend((0..side * side).map(value));
                }
            }
        }
        self.forward(ops, patches, grid)
    }

    /// `patches` is `[rows · columns, patch_width]`, in the order of [`places`](Self::places).
    fn forward(&self, ops: &dyn Ops, patches: Vec<f32>, grid: [usize; 2]) -> Tensor<2> {
        let (count, shape) = (grid[0] * grid[1], self.config.attention());
        let [patches, positions] =
            [patches, self.positions(grid)].map(|values| matrix(values, count, &self.device));
        let pass = Pass::unordered(count);
        let places = self.places(grid).map(|[row, column]| [0, row as u32, column as u32]);
        let layout = Layout::at(&pass, &Rotary::axial(shape.head_dim, ROPE_THETA), places);
        let core = AttentionCore { qk_norm: None, shape };

        // The size is rounded up, because a GPU keeps a buffer for each distinct size of pool.
        let mut pool =
            ops.pool(None, [count.next_multiple_of(Pools::ROW_STEP), 2 * shape.kv_width()]);
        let mut x = self.patch_embed.added_to(ops, patches, positions);
        for Block { norm1, qkv, proj, mlp } in &self.blocks {
            let projected =
                qkv.forward(ops, ops.layer_norm(x.clone(), norm1), Activation::Identity);
            let mixed;
            (mixed, pool) = ops.attention(projected, pool, &core, &layout, Rows::All);
            x = proj.added_to(ops, mixed, x);
            let normed = ops.layer_norm(x.clone(), &mlp.norm);
            let inner = mlp.linear_fc1.forward(ops, normed, Activation::GeluTanh);
            x = mlp.linear_fc2.added_to(ops, inner, x);
        }
        let tokens = count / self.config.spatial_merge_size.pow(2);
        let merged =
            ops.layer_norm(x, &self.merger.norm).reshape([tokens, self.config.merged_width()]);
        let inner = self.merger.linear_fc1.forward(ops, merged, Activation::Gelu);
        self.merger.linear_fc2.forward(ops, inner, Activation::Identity)
    }

    /// The row and column of each patch, ordered so that one token's patches are consecutive.
    fn places(&self, [rows, columns]: [usize; 2]) -> impl Iterator<Item = [usize; 2]> {
        let merge = self.config.spatial_merge_size;
        (0..rows * columns).map(move |index| {
            let (token, inner, across) =
                (index / (merge * merge), index % (merge * merge), columns / merge);
            [token / across * merge + inner / merge, token % across * merge + inner % merge]
        })
    }

    /// `pos_embed` resized to `grid` by bilinear interpolation, with the corners aligned.
    fn positions(&self, grid: [usize; 2]) -> Vec<f32> {
        let (side, width) = (self.config.num_position_embeddings.isqrt(), self.config.hidden_size);
        let neighbours = |index: usize, count: usize| {
            let at = (index * (side - 1)) as f32 / (count - 1).max(1) as f32;
            [(at as usize, 1.0 - at.fract()), ((at as usize + 1).min(side - 1), at.fract())]
        };
        let mut out = vec![0.0; grid[0] * grid[1] * width];
        for ([row, column], out) in self.places(grid).zip(out.chunks_exact_mut(width)) {
            for (y, down) in neighbours(row, grid[0]) {
                for (x, across) in neighbours(column, grid[1]) {
                    let entry = &self.pos_embed[(y * side + x) * width..];
                    out.iter_mut()
                        .zip(entry)
                        .for_each(|(sum, value)| *sum += down * across * value);
                }
            }
        }
        out
    }
}

impl Mlp {
    fn new(
        module: &str,
        norm: LayerNorm,
        [input, inner, output]: [usize; 3],
        weights: &mut dyn Weights,
    ) -> Result<Self, Error> {
        Ok(Self {
            norm,
            linear_fc1: Linear::new(&format!("{module}.linear_fc1"), [inner, input], weights)?,
            linear_fc2: Linear::new(&format!("{module}.linear_fc2"), [output, inner], weights)?,
        })
    }
}
