//! Gated DeltaNet: a pass and a layer's weights, as the plain slices that the kernel takes.

use decider_core::plan::{CONV_HISTORY, History, Pass, StatePlace};
use decider_simd::delta_net::{DeltaNet, Input, InputKind, Span, State, StateKind};
use decider_simd::offload;

use super::{floats, primitive};
use crate::DeltaNetCore;

pub(super) fn mix(
    x: &[f32],
    projected: &[f32],
    pool: &mut [f32],
    core: &DeltaNetCore,
    pass: &Pass,
) -> Vec<f32> {
    let [conv1d, in_proj_ab, decay] = [&core.conv1d, &core.in_proj_ab, &core.decay].map(primitive);
    let norm = primitive(&core.norm.weight);
    let spans = pass.spans.iter().map(|span| Span {
        rows: [span.rows.start, span.rows.end],
        load: state(span.load),
        store: state(span.store),
    });
    let layer = DeltaNet {
        shape: core.shape,
        x,
        projected,
        spans: &spans.collect::<Vec<_>>(),
        history: &pass.history.iter().map(|places| places.map(input)).collect::<Vec<_>>(),
        conv1d: floats(&conv1d).as_chunks().0,
        in_proj_ab: floats(&in_proj_ab),
        decay: floats(&decay),
        norm: floats(&norm),
        eps: core.norm.eps,
    };
    let mut out = vec![0.0; pass.tokens.len() * core.shape.value_width()];
    match offload::with_threads() {
        Some(module) => offload::delta_net::run(module, &layer, pool, &mut out),
        None => layer.run(pool, &mut out),
    }
    out
}

fn state(place: StatePlace) -> State {
    let (kind, index) = match place {
        StatePlace::Nowhere => (StateKind::Nowhere, 0),
        StatePlace::Carried => (StateKind::Carried, 0),
        StatePlace::Scratch(slot) => (StateKind::Scratch, slot),
        StatePlace::Slot(slot) => (StateKind::Slot, slot),
    };
    State { kind, index }
}

fn input(place: History) -> Input {
    let (kind, index) = match place {
        History::Zero => (InputKind::Zero, 0),
        History::Row(row) => (InputKind::Row, row),
        History::Slot { slot, index } => (InputKind::Slot, slot * CONV_HISTORY as u32 + index),
    };
    Input { kind, index }
}
