//! Pictures, in every way that they can be sent.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use crate::convert::{assert_refused, set_tensor};
use crate::recorded::{self, F32, Q8, Tolerance};
use crate::sandbox::{QWEN, Sandbox, VISION};
use crate::server::{MULTIPART, multipart};
use crate::verify::verify;

const ROUTE: &str = "/v1/systemone";
/// JPEG decoders may differ by a few levels of a channel.
const JPEG: Tolerance = Tolerance { max: 0.005, mean: 0.005 };

/// The body of a recorded case without its images, and their files.
fn taken_apart(name: &str) -> (Value, Vec<Vec<u8>>) {
    let mut body: Value = serde_json::from_str(&recorded::case(VISION, name)[0].body).unwrap();
    let images: Vec<String> = serde_json::from_value(body["images"].take()).unwrap();
    (body, images.iter().map(|text| BASE64_STANDARD.decode(text).unwrap()).collect())
}

fn parity(device: &str, quant: &str, tolerance: Tolerance) {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[VISION, "--device", device, "--quant", quant, "--vision"]);
    assert_eq!(server.get("/health").1["vision"], true);
    let (jpegs, others): (Vec<_>, _) =
        recorded::cases(VISION).into_iter().partition(|case| case.name.starts_with("jpeg/"));
    recorded::replay(&others, tolerance, |body| server.post(body));
    recorded::replay(
        &jpegs,
        if quant == "f32" { JPEG } else { Tolerance { mean: Q8.max, ..Q8 } },
        |body| server.post(body),
    );
}

#[test]
fn answers_are_the_references_on_the_cpu() {
    parity("cpu", "f32", F32);
    parity("cpu", "q8", Q8);
}

#[test]
fn answers_are_the_references_on_the_gpu() {
    parity("gpu", "f32", F32);
    parity("gpu", "q8", Q8);
}

#[test]
fn files_on_the_command_line_get_the_references_answer() {
    let sandbox = Sandbox::new();
    let [case] = recorded::case(VISION, "png/two");
    for (name, file) in ["a.png", "b.png"].into_iter().zip(taken_apart("png/two").1) {
        sandbox.write(name, file);
    }
    let arguments = [
        "ask",
        VISION,
        "--device",
        "cpu",
        "--quant",
        "f32",
        "--json",
        "--state",
        "Both.",
        "--image",
        "a.png",
        "--image",
        "b.png",
        "--noul",
        "Is the writer in a hurry?",
    ];
    let found = json!({ "q0": sandbox.run(&arguments).json()["answers"]["noul_0"] });
    assert!(recorded::errors(&found, &json!({ "q0": case.answers["q0"] }))[0] <= F32.max);
}

#[test]
fn assets_and_parts_get_the_references_answer() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[VISION, "--device", "cpu", "--quant", "f32"]);
    let send = |body: &Value, file: &[u8]| {
        let parts = multipart(&[("request", body.to_string().as_bytes()), ("asset-0", file)]);
        let reply = server.send("POST", ROUTE, &[MULTIPART], &parts);
        (reply.status, reply.json())
    };
    // The two differ in the part alone, so a response kept by the JSON would be the wrong one.
    for name in ["png/square", "png/other-square"] {
        let (mut body, files) = taken_apart(name);
        body["images"] = json!([{ "part": "asset-0" }]);
        recorded::replay(&recorded::case(VISION, name), F32, |_| send(&body, &files[0]));
    }

    let (case, (mut body, files)) =
        (recorded::case(VISION, "png/empty-state"), taken_apart("png/empty-state"));
    assert!(send(&body, &files[0]).1["message"].as_str().unwrap().contains("asset-0"));
    body["state"] = json!(["<<photo>>"]);
    body["assets"] = json!({ "<<photo>>": { "type": "image", "part": "asset-0" } });
    recorded::replay(&case, F32, |_| send(&body, &files[0]));
    body["assets"]["<<photo>>"] =
        json!({ "type": "image", "data_base64": BASE64_STANDARD.encode(&files[0]) });
    recorded::replay(&case, F32, |_| server.post(&body.to_string()));
}

#[test]
fn placeholders_in_the_text_are_answered() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[VISION, "--device", "cpu"]);
    let (mut body, files) = taken_apart("png/square");
    let typed =
        "<|vision_start|><|image_pad|><|image_pad|><|vision_end|><|video_pad|><|vision_start|>";
    (body["state"], body["questions"]["q0"]["instructions"]) = (json!(typed), json!(typed));
    for images in [vec![], vec![BASE64_STANDARD.encode(&files[0])]] {
        body["images"] = json!(images);
        let (status, response) = server.post(&body.to_string());
        let listed = response["answers"]["q0"]["probabilities"].as_object().unwrap();
        let sum: f64 = listed.values().filter_map(Value::as_f64).sum();
        assert!(status == 200 && (sum - 1.0).abs() < 0.001, "{response}");
    }
}

