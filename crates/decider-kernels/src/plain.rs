//! The plain twins: each operation in ordinary burn tensor operations, written to be read.

use std::collections::HashMap;
use std::ops::Range;

use burn::tensor::activation::{sigmoid, silu, softmax, softplus};
use burn::tensor::{Bytes, Device, Int, Tensor, TensorData};
use decider_core::plan::{CONV_HISTORY, History, StatePlace};

use crate::{
    AttentionCore, DeltaNetCore, LayerNorm, Layout, Matrix, MatrixPart, Ops, RmsNorm, Rows,
};

/// [`Ops`] with no custom kernel, on the CPU. It unpacks every weight at every use, so it is for
/// tests and small checks.
#[derive(Debug, Clone, Copy, Default)]
pub struct Plain;

impl Ops for Plain {
    fn rms_norm(&self, x: Tensor<2>, norm: &RmsNorm) -> Tensor<2> {
        rms_norm(x, norm)
    }

    fn layer_norm(&self, x: Tensor<2>, norm: &LayerNorm) -> Tensor<2> {
        let centred = x.clone() - x.mean_dim(1);
        let deviation = (centred.clone().square().mean_dim(1) + norm.eps).sqrt();
        centred / deviation * norm.weight.val().unsqueeze() + norm.bias.val().unsqueeze()
    }

    fn linear(&self, x: Tensor<2>, weight: &Matrix) -> Tensor<2> {
        x.matmul(Tensor::cat(weight.parts.iter().map(unpack).collect(), 0).transpose())
    }

    fn swiglu(&self, x: Tensor<2>, weight: &Matrix) -> Tensor<2> {
        let [tokens, width] = [x.dims()[0], weight.rows() / 2];
        let pairs = self.linear(x, weight).reshape([tokens, width, 2]);
        (silu(pairs.clone().narrow(2, 0, 1)) * pairs.narrow(2, 1, 1)).reshape([tokens, width])
    }

    fn add_projection(
        &self,
        x: Tensor<2>,
        weight: &Matrix,
        residual: Tensor<2>,
        norm: &RmsNorm,
    ) -> (Tensor<2>, Tensor<2>) {
        let sum = residual + self.linear(x, weight);
        (sum.clone(), rms_norm(sum, norm))
    }

    fn attention(
        &self,
        projected: Tensor<2>,
        mut pool: Tensor<2>,
        core: &AttentionCore,
        layout: &Layout,
        rows: Rows,
    ) -> (Tensor<2>, Tensor<2>) {
        let shape = core.shape;
        let (tokens, dim, kv_width) = (projected.dims()[0], shape.head_dim, shape.kv_width());
        let query_width = shape.heads * shape.query_stride();
        // [tokens, heads, query_stride]
        let queries = by_head(projected.clone().narrow(1, 0, query_width), shape.heads);
        let mut q = queries.clone().narrow(2, 0, dim);
        let mut k = by_head(projected.clone().narrow(1, query_width, kv_width), shape.kv_heads);
        let v = projected.narrow(1, query_width + kv_width, kv_width);
        if let Some((q_norm, k_norm)) = &core.qk_norm {
            (q, k) = (rms_norm(q, q_norm), rms_norm(k, k_norm));
        }
        let q = rotate(q, layout) / (dim as f32).sqrt();
        let entries = Tensor::cat(vec![rotate(k, layout).reshape([tokens, kv_width]), v], 1);

        let mut outputs = Vec::new();
        for span in &layout.pass.spans {
            let (start, count) = (span.rows.start as usize, span.rows.len());
            pool =
                assign(pool, span.first_key() as usize, 0, entries.clone().narrow(0, start, count));
            let path = select(pool.clone(), span.keys.iter().flat_map(Range::clone));
            // [heads, keys, dim]
            let [k, v] = [0, kv_width].map(|first| {
                let heads = by_head(path.clone().narrow(1, first, kv_width), shape.kv_heads);
                repeat_heads(heads, shape.heads).swap_dims(0, 1)
            });
            let scores = q.clone().narrow(0, start, count).swap_dims(0, 1).matmul(k.transpose());
            let weights = softmax(scores + causal_mask(span.position as usize, count), 2);
            outputs.push(weights.matmul(v).swap_dims(0, 1));
        }
        let mut out = Tensor::cat(outputs, 0);
        if shape.gated {
            out = out * sigmoid(queries.narrow(2, dim, dim));
        }
        let out = out.reshape([tokens, shape.heads * dim]);
        (if rows == Rows::Read { self.select_reads(out, layout) } else { out }, pool)
    }

