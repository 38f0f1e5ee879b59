//! The core against the reference's recordings and against hand calculation.

mod answers;
mod assets;
mod images;
mod json;
mod overflow;
mod plan;
mod prompts;
mod requests;
mod soft_tokens;
mod vocabulary;

use decider_core::{Image, ImageSettings, SoftTokenSettings};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use sha2::{Digest, Sha256};

fn fixture(path: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../../tests/fixtures/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The JSON values in a fixture, which must have more than `least`.
fn lines(path: &str, least: usize) -> Vec<Value> {
    let file = fixture(path);
    let values = serde_json::Deserializer::from_slice(&file).into_iter();
    let lines: Vec<Value> = values.map(Result::unwrap).collect();
    assert!(lines.len() > least, "{path}");
    lines
}

fn image(name: &str) -> Image {
    Image::new(fixture(&format!("images/{name}"))).unwrap()
}

/// vision-micro's image settings, with this `min_pixels`.
fn image_settings(min_pixels: usize) -> ImageSettings {
    let mut config: Value =
        serde_json::from_slice(&fixture("vision-micro/base/config.json")).unwrap();
    (config["token_side"], config["min_pixels"]) = (32.into(), min_pixels.into());
    serde_json::from_value(config).unwrap()
}

/// The specification's sizes, with the token ids of tower-micro.
fn soft_tokens() -> SoftTokenSettings {
    SoftTokenSettings {
        token_side: 48,
        max_soft_tokens: 280,
        boi_token_id: 110,
        image_token_id: 111,
        eoi_token_id: 112,
    }
}

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
