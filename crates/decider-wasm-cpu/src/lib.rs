//! The *CPU module*: the kernels of `decider-simd` with threads, with relaxed SIMD, or with both.
//!
//! `decider_simd::offload` says why it is apart from the main module. `scripts/build-web` builds its
//! variants, and `web/package/src/worker/cpu-module.ts` chooses one and supplies its imports.

// On other targets the crate is empty, so that commands on the whole workspace pass.
#![cfg(target_arch = "wasm32")]

mod heap;
#[cfg(shared_memory)]
mod spares;

use std::alloc::{self, Layout};

/// Buffers are aligned to a cache line, so that threads which write neighbouring columns of a
/// result share few lines.
const ALIGNMENT: usize = 64;

fn layout(bytes: usize) -> Layout {
    Layout::from_size_align(bytes.max(1), ALIGNMENT).unwrap_or_else(|_| heap::out_of_memory())
}

/// Allocates `bytes` bytes, and returns their address.
#[unsafe(no_mangle)]
pub extern "C" fn allocate(bytes: usize) -> *mut u8 {
    // SAFETY: the size is not zero.
    unsafe { alloc::alloc(layout(bytes)) }
}

/// Gives memory back.
///
/// # Safety
/// [`allocate`] returned `address` for the same `bytes`, and it is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn release(address: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe { alloc::dealloc(address, layout(bytes)) }
}

/// Runs a kernel, on all threads.
///
/// # Safety
/// The arguments come from the main module, as [`decider_simd::offload::serve`] requires.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn run(kernel: u32, call: usize) {
    // SAFETY: the caller's promise.
    unsafe { decider_simd::offload::serve(kernel, call) }
}

/// Takes a share of every kernel's tasks, until [`dismiss`] is called.
///
/// # Safety
/// This instance's `__stack_pointer` was set to the end of a stack that no other thread uses.
#[cfg(shared_memory)]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn help() {
    decider_simd::parallel::shared::help();
}

/// Lets the threads that are in [`help`] return.
#[cfg(shared_memory)]
#[unsafe(no_mangle)]
pub extern "C" fn dismiss() {
    decider_simd::parallel::shared::dismiss();
}
