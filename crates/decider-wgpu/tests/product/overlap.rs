//! No command writes to a file that it reads, however that file is reached.

#![cfg(unix)]

use std::fs;
use std::process::Command;

use crate::sandbox::{BATCH, QWEN, Sandbox};

const ROWS: &str = "text,q\nlate,yes\nfine,no\n";

/// Runs a shell's `line`, in which `$0` is the binary. Returns the exit code and standard error.
fn shell(sandbox: &Sandbox, line: &str) -> (Option<i32>, String) {
    let binary = sandbox.command(&[]);
    let mut shell = Command::new("sh");
    shell.current_dir(sandbox.path("")).args(["-c", line]).arg(binary.get_program());
    shell.envs(binary.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output = shell.output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn an_output_that_is_an_input_is_refused_and_the_input_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.convert(QWEN, "q8");
    sandbox.write("q.yaml", "q: Is it?");
    for name in ["i.csv", "o.progress", "o.progress.new"] {
        sandbox.write(name, ROWS);
    }
    fs::hard_link(sandbox.path("i.csv"), sandbox.path("hard.csv")).unwrap();
    std::os::unix::fs::symlink("i.csv", sandbox.path("soft.csv")).unwrap();
    let [policy, fit] = ["formats/policy.json", "formats/team.fit"];
    let inputs =
        ["i.csv", "q.yaml", "o.progress", "o.progress.new", policy, fit, "out/manifest.json"];
    let before = inputs.map(|name| sandbox.read(name));

    for (command, rest) in [
        ("batch", "--out i.csv --force < i.csv"),
        ("batch", "--input /dev/stdin --out i.csv --force < i.csv"),
        ("batch", "--input i.csv >> i.csv"),
        ("batch", "< i.csv >> hard.csv"),
        ("batch", "--input i.csv --out hard.csv --force"),
        ("batch", "--input soft.csv --out formats/../i.csv --force"),
        ("batch", "--input i.csv --out q.yaml --force"),
        ("batch", "--input i.csv >> q.yaml"),
        ("batch", "--input o.progress --out o --force"),
        ("batch", "--input o.progress.new --out o"),
        ("batch", "--input i.csv --out out/manifest.json --force"),
        ("batch", &format!("--input i.csv --policy {policy} --out {policy} --force")),
        ("eval", "--html hard.csv < i.csv"),
        ("eval", "--input i.csv >> soft.csv"),
        ("tune", "--out i.csv < i.csv"),
        ("tune", &format!("--input i.csv --fit {fit} --out ./{fit}")),
        ("fit", "--out soft.csv < i.csv"),
        ("fit", "--input i.csv --out q.yaml"),
        ("ask", "--state late >> q.yaml"),
    ] {
        let (code, stderr) =
            shell(&sandbox, &format!("\"$0\" {command} out --questions q.yaml {rest}"));
        assert!(code == Some(2) && stderr.contains("it is an input"), "{command} {rest}: {stderr}");
    }
    // Not even the refusal is added to the file.
    let line = "\"$0\" batch out --questions q.yaml --input i.csv >> i.csv 2>&1";
    assert_eq!(shell(&sandbox, line), (Some(2), String::new()));
    assert_eq!(inputs.map(|name| sandbox.read(name)), before);
}

/// The command cannot know where a pipe's rows come from.
#[test]
fn a_file_that_is_piped_into_its_own_replacement_loses_no_row() {
    let sandbox = Sandbox::new();
    sandbox.write("q.yaml", "q: Is it?");
    // Far more than the pipe and `cat` hold between them.
    let row = format!("{{\"state\":\"a\",\"note\":\"{}\"}}\n", "x".repeat(100_000));
    sandbox.write("i.jsonl", row.repeat(20));
    let line = format!("cat i.jsonl | \"$0\" {} --out i.jsonl --force", BATCH.join(" "));
    assert_eq!(shell(&sandbox, &line).0, Some(0));
    let written = sandbox.read("i.jsonl");
    let carried =
        written.lines().filter(|line| line.starts_with(row.trim_end_matches(['}', '\n'])));
    assert_eq!((carried.count(), written.matches("\"answers\"").count()), (20, 20));
}
