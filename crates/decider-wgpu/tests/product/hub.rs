//! Downloads, from an imitation of the Hub.

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::hub_imitation::*;
use crate::sandbox::{CODES, QWEN, Sandbox, copy};

#[track_caller]
pub fn assert_answers(sandbox: &Sandbox, model: &str) {
    static LOCAL: std::sync::LazyLock<Value> =
        std::sync::LazyLock::new(|| Sandbox::new().ask(QWEN).json());
    assert_eq!(sandbox.ask(model).json()["answers"], LOCAL["answers"]);
}

pub fn cached(sandbox: &Sandbox, id: &str, path: &str) -> PathBuf {
    sandbox.path(&format!("hf/hub/models--{}/{path}", id.replace('/', "--")))
}

#[test]
fn a_release_is_fetched_at_its_pins_once_and_then_works_offline() {
    let (mut sandbox, hub) = sandbox_with_hub(Mode::Sound);
    fs::write(sandbox.path("hub").join(BASE).join("README.md"), "not needed").unwrap();
    assert_answers(&sandbox, RELEASE);
    assert_eq!(["/main/", "readme"].map(|word| hub.lock().unwrap().count(&[word])), [0, 0]);
    assert_eq!(hub.lock().unwrap().count(&["get /storage", WEIGHTS]), 1);
    assert_answers(&sandbox, &format!("{RELEASE}@main"));

    hub.lock().unwrap().requests.clear();
    sandbox.variables.push(("HF_HUB_OFFLINE", "1".to_owned()));
    let manifest =
        fs::read_to_string(sandbox.convert(&format!("{RELEASE}@main"), "q4").join("manifest.json"))
            .unwrap();
    assert!(manifest.contains(RELEASE_COMMIT) && manifest.contains(BASE_COMMIT));
    assert!(hub.lock().unwrap().requests.is_empty());
    assert_eq!(
        sandbox.serve(&["out", "--device", "cpu"]).get("/v1/models").1["models"][0]["release_date"],
        "2026-10-01"
    );
    sandbox.ask("other/model").failed(1, &["HF_HUB_OFFLINE"]);
}

#[test]
fn cuts_and_busy_replies_are_survived() {
    for (mode, resumed) in [
        (Mode::Cutting, "range: bytes=200000-"),
        (Mode::CuttingWithoutRanges, "range: bytes=100000-"),
        (Mode::Busy, "get"),
    ] {
        let (sandbox, hub) = sandbox_with_hub(mode);
        assert_answers(&sandbox, RELEASE);
        assert!(hub.lock().unwrap().count(&[WEIGHTS, resumed]) > 0);
    }
}

#[test]
fn the_next_run_continues_a_download_that_failed() {
    let (mut sandbox, hub) = sandbox_with_hub(Mode::Failing);
    sandbox.variables.push(("DECIDER_WGPU_PATIENCE", "1".to_owned()));
    sandbox.ask(RELEASE).failed(1, &["HTTP 500", "kept for the next run"]);
    *hub.lock().unwrap() = Hub::default();
    assert_answers(&sandbox, RELEASE);
    let hub = hub.lock().unwrap();
    assert_eq!(
        [hub.count(&["get /storage"]), hub.count(&["get /storage", "range: bytes=100000-"])],
        [1, 1]
    );
}

#[test]
fn corrupt_bytes_are_refused_and_not_kept() {
    for file in [WEIGHTS, "index.json"] {
        let (sandbox, hub) = sandbox_with_hub(Mode::Corrupting(file));
        sandbox.ask(RELEASE).failed(1, &[file, "SHA-256 or Git hash"]);
        hub.lock().unwrap().mode = Mode::Sound;
        assert_answers(&sandbox, RELEASE);
    }
}

#[cfg(unix)]
#[test]
fn files_in_the_hub_cache_are_used_unless_they_are_damaged() {
    let (sandbox, hub) = sandbox_with_hub(Mode::Sound);
    assert_answers(&sandbox, RELEASE);
    let transfers_after = |change: &dyn Fn()| {
        change();
        fs::remove_dir_all(sandbox.path("cache")).unwrap();
        hub.lock().unwrap().requests.clear();
        assert_answers(&sandbox, RELEASE);
        hub.lock().unwrap().count(&["get /storage"])
    };
    // As when only another revision was downloaded.
    assert_eq!(
        transfers_after(&|| fs::remove_dir_all(cached(&sandbox, BASE, "snapshots")).unwrap()),
        0
    );
    let weights = cached(&sandbox, BASE, &format!("snapshots/{BASE_COMMIT}/{WEIGHTS}"));
    assert_eq!(
        transfers_after(
            &|| sandbox.edit_bytes(weights.to_str().unwrap(), |bytes| bytes[200_000] ^= 1)
        ),
        1
    );
}

