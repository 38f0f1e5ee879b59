//! The core against the reference's recordings and against hand calculation.

mod answers;
mod json;
mod plan;
mod prompts;
mod requests;

use proptest::test_runner::{Config, RngSeed};

fn fixture(path: &str) -> String {
    std::fs::read_to_string(format!("{}/../../tests/fixtures/{path}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
