//! f32 matrix products, from the `gemm` crate, on one thread. They panic if a shape does not fit.

pub use decider_simd::floats::View;
use decider_simd::floats::fits;

/// `out = left · right`, or `out += left · right`. The rows of `out` begin `stride` apart.
pub fn product(out: &mut [f32], stride: usize, accumulate: bool, left: View, right: View) {
    let (left, [rows, inner], left_strides) = left.into_parts();
    let (right, [depth, columns], right_strides) = right.into_parts();
    assert!(inner == depth && fits(out.len(), [rows, columns], stride));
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
            left.as_ptr(),
            left_strides[1] as isize,
            left_strides[0] as isize,
            right.as_ptr(),
            right_strides[1] as isize,
            right_strides[0] as isize,
            1.0,
            1.0,
            false,
            false,
            false,
            gemm::Parallelism::None,
        );
    }
}
