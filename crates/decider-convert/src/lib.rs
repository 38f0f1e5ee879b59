//! Converts Strands Decider checkpoints to quantized burn records.
//!
//! The base model is read a few rows at a time and each record is written as it fills, so memory
//! does not grow with the model; only GPTQ calibration keeps the rounded weights in memory. The
//! same inputs give the same records, except that GPTQ's may differ between kinds of processor.

mod adapter;
mod affine;
mod base;
mod base_config;
mod calibrate;
mod checkpoint;
mod convert;
mod error;
mod estimate;
mod evidence;
mod gemma_tower;
mod gguf;
mod head;
pub mod hub;
mod identity;
#[cfg(not(target_arch = "wasm32"))]
mod local;
mod merged;
mod prompts;
mod recipe;
mod records;
mod repository;
mod scale_search;
mod storage;
mod tensor_file;
mod writer;

pub use calibrate::{MAX_CALIBRATION_TOKENS, MIN_CALIBRATION_REQUESTS};
pub use checkpoint::{CHECKPOINT_FILES, Checkpoint, base_origin};
pub use convert::{Options, Progress, Stage, convert};
pub use error::ConvertError;
pub use estimate::{Estimate, estimate};
pub use gguf::Gguf;
#[cfg(not(target_arch = "wasm32"))]
pub use local::{LocalRepository, StagedFolder};
pub use prompts::CalibrationSet;
pub use repository::{ByteRange, Repository, Sink};
