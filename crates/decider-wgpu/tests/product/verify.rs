//! The evidence in a manifest, and `verify`.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::{LLAMA, Outcome, QWEN, Sandbox};

/// The exit code, and whether each check passed: files, device, replay, published.
pub fn verify(sandbox: &Sandbox, model: &str, device: &str) -> (Option<i32>, Value) {
    let Outcome { code, stdout, stderr } =
        sandbox.run(&["verify", model, "--device", device, "--json"]);
    let report: Value = serde_json::from_str(&stdout).expect(&stderr);
    assert_eq!(report["passed"], code == Some(0));
    (
        code,
        report["checks"].as_array().unwrap().iter().map(|check| check["passed"].clone()).collect(),
    )
}

/// The engine at `f32` is held to the reference elsewhere, so this holds the converter's record to it.
#[test]
fn each_device_replays_what_the_converter_recorded() {
    for (model, quant, device) in [
        (QWEN, "f32", "cpu"),
        (LLAMA, "f32", "cpu"),
        (LLAMA, "q8", "cpu"),
        (QWEN, "q4", "cpu"),
        (QWEN, "q4", "gpu"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.convert(model, quant);
        let outcome = verify(&sandbox, "out", device);
        assert_eq!(outcome, (Some(0), json!([true, true, true, null])), "{model} {quant} {device}");
    }
}

#[test]
fn the_unquantized_answers_are_recorded_and_the_error_is_printed() {
    let sandbox = Sandbox::new();
    let [exact, rounded] = ["f32", "q4"].map(|quant| {
        let arguments = ["convert", QWEN, "--out", quant, "--quant", quant, "--method", "nearest"];
        let notices = sandbox.run(&arguments).succeeded().stderr;
        let manifest = sandbox.read(&format!("{quant}/manifest.json"));
        (notices, serde_json::from_str::<Value>(&manifest).unwrap()["evidence"].take())
    });
    assert!(!exact.0.contains("mean error"));
    let mut errors = Vec::new();
    for (exact, rounded) in exact.1.as_array().unwrap().iter().zip(rounded.1.as_array().unwrap()) {
        assert_eq!(exact["probabilities"], rounded["probabilities"]);
        let [was, is] = ["probabilities", "quantized"]
            .map(|field| serde_json::from_value::<Vec<Vec<f64>>>(rounded[field].clone()).unwrap());
        for (was, is) in was.iter().zip(is) {
            errors.push(was.iter().zip(is).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max));
        }
    }
    let largest = errors.iter().copied().fold(0.0, f64::max);
    assert!(errors.len() == 12 && largest > 0.0);
    let words = ["on 12 questions: mean error", &format!("largest {largest:.4}, answers changed")];
    assert!(words.iter().all(|words| rounded.0.contains(words)), "{}", rounded.0);
}

#[test]
fn a_model_that_computes_something_else_fails() {
    let sandbox = Sandbox::new();
    sandbox.convert(QWEN, "f32");
    sandbox
        .edit_json("out/manifest.json", |manifest| manifest["config"]["rope_theta"] = json!(10.0));
    assert_eq!(verify(&sandbox, "out", "cpu"), (Some(1), json!([true, true, false, null])));
    let outcome = sandbox.run(&["verify", "out", "--device", "cpu"]);
    assert!(outcome.stdout.contains("FAILED replay") && outcome.stderr.contains("do not rely"));
}

#[test]
fn a_damaged_file_is_named() {
    let sandbox = Sandbox::new();
    sandbox.convert(LLAMA, "q8");
    sandbox.edit_bytes("out/weights-000.bpk", |bytes| bytes[5000] ^= 1);
    assert_eq!(verify(&sandbox, "out", "cpu"), (Some(1), json!([false])));
    assert!(sandbox.run(&["verify", "out"]).stdout.contains("weights-000.bpk is damaged"));
}

#[test]
fn without_evidence_there_is_nothing_to_replay() {
    let sandbox = Sandbox::new();
    let notices =
        sandbox.run(&["convert", LLAMA, "--out", "out", "--no-evidence"]).succeeded().stderr;
    assert!(
        !notices.contains("mean error") && !sandbox.read("out/manifest.json").contains("evidence")
    );
    assert_eq!(verify(&sandbox, "out", "cpu"), (Some(0), json!([true, true, null, null])));
}

#[test]
fn another_model_under_a_releases_name_is_found_out_on_first_use() {
    let sandbox = Sandbox::new();
    let impostor = "qwen-micro/strands-decider-2B-qwen3.5-v1-2610";
    fs::rename(sandbox.path(QWEN), sandbox.path(impostor)).unwrap();
    let notices = sandbox.ask(impostor).succeeded().stderr;
    assert!(notices.contains("DOES NOT GIVE ITS PUBLISHED ANSWERS"), "{notices}");
    assert!(notices.contains("tokens, and 86 in the figures of"), "{notices}");
    assert_eq!(verify(&sandbox, impostor, "cpu"), (Some(1), json!([true, true, true, false])));
}
