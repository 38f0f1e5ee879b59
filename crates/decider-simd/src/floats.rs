//! f32 matrix products whose sums always run in the same order, on one thread.
//!
//! A general library splits a sum according to the matrices' shapes, so a token's result would
//! change in its last bits with the tokens beside it. Rounding activations to 8 bits magnifies such
//! a change, layer by layer, until it shows in a probability. Here each output adds its terms from
//! first to last, so a request gets the same bits whatever shares its pass.

use crate::InstructionSet;
use crate::vector::{Floats, with_floats};

/// How many terms of each sum are taken at a time, so that their panel of `right` stays in the
/// cache.
const DEPTH: usize = 256;
/// Rows and vectors of a tile. Its eight sums stay in registers.
const ROWS: usize = 4;
const VECTORS: usize = 2;

/// A matrix inside a slice.
#[derive(Clone, Copy)]
pub struct View<'a> {
    values: &'a [f32],
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a> View<'a> {
    /// A view whose rows begin `stride` apart.
    ///
    /// # Panics
    /// If they do not [fit](fits).
    pub fn new(values: &'a [f32], shape: [usize; 2], stride: usize) -> Self {
        assert!(fits(values.len(), shape, stride));
        Self { values, shape, strides: [stride, 1] }
    }

    /// The same values with rows and columns exchanged.
    pub fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }

    /// The slice, the shape, and the distances between rows and between columns.
    pub fn into_parts(self) -> (&'a [f32], [usize; 2], [usize; 2]) {
        (self.values, self.shape, self.strides)
    }
}

/// Whether a slice of `length` holds the matrix, with no two rows overlapping. Unsafe code relies on
/// this, so no step may wrap around. `gemm` takes strides as signed, and may step once past the
/// last row in bytes, so that offset must fit an `isize` too.
pub fn fits(length: usize, [rows, columns]: [usize; 2], stride: usize) -> bool {
    let span = rows.checked_mul(stride).filter(|&span| span <= isize::MAX as usize / 4);
    rows > 0 && columns <= stride && span.is_some_and(|span| span - stride + columns <= length)
}

/// `out = left · right`, or `out += left · right`. The rows of `out` begin `stride` apart.
///
/// # Panics
/// If a shape does not fit, or `left` is transposed.
pub fn product(out: &mut [f32], stride: usize, accumulate: bool, left: View, right: View) {
    product_on(InstructionSet::detect(), out, stride, accumulate, left, right);
}

fn product_on(
    isa: InstructionSet,
    out: &mut [f32],
    stride: usize,
    accumulate: bool,
    left: View,
    right: View,
) {
    let ([rows, inner], columns) = (left.shape, right.shape[1]);
    assert!(inner == right.shape[0] && left.strides[1] == 1);
    assert!(fits(out.len(), [rows, columns], stride));
    if !accumulate {
        out.chunks_mut(stride).take(rows).for_each(|row| row[..columns].fill(0.0));
    }
    with_floats!(isa, |floats| add_product(floats, out, stride, left, right));
}

#[inline(always)]
fn add_product<F: Floats>(floats: F, out: &mut [f32], stride: usize, left: View, right: View) {
    let ([rows, inner], columns) = (left.shape, right.shape[1]);
    let mut panel = vec![[floats.splat(0.0); VECTORS]; inner.min(DEPTH)];
    for first in (0..inner).step_by(DEPTH) {
        let panel = &mut panel[..DEPTH.min(inner - first)];
        for column in (0..columns).step_by(VECTORS * F::LANES) {
            let width = (VECTORS * F::LANES).min(columns - column);
            pack(floats, panel, right, [first, column], width);
            for row in (0..rows).step_by(ROWS) {
                // Rows past the end repeat the last one.
                let height = ROWS.min(rows - row);
                let mut factors: [&[f32]; ROWS] = [&[]; ROWS];
                let mut sums = [[floats.splat(0.0); VECTORS]; ROWS];
                for index in 0..ROWS {
                    let row = row + index.min(height - 1);
                    factors[index] = &left.values[row * left.strides[0] + first..][..panel.len()];
                    sums[index] = load(floats, &out[row * stride + column..][..width]);
                }
                for (term, vectors) in panel.iter().enumerate() {
                    for (sums, factors) in sums.iter_mut().zip(factors) {
                        let factor = floats.splat(factors[term]);
                        for (sum, &vector) in sums.iter_mut().zip(vectors) {
                            *sum = floats.mul_add(factor, vector, *sum);
                        }
                    }
                }
                for (index, sums) in sums.into_iter().enumerate() {
                    let row = row + index.min(height - 1);
                    store(floats, sums, &mut out[row * stride + column..][..width]);
                }
            }
        }
    }
}

