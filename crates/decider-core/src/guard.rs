//! Turns a panic in another crate's reader into an error about the file that it was reading.
//!
//! The tokenizer and the image decoders panic on some malformed files. Natively such a panic is
//! caught, and its message is not printed. In wasm a panic aborts, so the module's panic hook asks
//! [`suspect`] what to report.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

/// The reason that an error gives for a file that made its reader panic.
pub const REASON: &str = "its parts contradict each other";

/// The kind of file that is being read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Suspect {
    /// An image of a request.
    Image,
    /// A model's `tokenizer.json`.
    Tokenizer,
}

thread_local! {
    static SUSPECT: Cell<Option<Suspect>> = const { Cell::new(None) };
}

/// The file to blame if this thread panics now.
pub fn suspect() -> Option<Suspect> {
    SUSPECT.get()
}

/// The result of `read`, or `None` if it panics. It must change nothing that outlives it.
pub(crate) fn guarded<T>(suspect: Suspect, read: impl FnOnce() -> T) -> Option<T> {
    // The fuzzer's hook must see these panics, because each would stop the wasm module.
    if cfg!(all(panic = "unwind", not(fuzzing))) {
        silence_guarded_panics();
    }
    let outer = SUSPECT.replace(Some(suspect));
    let outcome = panic::catch_unwind(AssertUnwindSafe(read));
    SUSPECT.set(outer);
    outcome.ok()
}

/// Wraps the program's panic hook, once. Every other panic still reaches that hook.
fn silence_guarded_panics() {
    static WRAPPED: std::sync::Once = std::sync::Once::new();
    WRAPPED.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if suspect().is_none() {
                report(panic);
            }
        }));
    });
}
