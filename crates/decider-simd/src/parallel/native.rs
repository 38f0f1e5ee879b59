//! The threads of a native program, which are those of rayon's global pool.

use std::num::NonZeroUsize;
use std::sync::Once;

use rayon::prelude::*;

/// Threads that share the work: one for each physical core, as far as the process's affinity and
/// its container's quota allow. `RAYON_NUM_THREADS` overrides that, and so does a program that
/// builds rayon's global pool first or calls from a pool of its own.
pub fn threads() -> usize {
    start();
    rayon::current_num_threads()
}

/// Runs `work` on every task, in any order.
pub fn for_each<T: Send>(tasks: impl IntoIterator<Item = T>, work: impl Fn(T) + Send + Sync) {
    start();
    tasks.into_iter().collect::<Vec<_>>().into_par_iter().with_max_len(1).for_each(work);
}

/// Runs `work` on one of the threads, from where each [`for_each`] finds the others awake.
pub fn among_threads<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    start();
    rayon::scope(|_| work())
}

fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|count| count.parse().ok());
        // The standard library's count follows the affinity and the quota. Two threads on one core
        // would share its multipliers, which a single thread already keeps busy.
        let allowed = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let count = asked.map_or_else(|| allowed.min(num_cpus::get_physical()), NonZeroUsize::get);
        // It fails only if the program has a pool already.
        let _ = rayon::ThreadPoolBuilder::new().num_threads(count).build_global();
    });
}
