//! Attention in the CPU module. The pool stays in the main module, and the rows in use are copied.

use bytemuck::{Pod, Zeroable};

use super::{Buffer, Call, CpuModule, Span};
use crate::attention::{Attention, Sizes};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct AttentionCall {
    sizes: Sizes,
    /// The slices of [`Attention`] in the order of its fields. A missing norm is an empty one.
    inputs: [Span; 6],
    eps: f32,
    scale: f32,
    pool: Span,
    out: Span,
}

/// Like [`Attention::run`].
pub fn run(module: &'static dyn CpuModule, layer: &Attention, pool: &[f32], out: &mut [f32]) {
    let (norm, eps) = layer.norm.unwrap_or_default();
    let inputs = [
        Buffer::holding(module, layer.projected),
        Buffer::holding(module, layer.rotation),
        Buffer::holding(module, norm),
        Buffer::holding(module, layer.tiles),
        Buffer::holding(module, layer.stretches),
        Buffer::holding(module, layer.visible),
    ];
    let (own_pool, own_out) = (used_rows(module, layer, pool), Buffer::like(module, out));
    let call = AttentionCall {
        sizes: layer.sizes,
        inputs: inputs.each_ref().map(|buffer| buffer.span),
        eps,
        scale: layer.scale,
        pool: own_pool.span,
        out: own_out.span,
    };
    call.send(module);
    own_out.read(0, out);
}

/// A pool in which only the rows that `layer` reads hold anything. Each is copied once, however
/// many tiles see it.
fn used_rows(module: &'static dyn CpuModule, layer: &Attention, pool: &[f32]) -> Buffer {
    let (width, mut stretches) = (layer.sizes.pool_width(), layer.stretches.to_vec());
    stretches.sort_unstable();
    let rows = stretches.iter().map(|&[_, end]| end).max().unwrap_or(0);
    let (buffer, mut copied) = (Buffer::like(module, &pool[..rows * width]), 0);
    for [start, end] in stretches {
        if end > copied {
            let first = start.max(copied) * width;
            buffer.write(first, &pool[first..end * width]);
            copied = end;
        }
    }
    buffer
}

impl Call for AttentionCall {
    const KERNEL: u32 = 1;

    unsafe fn serve(self) {
        let [projected, rotation, norm, tiles, stretches, visible] = self.inputs;
        // SAFETY: the caller's promise. Each span is read as the type that `run` wrote.
        unsafe {
            let layer = Attention {
                sizes: self.sizes,
                projected: projected.values(),
                rotation: rotation.values(),
                norm: (norm.bytes > 0).then(|| (norm.values(), self.eps)),
                scale: self.scale,
                tiles: tiles.values(),
                stretches: stretches.values(),
                visible: visible.values(),
            };
            layer.run(self.pool.values(), self.out.values_mut());
        }
    }
}
