//! Whatever changes a model's answers changes its id, which policies and `batch` go by.

use std::path::Path;

use serde_json::json;

use crate::hub_imitation::{Mode, RELEASE, sandbox_with_hub};
use crate::sandbox::{LLAMA, QWEN, Sandbox, copy};

pub fn id_of(sandbox: &Sandbox, model: &str) -> String {
    let server = sandbox.serve(&[model, "--device", "cpu"]);
    server.get("/health").1["model_id"].as_str().unwrap().to_owned()
}

/// `change` is made to a copy of the micro Llama, in a sandbox with an empty cache.
fn assert_changes_the_answers_and_the_id(change: impl Fn(&Sandbox)) {
    let [original, changed] = [Sandbox::new(), Sandbox::new()];
    change(&changed);
    assert_ne!(original.ask(LLAMA).json()["answers"], changed.ask(LLAMA).json()["answers"]);
    assert_ne!(id_of(&original, LLAMA), id_of(&changed, LLAMA));
}

#[test]
fn another_lora_alpha_gives_another_id() {
    assert_changes_the_answers_and_the_id(|sandbox| {
        let config = format!("{LLAMA}/lora/adapter_config.json");
        sandbox.edit_json(&config, |config| config["lora_alpha"] = json!(12));
    });
}

#[test]
fn other_base_weights_give_another_id() {
    assert_changes_the_answers_and_the_id(|sandbox| {
        // The file ends with the final norm, in little-endian floats. This changes a weight's sign.
        sandbox.edit_bytes("llama-micro/base/model.safetensors", |bytes| {
            *bytes.last_mut().unwrap() ^= 0x80;
        });
    });
}

#[test]
fn another_tokenizer_gives_another_id() {
    assert_changes_the_answers_and_the_id(|sandbox| {
        sandbox.edit_json(&format!("{LLAMA}/tokenizer.json"), |tokenizer| {
            tokenizer["model"]["merges"].as_array_mut().unwrap().truncate(10);
        });
    });
}

#[test]
fn a_checkpoint_has_one_id_under_any_name_and_from_any_place() {
    let sandbox = Sandbox::new();
    let id = id_of(&sandbox, QWEN);
    copy(&sandbox.path(QWEN), &sandbox.path("qwen-micro/renamed"));
    sandbox.convert(QWEN, "q8");
    for model in ["qwen-micro/renamed", "out"] {
        assert_eq!(id_of(&sandbox, model), id, "{model}");
    }
    // On the Hub, the same weights lie in one file instead of two.
    let (sandbox, _) = sandbox_with_hub(Mode::Sound);
    copy(&sandbox.path("hub").join(RELEASE), &sandbox.path("hub/example/qwen"));
    assert_eq!(id_of(&sandbox, "example/qwen"), id);
}

/// Policies that were tuned with version 0.1.0 hold these ids.
#[test]
fn folders_that_are_written_already_keep_their_ids() {
    let sandbox = Sandbox::new();
    assert_eq!(id_of(&sandbox, "formats/model"), "4624d3256f597e9f");
    assert_eq!(id_of(&sandbox, "formats/model-codes"), "a887ef01ba3cbe96");
}

/// The starter's base comes from the user's own Hub cache, or is downloaded into it once.
#[test]
fn the_starter_keeps_its_id_and_a_changed_starter_does_not() {
    const STARTER: &str = "eb06b1cf36cec36b";
    let mut sandbox = Sandbox::new();
    sandbox.confined = false;
    sandbox.variables.clear();
    assert_eq!(id_of(&sandbox, "starter"), STARTER);

    copy(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("../decider/starter"),
        &sandbox.path("copy/starter"),
    );
    sandbox.edit_json("copy/starter/lora/adapter_config.json", |config| {
        config["lora_alpha"] = json!(6);
    });
    assert_ne!(id_of(&sandbox, "copy/starter"), STARTER);
}
