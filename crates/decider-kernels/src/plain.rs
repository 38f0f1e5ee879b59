//! The reference implementation, or *plain twin*, of each kernel: ordinary burn tensor operations,
//! written to be read.

use std::collections::HashMap;
use std::ops::Range;

use burn::tensor::activation::{gelu, sigmoid, silu, softmax, softplus};
use burn::tensor::{Bytes, Device, Int, Tensor, TensorData};
use decider_core::plan::{CONV_HISTORY, History, Pass, Span, StatePlace};

use crate::{
    Activation, AttentionCore, BranchNorm, DeltaNetCore, Experts, LayerNorm, Layout, Matrix,
    MatrixPart, Operand, Ops, Pointwise, RmsNorm, Rows,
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
        x.matmul(unpack(weight).transpose())
    }

    fn glu(&self, x: Tensor<2>, weight: &Matrix, activation: Activation) -> Tensor<2> {
        gated(self.linear(x, weight), activation)
    }

    fn pointwise(&self, x: Tensor<2>, steps: &Pointwise) -> Tensor<2> {
        let width = x.dims()[1];
        let biased = steps.bias.map_or(x.clone(), |bias| x + bias.val().unsqueeze());
        let activated = activate(biased, steps.activation);
        let combined = match steps.operand.clone() {
            Operand::None => activated,
            Operand::Plus(other) => activated + other,
            Operand::Times(other, first) => activated * other.narrow(1, first, width),
        };
        combined * steps.scale
    }

    /// Every expert takes every token, and most get a weight of zero.
    fn experts(&self, x: Tensor<2>, logits: Tensor<2>, experts: &Experts) -> Tensor<2> {
        let least = logits.clone().sort_descending(1).narrow(1, experts.top_k - 1, 1);
        let unchosen = (logits.clone() - least).lower_elem(0.0);
        let weights = softmax(logits.mask_fill(unchosen, f32::NEG_INFINITY), 1)
            * experts.per_expert_scale.val().unsqueeze();
        let [gate_up, down] = [&experts.gate_up_proj, &experts.down_proj]
            .map(|matrix| unpack(matrix).chunk(experts.count(), 0));
        let mut sum = x.zeros_like();
        for (expert, (gate_up, down)) in gate_up.into_iter().zip(down).enumerate() {
            let inner = gated(x.clone().matmul(gate_up.transpose()), Activation::GeluTanh);
            sum = sum + inner.matmul(down.transpose()) * weights.clone().narrow(1, expert, 1);
        }
        sum
    }

    fn add_projection(
        &self,
        x: Tensor<2>,
        weight: &Matrix,
        branch: Option<&BranchNorm>,
        residual: Tensor<2>,
        norm: &RmsNorm,
    ) -> (Tensor<2>, Tensor<2>) {
        let projected = self.linear(x, weight);
        let sum = match branch {
            Some(BranchNorm { norm, scale }) => (residual + rms_norm(projected, norm)) * *scale,
            None => residual + projected,
        };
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
        if let Some((q_norm, _)) = &core.qk_norm {
            q = rms_norm(q, q_norm);
        }
        let q = rotate(q, layout) * shape.scale;
        if shape.has_keys {
            let [mut k, mut v] = [query_width, query_width + kv_width]
                .map(|first| by_head(projected.clone().narrow(1, first, kv_width), shape.kv_heads));
            if let Some((_, k_norm)) = &core.qk_norm {
                k = rms_norm(k, k_norm);
                v = if shape.norms_values { unit_rms(v, k_norm.eps) } else { v };
            }
            let entries =
                Tensor::cat(vec![rotate(k, layout), v], 1).reshape([tokens, 2 * kv_width]);
            for span in &layout.pass.spans {
                let own = entries.clone().narrow(0, span.rows.start as usize, span.rows.len());
                pool = assign(pool, span.first_key() as usize, 0, own);
            }
        }

        let mut outputs = Vec::new();
        for span in &layout.pass.spans {
            let (start, count) = (span.rows.start as usize, span.rows.len());
            let path = select(pool.clone(), span.keys.iter().flat_map(Range::clone));
            // [heads, keys, dim]
            let [k, v] = [0, kv_width].map(|first| {
                let heads = by_head(path.clone().narrow(1, first, kv_width), shape.kv_heads);
                repeat_heads(heads, shape.heads).swap_dims(0, 1)
            });
            let scores = q.clone().narrow(0, start, count).swap_dims(0, 1).matmul(k.transpose());
            let weights = softmax(scores + mask(layout.pass, span, shape.window), 2);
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

fn unpack(weight: &Matrix) -> Tensor<2> {
    Tensor::cat(weight.parts.iter().map(unpack_part).collect(), 0)
}

/// Leaves the unpacking to burn, which also shows that the stored bytes are burn's format.
fn unpack_part(part: &MatrixPart) -> Tensor<2> {
    let bytes = Bytes::from_bytes_vec(match &part.offloaded {
        Some(buffer) => buffer.to_vec(),
        None => {
            let words = part.words.val().into_data().into_bytes();
            words[..part.format.bytes(part.rows * part.columns)].to_vec()
        }
    });
    let dtype = part.format.dtype();
    Tensor::<2>::from_data(
        TensorData::from_bytes(bytes, part.shape(), dtype),
        (&Device::flex(), dtype),
    )
    .dequantize()
}

fn rms_norm<const D: usize>(x: Tensor<D>, norm: &RmsNorm) -> Tensor<D> {
    unit_rms(x, norm.eps) * norm.weight.val().unsqueeze()
}

fn unit_rms<const D: usize>(x: Tensor<D>, eps: f32) -> Tensor<D> {
    x.clone() / (x.square().mean_dim(D - 1) + eps).sqrt()
}

fn activate(x: Tensor<2>, activation: Activation) -> Tensor<2> {
    match activation {
        Activation::Identity => x,
        Activation::Silu => silu(x),
        Activation::GeluTanh => {
            let inner = (x.clone() + x.clone().square() * x.clone() * 0.044_715) * 0.797_884_6;
            x * (inner.tanh() + 1.0) * 0.5
        }
        Activation::Gelu => gelu(x),
    }
}

/// `activation(even columns) · odd columns`.
fn gated(projected: Tensor<2>, activation: Activation) -> Tensor<2> {
    let [tokens, width] = projected.dims();
    let pairs = projected.reshape([tokens, width / 2, 2]);
    let [gate, up] =
        [0, 1].map(|side| pairs.clone().narrow(2, side, 1).reshape([tokens, width / 2]));
    activate(gate, activation) * up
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

/// `[1, queries, keys]`: zero where a query of `span` sees a key of its path.
fn mask(pass: &Pass, span: &Span, window: Option<usize>) -> Tensor<3> {
    let (queries, keys) = (span.rows.len(), span.keys.iter().map(|keys| keys.len()).sum());
    let row = |position: u32| {
        let visible = pass.visible(span, position, window);
        (0..keys).map(move |key| if visible.contains(&key) { 0.0 } else { f32::NEG_INFINITY })
    };
    let mask: Vec<f32> = (span.position..).take(queries).flat_map(row).collect();
    Tensor::from_data(TensorData::new(mask, [1, queries, keys]), &Device::flex())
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
