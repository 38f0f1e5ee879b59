//! A converted folder on the Hub, and the model card that `convert` writes for it.

use std::fs;

use serde_json::{Value, json};

use crate::hub::{assert_answers, cached};
use crate::hub_imitation::*;
use crate::sandbox::{LLAMA, Sandbox, copy};

const PUBLISHED: &str = "someone/converted";

fn publish(sandbox: &Sandbox, model: &str, quant: &str) {
    copy(&sandbox.convert(model, quant), &sandbox.path(&format!("hub/{PUBLISHED}")));
}

#[test]
fn it_loads_by_its_name_with_no_conversion_and_then_offline() {
    let (mut sandbox, hub) = sandbox_with_hub(Mode::Sound);
    publish(&sandbox, RELEASE, "q4");
    *hub.lock().unwrap() = Hub::default();
    hub.lock().unwrap().mode = Mode::Closed(401);
    sandbox.ask(PUBLISHED).failed(1, &["401", "HF_TOKEN"]);

    sandbox.variables.push(("HF_TOKEN", "secret".to_owned()));
    let (first, expected) = (sandbox.ask(PUBLISHED).succeeded(), sandbox.ask("out").json());
    assert!(!first.stderr.contains("Converting"), "{first:?}");
    assert_eq!(first.json()["answers"], expected["answers"]);
    {
        let hub = hub.lock().unwrap();
        assert_eq!(hub.count(&[PUBLISHED]), hub.requests.len());
        assert_eq!([hub.count(&["get ", "/main/"]), hub.count(&["/storage", "secret"])], [0, 0]);
    }
    let flags = ["ask", PUBLISHED, "--state", "a", "--noul", "b", "--quant", "f32"];
    sandbox.run(&flags).failed(2, &["was converted to q4, calibrated"]);

    sandbox.variables.push(("HF_HUB_OFFLINE", "1".to_owned()));
    hub.lock().unwrap().requests.clear();
    assert_eq!(sandbox.ask(PUBLISHED).json()["answers"], expected["answers"]);
    assert!(hub.lock().unwrap().requests.is_empty());

    // The release in the Hub cache was not downloaded for it.
    sandbox.run(&["models", "rm", PUBLISHED, "--downloads"]).succeeded();
    assert!(cached(&sandbox, RELEASE, "").exists());
}

#[test]
fn a_checkpoint_with_another_programs_manifest_is_still_converted() {
    let (sandbox, _) = sandbox_with_hub(Mode::Sound);
    copy(&sandbox.path(&format!("hub/{RELEASE}")), &sandbox.path("hub/someone/fork"));
    sandbox.write("hub/someone/fork/manifest.json", "{}");
    assert_answers(&sandbox, "someone/fork");
}

#[test]
fn the_card_has_the_sources_their_licences_and_the_measured_error() {
    let (sandbox, _) = sandbox_with_hub(Mode::Sound);
    sandbox
        .write(&format!("hub/{RELEASE}/README.md"), "---\nlicense: apache-2.0\n---\n# A release");
    sandbox.write(&format!("hub/{BASE}/README.md"), "---\r\nlicense: mit\r\n---\r\n");
    let manifest = fs::read(sandbox.convert(RELEASE, "q8").join("manifest.json")).unwrap();
    let mut errors = Vec::new();
    for case in serde_json::from_slice::<Value>(&manifest).unwrap()["evidence"].as_array().unwrap()
    {
        let [was, is] = ["probabilities", "quantized"]
            .map(|field| serde_json::from_value::<Vec<Vec<f64>>>(case[field].clone()).unwrap());
        for (was, is) in was.iter().zip(is) {
            errors.push(was.iter().zip(is).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max));
        }
    }
    let mean = errors.iter().sum::<f64>() / errors.len() as f64;
    let card = sandbox.read("out/README.md");
    for words in [
        format!("\nlicense: apache-2.0\nbase_model: {RELEASE}\n"),
        format!("{RELEASE}/tree/{RELEASE_COMMIT}) at `216d1ccb` | `apache-2.0` |"),
        format!("{BASE}/tree/{BASE_COMMIT}) at `b1485b2f` | `mit` |"),
        format!("| {mean:.4} | {:.4} |", errors.iter().copied().fold(0.0, f64::max)),
        "**It does not give the release's published answers**".to_owned(),
    ] {
        assert!(card.contains(&words), "{words} in {card}");
    }
}

