//! Ask a Strands Decider model typed questions, on any GPU or on the CPU. Nothing leaves the device.
//!
//! ```
//! use decider::{Answer, Decider, Question, Request};
//!
//! let decider = Decider::load_blocking("mini")?;
//! let team = Question::choice("Which team should handle this?", ["billing", "shipping"]);
//! let request = Request::new("I was charged twice this month.", [("team".into(), team)]);
//! let response = decider.system_one_blocking(request)?;
//! assert!(matches!(&response.answers["team"], Answer::Choice { choice, .. } if choice == "billing"));
//! # Ok::<(), decider::Error>(())
//! ```
//!
//! A model's name is `mini`, `starter`, a folder, a Hub id, a URL or a GGUF file. A checkpoint is downloaded and converted
//! on first use, into the cache that the `decider-wgpu` binary uses. The async methods run on any
//! executor, and calls that overlap share their passes:
//!
//! ```
//! use decider::{Answer, Decider, Question, Request};
//!
//! # futures_lite::future::block_on(async {
//! let decider = Decider::load("starter").await?;
//! let ask = |text: &str| {
//!     let toxic = ("toxic".into(), Question::noul("Is this toxic?"));
//!     decider.system_one(Request::new(text, [toxic]))
//! };
//! let (rude, kind) = futures_lite::future::zip(ask("Shut up, idiot."), ask("Thank you!")).await;
//! assert!(matches!(rude?.answers["toxic"], Answer::Noul { noul } if noul > 0.5));
//! assert!(matches!(kind?.answers["toxic"], Answer::Noul { noul } if noul < 0.5));
//! # Ok::<(), decider::Error>(()) }).unwrap();
//! ```
//!
//! | To | Use |
//! | --- | --- |
//! | Choose the device or the precision, and show progress | [`Loader`], [`Options`], [`Event`] |
//! | Pin the GPU's kernel, or see how it was chosen | [`Tuning`], [`Variant`], [`Loader::device_report`] |
//! | Know a model's size before it is fetched | [`Loader::inspect`] |
//! | Teach it your task, and apply thresholds | [`Decider::fit`], [`Decider::with_fit`], [`Decider::with_policy`] |
//! | List and delete stored models | [`Host::cached`], [`Host::remove_cached`] |
//! | Bring your own HTTP client or storage, or run in wasm | [`Host`], [`Fetch`], [`Store`], [`Runtime`] |
//! | Work on the engine itself, on this thread | [`Loader::load`], [`Model`] |
//!
//! The `gpu` feature is on by default. Without it the crate builds without wgpu and CubeCL, and runs
//! on the CPU.

mod bench;
mod budget;
mod bundled;
mod cache;
mod conversion;
mod error;
mod event;
mod fitting;
mod folder;
mod gguf;
mod host;
mod hub;
mod loader;
mod location;
mod model;
#[cfg(not(target_arch = "wasm32"))]
mod native;
mod net;
mod options;
mod place;
mod proxy;
mod published;
mod queue;
mod supply;
mod tuning;

#[cfg(not(target_arch = "wasm32"))]
pub use decider_convert::StagedFolder;
pub use decider_convert::hub::{PINNED as RELEASES, Pinned as Release};
pub use decider_convert::{CalibrationSet, ConvertError};
pub use decider_core::fit::Fit;
pub use decider_core::policy::{Rules as Policy, Tier};
pub use decider_core::stored::StoredError;
pub use decider_core::{
    Answer, Image, Json, ManyStates, Question, Request, RequestError, Response, Truncated, Usage,
};
pub use decider_eval::QuestionFile;
pub use decider_eval::fit::{Example, FitReport, Fitted, Label, Refinement, Verdict as FitVerdict};
pub use decider_kernels::InstructionSet;
pub use decider_model::folder::{Manifest, Method, RangeReader};
pub use decider_model::tuning::{Record as TuningRecord, Verdict};
pub use decider_model::verify::Report;
pub use decider_model::{
    ActivationBits, DeviceChoice, DeviceInfo, DeviceKind, Engine, Error as EngineError, Format,
    Prepared, Variant,
};

pub use budget::Memory;
pub use cache::CachedModel;
pub use error::Error;
pub use event::{Event, NoticeKind, Phase};
pub use fitting::FitProgress;
pub use gguf::{GgufFile, GgufLocation};
pub use host::{
    Cures, Fetch, FetchError, Host, HttpReply, HttpRequest, Layout, Pending, Runtime, Starter,
    StarterFile, Store,
};
pub use loader::{Inspection, Loader};
pub use location::{Location, MINI, STARTER};
pub use model::{Description, Model};
#[cfg(not(target_arch = "wasm32"))]
pub use native::{
    DiskStore, HttpClient, MODEL_CARD, NativeRuntime, add_fit, copy_folder, is_model_card,
};
pub use options::{CacheMode, Conversion, Options, Vision};
pub use proxy::proxy_for;
pub use queue::{Decider, StateError, Status, TURN_TOKENS};
pub use tuning::Tuning;
#[cfg(not(target_arch = "wasm32"))]
pub use tuning::{TrialCommand, serve_trials};

/// Runs the programs of the manual's page.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/library.md")]
struct Manual;
