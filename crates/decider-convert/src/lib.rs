//! Converts Strands Decider checkpoints to quantized burn records.
//!
//! The base model is read a few rows at a time and each record is written as it fills, so memory
//! does not grow with the model. The same inputs always give the same bytes.

mod adapter;
mod base;
mod base_config;
mod checkpoint;
mod convert;
mod error;
mod estimate;
pub mod hub;
#[cfg(not(target_arch = "wasm32"))]
mod local;
mod merged;
mod recipe;
mod records;
mod repository;
mod tensor_file;

pub use checkpoint::{CHECKPOINT_FILES, Checkpoint, base_origin};
pub use convert::{Options, Progress, convert};
pub use error::ConvertError;
pub use estimate::{Estimate, estimate};
#[cfg(not(target_arch = "wasm32"))]
pub use local::{LocalRepository, StagedFolder};
pub use repository::{Repository, Sink};
