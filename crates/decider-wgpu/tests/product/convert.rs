use std::collections::BTreeMap;
use std::fs;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};

use crate::sandbox::{LLAMA, QWEN, Sandbox};

const CONFIG: &str = "llama-micro/decider/hobson_config.json";
const ADAPTER_CONFIG: &str = "llama-micro/decider/lora/adapter_config.json";
const ADAPTER: &str = "llama-micro/decider/lora/adapter_model.safetensors";
const HEAD: &str = "llama-micro/decider/head.safetensors";
const BASE_CONFIG: &str = "llama-micro/base/config.json";
const BASE: &str = "llama-micro/base/model.safetensors";

/// A shape, and the value that fills it.
type Replacement<'a> = Option<(&'a [usize], f32)>;

/// The conversion fails with `words`, and leaves nothing behind.
#[track_caller]
pub fn assert_refused(sandbox: &Sandbox, model: &str, words: &[&str]) {
    sandbox.run(&["convert", model, "--out", "made/out"]).failed(1, words);
    assert_eq!(fs::read_dir(sandbox.path("made")).unwrap().count(), 0);
}

/// Removes tensor `name` from `file`, and with `replacement` adds one of that shape and value.
pub fn set_tensor(sandbox: &Sandbox, file: &str, name: &str, replacement: Replacement) {
    sandbox.edit_bytes(file, |bytes| {
        let data =
            replacement.map(|(shape, value)| value.to_le_bytes().repeat(shape.iter().product()));
        let mut tensors = SafeTensors::deserialize(bytes).unwrap().tensors();
        tensors.retain(|(found, _)| found != name);
        if let (Some((shape, _)), Some(data)) = (replacement, &data) {
            tensors.push((
                name.to_owned(),
                TensorView::new(Dtype::F32, shape.to_vec(), data).unwrap(),
            ));
        }
        *bytes = safetensors::serialize(tensors, None).unwrap();
    });
}

fn contents(folder: &std::path::Path) -> BTreeMap<std::ffi::OsString, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
}

#[test]
fn output_is_the_same_on_any_number_of_threads() {
    let folders = ["1", "3"].map(|threads| {
        let mut sandbox = Sandbox::new();
        sandbox.variables.push(("RAYON_NUM_THREADS", threads.to_owned()));
        contents(&sandbox.convert(QWEN, "q4"))
    });
    for file in ["embedding-000.bpk", "manifest.json", "tokenizer.json", "weights-000.bpk"] {
        assert!(folders[0].contains_key(std::ffi::OsStr::new(file)), "{file}");
    }
    assert!(folders[0] == folders[1]);
}

#[test]
fn the_default_is_q8() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run(&["convert", QWEN, "--out", "out"]).succeeded().stdout, "out\n");
    let manifest: Value =
        serde_json::from_slice(&fs::read(sandbox.path("out/manifest.json")).unwrap()).unwrap();
    assert_eq!(
        (&manifest["format_version"], &manifest["quantization"]),
        (&json!(1), &json!({ "format": "q8", "method": "nearest" }))
    );
}

#[test]
fn bad_tensors_are_named() {
    let lora = "base_model.model.layers.1.mlp.up_proj.lora_B.weight";
    let stray = "base_model.model.layers.9.mlp.up_proj.lora_A.weight";
    let faults: [(_, _, Replacement, _); 10] = [
        (BASE, "model.layers.1.mlp.down_proj.weight", None, "is missing"),
        (BASE, "model.norm.weight", Some((&[95], 1.0)), "[95], expected [96]"),
        (BASE, "model.layers.0.self_attn.q_proj.bias", Some((&[96], 1.0)), "matches nothing"),
        (BASE, "model.layers.1.mlp.down_proj.weight", Some((&[96, 96], f32::NAN)), "not finite"),
        (ADAPTER, lora, None, "is missing"),
        (ADAPTER, lora, Some((&[4, 96], 1.0)), "[4, 96], expected [96, 4]"),
        (ADAPTER, stray, Some((&[4, 96], 1.0)), "matches nothing"),
        (HEAD, "k.bias", None, "is missing"),
        (HEAD, "q.bias", Some((&[24], f32::INFINITY)), "not finite"),
        (HEAD, "proj.weight", Some((&[2], 1.0)), "matches nothing"),
    ];
    for (file, name, replacement, reason) in faults {
        let sandbox = Sandbox::new();
        set_tensor(&sandbox, file, name, replacement);
        assert_refused(&sandbox, LLAMA, &[name, reason]);
    }
}

