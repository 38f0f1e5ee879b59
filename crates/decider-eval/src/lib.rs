//! Rows, measures, thresholds, policies and fits for the answers of Strands Decider models.
//!
//! ```text
//! file ──Rows──▶ Row ──Asking──▶ Request ··model··▶ Response ──Layout──▶ a line of JSON or CSV
//!                 │                                    │
//!                 └──────── labels ──▶ Collector ◀─────┘ ──▶ Collected ──▶ Report or Policy
//! ```
//!
//! The crate runs no model: it makes requests, and takes responses from the caller. It prints
//! nothing: whatever a user should be told is a [`Notice`]. It is what `decider-wgpu batch`, `eval`,
//! `tune` and `fit` are made of, so a message that proposes a cure names that command's flag.
//!
//! # Example
//!
//! Measure a question against a labelled table. A rule of thumb stands in for the model.
//!
//! ```
//! use decider_core::{Answer, Json, Request, Response, Usage};
//! use decider_eval::rows::{InputOptions, Rows, StateSource};
//! use decider_eval::{Asking, Collector, Labels, QuestionFile, Report};
//!
//! fn answer(request: &Request) -> Response {
//!     let is_late = matches!(&request.state, Json::String(text) if text.contains("today"));
//!     let urgent = Answer::Noul { noul: if is_late { 0.9 } else { 0.2 } };
//!     let usage = Usage { input_tokens: 0, output_tokens: 1 };
//!     Response::new("thumb".to_owned(), [("urgent".to_owned(), urgent)].into(), usage, None)
//! }
//!
//! let table = "message,urgent\nFix it today,yes\nThanks,no\nThe site is down,yes\nHello,no\n";
//! let questions = QuestionFile::parse("questions.yaml", b"urgent: Is the customer in a hurry?")?;
//! let state = StateSource::Column("message".to_owned());
//! let rows = Rows::new("tickets.csv", table.as_bytes(), &InputOptions::default(), &state.columns())?;
//!
//! let asking = Asking::new(&rows, &state, Some(&questions));
//! let labels = Labels::default();
//! let mut collector = Collector::new(asking, &labels, |notice| eprintln!("{notice}"));
//! for (labelled, request) in collector.requests(&rows.collect::<Result<Vec<_>, _>>()?)? {
//!     collector.add_response(labelled, &answer(&request));
//! }
//!
//! let report = Report::new(&collector.finish()?, 5);
//! assert_eq!(report.accuracy, 0.75);
//! assert_eq!(report.questions[0].most_wrong[0].state, "The site is down");
//! # Ok::<(), decider_eval::Error>(())
//! ```

mod asking;
pub mod batch;
mod collect;
mod encoding;
mod error;
pub mod fit;
mod hash;
mod labels;
mod latency;
pub mod metrics;
pub mod policy;
mod questions;
mod replace;
pub mod report;
pub mod rows;
mod samples;
mod saved;
pub mod thresholds;

pub use asking::Asking;
pub use collect::{Collector, Labelled};
pub use error::{Error, Fault, Notice, ParseError};
pub use labels::Labels;
pub use latency::Latency;
pub use policy::Policy;
pub use questions::QuestionFile;
pub use replace::replace_file;
pub use report::Report;
pub use samples::{Collected, Identity, Sample, Series};
pub use saved::is_saved;
