//! Binding buffers and dispatching a shader through CubeCL.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use burn::module::Param;
use burn::tensor::{DType, Int, Shape, Tensor};
use burn_cubecl::CubeBackend;
use burn_cubecl::tensor::CubeTensor;
use burn_wgpu::SourceKernel;
use cubecl::prelude::{CubeCount, CubeDim};
use cubecl::server::{Handle, KernelArguments, MetadataBindingInfo};

use super::Shader;
use crate::Activity;

const ON_ANOTHER_DEVICE: &str = "weights and activations are on the same device";

/// What the kernels know about their device.
#[derive(Debug, Clone, Default)]
pub(crate) struct Context {
    /// Whether tiles of quantized products may be f16.
    pub half_tiles: bool,
    log: Arc<Mutex<Log>>,
}

#[derive(Debug, Default)]
struct Log {
    activity: Activity,
    shaders: HashSet<Shader>,
}

impl Context {
    pub fn new(half_tiles: bool) -> Self {
        Self { half_tiles, log: Arc::default() }
    }

    pub fn activity(&self) -> Activity {
        self.log().activity
    }

    pub fn add_host_time(&self, time: Duration) {
        self.log().activity.host_time += time;
    }

    fn count(&self, shader: Shader) {
        let mut log = self.log();
        log.activity.dispatches += 1;
        log.activity.shaders += u64::from(log.shaders.insert(shader));
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn dims(tensor: &CubeTensor) -> [usize; 2] {
    tensor.meta.shape().dims()
}

/// An uninitialized f32 tensor on the device of `like`.
pub(super) fn output(like: &CubeTensor, shape: [usize; 2]) -> CubeTensor {
    // Few distinct sizes, so that prompts of every length reuse the same buffers.
    let handle = like.client.empty((shape[0] * shape[1] * 4).next_power_of_two());
    CubeTensor::new_contiguous(
        like.client.clone(),
        like.device.clone(),
        Shape::new(shape),
        handle,
        DType::F32,
    )
}

/// A dispatch being put together. Buffers are bound in the order given; the uniforms come last.
pub(super) struct Launch<'a> {
    shader: Shader,
    first: &'a CubeTensor,
    arguments: KernelArguments,
}

impl<'a> Launch<'a> {
    pub fn new(shader: Shader, first: &'a CubeTensor) -> Self {
        Self { shader, first, arguments: KernelArguments::new() }.tensor(first)
    }

    pub fn buffer(mut self, handle: &Handle) -> Self {
        self.arguments = self.arguments.with_buffer(handle.clone().binding());
        self
    }

    pub fn tensor(self, tensor: &CubeTensor) -> Self {
        self.buffer(&tensor.handle)
    }

    pub fn parameter<const D: usize>(self, parameter: &Param<Tensor<D>>) -> Self {
        self.tensor(&parameter.val().try_into_primitive::<CubeBackend>().expect(ON_ANOTHER_DEVICE))
    }

    pub fn words(self, words: &Param<Tensor<1, Int>>) -> Self {
        self.tensor(&words.val().try_into_primitive::<CubeBackend>().expect(ON_ANOTHER_DEVICE))
    }

    /// `uniforms` are the 32-bit fields of the shader's `Params`.
    pub fn run(self, [x, y, z]: [usize; 3], uniforms: &[usize], on: &Context) {
        let field = |index: usize| uniforms.get(index).map_or(0, |&value| value as u64);
        let pairs = 0..uniforms.len().next_multiple_of(4) / 2;
        let info = pairs.map(|pair| field(2 * pair) | field(2 * pair + 1) << 32).collect();
        on.count(self.shader);
        self.first.client.launch(
            Box::new(SourceKernel::new(self.shader, CubeDim::new_1d(self.shader.threads() as u32))),
            CubeCount::Static(x as u32, y as u32, z as u32),
            self.arguments.with_info(MetadataBindingInfo::custom(info)),
        );
    }
}
