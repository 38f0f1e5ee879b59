//! GGUF files, all written by llama.cpp's own converter and quantizer.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::convert::assert_refused;
use crate::hub_imitation::*;
use crate::recorded::{self, F32, Q8, Tolerance, cases, cases_in};
use crate::sandbox::{LLAMA, QWEN, Sandbox, fixtures};
use crate::verify::verify;

const EIGHT: &str = "gguf/qwen-Q8_0.gguf";
/// Against the reference on the file's own weights, only the activations' 16 bits differ.
pub const SAME_WEIGHTS: Tolerance = Tolerance { max: 0.002, mean: 0.0005 };
/// The published build's repository, and its file.
const BUILDS: &str = "someone/builds";
const BUILD: &str = "strands-decider-2B-qwen3.5-v1-2610-Q8_0.gguf";

fn replay(sandbox: &Sandbox, arguments: &[&str], cases: &[recorded::Case], tolerance: Tolerance) {
    let server = sandbox.serve(arguments);
    recorded::replay(cases, tolerance, |body| server.post(body));
}

fn manifest(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.read("out/manifest.json")).unwrap()
}

#[test]
fn eight_bits_are_within_q8s_tolerance_of_the_reference() {
    let model = format!("{EIGHT}#{QWEN}");
    replay(&Sandbox::new(), &[&model, "--device", "cpu"], &cases(QWEN), Q8);
}

/// A second rounding would move these answers by many times the tolerance.
fn four_bits(device: &str) {
    let model = format!("gguf/qwen-Q4_0.gguf#{QWEN}");
    let arguments = [&model, "--device", device, "--activations", "16"];
    replay(&Sandbox::new(), &arguments, &cases_in("gguf/any", "qwen-Q4_0.jsonl"), SAME_WEIGHTS);
}

#[test]
fn four_bits_give_the_references_answers_on_the_same_weights() {
    four_bits("cpu");
}

#[test]
fn four_bits_do_so_on_the_gpu() {
    four_bits("gpu");
}

#[test]
fn floats_become_any_precision() {
    let sandbox = Sandbox::new();
    let [half, brain] = ["F16", "BF16"].map(|kind| format!("gguf/llama-{kind}.gguf#{LLAMA}"));
    // F16 keeps 11 bits of each merged weight.
    let close = Tolerance { max: 0.002, mean: 5.0 * F32.mean };
    replay(&sandbox, &[&half, "--device", "cpu", "--quant", "f32"], &cases(LLAMA), close);
    replay(&sandbox, &[&brain, "--device", "cpu"], &cases(LLAMA), Q8);
    sandbox.convert(&brain, "q4");
    assert_eq!(manifest(&sandbox)["quantization"], json!({"format": "q4", "method": "calibrated"}));
    assert_eq!(verify(&sandbox, "out", "cpu"), (Some(0), json!([true, true, true, null])));
}

#[test]
fn six_bits_are_converted_with_a_notice_and_the_head_is_found_beside_them() {
    let sandbox = Sandbox::new();
    let notices = sandbox.ask("gguf/wide-Q6_K.gguf").succeeded().stderr;
    assert!(notices.contains("more tensors are Q6_K, and rounded again to q8"), "{notices}");
    let same = cases_in("gguf/any", "wide-Q6_K.jsonl");
    replay(&sandbox, &["gguf/wide-Q6_K.gguf", "--device", "cpu"], &same, Q8);

    let notices =
        sandbox.run(&["convert", "gguf/wide-Q4_0.gguf", "--out", "out"]).succeeded().stderr;
    assert!(notices.contains("token_embd.weight is Q6_K, and rounded again to q4"), "{notices}");
    let manifest = manifest(&sandbox);
    assert_eq!(
        (&manifest["name"], &manifest["embedding"]["format"]),
        (&json!("wide-Q4_0"), &json!("q4"))
    );
    assert!(sandbox.read("out/README.md").contains("Not measured"));
}

