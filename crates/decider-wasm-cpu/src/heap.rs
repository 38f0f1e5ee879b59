//! The standard library's allocator, made safe for threads, and telling JavaScript when it fails.

use std::alloc::{GlobalAlloc, Layout, System};

#[link(wasm_import_module = "env")]
unsafe extern "C" {
    /// Throws a JavaScript error. Rust's own handler would trap, and a trap does not say why.
    pub(crate) safe fn out_of_memory() -> !;
}

/// Runs `work` under a lock. The standard library is built for one thread, so its allocator has no
/// lock of its own.
fn exclusively<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(shared_memory)]
    {
        use decider_simd::parallel::shared::Lock;
        static LOCK: Lock = Lock::new();
        LOCK.holding(work)
    }
    #[cfg(not(shared_memory))]
    work()
}

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// Zeroing and moving are left to the trait's own methods, which do them outside the lock.
// SAFETY: every block comes from `System`, which one thread calls at a time.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        #[cfg(shared_memory)]
        if let Some(address) = crate::spares::take(layout) {
            return address;
        }
        // SAFETY: the caller's promise.
        let address = exclusively(|| unsafe { System.alloc(layout) });
        if address.is_null() { out_of_memory() } else { address }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        #[cfg(shared_memory)]
        let Some((address, layout)) = crate::spares::keep((address, layout)) else { return };
        // SAFETY: the caller's promise, for this block or for one that was kept earlier.
        exclusively(|| unsafe { System.dealloc(address, layout) });
    }
}
