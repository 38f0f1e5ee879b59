//! Nothing unchecked stays in a cache, damage heals, and a cache that cannot be written says so.

use std::fs;

use crate::hub::{assert_answers, cached};
use crate::hub_imitation::*;
use crate::sandbox::{QWEN, copy, fixtures};

/// One file of each kind: its repository, that repository's commit, and its name.
const FILES: [[&str; 3]; 6] = [
    [RELEASE, RELEASE_COMMIT, "strands_decider_config.json"],
    [RELEASE, RELEASE_COMMIT, "tokenizer.json"],
    [RELEASE, RELEASE_COMMIT, "lora/adapter_model.safetensors"],
    [BASE, BASE_COMMIT, "config.json"],
    [BASE, BASE_COMMIT, "model.safetensors.index.json"],
    [BASE, BASE_COMMIT, WEIGHTS],
];

/// Sends a web page for each file in turn, in reply to requests that begin with `method`.
fn assert_web_pages_are_refused(method: &'static str) {
    for [id, commit, file] in FILES {
        let (sandbox, hub) = sandbox_with_hub(Mode::Sound);
        let path = format!("/{id}/resolve/{commit}/{file}");
        let target = format!("{} ", path.to_lowercase());
        hub.lock().unwrap().script = Some(Box::new(move |head| {
            (head.starts_with(method) && head.contains(&target)).then_some(Fault::WebPage)
        }));
        sandbox.ask(RELEASE).failed(1, &["web page", "http://127.0.0.1:", &path]);
        hub.lock().unwrap().script = None;
        assert_answers(&sandbox, RELEASE);
    }
}

#[test]
fn a_web_page_in_place_of_a_file_is_named_and_not_kept() {
    assert_web_pages_are_refused("get");
}

#[test]
fn a_web_page_in_place_of_a_file_and_its_description_is_named_and_not_kept() {
    assert_web_pages_are_refused("");
}

#[test]
fn a_web_page_in_place_of_the_whole_hub_is_named_and_spares_a_cached_model() {
    let (sandbox, hub) = sandbox_with_hub(Mode::Sound);
    let model = format!("{RELEASE}@main");
    let sign_in = || hub.lock().unwrap().script = Some(Box::new(|_| Some(Fault::WebPage)));
    sign_in();
    sandbox.ask(&model).failed(1, &["web page", &sandbox.variables[0].1]);
    hub.lock().unwrap().script = None;
    assert_answers(&sandbox, &model);
    sign_in();
    assert_answers(&sandbox, &model);
}

/// Version 0.1.0 kept a reply that came with no hash in a blob named by 32 digits.
#[cfg(unix)]
#[test]
fn a_web_page_that_is_in_the_hub_cache_already_is_replaced() {
    let (sandbox, _) = sandbox_with_hub(Mode::Sound);
    assert_answers(&sandbox, RELEASE);
    for [id, commit, file] in FILES {
        let blob = format!("blobs/{}", &decider_model::folder::sha256(file.as_bytes())[..32]);
        fs::write(cached(&sandbox, id, &blob), PAGE).unwrap();
        let link = cached(&sandbox, id, &format!("snapshots/{commit}/{file}"));
        fs::remove_file(fs::canonicalize(&link).unwrap()).unwrap();
        fs::remove_file(&link).unwrap();
        let upwards = "../".repeat(2 + file.matches('/').count());
        std::os::unix::fs::symlink(upwards + &blob, &link).unwrap();

        fs::remove_dir_all(sandbox.path("cache")).unwrap();
        assert_answers(&sandbox, RELEASE);
        assert!(fs::read(&link).unwrap() != PAGE.as_bytes(), "{file}");
    }
}

/// From a file's bytes to what is left of them, if the file is left at all.
type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;

#[test]
fn an_empty_garbled_or_missing_file_in_our_cache_heals() {
    let (sandbox, _) = sandbox_with_hub(Mode::Sound);
    copy(&fixtures().join("qwen-micro"), &sandbox.path("qwen-micro"));
    for model in [RELEASE, QWEN] {
        assert_answers(&sandbox, model);
    }
    let listed = sandbox.run(&["models", "list", "--json"]).json();
    let folders = listed.as_array().unwrap().iter().map(|it| it["folder"].as_str().unwrap());
    let folders: Vec<_> = folders.map(|folder| sandbox.path(folder)).collect();
    assert_eq!(folders.len(), 2);

    let damages: [Damage; 4] = [
        |_| Some(Vec::new()),
        |bytes| Some(bytes[..bytes.len() / 2].to_vec()),
        |bytes| Some(bytes.iter().map(|byte| byte ^ 0x55).collect()),
        |_| None,
    ];
    for file in ["manifest.json", "tokenizer.json", "embedding-000.bpk", "weights-000.bpk"] {
        for damage in damages {
            for path in folders.iter().map(|folder| folder.join(file)) {
                match damage(fs::read(&path).unwrap()) {
                    Some(bytes) => fs::write(&path, bytes).unwrap(),
                    None => fs::remove_file(&path).unwrap(),
                }
            }
            for model in [RELEASE, QWEN] {
                assert_answers(&sandbox, model);
            }
        }
    }
}

/// A folder under a regular file cannot be made even by root, whom permissions would not stop.
#[test]
fn a_cache_that_cannot_be_written_is_named_with_the_variable_that_moves_it() {
    for variable in ["DECIDER_WGPU_CACHE", "HF_HOME"] {
        let (mut sandbox, _) = sandbox_with_hub(Mode::Sound);
        sandbox.write("plain-file", "");
        let folder = sandbox.path("plain-file/inside").display().to_string();
        sandbox.variables.push((variable, folder.clone()));
        sandbox.ask(RELEASE).failed(1, &[&folder, variable]);
    }
}
