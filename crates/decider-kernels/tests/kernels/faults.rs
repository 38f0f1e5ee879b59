//! A GPU that reports an error gives no result, then or later.

use decider_kernels::{Accelerator, DeviceError, Ops};
use futures_lite::future::block_on;

use crate::{Maker, open_gpu};

fn norm(gpu: &Accelerator, rows: usize) -> Result<Vec<f32>, DeviceError> {
    let mut make = Maker::new(gpu.device());
    block_on(gpu.compute(|| Some(gpu.rms_norm(make.tensor([rows, 32], 1.0), &make.rms_norm(32)))))
}

#[test]
fn a_rejected_dispatch_is_an_error_and_stays_one() {
    let gpu = open_gpu();
    assert!(norm(&gpu, 2).is_ok());
    // One workgroup more than WebGPU allows.
    let error = norm(&gpu, 65_536).unwrap_err();
    assert_eq!(error.code(), "device_failed");
    assert_eq!(norm(&gpu, 2), Err(error));
}

#[test]
fn a_failed_allocation_is_an_error() {
    let gpu = open_gpu();
    let outcome = block_on(gpu.complete(|| gpu.pool(None, [1 << 20, 1 << 10])));
    assert_eq!(outcome.err().map(|error| error.code()), Some("device_failed"));
}
