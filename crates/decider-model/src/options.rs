//! The options for loading a model, and the events that loading reports.

use std::num::NonZeroUsize;

use crate::folder::{MAX_WINDOW, Manifest};
use crate::{ActivationBits, Error, Variant};

/// How an engine treats requests.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The name in responses. By default, the manifest's.
    pub model_name: Option<String>,
    /// Refuse a prompt that does not fit the window, instead of cutting it.
    pub strict_window: bool,
    /// The window in tokens, in place of the manifest's. It may be shorter or longer than the
    /// manifest's, and is capped at [`MAX_WINDOW`].
    pub max_length: Option<NonZeroUsize>,
    /// Questions are grouped by this many, 32 by default. A long state is cut to leave room for the
    /// longest question of each group.
    pub max_batch: Option<NonZeroUsize>,
    /// Load the vision tower with the rest, and fail if there is none. Otherwise a folder on disk
    /// loads its tower at the first image, and any other source needs a call to
    /// [`load_vision`](crate::Engine::load_vision).
    pub vision: bool,
    /// The machine's memory. A version 2 model's window is shortened to what fits in it.
    pub memory_bytes: Option<u64>,
    /// Pins the variant of a GPU's matrix product. No other is tried if it fails. The CPU ignores it.
    pub kernel: Option<Variant>,
    /// The bits that the CPU rounds activations to for 4-bit weights: by default 8, which is
    /// faster. Other formats and GPUs ignore it.
    pub activations: ActivationBits,
    /// Pass size and cache size.
    pub runner: RunnerOptions,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            model_name: None,
            strict_window: false,
            max_length: None,
            max_batch: None,
            vision: false,
            memory_bytes: None,
            kernel: None,
            activations: ActivationBits::Eight,
            runner: RunnerOptions::default(),
        }
    }
}

impl Options {
    /// The window that is asked for, before the device's limits.
    pub(crate) fn window(&self, manifest: &Manifest) -> usize {
        self.max_length.map_or(manifest.max_length, |tokens| tokens.get().min(MAX_WINDOW))
    }
}

/// How work is cut up and what is kept between requests.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunnerOptions {
    /// The most tokens in one pass. It bounds memory, and the wait for a cancellation.
    pub pass_tokens: NonZeroUsize,
    /// The most bytes that states kept from earlier requests may take. 0 keeps none.
    pub cache_bytes: usize,
}

impl Default for RunnerOptions {
    fn default() -> Self {
        const PASS_TOKENS: NonZeroUsize = NonZeroUsize::new(512).unwrap();
        Self { pass_tokens: PASS_TOKENS, cache_bytes: 256 << 20 }
    }
}

/// What loading reports on its way.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum LoadEvent {
    /// Another file was read and verified.
    Read {
        /// The bytes read so far.
        loaded: u64,
        /// The bytes of all files to be read.
        total: u64,
    },
    /// With `auto`, the GPU could not be used, and the CPU takes over.
    GpuRejected(Error),
    /// This variant of the matrix product failed the self-check, and the cautious one is tried.
    KernelRejected(Variant, Error),
}
