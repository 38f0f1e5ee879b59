//! Model folders that are not what they should be.

use serde_json::json;

use crate::convert::set_tensor;
use crate::sandbox::{LLAMA, QWEN, Sandbox};

#[test]
fn damaged_files_are_named() {
    let sandbox = Sandbox::new();
    for file in ["weights-000.bpk", "embedding-000.bpk", "tokenizer.json"] {
        sandbox.convert(QWEN, "q8");
        let path = format!("out/{file}");
        sandbox.edit_bytes(&path, |bytes| bytes[5000] ^= 1);
        sandbox.ask("out").failed(1, &[file, "SHA-256"]);
        sandbox.edit_bytes(&path, Vec::clear);
        sandbox.ask("out").failed(1, &[file, "0 bytes"]);
        std::fs::remove_file(sandbox.path(&path)).unwrap();
        sandbox.ask("out").failed(1, &["cannot read", file]);
    }
}

#[test]
fn a_manifest_that_does_not_fit_is_refused() {
    let sandbox = Sandbox::new();
    let manifest = sandbox.convert(QWEN, "q8").join("manifest.json");
    let original = std::fs::read(&manifest).unwrap();
    let faults = [
        ("/format_version", json!(2), "update decider-wgpu"),
        ("/tokenizer/file", json!("../qwen-micro/decider/tokenizer.json"), "plain name"),
        ("/tokenizer/sha256", json!("../notes.txt"), "64 hexadecimal digits"),
        ("/records/0/sha256", json!(format!("../{}", "0".repeat(61))), "64 hexadecimal digits"),
        ("/records", json!([]), "is missing"),
        ("/config/intermediate_size", json!(64), "gate_up_proj.weight@0 has shape"),
        ("/config/layer_types", json!(["linear_attention"]), "belongs to no layer"),
        ("/config/num_key_value_heads", json!(0), "key heads"),
        ("/config/head_dim", json!(u64::MAX), "wide"),
        ("/embedding/parts/0/rows", json!(u64::MAX), "embedding-000.bpk"),
        ("/embedding/parts/0/offset", json!(0), "embedding-000.bpk"),
        ("/embedding/format", json!("q4"), "embedding-000.bpk"),
        ("/calibration/temperature", json!(-1), "temperature"),
        ("/max_length", json!(0), "max_length"),
    ];
    for (pointer, value, words) in faults {
        std::fs::write(&manifest, &original).unwrap();
        sandbox.edit_json("out/manifest.json", |json| *json.pointer_mut(pointer).unwrap() = value);
        sandbox.ask("out").failed(1, &[words]);
    }
}

#[test]
fn a_folder_keeps_its_precision() {
    let sandbox = Sandbox::new();
    sandbox.convert(QWEN, "q4");
    sandbox
        .run(&["ask", "out", "--quant", "f32", "--state", "s", "--noul", "Is it?"])
        .failed(2, &["converted to q4"]);
}

#[test]
fn a_logit_that_overflows_is_an_error_on_both_devices() {
    let sandbox = Sandbox::new();
    for name in ["q.bias", "k.bias"] {
        set_tensor(&sandbox, "llama-micro/decider/head.safetensors", name, Some((&[24], 1e30)));
    }
    sandbox.run(&["convert", LLAMA, "--out", "out"]).failed(1, &["not finite"]);
    sandbox.run(&["convert", LLAMA, "--out", "out", "--no-evidence"]).succeeded();
    for device in ["cpu", "gpu"] {
        sandbox
            .run(&["ask", "out", "--device", device, "--state", "s", "--noul", "Is it?"])
            .failed(1, &["not finite", "noul_0"]);
    }
}
