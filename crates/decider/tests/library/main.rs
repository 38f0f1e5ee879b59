//! The library as a Rust program uses it, on a network, a clock and a storage that the tests supply.

mod downloads;
mod platform;
mod queue;
mod tuning;

use std::fs;
use std::path::{Path, PathBuf};

use decider::{Answer, Request, Response};
use serde_json::Value;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(name)
}

/// A family's first recorded request, and the reference's probability of yes.
fn recorded(family: &str) -> (Request, f64) {
    let lines = fs::read_to_string(fixture(family).join("answers.jsonl")).unwrap();
    let case: Value = serde_json::from_str(lines.lines().next().unwrap()).unwrap();
    let request = Request::from_json(case["body"].as_str().unwrap().as_bytes()).unwrap();
    (request, case["answers"]["q0"]["noul"].as_f64().unwrap())
}

/// The tolerance of `f32`.
#[track_caller]
fn assert_close(response: &Response, expected: f64) {
    let Answer::Noul { noul } = response.answers["q0"] else { panic!("{response:?}") };
    assert!((noul - expected).abs() <= 0.0003, "{noul} and {expected}");
}