#[test]
fn a_quantized_file_is_not_rounded_again_and_a_torso_needs_its_decider() {
    let (sandbox, four) = (Sandbox::new(), format!("gguf/qwen-Q4_0.gguf#{QWEN}"));
    let ask = |model: &str, flags: &[&str]| {
        sandbox.run(
            &[&["ask", model, "--state", "a", "--noul", "b", "--device", "cpu"], flags].concat(),
        )
    };
    ask(&format!("{EIGHT}#{QWEN}"), &["--quant", "q4"]).failed(2, &["Q8_0 already", "at q8 alone"]);
    ask(&four, &["--quant", "q8"]).failed(2, &["Q4_0 already", "at q4 alone"]);
    ask(&four, &["--quant", "q4", "--method", "calibrated"]).failed(2, &["Q4_0 already"]);
    ask(&four, &["--quant", "q4"]).succeeded();
    ask(&four, &["--image", "images/1x1.png"]).failed(2, &["reads text only"]);

    // The head beside it is another model's.
    ask(EIGHT, &[]).failed(1, &["norm.weight has shape [256], expected [64]"]);
    fs::copy(sandbox.path(EIGHT), sandbox.path("alone.gguf")).unwrap();
    ask("alone.gguf", &[]).failed(2, &["only a torso", "alone.gguf#org/name"]);
    ask("alone.gguf#mini", &[]).failed(2, &["not a decider's checkpoint"]);
    ask("alone.gguf#codes-micro/decider", &[]).failed(1, &["needs the architecture Gemma4"]);
    ask("absent.gguf", &[]).failed(2, &[".gguf file"]);
}

/// The offset of what follows the first `name` in a header.
fn after(bytes: &[u8], name: &str) -> usize {
    bytes.windows(name.len()).position(|found| found == name.as_bytes()).unwrap() + name.len()
}

#[test]
fn a_truncated_or_absurd_file_is_refused_with_the_reason() {
    let (sandbox, whole) = (Sandbox::new(), fs::read(fixtures().join(EIGHT)).unwrap());
    let refused = |bytes: &[u8], words: &[&str]| {
        sandbox.write("bad.gguf", bytes);
        assert_refused(&sandbox, &format!("bad.gguf#{QWEN}"), words);
    };
    for length in [0, 20, 3000, 100_000, whole.len() - 40] {
        refused(&whole[..length], &[&format!("cut short: {length} bytes")]);
    }
    refused(b"version https://git-lfs.github.com/spec/v1\n", &["not a GGUF file"]);

    let (huge, word) = ((1_u64 << 60).to_le_bytes(), u32::to_le_bytes);
    // A key's name is followed by its type and its value. A matrix's is followed by its rank, its
    // two sides, its type and its offset.
    let (matrix, tokens) = (after(&whole, "blk.0.ffn_up.weight"), after(&whole, "ggml.tokens"));
    let value = |key| after(&whole, key) + 4;
    let scale = whole.len() - 1024;
    let faults: [(usize, &[u8], &str); 17] = [
        (4, &3_u32.to_be_bytes(), "little-endian"),
        (8, &huge, "tensors; the limit is"),
        (16, &huge, "keys; the limit is"),
        (24, &huge, "bytes in a name"),
        (tokens + 8, &huge, "cut short"),
        (after(&whole, "general.architecture") + 12, b"gemma4", "the architecture \"gemma4\""),
        (value("block_count"), &word(u32::MAX), "block_count is 4294967295"),
        (value("block_count"), &word(3), "tensor blk.3."),
        (value("embedding_length"), &word(0), "hidden_size is 0"),
        (value("ssm.group_count"), &word(3), "3 key heads for 2 value heads"),
        (matrix + 4, &word(128), "blk.0.ffn_up.weight has shape [96, 128]"),
        (matrix + 20, &word(12), "the type Q4_K of tensor blk.0.ffn_up.weight"),
        (matrix + 24, &huge, "cut short"),
        // On top of the first tensor, misaligned, and in a smaller type than its data has.
        (matrix + 24, &word(0), "does not end where the next one begins"),
        (matrix + 24, &[whole[matrix + 24] + 2], "does not end where the next one begins"),
        (matrix + 20, &word(2), "blk.0.ffn_up.weight does not end where"),
        (scale, &[0xff; 1024], "not finite"),
    ];
    for (at, bytes, words) in faults {
        let mut bad = whole.clone();
        bad[at..at + bytes.len()].copy_from_slice(bytes);
        refused(&bad, &[words]);
    }
}

#[test]
fn a_file_that_changes_is_read_again_and_has_another_id() {
    let (sandbox, model) = (Sandbox::new(), format!("m.gguf#{QWEN}"));
    let id_of = |model: &str| {
        sandbox.serve(&[model, "--device", "cpu"]).get("/health").1["model_id"].clone()
    };
    fs::copy(sandbox.path(EIGHT), sandbox.path("m.gguf")).unwrap();
    let first = id_of(&model);
    assert!(!sandbox.ask(&model).succeeded().stderr.contains("Converting"));
    fs::copy(sandbox.path("gguf/qwen-Q4_0.gguf"), sandbox.path("m.gguf")).unwrap();
    assert!(first.is_string() && first != id_of(&model) && first != id_of(QWEN));
    assert_eq!(first, id_of(&format!("{EIGHT}#{QWEN}")), "its name is no part of its id");
    let listed = sandbox.run(&["models", "list", "--json"]).json();
    assert!(listed.as_array().unwrap().iter().any(|it| it["name"] == "m" && it["quant"] == "q4"));
}