#[test]
fn two_processes_at_once_fetch_each_file_once() {
    let (sandbox, hub) = sandbox_with_hub(Mode::Sound);
    std::thread::scope(|scope| {
        for out in ["first", "second", "third"] {
            scope.spawn(|| sandbox.run(&["convert", RELEASE, "--out", out]).succeeded());
        }
    });
    assert_eq!(
        hub.lock().unwrap().count(&["get /storage"]),
        3,
        "the head, the adapter and the base"
    );
    assert_answers(&sandbox, "second");
}

#[test]
fn refusals_say_what_to_do() {
    let (mut sandbox, hub) = sandbox_with_hub(Mode::Closed(401));
    sandbox.ask(RELEASE).failed(1, &["401", "HF_TOKEN"]);
    hub.lock().unwrap().mode = Mode::Closed(403);
    sandbox.ask(RELEASE).failed(1, &["403", "accept the model's terms"]);
    hub.lock().unwrap().mode = Mode::Huge;
    sandbox.ask(RELEASE).failed(1, &["1.00 PB of disk is needed", "HF_HOME"]);
    assert_eq!(hub.lock().unwrap().count(&["get", WEIGHTS]), 0);
    for model in ["other/model", &format!("{RELEASE}@v9"), &format!("{RELEASE}@{}", "0".repeat(40))]
    {
        sandbox.ask(model).failed(1, &["404", "check the name"]);
    }
    sandbox.ask(BASE).failed(1, &["strands_decider_config.json", "a decider's name"]);
    sandbox.ask("other/model@../x").failed(1, &["not a revision"]);

    // A port that accepts and hangs up.
    let dead = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    sandbox.variables = vec![("HF_ENDPOINT", format!("http://{}", dead.local_addr().unwrap()))];
    std::thread::spawn(move || dead.incoming().for_each(drop));
    sandbox.ask("other/model").failed(1, &["check the network", "HF_HUB_OFFLINE"]);
}

#[test]
fn the_token_goes_to_the_hub_and_not_to_its_storage() {
    let (mut sandbox, hub) = sandbox_with_hub(Mode::Closed(401));
    sandbox.variables.push(("HF_TOKEN", "secret".to_owned()));
    assert_answers(&sandbox, RELEASE);
    let hub = hub.lock().unwrap();
    assert!(hub.count(&["/storage"]) > 0 && hub.count(&["/storage", "secret"]) == 0);
}

#[test]
fn a_proxy_is_used_unless_the_host_is_exempt() {
    for (exempt, tunnelled) in [("", true), ("127.0.0.1", false)] {
        let (mut sandbox, hub) = sandbox_with_hub(Mode::Sound);
        sandbox.variables.extend([
            ("HTTP_PROXY", sandbox.variables[0].1.clone()),
            ("NO_PROXY", exempt.to_owned()),
        ]);
        assert_answers(&sandbox, RELEASE);
        assert_eq!(hub.lock().unwrap().count(&["connect 127.0.0.1"]) > 0, tunnelled);
    }
}

#[test]
fn an_index_cannot_name_a_file_elsewhere() {
    let (sandbox, hub) = sandbox_with_hub(Mode::Sound);
    sandbox.edit_json(&format!("hub/{BASE}/model.safetensors.index.json"), |json| {
        json["weight_map"]["extra"] = "../../elsewhere.safetensors".into();
    });
    sandbox.ask(RELEASE).failed(1, &["not a file in its folder"]);
    assert_eq!(hub.lock().unwrap().count(&["elsewhere"]), 0);
}

#[test]
fn offline_a_missing_tokenizer_is_not_replaced() {
    let (mut sandbox, _) = sandbox_with_hub(Mode::Sound);
    sandbox.ask(RELEASE).succeeded();
    for file in ["tokenizer.json", "tokenizer_config.json"] {
        fs::remove_file(cached(&sandbox, RELEASE, &format!("snapshots/{RELEASE_COMMIT}/{file}")))
            .unwrap();
    }
    sandbox.variables.push(("HF_HUB_OFFLINE", "1".to_owned()));
    sandbox.run(&["convert", RELEASE, "--out", "out"]).failed(1, &["not in the cache"]);
}

#[test]
fn a_model_too_large_for_the_machine_is_refused_before_the_download() {
    let (mut sandbox, hub) = sandbox_with_hub(Mode::Sound);
    sandbox.variables.push(("DECIDER_WGPU_MEMORY", "0.0001".to_owned()));
    sandbox.ask(RELEASE).failed(1, &["too large at q8", "it needs", "this machine has 100.00 kB"]);
    assert_eq!(hub.lock().unwrap().count(&["get", ".safetensors "]), 0);
    // Another machine may have room for it.
    sandbox.convert(RELEASE, "q8");
}

#[test]
fn a_version_2_release_needs_no_base() {
    let (sandbox, hub) = sandbox_with_hub(Mode::Sound);
    copy(&sandbox.path(CODES), &sandbox.path("hub/example/codes"));
    assert_eq!(
        sandbox.ask("example/codes").json()["answers"],
        sandbox.ask(CODES).json()["answers"]
    );
    let hub = hub.lock().unwrap();
    assert_eq!(hub.count(&["example/codes"]), hub.requests.len());
}
