//! Gated DeltaNet in the CPU module. The pool stays in the main module: the slots that a pass reads
//! are copied in, and those that it writes are copied back.

use bytemuck::{Pod, Zeroable};

use super::{Buffer, Call, CpuModule, Span};
use crate::delta_net::{CONV_HISTORY, DeltaNet, DeltaNetShape, InputKind, StateKind};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct DeltaNetCall {
    shape: DeltaNetShape,
    /// The slices of [`DeltaNet`] in the order of its fields.
    inputs: [Span; 8],
    /// The epsilon's f32 bits, held in a `usize` so that the struct has no padding.
    eps: usize,
    pool: Span,
    out: Span,
}

/// Like [`DeltaNet::run`].
pub fn run(module: &'static dyn CpuModule, layer: &DeltaNet, pool: &mut [f32], out: &mut [f32]) {
    let size = layer.shape.slot_size();
    let [mut is_read, mut is_written] = [0; 2].map(|_| vec![false; pool.len() / size]);
    for span in layer.spans {
        for (place, marks) in [(span.load, &mut is_read), (span.store, &mut is_written)] {
            if place.kind == StateKind::Slot {
                marks[place.index as usize] = true;
            }
        }
    }
    for input in layer.history.as_flattened().iter().filter(|it| it.kind == InputKind::Slot) {
        is_read[input.index as usize / CONV_HISTORY] = true;
    }

    let inputs = [
        Buffer::holding(module, layer.x),
        Buffer::holding(module, layer.projected),
        Buffer::holding(module, layer.spans),
        Buffer::holding(module, layer.history.as_flattened()),
        Buffer::holding(module, layer.conv1d),
        Buffer::holding(module, layer.in_proj_ab),
        Buffer::holding(module, layer.decay),
        Buffer::holding(module, layer.norm),
    ];
    let (own_pool, own_out) = (Buffer::like(module, pool), Buffer::like(module, out));
    for (slot, values) in pool.chunks_exact(size).enumerate().filter(|&(slot, _)| is_read[slot]) {
        own_pool.write(slot * size, values);
    }
    let call = DeltaNetCall {
        shape: layer.shape,
        inputs: inputs.each_ref().map(|buffer| buffer.span),
        eps: layer.eps.to_bits() as usize,
        pool: own_pool.span,
        out: own_out.span,
    };
    call.send(module);
    own_out.read(0, out);
    for (slot, values) in pool.chunks_exact_mut(size).enumerate() {
        if is_written[slot] {
            own_pool.read(slot * size, values);
        }
    }
}

impl Call for DeltaNetCall {
    const KERNEL: u32 = 2;

    unsafe fn serve(self) {
        let [x, projected, spans, history, conv1d, in_proj_ab, decay, norm] = self.inputs;
        // SAFETY: the caller's promise. Each span is read as the type that `run` wrote.
        unsafe {
            let layer = DeltaNet {
                shape: self.shape,
                x: x.values(),
                projected: projected.values(),
                spans: spans.values(),
                history: history.values().as_chunks().0,
                conv1d: conv1d.values(),
                in_proj_ab: in_proj_ab.values(),
                decay: decay.values(),
                norm: norm.values(),
                eps: f32::from_bits(self.eps as u32),
            };
            layer.run(self.pool.values_mut(), self.out.values_mut());
        }
    }
}
