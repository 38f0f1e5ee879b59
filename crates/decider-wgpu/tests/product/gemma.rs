//! Gemma 4 under a pointer head.

use serde_json::json;

use crate::convert::assert_refused;
use crate::recorded::{self, F32, Q8, parity};
use crate::sandbox::{CODES, GEMMAS, Sandbox, fixtures};
use crate::verify::verify;

const E2B: &str = GEMMAS[0];

#[test]
fn answers_are_the_references_on_the_cpu() {
    for model in GEMMAS {
        parity(model, "cpu", "f32", F32);
        parity(model, "cpu", "q8", Q8);
    }
}

#[test]
fn answers_are_the_references_on_the_gpu() {
    for model in GEMMAS {
        parity(model, "gpu", "f32", F32);
        parity(model, "gpu", "q8", Q8);
    }
}

#[test]
fn the_engine_replays_what_the_converter_recorded() {
    for (model, quant) in [(E2B, "f32"), (E2B, "q4"), (GEMMAS[1], "q8"), (GEMMAS[2], "f32")] {
        let sandbox = Sandbox::new();
        sandbox.convert(model, quant);
        assert_eq!(verify(&sandbox, "out", "cpu"), (Some(0), json!([true, true, true, null])));
    }
}

/// On the 120 questions of the manual's example, which calibration has not seen. The dozen recorded
/// ones are too few to tell. Other tests hold the unquantized answers to the reference's.
#[test]
fn calibrated_q4_keeps_answers_better_than_nearest_rounding() {
    let example = |file: &str| fixtures().join("../../examples").join(file).display().to_string();
    let [questions, rows] = ["questions.yaml", "messages.csv"].map(example);
    let asking = ["--questions", &questions, "--input", &rows, "--state-column", "message"];
    let errors = [E2B, GEMMAS[1], CODES].map(|model| {
        let sandbox = Sandbox::new();
        let answers = |out: &str, quant: &str, method: &str| {
            let flags = ["--out", out, "--quant", quant, "--method", method];
            sandbox.run(&[&["convert", model], &flags[..]].concat()).succeeded();
            let batch =
                [&["batch", out, "--device", "cpu", "--activations", "16"], &asking[..]].concat();
            sandbox.run(&batch).succeeded().lines()
        };
        let exact = answers("exact", "f32", "nearest");
        let errors = ["nearest", "calibrated"].map(|method| {
            let pairs = answers(method, "q4", method).into_iter().zip(&exact);
            let errors = pairs.flat_map(|(a, b)| recorded::errors(&a["answers"], &b["answers"]));
            errors.sum::<f64>() / 120.0
        });
        assert_eq!(verify(&sandbox, "calibrated", "cpu").1[2], true, "{model}");
        errors
    });
    assert!(errors.iter().all(|[nearest, calibrated]| calibrated < nearest), "{errors:?}");
}

#[test]
fn heads_may_be_listed_by_layer() {
    let sandbox = Sandbox::new();
    let relist = |layer: &str| {
        sandbox.edit_json("gemma-unified-micro/base/config.json", |json| {
            let text = json["text_config"].as_object_mut().unwrap();
            text.retain(|key, _| !key.contains("global"));
            let listed = json!({ layer: { "head_dim": 64, "num_key_value_heads": 1 } });
            text.insert("per_layer_config".to_owned(), listed);
        });
    };
    relist("02");
    let server = sandbox.serve(&[GEMMAS[1], "--device", "cpu", "--quant", "f32"]);
    recorded::replay(&recorded::cases(GEMMAS[1]), F32, |body| server.post(body));
    relist("1");
    assert_refused(&sandbox, GEMMAS[1], &["per_layer_config", "layer 1"]);
}

#[test]
fn other_layouts_are_refused_by_name() {
    for (pointer, value, words) in [
        ("/use_bidirectional_attention", json!("all"), "use_bidirectional_attention"),
        ("/hidden_activation", json!("silu"), "hidden_activation"),
        ("/rope_parameters/full_attention/rope_type", json!("yarn"), "yarn"),
        ("/num_kv_shared_layers", json!(4), "no keys to read"),
        ("/layer_types/4", json!("sliding_attention"), "last layer"),
        ("/hidden_size_per_layer_input", json!(0), "matches nothing"),
        ("/enable_moe_block", json!(true), "config.json is malformed"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.edit_json("gemma-micro/base/config.json", |json| {
            *json["text_config"].pointer_mut(pointer).unwrap() = value;
        });
        assert_refused(&sandbox, E2B, &[words]);
    }
}

#[test]
fn with_experts_q4_is_rounded_to_nearest_and_says_so() {
    let sandbox = Sandbox::new();
    let ask = ["ask", GEMMAS[2], "--quant", "q4", "--state", "s", "--noul", "Is it?"];
    assert!(sandbox.run(&ask).succeeded().stderr.contains("Rounding to nearest"));
    sandbox
        .run(&[&ask[..], &["--method", "calibrated"]].concat())
        .failed(2, &["with experts", "cannot be calibrated"]);
}

#[test]
fn a_damaged_per_layer_table_is_named_and_images_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.convert(E2B, "q8");
    sandbox
        .run(&["ask", "out", "--image", "images/rgb.png", "--noul", "Is it?"])
        .failed(2, &["version 2", "text only"]);
    sandbox.edit_bytes("out/per-layer-000.bpk", |bytes| bytes[5000] ^= 1);
    sandbox.ask("out").failed(1, &["per-layer-000.bpk", "SHA-256"]);
}
