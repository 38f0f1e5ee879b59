//! A per-thread allocator cache: each thread keeps the last few blocks that it freed, for reuse.
//!
//! Every task allocates the same scratch as the one before. From the common heap it would wait for
//! the lock, and get a block that lies in another core's cache.

use std::alloc::Layout;
use std::cell::UnsafeCell;

/// The package's limit on the option `threads`.
const MAX_THREADS: usize = 256;
const BLOCKS: usize = 8;
/// The largest block that is kept. Larger ones are a kernel's inputs and results, not scratch.
const MAX_BYTES: usize = 256 << 10;

#[link(wasm_import_module = "env")]
unsafe extern "C" {
    /// A number below [`MAX_THREADS`] that no other thread has.
    safe fn thread_number() -> usize;
}

type Block = (*mut u8, Layout);

/// One thread's blocks, the oldest last. It shares no cache line with another thread's.
#[repr(align(128))]
struct Spares(UnsafeCell<[Option<Block>; BLOCKS]>);

// SAFETY: only the thread with its number touches one.
unsafe impl Sync for Spares {}

static SPARES: [Spares; MAX_THREADS] =
    [const { Spares(UnsafeCell::new([None; BLOCKS])) }; MAX_THREADS];

/// Runs `work` on this thread's blocks. `work` must not allocate.
fn with_own<T>(work: impl FnOnce(&mut [Option<Block>; BLOCKS]) -> T) -> T {
    // SAFETY: no other thread has this number, and `work` does not come here again.
    work(unsafe { &mut *SPARES[thread_number()].0.get() })
}

/// A block of exactly this layout, if the thread has one.
pub(crate) fn take(layout: Layout) -> Option<*mut u8> {
    with_own(|blocks| blocks.iter_mut().find_map(|it| it.take_if(|(_, own)| *own == layout)))
        .map(|(address, _)| address)
}

/// Keeps `block` if it is small. Returns the block that is to be freed, if any is.
pub(crate) fn keep(block: Block) -> Option<Block> {
    if block.1.size() > MAX_BYTES {
        return Some(block);
    }
    // The new block goes first, and the older ones shift along to the first gap. If there is none,
    // the oldest is returned.
    with_own(|blocks| blocks.iter_mut().try_fold(block, |newer, place| place.replace(newer)))
}
