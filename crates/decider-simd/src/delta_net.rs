//! Gated DeltaNet on plain slices, one value head to a task.

use bytemuck::{NoUninit, Pod, Zeroable};

use crate::attention::check_head_width;
use crate::floats::{View, product};
use crate::parallel::{self, Stripe};
use crate::vector::{Floats, with_floats};
use crate::{InstructionSet, math};

/// Earlier tokens that the short convolution reads.
pub const CONV_HISTORY: usize = 3;

/// Value columns that go through the recurrence together; their state fits the first-level cache.
/// A head's state is stored as `[value_dim / COLUMNS, key_dim, COLUMNS]`.
const COLUMNS: usize = 32;
type Columns = [f32; COLUMNS];
/// Tokens whose gates one task projects. Each task packs the weights anew, so fewer would be slower.
const GATE_TOKENS: usize = 48;

/// The sizes of a Gated DeltaNet layer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct DeltaNetShape {
    /// Query and key heads, each shared by `value_heads / key_heads` value heads.
    pub key_heads: usize,
    /// Value heads. Each has a `key_dim × value_dim` state.
    pub value_heads: usize,
    /// The width of a query or key head.
    pub key_dim: usize,
    /// The width of a value head.
    pub value_dim: usize,
}

impl DeltaNetShape {
    /// Columns of all queries, and likewise of all keys.
    pub fn key_width(&self) -> usize {
        self.key_heads * self.key_dim
    }

    /// Columns of all values, of their gates, and of the output.
    pub fn value_width(&self) -> usize {
        self.value_heads * self.value_dim
    }

    /// Columns that go through the convolution: queries, keys, values.
    pub fn conv_width(&self) -> usize {
        2 * self.key_width() + self.value_width()
    }

    /// Columns of the projection: the convolution's, then the output gates.
    pub fn projection_width(&self) -> usize {
        self.conv_width() + self.value_width()
    }

    /// Floats of recurrent state.
    pub fn state_size(&self) -> usize {
        self.value_width() * self.key_dim
    }

    /// Floats in a slot of the pool: the state, then the convolution's history.
    pub fn slot_size(&self) -> usize {
        self.state_size() + CONV_HISTORY * self.conv_width()
    }

    /// Whether the kernels can run these sizes.
    pub fn check(&self) -> Result<(), String> {
        let Self { key_heads, value_heads, .. } = *self;
        if key_heads == 0 || value_heads == 0 || !value_heads.is_multiple_of(key_heads) {
            return Err(format!("{value_heads} value heads cannot share {key_heads} key heads"));
        }
        check_head_width("DeltaNet key", self.key_dim, 128)?;
        check_head_width("DeltaNet value", self.value_dim, 128)
    }
}

/// Consecutive tokens of one path.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub struct Span {
    /// Its first row, and the row after its last.
    pub rows: [u32; 2],
    /// Where its recurrent state starts from.
    pub load: State,
    /// Where its final recurrent state goes.
    pub store: State,
}

/// A place that holds a recurrent state. It is a struct, not an enum with fields, because it is
/// copied to the CPU module as plain bytes.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub struct State {
    /// What kind of place it is.
    pub kind: StateKind,
    /// The slot's number, for the kinds that have one.
    pub index: u32,
}

/// The kinds of [`State`].
#[derive(Clone, Copy, PartialEq, Eq, NoUninit)]
#[repr(u32)]
pub enum StateKind {
    /// To load: zeros. To store: nothing is written.
    Nowhere,
    /// To load only: the state that the previous span ended with.
    Carried,
    /// A slot that lasts for this call.
    Scratch,
    /// A slot of the pool.
    Slot,
}

/// Where the convolution finds an earlier token.
#[derive(Clone, Copy, NoUninit)]
#[repr(C)]
pub struct Input {
    /// What kind of place it is.
    pub kind: InputKind,
    /// For a row, its number. For a slot, `slot · CONV_HISTORY + token`, the oldest token being 0.
    pub index: u32,
}

