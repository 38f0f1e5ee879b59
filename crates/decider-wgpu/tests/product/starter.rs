//! The starter's trained weights. Its base is downloaded into the user's own Hub cache, once.

use std::path::Path;

use serde_json::{Value, json};

use crate::recorded::{self, Case, F32, Tolerance};
use crate::sandbox::{Sandbox, copy};
use crate::verify::verify;

pub const TRAINED_Q8: Tolerance = Tolerance { max: 0.08, mean: 0.012 };

pub fn sandbox_with_the_real_hub() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.confined = false;
    sandbox.variables.clear();
    sandbox
}

fn top(answer: &Value) -> String {
    let Some(odds) = answer["probabilities"].as_object() else {
        return (answer["noul"].as_f64() > Some(0.5)).to_string();
    };
    let probability = |value: &Value| value.as_f64().unwrap();
    odds.iter().max_by(|a, b| probability(a.1).total_cmp(&probability(b.1))).unwrap().0.clone()
}

#[test]
fn the_default_model_gives_the_references_answers_and_they_make_sense() {
    let sandbox = sandbox_with_the_real_hub();
    let cases: Vec<Case> = recorded::cases("starter/decider");
    for (quant, tolerance) in [("f32", F32), ("q8", TRAINED_Q8)] {
        let server = sandbox.serve(&["--device", "cpu", "--quant", quant]);
        recorded::replay(&cases, tolerance, |body| server.post(body));
        for case in &cases {
            let answers = server.post(&case.body).1["answers"].clone();
            assert_eq!(
                answers.as_object().unwrap().values().map(top).collect::<Vec<_>>(),
                case.expected,
                "{}",
                case.name
            );
        }
    }
}

/// The starter's figures are the reference's, so it stands in for the releases that have some.
#[test]
fn a_known_release_passes_and_one_planted_fault_fails() {
    let sandbox = sandbox_with_the_real_hub();
    let convert =
        |model| sandbox.run(&["convert", model, "--out", "out", "--force"]).succeeded().stderr;
    let notices = convert("starter");
    assert!(notices.contains("As published: 3 answers"), "{notices}");
    assert_eq!(verify(&sandbox, "out", "cpu"), (Some(0), json!([true, true, true, true])));

    // Quantized weights that are far off fail, though the unquantized ones are right.
    sandbox.edit_json("out/manifest.json", |manifest| {
        let last = manifest["evidence"].as_array_mut().unwrap().last_mut().unwrap();
        last["quantized"] = json!([[0.5, 0.5]]);
    });
    assert_eq!(verify(&sandbox, "out", "cpu").1[3], false);

    // Without a record, the device itself is compared with the figures.
    sandbox.edit_json("out/manifest.json", |manifest| manifest["evidence"] = json!([]));
    assert_eq!(verify(&sandbox, "out", "cpu"), (Some(0), json!([true, true, null, true])));
    sandbox
        .edit_json("out/manifest.json", |manifest| manifest["config"]["rope_theta"] = json!(1e4));
    assert_eq!(verify(&sandbox, "out", "cpu"), (Some(1), json!([true, true, null, false])));

    // The adapter's scale, off by 4 %.
    copy(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("../decider/starter"),
        &sandbox.path("faulty"),
    );
    sandbox.edit_json("faulty/lora/adapter_config.json", |config| {
        config["lora_alpha"] = json!(config["lora_alpha"].as_f64().unwrap() * 1.04);
    });
    let notices = convert("faulty");
    assert!(notices.contains("DOES NOT GIVE ITS PUBLISHED ANSWERS"), "{notices}");
}

#[test]
#[ignore = "calibrating takes minutes"]
fn calibration_lowers_the_error_of_four_bits() {
    let sandbox = sandbox_with_the_real_hub();
    let [calibrated, nearest] = ["calibrated", "nearest"].map(|method| {
        let arguments =
            ["convert", "starter", "--out", method, "--quant", "q4", "--method", method];
        sandbox.run(&arguments).succeeded();
        sandbox.mean_error(method, &recorded::cases("starter/decider"))
    });
    assert!(calibrated < nearest, "{calibrated} and {nearest}");
}
