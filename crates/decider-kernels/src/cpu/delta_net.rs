//! Gated DeltaNet, one value head to a task.

use decider_core::plan::{CONV_HISTORY, History, Pass, StatePlace};
use decider_simd::floats::{View, product};
use decider_simd::parallel::{self, Stripe};

use super::{floats, math, primitive, vectorized};
use crate::{DeltaNetCore, DeltaNetShape};

/// Value columns that go through the recurrence together; their state fits the first-level cache.
/// A head's state is stored as `[value_dim / COLUMNS, key_dim, COLUMNS]`.
const COLUMNS: usize = 32;
type Columns = [f32; COLUMNS];

pub(super) fn mix(
    x: &[f32],
    projected: &[f32],
    pool: &mut [f32],
    core: &DeltaNetCore,
    pass: &Pass,
) -> Vec<f32> {
    let (shape, tokens) = (core.shape, pass.tokens.len());
    let (heads, hidden) = (shape.value_heads, x.len() / tokens);
    let [conv1d, in_proj_ab, decay] = [&core.conv1d, &core.in_proj_ab, &core.decay].map(primitive);
    let norm = primitive(&core.norm.weight);

    let mut ab = vec![0.0; tokens * 2 * heads];
    let weights = View::new(floats(&in_proj_ab), [2 * heads, hidden], hidden).transposed();
    product(&mut ab, 2 * heads, false, View::new(x, [tokens, hidden], hidden), weights);

    let mut widths = vec![shape.key_dim * shape.value_dim; heads];
    widths.push(CONV_HISTORY * shape.conv_width());
    let mut states = parallel::stripes(pool, shape.slot_size(), &widths);
    let mut histories = states.pop().unwrap_or_default();
    store_histories(projected, &mut histories, shape, pass);

    let layer = Layer {
        shape,
        pass,
        projected,
        histories: &histories,
        ab: &ab,
        conv1d: floats(&conv1d).as_chunks().0,
        decay: floats(&decay),
    };
    let mut out = vec![0.0; tokens * shape.value_width()];
    let stripes = parallel::stripes(&mut out, shape.value_width(), &vec![shape.value_dim; heads]);
    parallel::for_each(
        stripes.into_iter().zip(states).enumerate(),
        |(head, (mut out, mut slots))| {
            vectorized!({
                layer.recall(head, &mut slots, &mut out);
                for (token, out) in out.into_iter().enumerate() {
                    math::rms_norm(out, floats(&norm), core.norm.eps);
                    let gates = token * shape.projection_width()
                        + shape.conv_width()
                        + head * shape.value_dim;
                    for (out, &gate) in out.iter_mut().zip(&projected[gates..]) {
                        *out *= math::silu(gate);
                    }
                }
            });
        },
    );
    out
}

/// The convolution's input at `place`, or `None` before the prompt.
#[inline(always)]
fn conv_input<'a>(
    place: History,
    projected: &'a [f32],
    histories: &'a Stripe,
    shape: DeltaNetShape,
) -> Option<&'a [f32]> {
    let width = shape.conv_width();
    match place {
        History::Zero => None,
        History::Row(row) => Some(&projected[row as usize * shape.projection_width()..][..width]),
        History::Slot { slot, index } => {
            Some(&histories[slot as usize][index as usize * width..][..width])
        }
    }
}

/// Can come first, because no pass writes a slot whose history it reads.
fn store_histories(projected: &[f32], histories: &mut Stripe, shape: DeltaNetShape, pass: &Pass) {
    for span in &pass.spans {
        let StatePlace::Slot(slot) = span.store else { continue };
        let last = span.rows.end - 1;
        let [_, older, newer] = pass.history[last as usize];
        let kept = std::mem::take(&mut histories[slot as usize]);
        for (place, kept) in [older, newer, History::Row(last)]
            .into_iter()
            .zip(kept.chunks_exact_mut(shape.conv_width()))
        {
            match conv_input(place, projected, histories, shape) {
                Some(input) => kept.copy_from_slice(input),
                None => kept.fill(0.0),
            }
        }
        histories[slot as usize] = kept;
    }
}

struct Layer<'a> {
    shape: DeltaNetShape,
    pass: &'a Pass,
    projected: &'a [f32],
    histories: &'a Stripe<'a>,
    /// `[tokens, 2 · value_heads]`.
    ab: &'a [f32],
    conv1d: &'a [[f32; CONV_HISTORY + 1]],
    decay: &'a [f32],
}

