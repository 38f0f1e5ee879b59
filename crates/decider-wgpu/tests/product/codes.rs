//! Version 2 checkpoints, against an oracle that was written from their specification.

use std::fs;

use serde_json::{Value, json};

use crate::convert::assert_refused;
use crate::recorded::{self, BFLOAT16, Case, Q8};
use crate::sandbox::{CODES, Sandbox};
use crate::verify::verify;

const CONFIG: &str = "codes-micro/decider/decision_config.json";
const GOLDENS: &str = "codes-micro/decider/golden_vectors.jsonl";

/// The server has a status of its own for a prompt that does not fit.
fn cases(file: &str) -> Vec<Case> {
    let mut cases = recorded::cases_in(CODES, file);
    cases
        .iter_mut()
        .filter(|case| case.name == "refused/too-long")
        .for_each(|case| case.status = 400);
    cases
}

fn edit_goldens(sandbox: &Sandbox, edit: impl Fn(&mut Value)) {
    // As text, since a request's numbers must keep their spelling.
    let edited = |line: &str| {
        let (request, rest) = line.split_once(r#","variant""#).unwrap();
        let mut rest = serde_json::from_str(&format!(r#"{{"variant"{rest}"#)).unwrap();
        edit(&mut rest);
        format!("{request},{}\n", &rest.to_string()[1..])
    };
    sandbox.write(GOLDENS, sandbox.read(GOLDENS).lines().map(edited).collect::<String>());
}

#[test]
fn answers_are_the_oracles_on_both_devices() {
    for (device, quant, tolerance) in
        [("cpu", "f32", BFLOAT16), ("cpu", "q8", Q8), ("gpu", "f32", BFLOAT16)]
    {
        let sandbox = Sandbox::new();
        let server = sandbox.serve(&[CODES, "--device", device, "--quant", quant]);
        recorded::replay(&cases("answers.jsonl"), tolerance, |body| server.post(body));
    }
}

#[test]
fn the_chat_template_gives_the_oracles_answers() {
    let sandbox = Sandbox::new();
    sandbox.edit_json(CONFIG, |json| json["prompt"] = json!("strands-chat"));
    assert_refused(&sandbox, CODES, &["golden_vectors.jsonl", "other token ids in its state"]);
    fs::remove_file(sandbox.path(GOLDENS)).unwrap();
    let server = sandbox.serve(&[CODES, "--device", "cpu", "--quant", "f32"]);
    recorded::replay(&cases("answers-chat.jsonl"), BFLOAT16, |body| server.post(body));
}

#[test]
fn a_conversion_replays_a_sample_of_the_goldens_and_verify_all() {
    let sandbox = Sandbox::new();
    let notices =
        sandbox.run(&["convert", CODES, "--out", "out", "--quant", "f32"]).succeeded().stderr;
    assert!(notices.contains("of its own golden questions"), "{notices}");
    assert_eq!(verify(&sandbox, "out", "cpu"), (Some(0), json!([true, true, true, null, true])));
    assert!(sandbox.run(&["verify", "out"]).stdout.contains("16 of 16 answers are the same"));
}

#[test]
fn goldens_that_the_model_does_not_give_are_found_out() {
    let sandbox = Sandbox::new();
    edit_goldens(&sandbox, |line| {
        for question in line["questions"].as_object_mut().unwrap().values_mut() {
            question["probabilities"].as_array_mut().unwrap().reverse();
        }
    });
    assert_refused(&sandbox, CODES, &["golden_vectors.jsonl", "mean error"]);
    sandbox.run(&["convert", CODES, "--out", "out", "--no-evidence"]).succeeded();
    assert_eq!(verify(&sandbox, "out", "cpu"), (Some(1), json!([true, true, null, null, false])));

    sandbox.write(GOLDENS, "{\n");
    assert_refused(&sandbox, CODES, &["golden_vectors.jsonl is malformed", "line 1"]);
}

#[test]
fn the_window_is_what_fits_in_memory() {
    let mut sandbox = Sandbox::new();
    let files = fs::read_dir(sandbox.convert(CODES, "f32")).unwrap().map(Result::unwrap);
    let is_resident = |name: &str| name.starts_with("weights") || name.starts_with("embedding");
    let resident = files.filter(|file| is_resident(file.file_name().to_str().unwrap()));
    let weights: u64 = resident.map(|file| file.metadata().unwrap().len()).sum();
    // In f32, a token has keys and values of 32 and of 64, a stream of 2 × 64, and 4 × 32 per-layer
    // inputs. A pass and a pool's growth take 512 tokens each.
    let memory = weights + 4 * (192 + 128 + 128) * (1024 + 100) + 500;
    sandbox.variables.push(("DECIDER_WGPU_MEMORY", format!("{memory}e-9")));
    let server = sandbox.serve(&["out", "--device", "cpu", "--no-prefix-cache"]);
    assert_eq!(server.get("/health").1["max_length"], 100);
}

#[test]
fn a_row_needs_no_state() {
    let sandbox = Sandbox::new();
    let [case] = recorded::case(CODES, "plain/missing-state");
    sandbox.write("rows.jsonl", &case.body);
    let row = sandbox.run(&["batch", CODES, "--quant", "f32", "--input", "rows.jsonl"]).json();
    let errors = recorded::errors(&row["answers"], &json!(case.answers));
    assert!(errors.iter().all(|&error| error <= BFLOAT16.max), "{errors:?}");
}

#[test]
fn the_configuration_is_read_strictly() {
    for (pointer, value, words) in [
        ("/interface", json!("other"), "interface = \"other\""),
        ("/format_version", json!(2), "format_version = 2"),
        ("/format_version", json!(1.0), "format_version = 1.0"),
        ("/attention_mode", json!("causal"), "attention_mode"),
        ("/prompt", json!("strands-new"), "strands-new"),
        ("/inputs", json!(["image"]), "inputs"),
        ("/codes/3", json!("d"), "codes"),
        ("/token_ids/1", json!(201), "distinct"),
        ("/token_ids/1", json!(7), "the code B is not token 7"),
        ("/temperature", json!(0), "temperature"),
        ("/final_logit_softcapping", json!(20), "is 30, and 20 for the readout"),
        ("/max_length_validated", json!(0), "max_length_validated"),
        ("/provenance/base_revision", json!("main"), "provenance"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.edit_json(CONFIG, |json| *json.pointer_mut(pointer).unwrap() = value);
        assert_refused(&sandbox, CODES, &[words]);
    }
    let sandbox = Sandbox::new();
    sandbox.edit_json(CONFIG, |json| json["bias"] = json!(1));
    assert_refused(&sandbox, CODES, &["unknown field `bias`"]);
}