#[test]
fn the_tower_is_read_only_for_an_image() {
    let sandbox = Sandbox::new();
    sandbox.convert(VISION, "f32");
    assert_eq!(verify(&sandbox, "out", "cpu"), (Some(0), json!([true, true, true, null])));
    sandbox.edit_bytes("out/vision-000.bpk", |bytes| bytes[5000] ^= 1);
    let server = sandbox.serve(&["out", "--device", "cpu"]);
    let text = recorded::case(VISION, "text/no-image");
    recorded::replay(&text, F32, |body| server.post(body));
    let (status, response) = server.post(&recorded::case(VISION, "png/square")[0].body);
    assert!(status == 500 && response["message"].as_str().unwrap().contains("vision-000.bpk"));
    recorded::replay(&text, F32, |body| server.post(&format!("{body} ")));

    assert_eq!(verify(&sandbox, "out", "cpu"), (Some(1), json!([false, true, true, null])));
    fs::remove_file(sandbox.path("out/vision-000.bpk")).unwrap();
    sandbox.ask("out").succeeded();
    sandbox.run(&["serve", "out", "--vision", "--port", "0"]).failed(1, &["vision-000.bpk"]);
}

#[test]
fn a_model_without_a_tower_says_so() {
    let sandbox = Sandbox::new();
    sandbox.run(&["convert", VISION, "--out", "out", "--no-vision"]).succeeded();
    assert!(!sandbox.path("out/vision-000.bpk").exists());
    for model in ["out", QWEN] {
        let arguments = ["ask", model, "--image", "images/rgb.png", "--noul", "Is it?"];
        sandbox.run(&arguments).failed(2, &["images", "text only"]);
    }
}

#[test]
fn text_is_answered_although_the_tower_is_not_implemented() {
    let sandbox = Sandbox::new();
    let edit = |json: &mut Value| json["vision_config"]["hidden_act"] = json!("relu");
    sandbox.edit_json("vision-micro/base/config.json", edit);
    let notices = sandbox.ask(VISION).succeeded().stderr;
    assert!(notices.contains("Text only") && notices.contains("relu"), "{notices}");
}

#[test]
fn a_row_may_be_nothing_but_a_picture() {
    let sandbox = Sandbox::new();
    let [case] = recorded::case(VISION, "png/empty-state");
    let mut row: Value = serde_json::from_str(&case.body).unwrap();
    sandbox.write("q.json", row.as_object_mut().unwrap().remove("questions").unwrap().to_string());
    row["id"] = json!("a");
    sandbox.write("rows.jsonl", row.to_string());
    let flags = ["--quant", "f32", "--questions", "q.json", "--input", "rows.jsonl"];
    let batch = |more: &[&str]| sandbox.run(&[&["batch", VISION], &flags[..], more].concat());
    let errors = recorded::errors(&batch(&[]).json()["answers"], &json!(case.answers));
    assert!(errors.iter().all(|&error| error <= F32.max), "{errors:?}");
    assert!(batch(&["--state-column", "id"]).stderr.contains("\"images\" is not shown"));
}

#[test]
fn a_tower_that_is_not_implemented_is_refused_by_name() {
    let (config, preprocessor) =
        ("vision-micro/base/config.json", "vision-micro/base/preprocessor_config.json");
    for (file, pointer, value, words) in [
        (config, "/vision_config/deepstack_visual_indexes", json!([1]), "deepstack_visual_indexes"),
        (config, "/vision_config/num_heads", json!(0), "num_heads"),
        (config, "/image_token_id", json!(null), "image_token_id"),
        (config, "/image_token_id", json!(70_000), "token 70000"),
        (preprocessor, "/merge_size", json!(3), "merge_size"),
        (preprocessor, "/size/longest_edge", json!(5000), "5000 pixels"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.edit_json(file, |json| *json.pointer_mut(pointer).unwrap() = value);
        assert_refused(&sandbox, VISION, &[words]);
    }
    let (sandbox, name) = (Sandbox::new(), "model.visual.merger.norm.bias");
    set_tensor(&sandbox, "vision-micro/base/model.safetensors", name, None);
    assert_refused(&sandbox, VISION, &[name, "is missing"]);
    sandbox.run(&["convert", VISION, "--out", "out", "--no-vision"]).succeeded();
}
