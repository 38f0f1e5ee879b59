//! Running kernels in a second wasm module, the *CPU module*.
//!
//! The package's main module can have neither threads, which wgpu's bindings forbid, nor relaxed
//! SIMD, without which it must still load. So the same kernels are built once more, into a small
//! module that has them. It has a memory of its own: weights are moved there for good, and
//! activations are copied in and out.
//!
//! A call is a plain struct of numbers and addresses. Each kernel's file holds both of its ends:
//! the function that the main module calls, and the one that [`serve`] runs in the CPU module.

pub mod attention;
pub mod delta_net;
pub mod product;

use std::sync::OnceLock;

use bytemuck::{NoUninit, Pod, Zeroable};

use self::attention::AttentionCall;
use self::delta_net::DeltaNetCall;
use self::product::ProductCall;

/// The CPU module, as the main module reaches it. A method that fails does not return.
pub trait CpuModule: Send + Sync {
    /// Threads that share its work.
    fn threads(&self) -> usize;
    /// Whether it was built with relaxed SIMD, and so multiplies bytes.
    fn is_relaxed(&self) -> bool;
    /// Allocates `bytes` of its memory, aligned for any number, and returns their address.
    fn allocate(&self, bytes: usize) -> usize;
    /// Gives back what [`allocate`](Self::allocate) returned.
    fn free(&self, address: usize, bytes: usize);
    /// Copies bytes into its memory.
    fn write(&self, address: usize, bytes: &[u8]);
    /// Copies bytes out of its memory.
    fn read(&self, address: usize, bytes: &mut [u8]);
    /// Makes the module run [`serve`] with these arguments.
    fn run(&self, kernel: u32, call: usize);
}

static MODULE: OnceLock<&dyn CpuModule> = OnceLock::new();

/// Sends the kernels to `module` from now on. Only the first call has any effect.
pub fn install(module: &'static dyn CpuModule) {
    MODULE.get_or_init(|| module);
}

/// The CPU module, if there is one. Natively there never is.
#[inline]
pub fn installed() -> Option<&'static dyn CpuModule> {
    if cfg!(target_arch = "wasm32") { MODULE.get().copied() } else { None }
}

/// The CPU module, if it has several threads. For a kernel without weights, only threads repay the
/// cost of copying its inputs.
#[inline]
pub fn with_threads() -> Option<&'static dyn CpuModule> {
    installed().filter(|module| module.threads() > 1)
}

/// Whether products run with relaxed SIMD in the CPU module.
#[inline]
pub fn is_relaxed() -> bool {
    installed().is_some_and(|module| module.is_relaxed())
}

/// Bytes in the CPU module's memory, which are freed when this is dropped.
pub struct Buffer {
    module: &'static dyn CpuModule,
    span: Span,
}

impl Buffer {
    /// A copy of `values`.
    pub fn holding<T: NoUninit>(module: &'static dyn CpuModule, values: &[T]) -> Self {
        let buffer = Self::like(module, values);
        buffer.write(0, values);
        buffer
    }

    /// A copy of its bytes.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.span.bytes];
        self.read(0, &mut bytes);
        bytes
    }

    /// An uninitialized buffer as large as `values`.
    fn like<T>(module: &'static dyn CpuModule, values: &[T]) -> Self {
        Self::with_room(module, size_of_val(values))
    }

    fn with_room(module: &'static dyn CpuModule, bytes: usize) -> Self {
        Self { module, span: Span { address: module.allocate(bytes), bytes } }
    }

    /// Copies `values` into the buffer, starting at its element `first`.
    fn write<T: NoUninit>(&self, first: usize, values: &[T]) {
        self.module.write(self.address_of(first, values), bytemuck::cast_slice(values));
    }

    /// Copies into `values` from the buffer, starting at its element `first`.
    fn read<T: Pod>(&self, first: usize, values: &mut [T]) {
        self.module.read(self.address_of(first, values), bytemuck::cast_slice_mut(values));
    }

    fn address_of<T>(&self, first: usize, values: &[T]) -> usize {
        let count = self.span.bytes / size_of::<T>();
        assert!(first <= count && values.len() <= count - first);
        self.span.address + first * size_of::<T>()
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.module.free(self.span.address, self.span.bytes);
    }
}

impl std::fmt::Debug for Buffer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} bytes in the CPU module", self.span.bytes)
    }
}

/// How a call names a [`Buffer`].
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Span {
    address: usize,
    bytes: usize,
}

impl Span {
    /// # Safety
    /// This runs in the CPU module, and the buffer outlives the slice and is not written meanwhile.
    /// Unless any bits are a `T`, it was filled with values of that type.
    unsafe fn values<'a, T: NoUninit>(self) -> &'a [T] {
        // SAFETY: the caller's promise. A buffer is aligned for any number.
        unsafe { std::slice::from_raw_parts(self.address as _, self.bytes / size_of::<T>()) }
    }

    /// # Safety
    /// This runs in the CPU module, and the buffer outlives the slice and is not used meanwhile.
    unsafe fn values_mut<'a, T: Pod>(self) -> &'a mut [T] {
        // SAFETY: the caller's promise. A buffer is aligned for any number.
        unsafe { std::slice::from_raw_parts_mut(self.address as _, self.bytes / size_of::<T>()) }
    }
}

/// The arguments of one kernel.
trait Call: Pod {
    /// The number by which [`serve`] knows the kernel.
    const KERNEL: u32;

    /// Runs the kernel.
    ///
    /// # Safety
    /// This runs in the CPU module, and the call's spans are of different buffers that still exist.
    unsafe fn serve(self);

    /// Has `module` run the kernel, and waits for it.
    fn send(self, module: &'static dyn CpuModule) {
        module.run(Self::KERNEL, Buffer::holding(module, &[self]).span.address);
    }
}

/// In the CPU module, runs the call that lies at `call`.
///
/// # Safety
/// The arguments are those that the main module has just given to [`CpuModule::run`].
pub unsafe fn serve(kernel: u32, call: usize) {
    // SAFETY: `Call::send` wrote a call of this kernel's type, whose buffers last until it returns.
    unsafe {
        match kernel {
            ProductCall::KERNEL => (call as *const ProductCall).read().serve(),
            AttentionCall::KERNEL => (call as *const AttentionCall).read().serve(),
            DeltaNetCall::KERNEL => (call as *const DeltaNetCall).read().serve(),
            _ => unreachable!("both modules are built from the same source"),
        }
    }
}
