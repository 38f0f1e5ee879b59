//! Pictures for version 2 models, against transformers' Gemma 4 in each layout of its tower.

use std::fs;

use serde_json::{Value, json};

use crate::convert::{assert_refused, set_tensor};
use crate::recorded::{self, BFLOAT16, Case, Q8, Tolerance};
use crate::sandbox::Sandbox;
use crate::verify::verify;

/// In the layout of E2B and E4B, which clamp around every projection.
const SMALL: &str = "tower-micro/decider";
/// In that of 26B-A4B and 31B, whose heads and MLP must be padded.
const LARGE: &str = "tower-large-micro/decider";
/// In that of 12B, which has no encoder.
const UNIFIED: &str = "tower-unified-micro/decider";

/// The server has a status of its own for a prompt that does not fit.
fn cases(model: &str) -> Vec<Case> {
    let mut cases = recorded::cases(model);
    let too_long = cases.iter_mut().filter(|case| case.name == "refused/too-long");
    too_long.for_each(|case| case.status = 400);
    cases
}

fn parity(model: &str, [device, quant]: [&str; 2], tolerance: Tolerance, cases: &[Case]) {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[model, "--device", device, "--quant", quant]);
    let (_, health) = server.get("/health");
    assert_eq!((&health["device"], &health["vision"]), (&json!(device), &json!(true)));
    recorded::replay(cases, tolerance, |body| server.post(body));
}

fn goldens_detail(sandbox: &Sandbox) -> String {
    let report = sandbox.run(&["verify", "out", "--device", "cpu", "--json"]).json();
    report["checks"][4]["detail"].as_str().unwrap().to_owned()
}

#[test]
fn answers_are_the_oracles_on_the_cpu() {
    for model in [SMALL, LARGE, UNIFIED] {
        parity(model, ["cpu", "f32"], BFLOAT16, &cases(model));
        parity(model, ["cpu", "q8"], Q8, &cases(model));
    }
}

/// A software GPU takes seconds over an encoder's 2,500 patches, so those get one picture.
#[test]
fn answers_are_the_oracles_on_the_gpu() {
    for model in [SMALL, LARGE] {
        parity(model, ["gpu", "f32"], BFLOAT16, &recorded::case(model, "png/one"));
    }
    parity(LARGE, ["gpu", "q8"], Q8, &recorded::case(LARGE, "png/one"));
    parity(UNIFIED, ["gpu", "f32"], BFLOAT16, &cases(UNIFIED));
}

#[test]
fn goldens_with_images_are_replayed_if_the_tower_is_there() {
    let sandbox = Sandbox::new();
    sandbox.convert(SMALL, "f32");
    assert!(goldens_detail(&sandbox).contains("4 of 4 answers are the same"));
    let id = |sandbox: &Sandbox| sandbox.serve(&["out"]).get("/health").1["model_id"].clone();
    let with_tower = id(&sandbox);

    let flags = ["--out", "out", "--quant", "f32", "--force", "--no-vision"];
    sandbox.run(&[&["convert", SMALL], &flags[..]].concat()).succeeded();
    assert!(!sandbox.path("out/vision-000.bpk").exists());
    assert!(goldens_detail(&sandbox).contains("1 of 1 answers are the same"));
    assert_eq!(id(&sandbox), with_tower);

    // No text depends on this tensor, so only a golden with an image can find it out.
    let projection = "model.embed_vision.embedding_projection.weight";
    set_tensor(&sandbox, &format!("{SMALL}/model.safetensors"), projection, Some((&[32, 32], 0.1)));
    sandbox.convert(SMALL, "f32");
    assert_eq!(verify(&sandbox, "out", "cpu"), (Some(1), json!([true, true, true, null, false])));
}

#[test]
fn the_tower_is_read_only_for_an_image() {
    let sandbox = Sandbox::new();
    fs::remove_file(sandbox.convert(SMALL, "q8").join("vision-000.bpk")).unwrap();
    sandbox.ask("out").succeeded();
    let ask = ["ask", "out", "--image", "images/rgb.png", "--noul", "Is it?"];
    sandbox.run(&ask).failed(1, &["vision-000.bpk"]);
}

#[test]
fn a_checkpoint_that_lists_no_images_takes_none() {
    let sandbox = Sandbox::new();
    let config = format!("{SMALL}/decision_config.json");
    sandbox.edit_json(&config, |json| json["inputs"] = json!(["text"]));
    let ask = ["ask", SMALL, "--image", "images/rgb.png", "--noul", "Is it?"];
    sandbox.run(&ask).failed(2, &["takes no images", "text only"]);
}

#[test]
fn a_tower_may_lie_in_a_shard_of_its_own() {
    let (sandbox, file) = (Sandbox::new(), |name: &str| format!("{UNIFIED}/{name}"));
    let whole = fs::read(sandbox.path(&file("model.safetensors"))).unwrap();
    fs::remove_file(sandbox.path(&file("model.safetensors"))).unwrap();
    let tensors = safetensors::SafeTensors::deserialize(&whole).unwrap().tensors();
    let shard =
        |name: &str| if name.contains("vision") { "b.safetensors" } else { "a.safetensors" };
    for own in ["a.safetensors", "b.safetensors"] {
        let held = tensors.iter().filter(|(name, _)| shard(name) == own).cloned();
        sandbox.write(&file(own), safetensors::serialize(held, None).unwrap());
    }
    let map: Value = tensors.iter().map(|(name, _)| (name.clone(), shard(name))).collect();
    sandbox.write(&file("model.safetensors.index.json"), json!({ "weight_map": map }).to_string());
    let server = sandbox.serve(&[UNIFIED, "--device", "cpu", "--quant", "f32"]);
    recorded::replay(&recorded::case(UNIFIED, "png/one"), BFLOAT16, |body| server.post(body));
}

#[test]
fn other_towers_and_processors_are_refused_by_name_and_leave_text() {
    for (file, pointer, value, words) in [
        ("config", "/vision_config", json!(null), "without a vision_config"),
        ("config", "/vision_config/head_dim", json!(30), "head_dim 30"),
        ("config", "/vision_config/num_key_value_heads", json!(0), "0 key heads"),
        ("config", "/vision_config/position_embedding_size", json!(64), "64 positions"),
        ("config", "/vision_config/rope_parameters/rope_type", json!("yarn"), "yarn"),
        ("config", "/vision_config/use_clipped_linears", json!(false), "matches nothing"),
        ("config", "/vision_config/standardize", json!(true), "std_bias"),
        ("config", "/image_token_id", json!(7), "<|image|> must be token 7"),
        ("processor_config", "/image_processor/max_soft_tokens", json!(70), "max_soft_tokens"),
        ("processor_config", "/image_processor/do_normalize", json!(true), "do_normalize"),
    ] {
        let sandbox = Sandbox::new();
        let edit = |json: &mut Value| *json.pointer_mut(pointer).unwrap() = value;
        sandbox.edit_json(&format!("{SMALL}/{file}.json"), edit);
        assert_refused(&sandbox, SMALL, &[words]);
    }
    let sandbox = Sandbox::new();
    let bound = "model.vision_tower.encoder.layers.0.mlp.up_proj.input_max";
    set_tensor(&sandbox, &format!("{SMALL}/model.safetensors"), bound, Some((&[], f32::NAN)));
    assert_refused(&sandbox, SMALL, &[bound]);

    fs::remove_file(sandbox.path(&format!("{SMALL}/processor_config.json"))).unwrap();
    let notices = sandbox.ask(SMALL).succeeded().stderr;
    assert!(notices.contains("Text only") && notices.contains("processor_config"), "{notices}");
}