impl Layer<'_> {
    /// `[tokens, width]`: convolution and SiLU over `width` channels from `first`.
    #[inline(always)]
    fn convolve(&self, first: usize, width: usize) -> Vec<f32> {
        let channels = &self.conv1d[first..][..width];
        let taps: [Vec<f32>; CONV_HISTORY + 1] =
            std::array::from_fn(|tap| channels.iter().map(|taps| taps[tap]).collect());
        let mut mixed = vec![0.0; self.pass.tokens.len() * width];
        for ((token, out), &[oldest, older, newer]) in
            (0..).zip(mixed.chunks_exact_mut(width)).zip(&self.pass.history)
        {
            for (place, taps) in [oldest, older, newer, History::Row(token)].into_iter().zip(&taps)
            {
                let Some(input) = conv_input(place, self.projected, self.histories, self.shape)
                else {
                    continue;
                };
                for ((out, input), tap) in out.iter_mut().zip(&input[first..]).zip(taps) {
                    *out += input * tap;
                }
            }
            for out in out {
                *out = math::silu(*out);
            }
        }
        mixed
    }

    /// Queries or keys, each scaled to `length`.
    #[inline(always)]
    fn directions(&self, first: usize, length: f32) -> Vec<f32> {
        let mut rows = self.convolve(first, self.shape.key_dim);
        for row in rows.chunks_exact_mut(self.shape.key_dim) {
            math::scale(row, length / (math::sum_of_squares(row) + 1e-6).sqrt());
        }
        rows
    }

    /// Each token's decay and write strength.
    fn gates(&self, head: usize) -> Vec<(f32, f32)> {
        let heads = self.shape.value_heads;
        let (rate, dt_bias) = (self.decay[head].exp(), self.decay[heads + head]);
        let softplus = |x: f32| x.max(0.0) + (-x.abs()).exp().ln_1p();
        // A floor of e⁻⁴⁰ is as good as zero, and keeps the state clear of slow subnormal numbers.
        let decay = |a: f32| (-rate * softplus(a + dt_bias)).clamp(-40.0, 0.0).exp();
        self.ab
            .chunks_exact(2 * heads)
            .map(|ab| (decay(ab[head]), math::sigmoid(ab[heads + head])))
            .collect()
    }

    /// Walks the spans with one head's state, writing each token's output before the norm.
    #[inline(always)]
    fn recall(&self, head: usize, slots: &mut Stripe, out: &mut Stripe) {
        let DeltaNetShape { key_heads, value_heads, key_dim, value_dim } = self.shape;
        let key_start = head / (value_heads / key_heads) * key_dim;
        let queries = self.directions(key_start, (key_dim as f32).sqrt().recip());
        let keys = self.directions(self.shape.key_width() + key_start, 1.0);
        let values = self.convolve(2 * self.shape.key_width() + head * value_dim, value_dim);
        let (values, gates) = (values.as_chunks::<COLUMNS>().0, self.gates(head));

        let mut state = vec![[0.0; COLUMNS]; key_dim];
        let mut scratch = vec![state.clone(); self.pass.scratch_slots()];
        let groups = value_dim / COLUMNS;
        for group in 0..groups {
            let stored = group * key_dim * COLUMNS..(group + 1) * key_dim * COLUMNS;
            for span in &self.pass.spans {
                match span.load {
                    StatePlace::Nowhere => state.fill([0.0; COLUMNS]),
                    StatePlace::Carried => {}
                    StatePlace::Scratch(slot) => state.copy_from_slice(&scratch[slot as usize]),
                    StatePlace::Slot(slot) => state
                        .as_flattened_mut()
                        .copy_from_slice(&slots[slot as usize][stored.clone()]),
                }
                for token in span.rows.start as usize..span.rows.end as usize {
                    let (query, key) = (
                        &queries[token * key_dim..][..key_dim],
                        &keys[token * key_dim..][..key_dim],
                    );
                    let recalled =
                        step(&mut state, query, key, &values[token * groups + group], gates[token]);
                    out[token][group * COLUMNS..][..COLUMNS].copy_from_slice(&recalled);
                }
                match span.store {
                    StatePlace::Scratch(slot) => scratch[slot as usize].copy_from_slice(&state),
                    StatePlace::Slot(slot) => {
                        slots[slot as usize][stored.clone()].copy_from_slice(state.as_flattened())
                    }
                    StatePlace::Nowhere | StatePlace::Carried => {}
                }
            }
        }
    }
}

/// `S ← decay · S;  delta = beta · (v − Sᵀk);  S ← S + k deltaᵀ`. Returns `Sᵀq`.
#[inline(always)]
fn step(
    state: &mut [Columns],
    query: &[f32],
    key: &[f32],
    value: &Columns,
    (decay, beta): (f32, f32),
) -> Columns {
    let mut delta = [0.0; COLUMNS];
    for (row, key) in state.iter().zip(key) {
        for column in 0..COLUMNS {
            delta[column] += row[column] * key;
        }
    }
    for column in 0..COLUMNS {
        delta[column] = (value[column] - decay * delta[column]) * beta;
    }
    let mut out = [0.0; COLUMNS];
    for ((row, &key), &query) in state.iter_mut().zip(key).zip(query) {
        for column in 0..COLUMNS {
            row[column] = row[column] * decay + key * delta[column];
            out[column] += row[column] * query;
        }
    }
    out
}