/// The kinds of [`Input`].
#[derive(Clone, Copy, PartialEq, Eq, NoUninit)]
#[repr(u32)]
pub enum InputKind {
    /// Before the start of the prompt.
    Zero,
    /// A row of this pass.
    Row,
    /// A token that a slot of the pool has kept.
    Slot,
}

impl Input {
    fn row(index: u32) -> Self {
        Self { kind: InputKind::Row, index }
    }
}

/// One more than the highest slot of this `kind` that the spans name.
fn count(spans: &[Span], kind: StateKind) -> usize {
    let places = spans.iter().flat_map(|span| [span.load, span.store]);
    places
        .filter(|place| place.kind == kind)
        .map(|place| place.index as usize + 1)
        .max()
        .unwrap_or(0)
}

/// One layer's work on one pass.
#[derive(Clone, Copy)]
pub struct DeltaNet<'a> {
    /// The sizes.
    pub shape: DeltaNetShape,
    /// The layer's input, `[tokens, hidden]`.
    pub x: &'a [f32],
    /// `[tokens, projection_width]`.
    pub projected: &'a [f32],
    /// The spans, which cover all tokens. Each comes after the one that it continues.
    pub spans: &'a [Span],
    /// For each token, where its predecessors are, oldest first.
    pub history: &'a [[Input; CONV_HISTORY]],
    /// The convolution's taps for each channel, with the current token's last.
    pub conv1d: &'a [[f32; CONV_HISTORY + 1]],
    /// `[2 · value_heads, hidden]`: the decay's rows, then the write strength's.
    pub in_proj_ab: &'a [f32],
    /// `[2, value_heads]`: `A_log`, then `dt_bias`.
    pub decay: &'a [f32],
    /// The weight of the norm over each value head's output.
    pub norm: &'a [f32],
    /// That norm's epsilon.
    pub eps: f32,
}