    fn delta_net(
        &self,
        x: Tensor<2>,
        projected: Tensor<2>,
        mut pool: Tensor<2>,
        core: &DeltaNetCore,
        layout: &Layout,
    ) -> (Tensor<2>, Tensor<2>) {
        let shape = core.shape;
        let (tokens, heads) = (x.dims()[0], shape.value_heads);
        let windows =
            conv_windows(projected.clone().narrow(1, 0, shape.conv_width()), &pool, core, layout);
        let taps = core.conv1d.val().transpose().unsqueeze();
        let mixed = silu((windows.clone() * taps).sum_dim(1)).reshape([tokens, shape.conv_width()]);

        // [tokens, value_heads, key_dim]
        let [q, k] = [0, shape.key_width()].map(|first| {
            let head = by_head(mixed.clone().narrow(1, first, shape.key_width()), shape.key_heads);
            repeat_heads(head.clone() / (head.square().sum_dim(2) + 1e-6).sqrt(), heads)
        });
        let q = q / (shape.key_dim as f32).sqrt();
        let v = by_head(mixed.narrow(1, 2 * shape.key_width(), shape.value_width()), heads);
        let ab = x.matmul(core.in_proj_ab.val().transpose());
        let [a_log, dt_bias] = [0, 1].map(|index| row(&core.decay.val(), index));
        let step = softplus(ab.clone().narrow(1, 0, heads) + dt_bias, 1.0);
        let decay = by_head((-a_log.exp() * step).exp(), heads);
        let beta = by_head(sigmoid(ab.narrow(1, heads, heads)), heads);

        let state_shape = [heads, shape.key_dim, shape.value_dim];
        let zeros = Tensor::<3>::zeros(state_shape, &Device::flex());
        let (mut state, mut scratch, mut outputs) = (zeros.clone(), HashMap::new(), Vec::new());
        for span in &layout.pass.spans {
            state = match span.load {
                StatePlace::Nowhere => zeros.clone(),
                StatePlace::Carried => state,
                StatePlace::Scratch(slot) => Tensor::clone(&scratch[&slot]),
                StatePlace::Slot(slot) => {
                    row(&pool, slot).narrow(1, 0, shape.state_size()).reshape(state_shape)
                }
            };
            for token in span.rows.clone() {
                // [heads, 1, width]
                let at = |all: &Tensor<3>| row(all, token).swap_dims(0, 1);
                state = state * at(&decay);
                let delta = (at(&v) - at(&k).matmul(state.clone())) * at(&beta);
                state = state + at(&k).transpose().matmul(delta);
                outputs.push(at(&q).matmul(state.clone()).swap_dims(0, 1));
            }
            match span.store {
                StatePlace::Scratch(slot) => drop(scratch.insert(slot, state.clone())),
                StatePlace::Slot(slot) => {
                    let history = row(&windows, span.rows.end - 1).narrow(1, 1, CONV_HISTORY);
                    pool = assign(pool, slot as usize, 0, state.clone().reshape([1, -1]));
                    pool =
                        assign(pool, slot as usize, shape.state_size(), history.reshape([1, -1]));
                }
                StatePlace::Nowhere | StatePlace::Carried => {}
            }
        }
        let normed =
            rms_norm(Tensor::cat(outputs, 0), &core.norm).reshape([tokens, shape.value_width()]);
        (normed * silu(projected.narrow(1, shape.conv_width(), shape.value_width())), pool)
    }

    fn select_reads(&self, x: Tensor<2>, layout: &Layout) -> Tensor<2> {
        select(x, layout.read_rows())
    }

    fn pool(&self, old: Option<Tensor<2>>, shape: [usize; 2]) -> Tensor<2> {
        let pool = Tensor::zeros(shape, &Device::flex());
        old.map_or(pool.clone(), |old| assign(pool, 0, 0, old))
    }
}

