//! The threads of a wasm module whose memory is shared.
//!
//! Each thread is a JavaScript worker with its own instance of the module. One, the *caller*, runs
//! the kernels. The others are *helpers*, which stay in [`help`] and take tasks as they appear. The
//! caller takes tasks too, and waits only for those that a helper has begun, so a helper that is
//! asleep or absent delays nothing.
//!
//! Stable Rust has no instruction for sleeping, so JavaScript does that. It is also JavaScript that
//! ends a wait for a thread that has died.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};

/// How many times a thread polls before it sleeps: about a quarter of a millisecond. That bridges
/// the caller's work between two kernels; waking a helper would take as long as a task does.
const SPINS: u32 = 1 << 19;

#[link(wasm_import_module = "env")]
unsafe extern "C" {
    /// `Atomics.wait`.
    safe fn sleep_while(word: &AtomicU32, value: u32);
    /// `Atomics.notify`, for all that sleep.
    safe fn wake(word: &AtomicU32);
}

/// A number whose change threads can wait for. It fills a cache line, since they spin on it.
#[repr(align(128))]
struct Watched {
    value: AtomicU32,
    sleepers: AtomicU32,
}

impl Watched {
    const fn new() -> Self {
        Self { value: AtomicU32::new(0), sleepers: AtomicU32::new(0) }
    }

    /// Returns once the number has been seen to differ from `value`, or after [`Self::announce`].
    fn wait_while(&self, value: u32) {
        if (0..SPINS).all(|_| self.value.load(Relaxed) == value) {
            self.sleepers.fetch_add(1, SeqCst);
            sleep_while(&self.value, value);
            self.sleepers.fetch_sub(1, SeqCst);
        }
    }

    /// Wakes those that wait. Call it after changing the number.
    fn announce(&self) {
        if self.sleepers.load(SeqCst) > 0 {
            wake(&self.value);
        }
    }
}

/// A lock between the module's threads. The standard library's locks assume that there is one thread.
pub struct Lock(Watched);

impl Lock {
    /// A lock that nobody holds.
    #[expect(clippy::new_without_default, reason = "it is for a static")]
    pub const fn new() -> Self {
        Self(Watched::new())
    }

    /// Runs `work` while no other thread holds the lock.
    pub fn holding<T>(&self, work: impl FnOnce() -> T) -> T {
        while self.0.value.swap(1, SeqCst) == 1 {
            self.0.wait_while(1);
        }
        let result = work();
        self.0.value.store(0, SeqCst);
        self.0.announce();
        result
    }
}

/// Numbered tasks, and what runs one.
struct Job<'a> {
    count: u32,
    run: &'a (dyn Fn(usize) + Sync),
}

/// The current job. It is valid for as long as [`UNFINISHED`] is above zero.
static JOB: AtomicPtr<Job> = AtomicPtr::new(std::ptr::null_mut());
/// How many of the job's tasks no thread has taken, or [`DISMISSED`].
static UNCLAIMED: Watched = Watched::new();
const DISMISSED: u32 = u32::MAX;
/// How many of the job's tasks have not ended.
static UNFINISHED: Watched = Watched::new();
/// Whether a job is running. A nested `for_each` then runs its tasks on its own thread.
static IS_BUSY: AtomicBool = AtomicBool::new(false);

/// A task until the thread that claims it takes it out.
struct Slot<T>(UnsafeCell<Option<T>>);

// SAFETY: each slot is claimed by one thread, so sharing it only sends its task there.
unsafe impl<T: Send> Sync for Slot<T> {}

pub(super) fn for_each<T: Send>(tasks: impl IntoIterator<Item = T>, work: impl Fn(T) + Sync) {
    let slots: Vec<_> = tasks.into_iter().map(|task| Slot(UnsafeCell::new(Some(task)))).collect();
    let run = |index: usize| {
        // SAFETY: `share` runs each index once.
        if let Some(task) = unsafe { (*slots[index].0.get()).take() } {
            work(task);
        }
    };
    share(Job { count: slots.len() as u32, run: &run });
}

fn share(job: Job) {
    if job.count < 2 || IS_BUSY.swap(true, SeqCst) {
        return (0..job.count as usize).for_each(job.run);
    }
    JOB.store((&raw const job).cast_mut().cast(), SeqCst);
    UNFINISHED.value.store(job.count, SeqCst);
    UNCLAIMED.value.store(job.count, SeqCst);
    UNCLAIMED.announce();
    take_tasks();
    while let left @ 1.. = UNFINISHED.value.load(SeqCst) {
        UNFINISHED.wait_while(left);
    }
    IS_BUSY.store(false, SeqCst);
}

fn take_tasks() {
    let claim = |left| (1..DISMISSED).contains(&left).then(|| left - 1);
    while let Ok(left) = UNCLAIMED.value.fetch_update(SeqCst, SeqCst, claim) {
        // SAFETY: the task just claimed is unfinished, so `share` has not returned. The job is read
        // after the claim, and so it is the job that the claim was counted in.
        let job = unsafe { &*JOB.load(SeqCst) };
        (job.run)((job.count - left) as usize);
        UNFINISHED.value.fetch_sub(1, SeqCst);
        UNFINISHED.announce();
    }
}

/// Makes this thread a helper, until the caller runs [`dismiss`].
pub fn help() {
    while UNCLAIMED.value.load(SeqCst) != DISMISSED {
        UNCLAIMED.wait_while(0);
        take_tasks();
    }
}

/// Lets every helper return, unless a job is running. Later tasks all run on the caller.
pub fn dismiss() {
    if !IS_BUSY.swap(true, SeqCst) {
        UNCLAIMED.value.store(DISMISSED, SeqCst);
        UNCLAIMED.announce();
    }
}
