//! `q4` with GPTQ calibration. Its quality on trained weights is in `starter.rs`.

use serde_json::{Value, json};

use crate::sandbox::{LLAMA, QWEN, Sandbox};

fn manifest(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read("out/manifest.json")).unwrap()
}

fn convert(sandbox: &Sandbox, model: &str, more: &[&str]) -> crate::sandbox::Outcome {
    sandbox.run(&[&["convert", model, "--out", "out", "--quant", "q4", "--force"], more].concat())
}

fn record_bytes(manifest: &Value) -> f64 {
    let parts = manifest["embedding"]["parts"].as_array().unwrap().iter();
    let records = parts.map(|part| &part["record"]).chain(manifest["records"].as_array().unwrap());
    records.map(|record| record["size"].as_f64().unwrap()).sum()
}

/// GPTQ calibration must not change the unquantized answers, so a scale that it failed to undo
/// would show.
#[test]
fn it_is_the_default_for_q4_and_keeps_unseen_answers_better_within_its_budget() {
    let gains = [QWEN, LLAMA].map(|model| {
        let sandbox = Sandbox::new();
        let [calibrated, nearest] = [&[][..], &["--method", "nearest"]].map(|flags| {
            convert(&sandbox, model, flags).succeeded();
            let report = sandbox.run(&["verify", "out", "--device", "cpu", "--json"]).json();
            (report["accuracy"]["mean_error"].as_f64().unwrap(), manifest(&sandbox))
        });
        assert_eq!(calibrated.1["quantization"], json!({ "format": "q4", "method": "calibrated" }));
        assert_eq!(nearest.1["quantization"]["method"], "nearest");
        // GPTQ calibration may add 0.6 bits a weight to the 4.5 of plain `q4`.
        let growth = record_bytes(&calibrated.1) / record_bytes(&nearest.1);
        assert!(growth > 1.0 && growth < 5.1 / 4.5, "{model}: {growth}");
        nearest.0 - calibrated.0
    });
    // The errors are summed, since twelve questions are few and each processor rounds a little
    // differently.
    assert!(gains.iter().sum::<f64>() > 0.0, "{gains:?}");
}

fn request(number: usize) -> String {
    let question = json!({ "type": "noul", "instructions": "Is it late?" });
    format!("{}\n", json!({ "state": format!("parcel {number}"), "questions": { "q": question } }))
}

#[test]
fn the_users_own_requests_give_another_model_with_another_id() {
    let sandbox = Sandbox::new();
    sandbox.write("q.yaml", "late:\n  type: noul\n  instructions: Is it late?\n");
    sandbox.write("rows.txt", "a parcel\n");
    let ids = [8, 12].map(|count| {
        sandbox.write("own.jsonl", (0..count).map(request).collect::<String>());
        convert(&sandbox, QWEN, &["--calibration", "own.jsonl"]).succeeded();
        let batch =
            ["batch", "out", "--questions", "q.yaml", "--input", "rows.txt", "--device", "cpu"];
        sandbox.run(&batch).succeeded().lines()[0]["model_id"].as_str().unwrap().to_owned()
    });
    assert_ne!(ids[0], ids[1]);
}

#[test]
fn a_bad_calibration_file_is_refused_with_its_fault() {
    let sandbox = Sandbox::new();
    let good: String = (0..8).map(request).collect();
    let long = request(0).replace("parcel", &"parcel ".repeat(2000));
    for (content, code, words) in [
        (format!("{good}{{\"state\": 1"), 2, "line 9"),
        (format!("{good}{{\"state\": \"no questions\"}}\n"), 2, "line 9: not a request"),
        (request(0), 1, "it has 1 requests; 8 are needed"),
        (long.repeat(100), 1, "it may have 65536 tokens"),
    ] {
        sandbox.write("own.jsonl", content);
        convert(&sandbox, QWEN, &["--calibration", "own.jsonl"]).failed(code, &[words]);
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn flags_that_contradict_each_other_are_refused() {
    let sandbox = Sandbox::new();
    convert(&sandbox, QWEN, &["--method", "nearest", "--calibration", "x"])
        .failed(2, &["--calibration needs"]);
    sandbox
        .run(&["convert", QWEN, "--out", "out", "--method", "calibrated"])
        .failed(2, &["only q4"]);
    convert(&sandbox, QWEN, &["--method", "nearest"]).succeeded();
    sandbox
        .run(&["verify", "out", "--method", "calibrated"])
        .failed(2, &["converted to q4, nearest"]);
}

#[test]
fn the_cache_keeps_the_methods_apart() {
    let sandbox = Sandbox::new();
    for method in ["nearest", "calibrated"] {
        sandbox
            .run(&["verify", LLAMA, "--device", "cpu", "--quant", "q4", "--method", method])
            .succeeded();
    }
    let listed = sandbox.run(&["models", "list"]).succeeded().stdout;
    assert!(listed.contains("q4, nearest") && listed.contains("q4, calibrated"), "{listed}");
}
