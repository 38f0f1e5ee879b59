//! `models` and `completions`.

use std::fs;

use serde_json::json;

use crate::hub_imitation::{Mode, RELEASE, sandbox_with_hub};
use crate::sandbox::{LLAMA, Sandbox};

#[test]
fn cached_models_are_listed_and_removed() {
    let (sandbox, _) = sandbox_with_hub(Mode::Sound);
    let list = || sandbox.run(&["models", "list", "--json"]).json();
    assert_eq!(list(), json!([]));
    for (model, quant) in [(RELEASE, "q4"), (RELEASE, "q8"), (LLAMA, "q8")] {
        sandbox
            .run(&[
                "ask", model, "--quant", quant, "--device", "cpu", "-s", "s", "--noul", "Is it?",
            ])
            .succeeded();
    }
    fs::create_dir(sandbox.path("cache/models/holiday-photos")).unwrap();
    assert_eq!(sandbox.run(&["models", "list"]).stdout.matches(RELEASE).count(), 2);

    let remove = |flags: &[&str]| sandbox.run(&[&["models", "rm"], flags].concat());
    remove(&["../.."]).failed(2, &["not in the cache"]);
    remove(&[LLAMA]).succeeded();
    remove(&[RELEASE, "--quant", "q4"]).succeeded();
    let left = list();
    assert_eq!(
        (left.as_array().unwrap().len(), &left[0]["source"], &left[0]["quant"]),
        (1, &json!(RELEASE), &json!("q8"))
    );
    assert!(left[0]["download_bytes"].as_u64() > Some(0) && sandbox.path(LLAMA).is_dir());

    remove(&["--all", "--downloads"]).succeeded();
    let names = |folder| {
        fs::read_dir(sandbox.path(folder))
            .unwrap()
            .map(|entry| entry.unwrap().file_name())
            .collect::<Vec<_>>()
    };
    assert!(names("cache/models") == ["holiday-photos"] && names("hf/hub") == [".locks"]);
}

#[test]
fn bash_completes_a_flag() {
    let script = Sandbox::new().run(&["completions", "bash"]).succeeded().stdout;
    let complete = r#"COMP_WORDS=(decider-wgpu serve --strict); COMP_CWORD=2; $(complete -p decider-wgpu | grep -o "_[a-z_]*") decider-wgpu --strict serve; echo "${COMPREPLY[@]}""#;
    let output = std::process::Command::new("bash")
        .args(["-c", &format!("{script}\n{complete}")])
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "--strict-window\n", "{output:?}");
}
