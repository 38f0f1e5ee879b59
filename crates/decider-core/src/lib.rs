//! Requests, prompts, plans and answers of Strands Decider models. No tensors and no I/O.
//!
//! ```text
//! Request ──Prompter──▶ Prompt ──TokenTree──▶ Schedule ──▶ Pass ··torso··▶ logits ──▶ Answer
//! ```

mod answer;
mod error;
pub mod json;
pub mod limits;
mod many;
pub mod plan;
mod prompt;
mod render;
mod request;
mod response;

pub use answer::Calibration;
pub use error::{RequestError, TokenizerError};
pub use json::Json;
pub use many::ManyStates;
pub use prompt::{Prompt, PromptGroup, Prompter, QuestionTokens, Window};
pub use request::{Question, QuestionKind, Request};
pub use response::{Answer, Response, Truncated, Usage};