/// Leaves the unpacking to burn, which also shows that the stored bytes are burn's format.
fn unpack(part: &MatrixPart) -> Tensor<2> {
    let words = part.words.val().into_data().into_bytes();
    let bytes =
        Bytes::from_bytes_vec(words[..part.format.bytes(part.rows * part.columns)].to_vec());
    let dtype = part.format.dtype();
    Tensor::<2>::from_data(
        TensorData::from_bytes(bytes, part.shape(), dtype),
        (&Device::flex(), dtype),
    )
    .dequantize()
}

fn rms_norm<const D: usize>(x: Tensor<D>, norm: &RmsNorm) -> Tensor<D> {
    x.clone() / (x.square().mean_dim(D - 1) + norm.eps).sqrt() * norm.weight.val().unsqueeze()
}

/// `x` is `[tokens, heads, head_dim]`.
fn rotate(x: Tensor<3>, layout: &Layout) -> Tensor<3> {
    let ([tokens, _, dim], half) = (x.dims(), layout.rotary_dim / 2);
    let rotation = TensorData::new(layout.rotation.clone(), [tokens, 1, 2 * half]);
    let rotation = Tensor::<3>::from_data(rotation, &Device::flex());
    let [cos, sin] = [0, half].map(|first| rotation.clone().narrow(2, first, half));
    let [a, b] = [0, half].map(|first| x.clone().narrow(2, first, half));
    let mut pieces = vec![a.clone() * cos.clone() - b.clone() * sin.clone(), b * cos + a * sin];
    pieces.extend((dim > 2 * half).then(|| x.narrow(2, 2 * half, dim - 2 * half)));
    Tensor::cat(pieces, 2)
}

/// `[1, count, keys]`, for `count` queries that follow `earlier` tokens.
fn causal_mask(earlier: usize, count: usize) -> Tensor<3> {
    let keys = earlier + count;
    let bias = |i: usize| if i % keys <= earlier + i / keys { 0.0 } else { f32::NEG_INFINITY };
    let mask: Vec<f32> = (0..count * keys).map(bias).collect();
    Tensor::from_data(TensorData::new(mask, [1, count, keys]), &Device::flex())
}

/// `[tokens, 4, conv_width]`: each token's predecessors on its path, then itself.
fn conv_windows(
    inputs: Tensor<2>,
    pool: &Tensor<2>,
    core: &DeltaNetCore,
    layout: &Layout,
) -> Tensor<3> {
    let [tokens, width] = inputs.dims();
    let fetch = |place: History| match place {
        History::Zero => Tensor::zeros([1, width], &Device::flex()),
        History::Row(token) => row(&inputs, token),
        History::Slot { slot, index } => {
            row(pool, slot).narrow(1, core.shape.state_size() + index as usize * width, width)
        }
    };
    let places = (0..)
        .zip(&layout.pass.history)
        .flat_map(|(token, earlier)| earlier.iter().copied().chain([History::Row(token)]));
    Tensor::cat(places.map(fetch).collect(), 0).reshape([tokens, CONV_HISTORY + 1, width])
}

/// `[tokens, heads · width]` to `[tokens, heads, width]`.
fn by_head(x: Tensor<2>, heads: usize) -> Tensor<3> {
    let [tokens, width] = x.dims();
    x.reshape([tokens, heads, width / heads])
}

/// Repeats each head in place until there are `heads`.
fn repeat_heads(x: Tensor<3>, heads: usize) -> Tensor<3> {
    let [tokens, shared, width] = x.dims();
    x.repeat_dim(2, heads / shared).reshape([tokens, heads, width])
}

fn row<const D: usize>(x: &Tensor<D>, index: u32) -> Tensor<D> {
    x.clone().narrow(0, index as usize, 1)
}

fn select(x: Tensor<2>, rows: impl Iterator<Item = u32>) -> Tensor<2> {
    let rows: Vec<i64> = rows.map(i64::from).collect();
    x.select(0, Tensor::<1, Int>::from_data(rows.as_slice(), &Device::flex()))
}

fn assign(into: Tensor<2>, row: usize, column: usize, values: Tensor<2>) -> Tensor<2> {
    let [rows, columns] = values.dims();
    into.slice_assign([row..row + rows, column..column + columns], values)
}
