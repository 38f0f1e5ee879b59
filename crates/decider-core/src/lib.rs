//! Requests, prompts, plans and answers of Strands Decider models. No tensors and no I/O.
//!
//! ```text
//! Request ──Prompter──▶ Prompt ──TokenTree──▶ Schedule ──▶ Pass ··torso··▶ logits ──▶ Answer
//! ```

mod answer;
mod dialect;
mod error;
pub mod fit;
#[doc(hidden)]
pub mod guard;
mod image;
pub mod json;
pub mod limits;
mod many;
pub mod plan;
pub mod policy;
mod prompt;
mod request;
mod response;
pub mod stored;

pub use answer::{Calibration, most_probable, softmax};
pub use dialect::{Dialect, Template, option_codes};
pub use error::{RequestError, TokenizerError};
pub use image::{
    Bitmap, Image, ImageError, ImageSettings, Picture, PlacedImage, SoftTokenSettings,
};
pub use json::Json;
pub use many::ManyStates;
pub use prompt::{OptionRole, Prompt, PromptGroup, Prompter, QuestionTokens, Window};
pub use request::{Part, Parts, Question, QuestionKind, Request};
pub use response::{Answer, Response, Truncated, Usage};
