use serde_json::Value;

use crate::recorded::{self, F32};
use crate::sandbox::{LLAMA, Outcome, QWEN, Sandbox};

/// The recorded case `plain/all-types`, as flags.
fn ask_all_types(sandbox: &Sandbox, more: &[&str]) -> Outcome {
    let flags = [
        ["-s", "The invoice for March was charged twice and I need the money back before Friday."],
        ["--score", "How upset is the writer?=calm,annoyed,furious"],
        ["--choice", "Who should take this ticket?= billing, shipping,,security"],
        ["--noul", "Is the writer in a hurry?"],
        ["--quant", "f32"],
        ["--device", "cpu"],
    ];
    sandbox.run(&[&["ask", QWEN], flags.as_flattened(), more].concat())
}

fn expected() -> Value {
    let case =
        recorded::cases(QWEN).into_iter().find(|case| case.name == "plain/all-types").unwrap();
    ["noul_0", "choice_0", "score_0"]
        .into_iter()
        .zip(case.answers.as_object().unwrap().values().cloned())
        .collect()
}

#[test]
fn json_output_is_the_response() {
    let response = ask_all_types(&Sandbox::new(), &["--json"]).json();
    assert_eq!(response["model"], "decider");
    assert!(
        recorded::errors(&response["answers"], &expected()).iter().all(|&error| error <= F32.max)
    );
}

#[test]
fn the_table_has_the_references_layout() {
    let answers = expected();
    let number =
        |answer: &str, path: &str| answers[answer].pointer(path).unwrap().as_f64().unwrap();
    let mut options = ["billing", "shipping", "security"]
        .map(|name| (number("choice_0", &format!("/probabilities/{name}")), name));
    options.sort_by(|first, second| second.0.total_cmp(&first.0));

    let mut table = format!("noul_0 noul = {:.3}\n", number("noul_0", "/noul"));
    table += &format!(
        "choice_0 -> {} (confidence {:.3})\n",
        options[0].1,
        number("choice_0", "/confidence")
    );
    table.extend(options.map(|(p, name)| format!("    {name:<24} {p:.3}\n")));
    table += &format!(
        "score_0 score = {:.2} (confidence {:.3})\n",
        number("score_0", "/score"),
        number("score_0", "/confidence")
    );
    for (level, name) in ["calm", "annoyed", "furious"].into_iter().enumerate() {
        table += &format!(
            "    {level}: {name:<40} {:.3}\n",
            number("score_0", &format!("/probabilities/{level}"))
        );
    }
    assert_eq!(ask_all_types(&Sandbox::new(), &[]).succeeded().stdout, table);
}

#[test]
fn bad_arguments_are_refused_before_any_model_is_touched() {
    let sandbox = Sandbox::new();
    let ask = |more: &[&str]| sandbox.run(&[&["ask", QWEN, "--state", "s"], more].concat());
    ask(&[]).failed(2, &["at least one"]);
    ask(&["--choice", "Which?"]).failed(2, &["--choice", "Which?"]);
    ask(&["--choice", "Which?=a,a"]).failed(2, &["two or more"]);
    ask(&["--score", "How?=a,b,c,d,e,f,g,h,i,j,k"]).failed(2, &["1 to 10 levels"]);
    ask(&["--noul", "Is it?", "--image", "cat.png"]).failed(1, &["cannot read cat.png"]);
    ask(&["--noul", "Is it?", "--image", "images/decoded.jsonl"]).failed(2, &["decoded.jsonl"]);
    assert!(!sandbox.path("cache").exists());
    sandbox.ask("nowhere").failed(2, &["nowhere", "neither a folder nor a Hub id"]);
}

#[test]
fn a_cut_is_a_warning_or_an_error() {
    let (sandbox, state) = (Sandbox::new(), "the ".repeat(800));
    let flags = ["ask", QWEN, "--device", "cpu", "--state", &state, "--noul", "Is it?"];
    assert!(sandbox.run(&flags).succeeded().stderr.contains("768 tokens: the end of the state"));
    sandbox.run(&[&flags[..], &["--strict-window"]].concat()).failed(2, &["context window"]);
}