fn publish_build(sandbox: &Sandbox) -> String {
    fs::create_dir_all(sandbox.path(&format!("hub/{BUILDS}"))).unwrap();
    fs::copy(sandbox.path(EIGHT), sandbox.path(&format!("hub/{BUILDS}/{BUILD}"))).unwrap();
    format!("{BUILDS}/{BUILD}")
}

#[test]
fn a_build_on_the_hub_takes_its_releases_head_and_is_held_to_its_published_answers() {
    let (mut sandbox, hub) = sandbox_with_hub(Mode::Sound);
    let model = publish_build(&sandbox);
    let first = sandbox.ask(&model).succeeded();
    // The micro model is not the release that it is named after.
    assert!(first.stderr.contains("DOES NOT GIVE ITS PUBLISHED ANSWERS"), "{first:?}");
    let local = Sandbox::new().ask(&format!("{EIGHT}#{QWEN}")).json();
    assert_eq!(first.json()["answers"], local["answers"]);
    let counts = [&[ADAPTER][..], &["qwen3.5-2b-base"], &["get /storage", RELEASE_COMMIT, "head."]];
    assert_eq!(counts.map(|words| hub.lock().unwrap().count(words)), [0, 0, 1]);

    sandbox.variables.push(("HF_HUB_OFFLINE", "1".to_owned()));
    assert_eq!(sandbox.ask(&model).json()["answers"], local["answers"]);
    assert_eq!(verify(&sandbox, &model, "cpu"), (Some(1), json!([true, true, null, false])));
    sandbox.run(&["models", "rm", &model, "--downloads"]).succeeded();
    assert!(!crate::hub::cached(&sandbox, BUILDS, "").exists());
}

#[test]
fn a_file_that_will_be_refused_is_not_downloaded() {
    let (mut sandbox, hub) = sandbox_with_hub(Mode::Sound);
    let model = publish_build(&sandbox);
    sandbox.variables.push(("DECIDER_WGPU_MEMORY", "0.0001".to_owned()));
    sandbox.ask(&model).failed(1, &["too large at q8"]);
    sandbox.edit_bytes(&format!("hub/{model}"), |bytes| bytes.truncate(200_000));
    sandbox.ask(&model).failed(1, &["cut short: 200000 bytes"]);
    sandbox.ask(&format!("{BUILDS}/other.gguf")).failed(1, &["has no other.gguf"]);
    let gets = [&["get /storage", ".gguf"][..], &["get /storage", ".gguf", "range: bytes=0-65535"]];
    assert_eq!(gets.map(|words| hub.lock().unwrap().count(words)), [2, 2]);
}

#[test]
fn a_url_is_read_in_ranges_through_cuts_and_is_sent_no_token() {
    let (mut sandbox, hub) = sandbox_with_hub(Mode::Cutting);
    let url = format!("{}/{BUILDS}/resolve/main/{BUILD}", sandbox.variables[0].1);
    publish_build(&sandbox);
    sandbox.variables.push(("HF_TOKEN", "secret".to_owned()));
    let local = Sandbox::new().ask(&format!("{EIGHT}#{QWEN}")).json();
    assert_eq!(sandbox.ask(&format!("{url}#{RELEASE}")).json()["answers"], local["answers"]);
    let hub = hub.lock().unwrap();
    assert!(hub.count(&[BUILDS, "range: "]) > 0 && hub.count(&[BUILDS, "secret"]) == 0);
}

#[test]
#[ignore = "it installs llama.cpp, and runs it on the starter"]
fn the_merged_starter_gives_the_references_answers() {
    let sandbox = crate::starter::sandbox_with_the_real_hub();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../scripts/make-gguf");
    let mut command = Command::new(script);
    command.arg("starter").arg(sandbox.path("made")).args(["F16", "Q8_0", "Q4_0"]);
    assert!(command.status().unwrap().success());
    for kind in ["F16", "Q8_0", "Q4_0"] {
        let model = format!("made/{kind}.gguf#starter");
        let notices = sandbox.ask(&model).succeeded().stderr;
        assert!(notices.contains("As published: 3 answers"), "{notices}");
        if kind != "Q4_0" {
            let (cases, tolerance) = (cases("starter/decider"), crate::starter::TRAINED_Q8);
            replay(&sandbox, &[&model, "--device", "cpu"], &cases, tolerance);
        }
    }
}
