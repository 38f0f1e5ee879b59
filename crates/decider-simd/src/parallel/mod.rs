//! Splitting work among threads. In wasm there is one, unless the module's memory is shared.

#[cfg(not(target_arch = "wasm32"))]
mod native;
#[cfg(shared_memory)]
pub mod shared;

use std::ops::Range;

#[cfg(not(target_arch = "wasm32"))]
pub use native::{among_threads, for_each, threads};

/// Threads that share the work of the heavy kernels.
#[cfg(target_arch = "wasm32")]
pub fn threads() -> usize {
    crate::offload::installed().map_or(1, |module| module.threads())
}

/// Runs `work` on every task, in any order.
#[cfg(target_arch = "wasm32")]
pub fn for_each<T: Send>(tasks: impl IntoIterator<Item = T>, work: impl Fn(T) + Send + Sync) {
    #[cfg(shared_memory)]
    shared::for_each(tasks, work);
    #[cfg(not(shared_memory))]
    tasks.into_iter().for_each(work);
}

/// Some columns of a row-major matrix: one slice per row.
pub type Stripe<'a> = Vec<&'a mut [f32]>;

/// Cuts `matrix`, whose rows are `width` long, into stripes of `widths`, so that each has one writer.
pub fn stripes<'a>(matrix: &'a mut [f32], width: usize, widths: &[usize]) -> Vec<Stripe<'a>> {
    let rows = matrix.len() / width;
    let mut stripes: Vec<Stripe> = widths.iter().map(|_| Vec::with_capacity(rows)).collect();
    for mut row in matrix.chunks_exact_mut(width) {
        for (stripe, &columns) in stripes.iter_mut().zip(widths) {
            stripe.extend(row.split_off_mut(..columns));
        }
    }
    stripes
}

/// `0..count` in pieces of `size`.
pub fn pieces(count: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(size).map(move |start| start..count.min(start + size))
}