#[test]
fn options_cannot_steer_the_terminal() {
    let flags = ["ask", QWEN, "--device", "cpu", "--state", "-5", "--choice", "Which?=a\x1b[2Jb,c"];
    let stdout = Sandbox::new().run(&flags).succeeded().stdout;
    assert!(stdout.contains(r"a\u{1b}[2Jb") && !stdout.contains('\x1b'), "{stdout}");
}

#[test]
fn devices_lists_a_gpu_and_the_cpu_and_marks_one() {
    let listed = Sandbox::new().run(&["devices", "--json"]).json();
    let devices = listed.as_array().unwrap();
    assert_eq!(
        (&devices[0]["kind"], &devices[devices.len() - 1]["kind"]),
        (&"gpu".into(), &"cpu".into())
    );
    let automatic: Vec<_> = devices.iter().filter(|device| device["auto"] == true).collect();
    assert!(automatic.len() == 1 && automatic[0]["software"] == false, "{listed}");
}

#[test]
fn without_an_adapter_auto_answers_and_gpu_refuses() {
    let mut sandbox = Sandbox::new();
    sandbox.variables.push(("WGPU_BACKEND", "gl".to_owned()));
    let ask = |device| {
        sandbox.run(&["ask", QWEN, "--device", device, "--state", "s", "--noul", "Is it?"])
    };
    assert!(ask("auto").succeeded().stdout.starts_with("noul_0 noul = 0."));
    ask("gpu").failed(1, &["no usable GPU"]);
    ask("cuda").failed(1, &["no usable GPU"]);
}

#[test]
fn the_default_model_is_the_starter_and_says_so() {
    // The sandbox is offline, so the run ends at the starter's base. Nothing takes its place.
    let sandbox = Sandbox::new();
    let words = [
        "starter model",
        "strands-decider-2B-qwen3.5-v1-2610",
        "SmolLM2-135M-Instruct: it is not in the cache",
    ];
    sandbox.run(&["ask", "--state", "s", "--noul", "Is it?"]).failed(1, &words);
    assert!(!sandbox.ask("starter").stderr.contains("serious use"));
}

#[test]
fn a_whole_request_is_read_from_a_file() {
    let (sandbox, case) = (Sandbox::new(), recorded::cases(QWEN).swap_remove(8));
    std::fs::write(sandbox.path("request.json"), &case.body).unwrap();
    let ask = |file| {
        sandbox.run(&[
            "ask",
            QWEN,
            "--quant",
            "f32",
            "--device",
            "cpu",
            "--json",
            "--request",
            file,
        ])
    };
    recorded::replay(&[case], F32, |_| (200, ask("request.json").json()));
    ask("floats.jsonl").failed(2, &["not valid JSON"]);
    ask("nothing.json").failed(1, &["nothing.json"]);
}

#[test]
fn a_machine_with_no_display_gets_no_message_from_its_drivers() {
    let sandbox = Sandbox::new();
    sandbox.convert(QWEN, "q8");
    for arguments in [&["ask", "out", "--state", "late", "--noul", "Is it?"][..], &["devices"]] {
        let mut command = sandbox.command(arguments);
        for name in ["XDG_RUNTIME_DIR", "WAYLAND_DISPLAY", "DISPLAY"] {
            command.env_remove(name);
        }
        let output = command.output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !stderr.contains("error"), "{stderr}");
    }
}

/// Each of these makes the tokenizers crate panic.
#[test]
fn a_malformed_tokenizer_is_one_error_and_no_panic() {
    let template = serde_json::json!({
        "type": "TemplateProcessing", "pair": [], "special_tokens": {},
        "single": [{ "SpecialToken": { "id": "missing", "type_id": 0 } }],
    });
    for (part, value) in [
        ("post_processor", template),
        ("normalizer", serde_json::json!({ "type": "Precompiled", "precompiled_charsmap": "" })),
        ("pre_tokenizer", serde_json::json!({ "type": "FixedLength", "length": 0 })),
    ] {
        let sandbox = Sandbox::new();
        sandbox.edit_json(&format!("{LLAMA}/tokenizer.json"), |file| file[part] = value);
        let outcome = sandbox.ask(LLAMA);
        outcome.failed(1, &["the tokenizer cannot be used"]);
        assert!(!outcome.stderr.contains("panick"), "{outcome:?}");
    }
}
