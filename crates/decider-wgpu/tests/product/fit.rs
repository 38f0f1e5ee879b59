//! `fit`, and `--fit` on the other commands.

use serde_json::{Value, json};

use crate::sandbox::{CODES, LLAMA, Outcome, QWEN, Sandbox};

const QUESTIONS: &str = "
desk: {type: choice, instructions: Which desk?, criteria: [north, south, east]}
red: Is it red?
size: {instructions: How large?, criteria: [small, large]}
";
/// No model can know which desk has which word, so whatever it gets right has been learned.
const DESKS: [(&str, &str); 3] = [("north", "refund"), ("south", "parcel"), ("east", "password")];
const FITTED_FOLDER: &str = "formats/model-sentences";

/// Rows from the number `first` on. Every label follows from the row's word.
fn rows(first: usize, count: usize) -> String {
    let row = |number: usize| {
        let (desk, word) = DESKS[number % 3];
        let (red, size) = (desk == "north", if desk == "east" { "large" } else { "small" });
        format!("{number} {word} {word} {word} {word} {word} {word},{desk},{red},{size}\n")
    };
    "text,desk,red,size\n".to_owned() + &String::from_iter((first..first + count).map(row))
}

fn desk() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("q.yaml", QUESTIONS);
    sandbox.write("rows.csv", rows(100, 45));
    sandbox.write("new.csv", rows(200, 12));
    sandbox
}

/// Runs `line`, which is split at its spaces, on the CPU and the column `text`.
fn run(sandbox: &Sandbox, line: &str) -> Outcome {
    let words: Vec<_> = line.split(' ').collect();
    sandbox
        .run(&[&words[..], &["--device", "cpu", "--state-column", "text", "--no-advice"]].concat())
}

fn fit(sandbox: &Sandbox, model: &str, input: &str) -> Value {
    run(sandbox, &format!("fit {model} --questions q.yaml --input {input} --out desk.fit --json"))
        .json()
}

fn each(report: &Value, pointer: &str) -> Vec<Value> {
    let questions = report["questions"].as_array().unwrap().iter();
    questions.map(|question| question.pointer(pointer).unwrap().clone()).collect()
}

#[test]
fn every_kind_of_model_learns_every_type_of_question_in_any_order_of_options() {
    for model in ["mini", QWEN, LLAMA, CODES] {
        let sandbox = desk();
        let report = fit(&sandbox, model, "rows.csv");
        assert_eq!(each(&report, "/verdict"), ["corrected"; 3], "{model}: {report}");
        assert!(!sandbox.read("desk.fit").contains("parcel"));
        let found =
            run(&sandbox, &format!("eval {model} --fit desk.fit --input new.csv --json")).json();
        assert_eq!(each(&found, "/accuracy/value"), [1.0; 3], "{model}");
        assert_eq!(found["model"]["id"], report["model"]["id"]);

        let ask = |choice: &str| {
            let state = "7 parcel parcel parcel parcel parcel parcel";
            let flags = ["ask", model, "--device", "cpu", "--fit", "desk.fit", "--json"];
            sandbox
                .run(&[&flags[..], &["-s", state, "--noul", "Is it?", "--choice", choice]].concat())
        };
        let [own, turned] =
            ["Which desk?=north,south,east", "Which desk?=east,north,south"].map(|q| ask(q).json());
        assert_eq!((&own["fitted"], &own["answers"]), (&json!(["choice_0"]), &turned["answers"]));
        let order = turned["answers"]["choice_0"]["probabilities"].as_object().unwrap().keys();
        assert!(order.eq(["east", "north", "south"]));
        for other in ["Which desk?=north,south", "Whose desk?=north,south,east"] {
            let outcome = ask(other);
            assert!(outcome.stderr.contains("only in the wording that it was made with"));
            assert_eq!(outcome.json()["fitted"], json!([]));
        }
    }
}

/// The file has seeded weights for two of three options. The probabilities were computed with NumPy
/// from the PyTorch twin's hidden states, and the id with Python's hashlib.
#[test]
fn a_fit_of_format_version_1_gives_the_twins_answer_and_knows_its_row() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", "text\nI was charged twice\ni WAS  charged twice!\nI was charged\n");
    let flags = "--fit formats/team.fit --policy formats/policy-routes.json --input rows.csv";
    let outcome = run(&sandbox, &format!("batch {FITTED_FOLDER} {flags}")).succeeded();
    assert_eq!(outcome.stderr, "");
    let lines = outcome.lines();
    for (option, expected) in [("billing", 0.5460), ("10", 0.3993), ("2", 0.0547)] {
        let found = lines[0]["answers"]["team"]["probabilities"][option].as_f64().unwrap();
        assert!((found - expected).abs() < 0.01, "{option}: {found}");
    }
    assert_eq!(lines[0]["model_id"], "32d2a69a632195fb");
    assert_eq!(lines[0]["routes"], json!({ "team": "billing" }));
    assert_eq!(Vec::from_iter(lines.iter().map(|line| &line["seen_by_fit"])), [true, true, false]);
}

