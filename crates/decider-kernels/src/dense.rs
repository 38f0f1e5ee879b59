//! f32 matrix products, from the `gemm` crate, on one thread. They panic if a shape does not fit.

/// A matrix inside a slice.
#[derive(Clone, Copy)]
pub struct View<'a> {
    values: &'a [f32],
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a> View<'a> {
    /// Rows that begin `stride` apart.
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
}

/// Whether a slice of `length` holds the matrix, with no two rows overlapping. Unsafe code relies on
/// this, so no step may wrap around. `gemm` takes strides as signed, and may step once past the
/// last row in bytes, so that offset must fit an `isize` too.
fn fits(length: usize, [rows, columns]: [usize; 2], stride: usize) -> bool {
    let span = rows.checked_mul(stride).filter(|&span| span <= isize::MAX as usize / 4);
    rows > 0 && columns <= stride && span.is_some_and(|span| span - stride + columns <= length)
}

/// `out = left · right`, or `out += left · right`. The rows of `out` begin `stride` apart.
pub fn product(out: &mut [f32], stride: usize, accumulate: bool, left: View, right: View) {
    let ([rows, inner], columns) = (left.shape, right.shape[1]);
    assert!(inner == right.shape[0] && fits(out.len(), [rows, columns], stride));
    // SAFETY: each matrix was checked to lie inside its slice, and `out` is borrowed exclusively.
    unsafe {
        gemm::gemm(
            rows,
            columns,
            inner,
            out.as_mut_ptr(),
            1,
            stride as isize,
            accumulate,
            left.values.as_ptr(),
            left.strides[1] as isize,
            left.strides[0] as isize,
            right.values.as_ptr(),
            right.strides[1] as isize,
            right.strides[0] as isize,
            1.0,
            1.0,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}