#[test]
fn a_licence_is_never_guessed_and_only_our_own_card_is_replaced() {
    let sandbox = Sandbox::new();
    let base = sandbox.path("llama-micro/base");
    sandbox.edit_json(&format!("{LLAMA}/hobson_config.json"), |it| it["base_model"] = json!(base));
    let card = fs::read_to_string(sandbox.convert(LLAMA, "q8").join("README.md")).unwrap();
    assert!(!card.contains("license:") && card.contains("| `base` | Not found;"), "{card}");
    sandbox.convert(LLAMA, "f32");
    sandbox.write("out/README.md", "My notes");
    sandbox.run(&["convert", LLAMA, "--out", "out", "--force"]).failed(2, &["README.md"]);
}

#[test]
fn the_card_of_a_fitted_folder_has_the_fits_id_and_keeps_its_edits() {
    // The id with the fit, which the tests of `fit` also hold the server to.
    const ID: &str = "| Model id | `32d2a69a632195fb` |";
    let sandbox = Sandbox::new();
    let card_after_fitting = |from: &str| {
        let flags = ["--fit", "formats/team.fit", "--out", "out", "--force"];
        sandbox.run(&[&["convert", from], &flags[..]].concat()).succeeded();
        sandbox.read("out/README.md")
    };
    // That folder is older than the cards.
    let card = card_after_fitting("formats/model-sentences");
    let counts = [ID, "| Model id |", "| Download |", "| Fit |"].map(|it| card.matches(it).count());
    assert_eq!(counts, [1; 4], "{card}");

    let edited = card + "\nTrained on our tickets.\n";
    sandbox.write("out/README.md", edited.replace(ID, "| Model id | `0000000000000000` |"));
    assert_eq!(card_after_fitting("out"), edited);
}

#[test]
fn a_checkpoint_that_is_converted_with_a_fit_has_the_fits_id_on_its_card() {
    let sandbox = Sandbox::new();
    let rows: String = (0..12).map(|row| format!("charge {row},yes\nparcel {row},no\n")).collect();
    sandbox.write("rows.csv", format!("text,money\n{rows}"));
    sandbox.write("questions.yaml", "money: {type: noul, instructions: 'Is it about money?'}");
    let files = ["--questions", "questions.yaml", "--input", "rows.csv", "--out", "money.fit"];
    let flags = ["--state-column", "text", "--device", "cpu"];
    sandbox.run(&[&["fit", LLAMA], &files[..], &flags].concat()).succeeded();
    sandbox.run(&["convert", LLAMA, "--fit", "money.fit", "--out", "out"]).succeeded();
    let id_of =
        |model| sandbox.serve(&[model, "--device", "cpu"]).get("/health").1["model_id"].take();
    let (card, ids) = (sandbox.read("out/README.md"), ["out", LLAMA].map(id_of));
    assert_eq!(ids.map(|id| card.contains(id.as_str().unwrap())), [true, false], "{card}");
}

/// The commits are those that other projects pin.
#[test]
fn every_version_2_release_is_asked_for_at_its_pin() {
    let (sandbox, hub) = sandbox_with_hub(Mode::Sound);
    for (size, commit) in [
        ("E2B", "a5f32ea1"),
        ("E4B", "1717bca7"),
        ("12B", "41d5dc0d"),
        ("26B-A4B", "099eb33e"),
        ("31B", "ddaf9e06"),
    ] {
        let id = format!("StrandsAgents/strands-decider-{size}-gemma4-v2-2611");
        sandbox.ask(&id).failed(1, &[&format!("{id}/resolve/{commit}")]);
    }
    assert_eq!(hub.lock().unwrap().count(&["/main/"]), 0);
}
