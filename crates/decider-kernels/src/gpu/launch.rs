//! Putting a dispatch together from tensors.

use std::sync::MutexGuard;

use burn::module::Param;
use burn::tensor::{DType, Int, Shape, Tensor};
use burn_cubecl::CubeBackend;
use burn_cubecl::tensor::CubeTensor;
use bytemuck::Pod;
use cubecl::server::Handle;

use crate::context::{Context, Mode};
use crate::driver::{Gpu, MAX_BUFFERS, Recorder};
use crate::extension::ON_ANOTHER_DEVICE;
use crate::shader::Shader;

/// The cost of one thread of a norm or a copy, in operations of a matrix product.
const LIGHT_THREAD_FLOPS: f64 = 500.0;

pub(super) fn gpu(on: &Context) -> &Gpu {
    on.gpu.as_ref().expect("GPU tensors go to the accelerator that they were made for")
}

pub(super) fn recorder(on: &Context) -> MutexGuard<'_, Recorder> {
    gpu(on).recorder()
}

pub(super) fn dims(tensor: &CubeTensor) -> [usize; 2] {
    tensor.meta.shape().dims()
}

pub(super) fn primitive<const D: usize>(tensor: Tensor<D>) -> CubeTensor {
    tensor.try_into_primitive::<CubeBackend>().expect(ON_ANOTHER_DEVICE)
}

/// An uninitialized f32 tensor on the device of `like`.
pub(super) fn output(like: &CubeTensor, shape: [usize; 2], on: &Context) -> CubeTensor {
    let bytes = shape[0] * shape[1] * 4;
    // In immediate mode the buffer comes from burn's pool: burn may still be reading a tensor that
    // it has dropped, and only its pool knows when it has finished.
    let handle = match on.mode {
        Mode::Immediate => like.client.empty(bytes.next_power_of_two()),
        Mode::Batched | Mode::AllocatingOnly => recorder(on).activation(bytes),
    };
    CubeTensor::new_contiguous(
        like.client.clone(),
        like.device.clone(),
        Shape::new(shape),
        handle,
        DType::F32,
    )
}

/// A dispatch under construction. Buffers are bound in the order given, and the uniforms last.
pub(super) struct Launch {
    shader: Shader,
    buffers: Vec<Handle>,
    flops: f64,
}

impl Launch {
    pub fn new(shader: Shader, first: &CubeTensor) -> Self {
        Self { shader, buffers: Vec::with_capacity(MAX_BUFFERS), flops: 0.0 }.tensor(first)
    }

    pub fn buffer(mut self, handle: &Handle) -> Self {
        self.buffers.push(handle.clone());
        self
    }

    pub fn tensor(self, tensor: &CubeTensor) -> Self {
        self.buffer(&tensor.handle)
    }

    pub fn parameter<const D: usize>(self, parameter: &Param<Tensor<D>>) -> Self {
        self.tensor(&primitive(parameter.val()))
    }

    pub fn words(self, words: &Param<Tensor<1, Int>>) -> Self {
        self.tensor(&words.val().try_into_primitive::<CubeBackend>().expect(ON_ANOTHER_DEVICE))
    }

    /// Says how many operations the dispatch does, which decides how many share its submission.
    /// A shader whose threads each do little needs no estimate.
    pub fn flops(self, flops: f64) -> Self {
        Self { flops, ..self }
    }

    /// Records the dispatch. `params` is the shader's struct from
    /// [`params`](crate::shader::params).
    pub fn run(self, groups: [usize; 3], params: impl Pod, on: &Context) {
        if on.mode != Mode::AllocatingOnly {
            let workgroups: f64 = groups.iter().map(|&count| count as f64).product();
            let light = workgroups * self.shader.threads() as f64 * LIGHT_THREAD_FLOPS;
            let params = bytemuck::bytes_of(&params);
            recorder(on).record(self.shader, self.buffers, groups, params, self.flops.max(light));
        }
    }
}
