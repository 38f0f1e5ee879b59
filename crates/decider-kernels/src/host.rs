//! Taking rows out of the CPU's tensors and putting them together again. Both panic on a
//! tensor of a GPU.
//!
//! burn's own `slice` and `cat` would link its GPU kernels for them into a WebAssembly build.

use std::ops::Range;

use burn::backend::Flex;
use burn::tensor::{DType, Device, Tensor, TensorData};
#[doc(hidden)]
pub use decider_simd::offload;
pub use decider_simd::parallel::threads;

/// A copy of some `rows` of `x`.
pub fn rows(x: &Tensor<2>, rows: Range<usize>) -> Tensor<2> {
    let (width, mut values) = (x.dims()[1], Vec::new());
    append(&mut values, x, rows.start * width..rows.end * width);
    tensor(values, width)
}

/// The rows of `parts`, one part after another. There is at least one, and all have one width.
pub fn concat(parts: &[Tensor<2>]) -> Tensor<2> {
    let size = |part: &Tensor<2>| part.dims().iter().product();
    let mut values = Vec::with_capacity(parts.iter().map(size).sum());
    for part in parts {
        append(&mut values, part, 0..size(part));
    }
    tensor(values, parts[0].dims()[1])
}

fn append(values: &mut Vec<f32>, x: &Tensor<2>, wanted: Range<usize>) {
    let x = x.clone().try_into_primitive::<Flex>().expect("the tensor is on the CPU");
    values.extend_from_slice(&x.as_slice().expect("the tensor is contiguous f32")[wanted]);
}

fn tensor(values: Vec<f32>, width: usize) -> Tensor<2> {
    let shape = [values.len() / width, width];
    Tensor::from_data(TensorData::new(values, shape), (&Device::flex(), DType::F32))
}