impl DeltaNet<'_> {
    /// Fills `out`, `[tokens, value_width]`, and the slots of `pool` that the spans store into.
    pub fn run(&self, pool: &mut [f32], out: &mut [f32]) {
        let Self { shape, projected, spans, history, conv1d, decay, norm, eps, .. } = *self;
        let (heads, ab) = (shape.value_heads, self.gate_inputs());
        let mut widths = vec![shape.key_dim * shape.value_dim; heads];
        widths.push(CONV_HISTORY * shape.conv_width());
        let mut states = parallel::stripes(pool, shape.slot_size(), &widths);
        let mut histories = states.pop().unwrap_or_default();
        store_histories(self, &mut histories);

        let (histories, ab) = (&histories, &ab);
        let layer = Layer { shape, spans, history, projected, histories, ab, conv1d, decay };
        let stripes = parallel::stripes(out, shape.value_width(), &vec![shape.value_dim; heads]);
        parallel::for_each(
            stripes.into_iter().zip(states).enumerate(),
            |(head, (mut out, mut slots))| {
                with_floats!(InstructionSet::detect(), |floats| {
                    layer.recall(floats, head, &mut slots, &mut out);
                    for (token, out) in out.into_iter().enumerate() {
                        math::rms_norm(out, norm, eps);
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
    }

    /// `[tokens, 2 · value_heads]`: what the decays and write strengths are computed from.
    fn gate_inputs(&self) -> Vec<f32> {
        let (tokens, width) = (self.history.len(), 2 * self.shape.value_heads);
        let hidden = self.x.len() / tokens;
        let weights = View::new(self.in_proj_ab, [width, hidden], hidden).transposed();
        let mut ab = vec![0.0; tokens * width];
        let tasks = ab.chunks_mut(GATE_TOKENS * width).zip(self.x.chunks(GATE_TOKENS * hidden));
        parallel::for_each(tasks, |(ab, x)| {
            product(ab, width, false, View::new(x, [x.len() / hidden, hidden], hidden), weights);
        });
        ab
    }
}

/// The convolution's input at `place`, or `None` before the prompt.
#[inline(always)]
fn conv_input<'a>(
    place: Input,
    projected: &'a [f32],
    histories: &'a Stripe,
    shape: DeltaNetShape,
) -> Option<&'a [f32]> {
    let width = shape.conv_width();
    let index = place.index as usize;
    match place.kind {
        InputKind::Zero => None,
        InputKind::Row => Some(&projected[index * shape.projection_width()..][..width]),
        InputKind::Slot => {
            Some(&histories[index / CONV_HISTORY][index % CONV_HISTORY * width..][..width])
        }
    }
}

/// Stores the last convolution inputs of each span that ends in a slot. This can run before the
/// convolution, because no pass writes a slot whose history it reads.
fn store_histories(inputs: &DeltaNet, histories: &mut Stripe) {
    let DeltaNet { shape, projected, spans, history, .. } = *inputs;
    for span in spans {
        let State { kind: StateKind::Slot, index: slot } = span.store else { continue };
        let last = span.rows[1] - 1;
        let [_, older, newer] = history[last as usize];
        let kept = std::mem::take(&mut histories[slot as usize]);
        for (place, kept) in [older, newer, Input::row(last)]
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
    spans: &'a [Span],
    history: &'a [[Input; CONV_HISTORY]],
    projected: &'a [f32],
    histories: &'a Stripe<'a>,
    /// The inputs of the decays and write strengths, `[tokens, 2 · value_heads]`.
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
        let (zeros, mut mixed) = (vec![0.0; width], vec![0.0; self.history.len() * width]);
        for ((token, out), &[oldest, older, newer]) in
            (0..).zip(mixed.chunks_exact_mut(width)).zip(self.history)
        {
            let input = |place: Input| match conv_input(
                place,
                self.projected,
                self.histories,
                self.shape,
            ) {
                Some(input) => &input[first..][..width],
                None => &zeros[..width],
            };
            let inputs = [input(oldest), input(older), input(newer), input(Input::row(token))];
            let taps = [&taps[0][..width], &taps[1][..width], &taps[2][..width], &taps[3][..width]];
            for (channel, out) in out[..width].iter_mut().enumerate() {
                let term = |tap: usize| inputs[tap][channel] * taps[tap][channel];
                *out = term(0) + term(1) + term(2) + term(3);
            }
        }
        math::activate(&mut mixed, math::Activation::Silu);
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
    fn recall<F: Floats>(&self, floats: F, head: usize, slots: &mut Stripe, out: &mut Stripe) {
        let DeltaNetShape { key_heads, value_heads, key_dim, value_dim } = self.shape;
        let key_start = head / (value_heads / key_heads) * key_dim;
        let queries = self.directions(key_start, (key_dim as f32).sqrt().recip());
        let keys = self.directions(self.shape.key_width() + key_start, 1.0);
        let values = self.convolve(2 * self.shape.key_width() + head * value_dim, value_dim);
        let (values, gates) = (values.as_chunks::<COLUMNS>().0, self.gates(head));

        let mut overlaps = Vec::with_capacity(gates.len());
        for (query, key) in queries.chunks_exact(key_dim).zip(keys.chunks_exact(key_dim)) {
            overlaps.push(math::dot(query, key));
        }

        // The state is allocated as vectors, so that it is aligned and none straddles two cache
        // lines.
        let mut aligned = vec![floats.splat(0.0); key_dim * COLUMNS / F::LANES];
        let state: &mut [Columns] = bytemuck::cast_slice_mut(&mut aligned);
        let mut scratch = vec![state.to_vec(); count(self.spans, StateKind::Scratch)];
        let groups = value_dim / COLUMNS;
        for group in 0..groups {
            let stored = group * key_dim * COLUMNS..(group + 1) * key_dim * COLUMNS;
            for span in self.spans {
                let [from, into] = [span.load, span.store].map(|place| place.index as usize);
                match span.load.kind {
                    StateKind::Nowhere => state.fill([0.0; COLUMNS]),
                    StateKind::Carried => {}
                    StateKind::Scratch => state.copy_from_slice(&scratch[from]),
                    StateKind::Slot => {
                        state.as_flattened_mut().copy_from_slice(&slots[from][stored.clone()])
                    }
                }
                for token in span.rows[0] as usize..span.rows[1] as usize {
                    let (query, key) = (
                        &queries[token * key_dim..][..key_dim],
                        &keys[token * key_dim..][..key_dim],
                    );
                    let ((decay, beta), overlap) = (gates[token], overlaps[token]);
                    let value = &values[token * groups + group];
                    let out = &mut out[token][group * COLUMNS..][..COLUMNS];
                    step(floats, state, Token { query, key, value, decay, beta, overlap }, out);
                }
                match span.store.kind {
                    StateKind::Scratch => scratch[into].copy_from_slice(state),
                    StateKind::Slot => {
                        slots[into][stored.clone()].copy_from_slice(state.as_flattened())
                    }
                    StateKind::Nowhere | StateKind::Carried => {}
                }
            }
        }
    }
}

/// One token of one head, and the columns of its value that go through the recurrence together.
struct Token<'a> {
    query: &'a [f32],
    key: &'a [f32],
    value: &'a Columns,
    decay: f32,
    beta: f32,
    /// `query · key`.
    overlap: f32,
}

/// `S ← decay · S;  delta = beta · (v − Sᵀk);  S ← S + k deltaᵀ;  out = Sᵀq`.
///
/// The output is taken from the old state, as `decay · Sᵀq + (q · k) delta`. Both sums then run in
/// one loop, where neither waits for its own last addition, and the update has no sum at all.
#[inline(always)]
fn step<F: Floats>(floats: F, state: &mut [Columns], token: Token, out: &mut [f32]) {
    // At most four vectors of columns are taken at a time, so that their sums fit in registers.
    let vectors = 4.min(COLUMNS / F::LANES);
    let (zeros, decay) = ([floats.splat(0.0); 4], floats.splat(token.decay));
    for first in (0..COLUMNS).step_by(vectors * F::LANES) {
        let column = |vector: usize| first + vector * F::LANES;
        let (mut by_key, mut by_query) = (zeros, zeros);
        for ((row, &key), &query) in state.iter().zip(token.key).zip(token.query) {
            let (key, query) = (floats.splat(key), floats.splat(query));
            for vector in 0..vectors {
                let row = floats.load(&row[column(vector)..]);
                by_key[vector] = floats.mul_add(row, key, by_key[vector]);
                by_query[vector] = floats.mul_add(row, query, by_query[vector]);
            }
        }
        let mut delta = zeros;
        for vector in 0..vectors {
            let value = floats.load(&token.value[column(vector)..]);
            let surprise = floats.mul_add(floats.splat(-token.decay), by_key[vector], value);
            delta[vector] = floats.mul(surprise, floats.splat(token.beta));
            let kept = floats.mul(by_query[vector], decay);
            let recalled = floats.mul_add(delta[vector], floats.splat(token.overlap), kept);
            floats.store(recalled, &mut out[column(vector)..]);
        }
        for (row, &key) in state.iter_mut().zip(token.key) {
            let key = floats.splat(key);
            for (vector, &delta) in delta.iter().enumerate().take(vectors) {
                let row = &mut row[column(vector)..];
                floats.store(floats.mul_add(key, delta, floats.mul(floats.load(row), decay)), row);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_follows_the_delta_rule_on_every_instruction_set() {
        // In column c the state is (c, 2c) and the value 4c. Halved, it recalls 2.5c for the key
        // (1, 2), so delta is 2 · 1.5c and the state becomes (3.5c, 7c). The query (3, −1) reads 3.5c.
        let times = |factor: f32| -> Columns { std::array::from_fn(|c| factor * c as f32) };
        for isa in InstructionSet::available() {
            let (mut state, mut out) = ([times(1.0), times(2.0)], [0.0; COLUMNS]);
            let (query, key, value) = (&[3.0, -1.0], &[1.0, 2.0], &times(4.0));
            let token = Token { query, key, value, decay: 0.5, beta: 2.0, overlap: 1.0 };
            with_floats!(isa, |floats| step(floats, &mut state, token, &mut out));
            assert_eq!((state, out), ([times(3.5), times(7.0)], times(3.5)), "{isa:?}");
        }
    }
}
