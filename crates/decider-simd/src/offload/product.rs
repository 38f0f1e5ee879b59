//! Products with a weight that lies in the CPU module.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::{Buffer, Call, Span};
use crate::math::Activation;
use crate::packed::{ActivationBits, Bits, Weights};
use crate::product::{self, Epilogue, Output};

/// A call identifies its epilogue by its index in this list.
const EPILOGUES: [Epilogue; 5] = [
    Epilogue::Store,
    Epilogue::Glu(Activation::Identity),
    Epilogue::Glu(Activation::Silu),
    Epilogue::Glu(Activation::GeluTanh),
    Epilogue::Glu(Activation::Gelu),
];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct ProductCall {
    x: Span,
    weights: Span,
    y: Span,
    shape: [usize; 2],
    rows: [usize; 2],
    /// The bits of a weight: 4, 8 or 32.
    weight_bits: usize,
    activation_bits: usize,
    epilogue: usize,
}

/// Like [`product::quantized`], for `weights` that hold what [`Weights::new`] takes. Without `bits`
/// they hold floats, and it is like [`product::floats`].
pub fn run(
    x: &[f32],
    (weights, bits, shape): (&Buffer, Option<Bits>, [usize; 2]),
    rows: Range<usize>,
    activations: ActivationBits,
    out: Output,
) {
    let (module, columns) = (weights.module, out.epilogue.outputs(rows.len()));
    let x = Buffer::holding(module, x);
    let y = Buffer::with_room(module, out.values.len() / out.width * columns * size_of::<f32>());
    let epilogue = EPILOGUES.iter().position(|&known| known == out.epilogue);
    let call = ProductCall {
        x: x.span,
        weights: weights.span,
        y: y.span,
        shape,
        rows: [rows.start, rows.end],
        weight_bits: bits.map_or(32, |bits| bits as usize),
        activation_bits: activations as usize,
        epilogue: epilogue.expect("every epilogue is listed"),
    };
    call.send(module);
    if columns == out.width {
        return y.read(0, out.values);
    }
    for (token, row) in out.values.chunks_exact_mut(out.width).enumerate() {
        y.read(token * columns, &mut row[out.first..][..columns]);
    }
}

impl Call for ProductCall {
    const KERNEL: u32 = 0;

    unsafe fn serve(self) {
        // SAFETY: the caller's promise.
        let (x, bytes, values) =
            unsafe { (self.x.values(), self.weights.values(), self.y.values_mut()) };
        let activations = match self.activation_bits {
            8 => ActivationBits::Eight,
            _ => ActivationBits::Sixteen,
        };
        let (rows, epilogue) = (self.rows[0]..self.rows[1], EPILOGUES[self.epilogue]);
        let out = Output { values, width: epilogue.outputs(rows.len()), first: 0, epilogue };
        let bits = match self.weight_bits {
            4 => Bits::Four,
            8 => Bits::Eight,
            _ => return product::floats(x, bytemuck::cast_slice(bytes), rows, out),
        };
        product::quantized(x, Weights::new(bytes, bits, self.shape), rows, activations, out);
    }
}