#[test]
fn another_model_or_a_damaged_file_is_refused_by_its_cause() {
    let sandbox = Sandbox::new();
    let ask = |model: &str, fit: &str| {
        sandbox.run(&["ask", model, "--device", "cpu", "-s", "a", "--fit", fit])
    };
    ask(QWEN, "formats/team.fit").failed(2, &["made for checkpoint-sentences at q8", "fit again"]);
    ask(FITTED_FOLDER, "formats/policy.json").failed(2, &["policy.json: not a usable fit"]);
    let text = sandbox.read("formats/team.fit");
    for (from, to, words) in [
        (r#""format_version":1"#, r#""format_version":2"#, "format version 2"),
        (r#""name":"10""#, r#""name":"11""#, "its options are not those of the question"),
        (r#""weights":"""#, r#""weights":"AAAA""#, "an option needs 128 weights"),
        (r#""scale":0.5"#, r#""scale":1e30"#, "out of range"),
        (r#""seen""#, "", "not a usable fit"),
    ] {
        sandbox.write("bad.fit", text.replace(from, to));
        ask(FITTED_FOLDER, "bad.fit").failed(2, &[words]);
    }
}

#[test]
fn a_converted_folder_carries_its_fit_and_still_verifies() {
    let sandbox = Sandbox::new();
    let convert =
        |model| sandbox.run(&["convert", model, "--fit", "formats/team.fit", "--out", "out"]);
    convert(QWEN).failed(2, &["the fit was made for"]);
    assert!(!sandbox.path("out").exists());
    let requantized =
        ["convert", FITTED_FOLDER, "--fit", "formats/team.fit", "--out", "out", "--quant", "q4"];
    sandbox.run(&requantized).failed(2, &["converted already"]);
    convert(FITTED_FOLDER).succeeded();
    assert_eq!(crate::verify::verify(&sandbox, "out", "cpu").0, Some(0));

    let carried = sandbox.serve(&["out", "--device", "cpu"]);
    let given = sandbox.serve(&[FITTED_FOLDER, "--device", "cpu", "--fit", "formats/team.fit"]);
    let fit: Value = serde_json::from_str(&sandbox.read("formats/team.fit")).unwrap();
    let body = json!({ "state": "I was charged twice", "questions": fit["questions"] }).to_string();
    let [a, b] = [&carried, &given].map(|server| server.post(&body).1);
    assert_eq!((&a["fitted"], &a["answers"]), (&json!(["team"]), &b["answers"]));
    for server in [&carried, &given] {
        assert_eq!(server.get("/health").1["model_id"], "32d2a69a632195fb");
    }
}

/// Two labels in five are wrong at random. The fit learns some of those by heart, and no honest
/// figure can show that.
#[test]
fn eval_and_tune_never_report_the_fits_own_rows_as_it_answers_them() {
    let sandbox = desk();
    let mut random = fastrand::Rng::with_seed(5);
    let row = |number: usize| {
        let label = if random.f32() < 0.4 { random.usize(..3) } else { number % 3 };
        let noise = String::from_iter((0..12).map(|_| random.lowercase()));
        format!("{} {noise},{}\n", DESKS[number % 3].1, DESKS[label].0)
    };
    let noisy = "text,desk\n".to_owned() + &String::from_iter((0..90).map(row));
    sandbox.write("rows.csv", &noisy);
    let report = fit(&sandbox, "mini", "rows.csv");
    let held_out = &report["questions"][0]["after"]["accuracy"]["value"];
    let same_rows = "mini --fit desk.fit --input rows.csv --json";
    let outcome = run(&sandbox, &format!("eval {same_rows}"));
    assert!(outcome.stderr.contains("learned from 90 of these rows"), "{outcome:?}");
    assert_eq!(&outcome.json()["accuracy"], held_out);
    // A target that every threshold meets takes all rows but the odd least sure one of a fold.
    let policy = run(&sandbox, &format!("tune {same_rows} --route accuracy=0.1")).json();
    let routed = policy["routes"][0]["held_out"]["accuracy"]["value"].as_f64().unwrap();
    assert!((routed - held_out.as_f64().unwrap()).abs() < 0.03, "{routed} against {held_out}");

    // With other labels, a new fit says nothing about this one.
    sandbox.write(
        "turned.csv",
        noisy.replace(",north", ",x").replace(",south", ",north").replace(",x", ",south"),
    );
    run(&sandbox, "tune mini --fit desk.fit --input turned.csv")
        .failed(2, &["labels have changed"]);

    // Cross-validating some of the fit's rows does not measure the fit, nor do its saved answers to
    // them.
    let part: Vec<_> = noisy.lines().take(21).collect();
    sandbox.write("part.csv", part.join("\n"));
    run(&sandbox, "eval mini --fit desk.fit --input part.csv")
        .failed(2, &["learned from every row"]);
    sandbox.write("part.csv", part.join("\n") + "\nmy parcel,south\n");
    for out in ["saved.csv", "saved.jsonl"] {
        run(&sandbox, &format!("batch mini --fit desk.fit --input part.csv --out {out}"))
            .succeeded();
    }
    for source in
        ["mini --fit desk.fit --input part.csv", "--input saved.csv", "--input saved.jsonl"]
    {
        let outcome = run(&sandbox, &format!("eval {source} --questions q.yaml --json"));
        assert!(outcome.stderr.contains("20 rows are left out of \"desk\""), "{outcome:?}");
        assert_eq!(each(&outcome.json(), "/labelled"), [1]);
    }
}

#[test]
fn batch_knows_the_fits_rows_when_it_shows_the_model_their_labels_too() {
    let sandbox = desk();
    let run = |line: &str| sandbox.run(&Vec::from_iter(line.split(' '))).succeeded();
    run("fit mini --device cpu --questions q.yaml --input rows.csv --out desk.fit");
    let lines = run("batch mini --device cpu --fit desk.fit --input rows.csv").lines();
    assert_eq!(lines.iter().filter(|line| line["seen_by_fit"] == true).count(), 45);
}

#[test]
fn the_output_of_batch_is_distilled_unless_it_has_labels() {
    let sandbox = desk();
    // The teacher is a decoder with a fit, so that it knows the desks.
    fit(&sandbox, QWEN, "rows.csv");
    let unlabelled = rows(300, 45).replace("text,desk,red,size", "text,a,b,c");
    sandbox.write("plain.csv", unlabelled);
    for (input, out) in
        [("plain.csv", "taught.csv"), ("plain.csv", "taught.jsonl"), ("rows.csv", "both.jsonl")]
    {
        run(&sandbox, &format!("batch {QWEN} --fit desk.fit --input {input} --out {out}"))
            .succeeded();
    }
    for input in ["both.jsonl --distil", "taught.csv", "taught.jsonl"] {
        let report = fit(&sandbox, "mini", input);
        assert_eq!(each(&report, "/distilled_rows"), [45; 3], "{input}");
        assert_eq!(each(&report, "/after/agreement/value"), [1.0; 3], "{input}");
    }
    let found = run(&sandbox, "eval mini --fit desk.fit --input new.csv --json").json();
    assert_eq!(found["accuracy"], 1.0);
    // A row that lacks a label does not get the saved answer in its place.
    sandbox.write(
        "both.jsonl",
        sandbox.read("both.jsonl").replacen(r#""desk":"south""#, r#""desk":"""#, 5),
    );
    let report = fit(&sandbox, "mini", "both.jsonl");
    assert_eq!(each(&report, "/distilled_rows"), [0; 3]);
    assert_eq!(each(&report, "/rows"), [40, 45, 45]);
    let no_answers = "fit mini --questions q.yaml --input rows.csv --out desk.fit --distil";
    run(&sandbox, no_answers).failed(1, &["line 2 is left out", "45 of 45 rows were bad"]);
}

#[test]
fn few_rows_say_why_nothing_is_learned_and_a_bad_label_stops_before_the_model() {
    let sandbox = desk();
    let line = "fit mini --questions q.yaml --input rows.csv --out desk.fit";
    sandbox.write("rows.csv", rows(0, 5).replace("south", "west"));
    run(&sandbox, line).failed(2, &["line 3", "\"west\" is no option of desk"]);
    assert!(!sandbox.path("cache").exists() && !sandbox.path("desk.fit").exists());
    run(&sandbox, &line.replace("desk.fit", "rows.csv")).failed(2, &["it is an input"]);
    sandbox.write("rows.csv", rows(0, 5));
    let outcome = run(&sandbox, line).succeeded();
    assert!(outcome.stdout.contains("desk: Left alone: it takes 10 different labelled texts"));
    assert!(outcome.stderr.contains("corrects 0 of 3 questions"));
}
