//! The work of one or more requests, as a tree of token runs cut into passes.
//!
//! A run continues its parent: it attends to its ancestors' keys and starts from its parent's
//! recurrent and convolution state. So tokens that several prompts begin with are computed once,
//! and a long prompt is a chain. What must outlive a pass is kept in two pools per layer, which
//! this module addresses and the model owns: *rows* of keys and values, and *slots* of recurrent state.
//!
//! Under a bidirectional [`Mask`] a token depends on those after it, so a run is a whole state or a
//! whole question, and is never cut.

mod cache;
mod pass;
mod schedule;
mod texts;
mod tree;

pub use cache::{CacheLimits, StateCache};
pub use pass::{CONV_HISTORY, History, Mask, Pass, Read, Span, StatePlace};
pub use schedule::Schedule;
#[doc(hidden)]
pub use texts::{QuestionTexts, TYPE_SHIFT, Texts};
pub use tree::{QuestionReads, TokenTree};