/// Loads `values`, padded with zeros if they are the short end of a row.
#[inline(always)]
fn load<F: Floats>(floats: F, values: &[f32]) -> [F::Vector; VECTORS] {
    if values.len() == VECTORS * F::LANES {
        return [floats.load(values), floats.load(&values[F::LANES..])];
    }
    let mut vectors = [floats.splat(0.0); VECTORS];
    bytemuck::cast_slice_mut(&mut vectors)[..values.len()].copy_from_slice(values);
    vectors
}

#[inline(always)]
fn store<F: Floats>(floats: F, [low, high]: [F::Vector; VECTORS], into: &mut [f32]) {
    if into.len() == VECTORS * F::LANES {
        floats.store(low, into);
        floats.store(high, &mut into[F::LANES..]);
    } else {
        into.copy_from_slice(&bytemuck::cast_slice(&[low, high])[..into.len()]);
    }
}

/// Fills the first `width` lanes of `panel` from `matrix`, starting at its `[row, column]`.
#[inline(always)]
fn pack<F: Floats>(
    floats: F,
    panel: &mut [[F::Vector; VECTORS]],
    matrix: View,
    [row, column]: [usize; 2],
    width: usize,
) {
    let [row_stride, column_stride] = matrix.strides;
    let values = &matrix.values[row * row_stride + column * column_stride..];
    if column_stride == 1 {
        for (index, vectors) in panel.iter_mut().enumerate() {
            *vectors = load(floats, &values[index * row_stride..][..width]);
        }
    } else {
        for lane in 0..width {
            for (vectors, &value) in panel.iter_mut().zip(&values[lane * column_stride..]) {
                bytemuck::cast_slice_mut(vectors)[lane] = value;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matrix(count: usize, value: impl Fn(usize) -> f32) -> Vec<f32> {
        (0..count).map(value).collect()
    }

    #[test]
    fn whole_numbers_are_multiplied_exactly() {
        let shapes = [[1, 1, 1], [5, 3, 37], [2, if cfg!(miri) { 2 } else { 260 }, 3]];
        for (isa, [rows, inner, columns]) in
            InstructionSet::available().into_iter().flat_map(|isa| shapes.map(|it| (isa, it)))
        {
            let a = matrix(rows * inner, |i| (i * 7 % 11) as f32 - 5.0);
            let b = matrix(inner * columns, |i| (i * 5 % 13) as f32 - 6.0);
            let left = View::new(&a, [rows, inner], inner);
            let upright = View::new(&b, [inner, columns], columns);
            let transposed = View::new(&b, [columns, inner], inner).transposed();
            for (right, accumulate) in [(upright, false), (transposed, true)] {
                // The last column of each row lies outside the product.
                let (stride, [down, across]) = (columns + 1, right.strides);
                let mut out = vec![9.0; rows * stride];
                product_on(isa, &mut out, stride, accumulate, left, right);
                let expected = matrix(rows * stride, |i| {
                    let (row, column) = (i / stride, i % stride);
                    let terms = if column < columns { 0..inner } else { 0..0 };
                    let start = if accumulate || column == columns { 9.0 } else { 0.0 };
                    terms.fold(start, |sum, k| {
                        sum + a[row * inner + k] * b[k * down + column * across]
                    })
                });
                assert_eq!(out, expected, "{isa:?}, {rows} × {inner} × {columns}");
            }
        }
    }

    #[test]
    fn a_row_has_the_same_bits_alone_and_with_its_sum_cut_in_two() {
        let ([rows, inner, columns], cut) = ([6, 40, 9], 13);
        let a = matrix(rows * inner, |i| 1.0 / (i as f32 - 70.5));
        let b = matrix(inner * columns, |i| 1.0 / (i as f32 - 99.3));
        for isa in InstructionSet::available() {
            let (mut whole, mut alone) = (vec![0.0; rows * columns], vec![0.0; columns]);
            let right =
                |first: usize, count| View::new(&b[first * columns..], [count, columns], columns);
            let left = View::new(&a, [rows, inner], inner);
            product_on(isa, &mut whole, columns, false, left, right(0, inner));
            for (first, count) in [(0, cut), (cut, inner - cut)] {
                let left = View::new(&a[5 * inner + first..], [1, count], inner);
                product_on(isa, &mut alone, columns, true, left, right(first, count));
            }
            assert_eq!(alone, whole[5 * columns..], "{isa:?}");
        }
    }
}
