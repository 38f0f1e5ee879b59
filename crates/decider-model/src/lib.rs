//! Strands Decider models as burn modules, their folder format, and the engine that runs them.
//!
//! ```no_run
//! use decider_core::{Question, Request};
//! use decider_model::{DeviceChoice, Engine, Options, folder::LocalFolder};
//!
//! # async fn ask() -> Result<(), decider_model::Error> {
//! let folder = LocalFolder::new("converted-model");
//! let mut engine = Engine::load(&folder, DeviceChoice::Auto, Options::default(), &mut |_| ()).await?;
//! let urgent = ("urgent".to_owned(), Question::noul("Is the customer in a hurry?"));
//! let response = engine.system_one(&Request::new("I need this fixed today.", [urgent])).await?;
//! # Ok(()) }
//! ```

pub mod bench;
mod capacity;
mod config;
mod engine;
mod error;
pub mod folder;
mod job;
mod kernel_check;
mod linear;
mod model;
mod options;
mod prepared;
mod reader;
mod runner;
mod self_check;
#[doc(hidden)]
#[allow(missing_docs, reason = "the names of fields are the checkpoint's")]
pub mod torso;
pub mod tuning;
pub mod verify;
mod vision;
mod weights;

pub use config::{
    Architecture, Gemma4Config, Gemma4VisionConfig, LayerType, LinearAttentionConfig, ModelConfig,
    VisionConfig,
};
pub use decider_kernels::{ActivationBits, DeviceChoice, DeviceInfo, DeviceKind, Format, Variant};
pub use engine::Engine;
pub use error::Error;
pub use job::Job;
pub use model::{Model, stepwise};
pub use options::{LoadEvent, Options, RunnerOptions};
pub use prepared::{Adjustments, Prepared, Preparer};
pub use runner::{Counters, Runner, Work};
