//! Sizes that wrap around must not pass the checks in front of unsafe code.

use std::panic::{AssertUnwindSafe, catch_unwind};

use burn::tensor::{Bytes, Device};
use decider_kernels::dense::{View, product};
use decider_kernels::{BLOCK, Format, MatrixPart};

/// Whether `work` stops at an assertion, as against the overflow check that only tests have.
fn is_refused<T>(work: impl FnOnce() -> T) -> bool {
    let Err(panic) = catch_unwind(AssertUnwindSafe(work)) else { return false };
    let message = panic.downcast_ref::<String>().map(String::as_str);
    message.or(panic.downcast_ref::<&str>().copied()).unwrap().starts_with("assertion")
}

#[test]
fn a_view_must_lie_inside_its_slice() {
    const HALF: usize = usize::MAX / 2 + 1;
    for (shape, stride) in [
        ([2, 1], usize::MAX),
        ([3, 1], HALF),
        ([HALF + 1, 1], 2),
        ([2, HALF], HALF),
        // One row fits whatever the stride, but `gemm` would read this one as negative.
        ([1, 1], HALF),
        ([0, 1], 1),
        ([1, 2], 1),
        ([2, 2], 4),
    ] {
        assert!(is_refused(|| View::new(&[0.0; 5], shape, stride)), "{shape:?} by {stride}");
    }
}

#[test]
fn a_product_must_lie_inside_its_output() {
    // The last row needs no padding: this is the column (1, 3).
    let (left, right) = (View::new(&[1.0, 2.0, 3.0], [2, 1], 2), View::new(&[5.0], [1, 1], 1));
    let mut out = [0.0; 3];
    for stride in [usize::MAX, 3] {
        assert!(is_refused(|| product(&mut out, stride, false, left, right)), "{stride}");
    }
    product(&mut out, 2, false, left, right);
    assert_eq!(out, [5.0, 0.0, 15.0]);
}

#[test]
fn a_matrix_must_have_the_bytes_of_its_shape() {
    // Modulo the size of a usize, this is one block.
    let shape = [usize::MAX / BLOCK + 2, BLOCK];
    for format in Format::ALL {
        let bytes = Bytes::from_bytes_vec(vec![0; format.bytes(BLOCK)]);
        assert!(is_refused(|| MatrixPart::new(bytes, format, shape, &Device::flex())), "{format}");
    }
}
