//! What the library reports on its way. It prints nothing itself.

use std::sync::Arc;

/// Something that a user may want to be shown.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A phase of loading has advanced.
    Progress {
        /// What is being done.
        phase: Phase,
        /// How much of it is done.
        done: u64,
        /// The phase's whole amount, in the unit of `done`.
        total: u64,
    },
    /// Something happened that did not fail the call.
    Notice {
        /// What the notice is about.
        kind: NoticeKind,
        /// A sentence to show to the user.
        message: String,
    },
}

/// A phase of loading.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Another process or tab is fetching or converting this model. Nothing is counted.
    Wait,
    /// The file of this name is downloaded into the Hub cache. Counted in bytes.
    Fetch(String),
    /// GPTQ calibration: sample requests guide the rounding to four bits. Counted in operations.
    Calibrate,
    /// The checkpoint is read and converted. Counted in its bytes.
    Convert,
    /// The model's answers are recorded, for `verify`. Counted in layers.
    Record,
    /// A converted model's files come from the network. It shares its count of bytes with `Load`.
    Download,
    /// A converted model's files come from storage.
    Load,
    /// The GPU's kernels are tried, perhaps during another phase. It counts 0 of 1, and then 1.
    Tune,
}

/// What a notice is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoticeKind {
    /// Long work begins, or has ended with a figure that is worth knowing.
    Info,
    /// A host asked for a pause or is not answering, and the download waits for it.
    Waiting,
    /// The model could not be stored, and will be fetched again next time.
    Uncached,
    /// A damaged file is fetched or converted again.
    Repaired,
    /// A stored model is used although there may be a newer one, because the Hub cannot be reached.
    Outdated,
    /// A known release does not give its published answers.
    Unverified,
    /// The GPU or its kernel was rejected, or it is slower than the CPU, or it has failed and is
    /// being replaced.
    Device,
    /// Some weights of a GGUF file have a type that must be rounded a second time.
    Requantized,
}

/// The caller's listener for events, if there is one.
#[derive(Clone, Default)]
pub(crate) struct Events(pub Option<Arc<dyn Fn(Event) + Send + Sync>>);

impl Events {
    pub fn progress(&self, phase: Phase, done: u64, total: u64) {
        self.0.as_ref().inspect(|listener| listener(Event::Progress { phase, done, total }));
    }

    pub fn notice(&self, kind: NoticeKind, message: impl ToString) {
        let message = message.to_string();
        self.0.as_ref().inspect(|listener| listener(Event::Notice { kind, message }));
    }
}
