//! Model folders of format version 1, which every later release must open. They are never remade.

use std::fs;

use serde_json::{Value, json};

use crate::recorded::{self, Q8};
use crate::sandbox::{CODES, Sandbox, VISION};
use crate::verify::verify;

/// Made from `vision-micro` at calibrated `q4`. Four bits have no tolerance on random weights, so the
/// torso is held to its evidence, and the tower to the reference in front of an unquantized torso.
#[test]
fn a_calibrated_folder_with_a_tower_opens_whole() {
    let sandbox = Sandbox::new();
    assert_eq!(
        verify(&sandbox, "formats/model", "cpu"),
        (Some(0), json!([true, true, true, null]))
    );
    let server = sandbox.serve(&["formats/model", "--device", "cpu", "--vision"]);
    // The id must not change, because policies name their model by it.
    assert_eq!(server.get("/health").1["model_id"], "4624d3256f597e9f");

    let pinned: Value = serde_json::from_str(&sandbox.read("formats/model/manifest.json")).unwrap();
    let tower = sandbox.convert(VISION, "f32").join("vision-000.bpk");
    fs::copy(sandbox.path("formats/model/vision-000.bpk"), tower).unwrap();
    sandbox.edit_json("out/manifest.json", |manifest| {
        manifest["vision_records"] = pinned["vision_records"].clone();
        manifest["config"]["vision"] = pinned["config"]["vision"].clone();
    });
    let server = sandbox.serve(&["out", "--device", "cpu"]);
    recorded::replay(&recorded::case(VISION, "png/two"), Q8, |body| server.post(body));
}

/// Made from `codes-micro` at `q8`.
#[test]
fn a_version_2_folder_with_a_per_layer_table_opens_whole() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&["formats/model-codes", "--device", "cpu"]);
    let mut cases = recorded::cases(CODES);
    cases.retain(|case| case.status == 200);
    recorded::replay(&cases, Q8, |body| server.post(body));
    assert_eq!(verify(&sandbox, "formats/model-codes", "cpu").0, Some(0));
}

/// Made from `tower-micro` at `q8`.
#[test]
fn a_version_2_folder_with_a_tower_opens_whole() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&["formats/model-tower", "--device", "cpu"]);
    let mut cases = recorded::cases("tower-micro/decider");
    cases.retain(|case| case.status == 200);
    recorded::replay(&cases, Q8, |body| server.post(body));
}

/// Made from `gguf/qwen-Q4_0.gguf`, under the head of `qwen-micro`.
#[test]
fn a_folder_from_a_gguf_file_opens_whole() {
    let sandbox = Sandbox::new();
    let text = sandbox.read("formats/model-gguf/manifest.json");
    let file = decider::Manifest::parse(text.as_bytes()).unwrap().config.gguf.unwrap();
    assert_eq!([file.file, file.tensor_type], ["qwen-Q4_0.gguf", "Q4_0"]);
    let server = sandbox.serve(&["formats/model-gguf", "--device", "cpu", "--activations", "16"]);
    let cases = recorded::cases_in("gguf/any", "qwen-Q4_0.jsonl");
    recorded::replay(&cases, crate::gguf::SAME_WEIGHTS, |body| server.post(body));
}

/// A copy of `sentences-micro`, and its conversion to `q8`. Both hold the PyTorch twin's answers.
#[test]
fn a_sentence_encoders_checkpoint_and_folder_open_whole() {
    let sandbox = Sandbox::new();
    for model in ["formats/checkpoint-sentences", "formats/model-sentences"] {
        assert_eq!(verify(&sandbox, model, "cpu"), (Some(0), json!([true, true, true, null])));
    }
}