#[test]
fn unsupported_options_are_named() {
    let faults = [
        (CONFIG, "head_type", json!("slot"), "head_type \"slot\""),
        (CONFIG, "full_weight_targets", json!(["q_proj"]), "full_weight_targets"),
        (CONFIG, "readout", json!("code"), "readout"),
        (CONFIG, "temperature", json!(0), "temperature"),
        (CONFIG, "max_length", json!(1 << 20), "max_length"),
        (CONFIG, "torch_dtype", json!("int8"), "int8"),
        (ADAPTER_CONFIG, "use_dora", json!(true), "DoRA"),
        (ADAPTER_CONFIG, "rank_pattern", json!({ "q_proj": 8 }), "rank_pattern"),
        (ADAPTER_CONFIG, "bias", json!("all"), "bias"),
        (ADAPTER_CONFIG, "init_lora_weights", json!("pissa"), "pissa"),
        (ADAPTER_CONFIG, "target_modules", json!(["k_proj"]), "k_proj.lora_A.weight is missing"),
        (ADAPTER_CONFIG, "target_modules", json!(["q_proj"]), "matches nothing"),
        (ADAPTER_CONFIG, "target_modules", json!(".*_proj"), "a pattern"),
        (
            "llama-micro/decider/tokenizer_config.json",
            "truncation_side",
            json!("left"),
            "truncation_side",
        ),
        (
            "llama-micro/decider/tokenizer.json",
            "normalizer",
            json!({ "type": "Precompiled", "precompiled_charsmap": "AA" }),
            "tokenizer.json is malformed",
        ),
        (BASE_CONFIG, "rope_parameters", json!({ "type": "linear", "factor": 4 }), "linear"),
        (BASE_CONFIG, "model_type", json!("mamba"), "architecture \"mamba\""),
        (BASE_CONFIG, "rope_scaling", json!({ "factor": 8 }), "rope_scaling"),
        (BASE_CONFIG, "hidden_act", json!("gelu"), "hidden_act"),
        (BASE_CONFIG, "hidden_size", json!(100), "multiple of 32"),
        (BASE_CONFIG, "vocab_size", json!(100), "the base model embeds 100"),
    ];
    for (file, key, value, words) in faults {
        let sandbox = Sandbox::new();
        sandbox.edit_json(file, |json| json[key] = value);
        assert_refused(&sandbox, LLAMA, &[words]);
    }
}

#[test]
fn both_lists_of_hashes_are_checked() {
    let sandbox = Sandbox::new();
    sandbox
        .edit_bytes("qwen-micro/decider/head.safetensors", |bytes| *bytes.last_mut().unwrap() ^= 1);
    assert_refused(&sandbox, QWEN, &["head.safetensors has SHA-256", "MANIFEST.sha256"]);
    fs::remove_file(sandbox.path("qwen-micro/decider/MANIFEST.sha256")).unwrap();
    assert_refused(&sandbox, QWEN, &["head.safetensors has SHA-256", "provenance.json"]);
}

#[test]
fn missing_and_cut_files_are_named() {
    for file in [ADAPTER, HEAD, BASE, BASE_CONFIG, "llama-micro/decider/tokenizer.json"] {
        let (sandbox, name) = (Sandbox::new(), file.rsplit('/').next().unwrap());
        sandbox.edit_bytes(file, |bytes| bytes.truncate(bytes.len() - 40));
        assert_refused(&sandbox, LLAMA, &[name, "malformed"]);
        fs::remove_file(sandbox.path(file)).unwrap();
        assert_refused(&sandbox, LLAMA, &[name, "has no"]);
    }
}

#[test]
fn an_index_cannot_leave_its_folder() {
    let sandbox = Sandbox::new();
    let outside = "../../llama-micro/base/model.safetensors";
    sandbox.edit_json("qwen-micro/base/model.safetensors.index.json", |json| {
        json["weight_map"]["x"] = json!(outside)
    });
    assert_refused(&sandbox, QWEN, &[outside, "not a file in its folder"]);
}

#[test]
fn nothing_at_the_destination_is_lost() {
    let sandbox = Sandbox::new();
    let out = sandbox.convert(QWEN, "q8");
    let before = contents(&out);
    sandbox.run(&["convert", LLAMA, "--out", "out"]).failed(2, &["--force"]);
    set_tensor(&sandbox, BASE, "model.norm.weight", Some((&[96], f32::NAN)));
    sandbox.run(&["convert", LLAMA, "--out", "out", "--force"]).failed(1, &["not finite"]);
    assert!(contents(&out) == before);

    fs::write(out.join("notes.txt"), "mine").unwrap();
    sandbox.run(&["convert", QWEN, "--out", "out", "--force"]).failed(2, &["notes.txt"]);
    sandbox.run(&["convert", QWEN, "--out", "."]).failed(1, &["working folder"]);
    sandbox.run(&["convert", "out", "--out", "other"]).failed(2, &["converted already"]);
}

#[test]
fn a_checkpoint_is_converted_once_until_it_changes() {
    let sandbox = Sandbox::new();
    let (first, second) = (sandbox.ask(LLAMA).succeeded(), sandbox.ask(LLAMA).succeeded());
    assert!(first.stderr.contains("Converting") && !second.stderr.contains("Converting"));
    assert_eq!(first.stdout, second.stdout);

    let cached = fs::read_dir(sandbox.path("cache/models")).unwrap().next().unwrap().unwrap();
    fs::write(cached.path().join("weights-000.bpk"), "damaged").unwrap();
    assert_eq!(sandbox.ask(LLAMA).succeeded().stdout, first.stdout);

    // So high a temperature leaves even odds.
    sandbox.edit_json(CONFIG, |json| json["temperature"] = json!(1e9));
    assert_eq!(sandbox.ask(LLAMA).json()["answers"]["noul_0"]["noul"], 0.5);
    assert_eq!(fs::read_dir(sandbox.path("cache/models")).unwrap().count(), 1);
}

#[test]
fn writers_of_one_folder_take_turns() {
    let sandbox = Sandbox::new();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..3).for_each(|_| drop(sandbox.convert(QWEN, "q8"))));
        }
    });
    sandbox.ask("out").succeeded();
}
