//! How work is cut into submissions changes no result.

use decider_kernels::{Accelerator, Format, Ops, Plain};
use futures_lite::future::{block_on, poll_once};

use crate::{F32_BUDGET, Maker, assert_close, open_gpu};

/// Twelve products, each taking the output of the one before.
fn chain(ops: &dyn Ops, make: &mut Maker) -> burn::tensor::Tensor<2> {
    let (x, weight) = (make.tensor([5, 64], 1.0), make.matrix(&[(Format::F32, 64)], 64));
    (0..12).fold(x, |x, _| ops.linear(x, &weight))
}

#[test]
fn the_rate_decides_the_submissions_and_not_the_results() {
    let twin = chain(&Plain, &mut Maker::new(Accelerator::cpu().device()));
    let expected: Vec<f32> = twin.to_data().try_to_vec().unwrap();
    let gpu = open_gpu().batched();
    let start = || gpu.compute(|| Some(chain(&gpu, &mut Maker::new(gpu.device()))));
    // The low rate stays so low, even if it rises eightfold after each of the twelve batches, that
    // every dispatch gets a batch to itself.
    for (rate, submissions, pauses) in [(1e15, 1, 0), (1e-9, 12, 11)] {
        let before = gpu.clone().with_rate(rate).activity();
        assert_close("chain", &block_on(start()).unwrap(), &expected, 12.0 * F32_BUDGET);
        let after = gpu.activity();
        assert_eq!(after.submissions - before.submissions, submissions);
        assert_eq!((after.pauses - before.pauses, after.waits - before.waits), (pauses, 1));
    }
    // Work that is given up between two batches does not disturb the next.
    gpu.clone().with_rate(1e-9);
    block_on(poll_once(start()));
    assert_close("after a drop", &block_on(start()).unwrap(), &expected, 12.0 * F32_BUDGET);
}
