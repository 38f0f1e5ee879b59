//! Finding the fastest variant of the matrix product for a GPU, by measurement.
//!
//! [`contest`] decides. It knows no device, clock or storage: a [`Rig`] gives it those. [`Trials`]
//! does a rig's work on a real device, and a [`Ledger`] of [`Record`]s is what gets stored. The
//! `decider` crate joins the three.

mod contest;
mod products;
mod record;
mod trials;

pub use contest::{BUDGET, Effort, Fault, Rig, Sample, contest};
pub use products::Shape;
pub use record::{Conditions, Ledger, Record, Verdict, rate_text};
pub use trials::{Trials, cpu_rate};

#[cfg(test)]
mod tests;
