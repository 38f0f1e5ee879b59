//! Routing, and `--policy` on every command, on answers small enough to work out by hand.

use serde_json::{Value, json};

use crate::recorded;
use crate::sandbox::{QWEN, Sandbox};

const QUESTIONS: &str = "team: {type: choice, instructions: Which?, criteria: [a, b, c]}";
/// The top option's probability, that option, and the label. From the top: + + + + + + + − + + − −.
const ROWS: [(f64, &str, &str); 12] = [
    (0.98, "a", "a"),
    (0.96, "b", "b"),
    (0.94, "c", "c"),
    (0.9, "a", "a"),
    (0.86, "b", "b"),
    (0.82, "a", "a"),
    (0.78, "b", "b"),
    (0.7, "a", "b"),
    (0.66, "c", "c"),
    (0.6, "a", "a"),
    (0.5, "a", "c"),
    (0.4, "b", "c"),
];

fn saved() -> Sandbox {
    let sandbox = Sandbox::new();
    let row = |&(top, choice, label): &(f64, &str, &str)| {
        let share = |option: &str| if option == choice { top } else { (1.0 - top) / 2.0 };
        let probabilities = json!({ "a": share("a"), "b": share("b"), "c": share("c") });
        let answers = json!({ "team": { "type": "choice", "probabilities": probabilities } });
        let row =
            json!({ "team": label, "answers": answers, "model_id": "abc", "decider_model": "Ada" });
        format!("{row}\n")
    };
    sandbox.write("saved.jsonl", String::from_iter(ROWS.iter().map(row)));
    sandbox.write("q.yaml", QUESTIONS);
    sandbox
}

fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

#[test]
fn routing_has_one_threshold_and_eval_checks_it() {
    let sandbox = saved();
    let tune = |flags: &str| {
        let line = format!("tune --questions q.yaml --input saved.jsonl --no-advice {flags}");
        sandbox.run(&words(&line))
    };
    // Nine of the top ten are right, and seven of the top seven.
    for (aim, threshold) in [("team:accuracy=1", 0.74), ("accuracy=0.9", 0.55)] {
        let policy = tune(&format!("--json --out policy.json --route {aim}")).json();
        assert_eq!(
            (&policy["routes"][0]["threshold"], &policy["rules"]),
            (&json!(threshold), &json!([]))
        );
    }
    tune("--route accuracy=90").failed(2, &["accuracy=0.9"]);
    tune("--route other:accuracy=0.9").failed(2, &["not a question"]);
    tune("--act accuracy=0.9").failed(2, &["--route"]);

    let report = sandbox.run(&words("eval --input saved.jsonl --policy policy.json --json")).json();
    let checked = &report["policy"]["routes"][0];
    assert_eq!([&checked["coverage"]["value"], &checked["accuracy"]["value"]], [10.0 / 12.0, 0.9]);
}

#[test]
fn a_warning_that_holds_for_every_option_is_given_once() {
    let outcome = saved().run(&words("tune --questions q.yaml --input saved.jsonl --no-advice"));
    let warnings: Vec<_> =
        outcome.stderr.lines().filter(|line| line.starts_with("warning")).collect();
    let [only] = warnings[..] else { panic!("{outcome:?}") };
    assert!(only.contains("team: for 3 options (a, b, c), there are too few rows"), "{only}");
    assert!(outcome.stderr.contains("--route accuracy=0.9"));
}

#[test]
fn eval_names_the_model_and_counts_each_label_against_each_answer() {
    let sandbox = saved();
    let report = sandbox.run(&words("eval --input saved.jsonl --json --html page.html")).json();
    let matrix = &report["questions"][0]["confusion"];
    assert_eq!(matrix["counts"], json!([[4, 0, 0], [1, 3, 0], [1, 1, 2]]));
    let shares =
        |name: &str| Vec::from_iter((0..3).map(|at| &matrix["options"][at][name]["value"]));
    assert_eq!(shares("precision"), [4.0 / 6.0, 0.75, 1.0]);
    assert_eq!(shares("recall"), [1.0, 0.75, 0.5]);
    assert!(sandbox.read("page.html").contains(r#"title="answered b">3</span>"#));

    let text = sandbox.run(&words("eval --input saved.jsonl")).succeeded().stdout;
    assert!(text.starts_with("12 rows answered by Ada."), "{text}");
    let last = text.lines().find(|line| line.starts_with(" 3 c")).unwrap();
    assert!(last.contains("0.50 (0.15-0.85)") && last.ends_with("1  1  2"), "{last}");
}

/// The thresholds are put on either side of the reference's recorded probabilities.
#[test]
fn ask_batch_and_serve_decide_alike() {
    let sandbox = Sandbox::new();
    let case = recorded::case(QWEN, "plain/choice");
    let request: Value = serde_json::from_str(&case[0].body).unwrap();
    let answer = &case[0].answers["q0"];
    let (top, odds) =
        (answer["choice"].as_str().unwrap(), answer["probabilities"].as_object().unwrap());
    let [below, above] = [-0.01, 0.01].map(|step| odds[top].as_f64().unwrap() + step);
    let rule = |name, act, note| json!({ "name": name, "question": "q0", "option": top, "act": act, "note": note });
    let policy = |threshold: f64| {
        json!({
            "format_version": 1,
            "model": { "id": "abc" },
            "questions": request["questions"],
            "options": { "q0": Vec::from_iter(odds.keys()) },
            "rules": [rule("x", below, 0.0), rule("y", above, below), rule("z", 1.0, above)],
            "routes": [{ "question": "q0", "threshold": threshold }],
        })
    };
    let model = [QWEN, "--device", "cpu", "--quant", "f32", "--policy", "policy.json"];
    sandbox.write("rows.jsonl", json!({ "state": request["state"] }).to_string());
    for (threshold, routed) in [(above, None), (below, Some(top))] {
        sandbox.write("policy.json", policy(threshold).to_string());
        let run = |command, more: &[&str]| sandbox.run(&[&[command], &model[..], more].concat());
        let asked = run("ask", &["--json", "-s", request["state"].as_str().unwrap()]);
        assert!(asked.stderr.contains("the policy was tuned on model abc"), "{asked:?}");
        let served = sandbox.serve(&model).post(&case[0].body).1;
        for response in [asked.json(), run("batch", &["--input", "rows.jsonl"]).json(), served] {
            assert_eq!(response["decisions"], json!({ "x": "act", "y": "note", "z": "ignore" }));
            assert_eq!(response["routes"], json!({ "q0": routed }));
        }
        let table =
            run("batch", &["--input", "rows.jsonl", "--out-format", "csv"]).succeeded().stdout;
        let ending = format!("\"act\",\"note\",\"ignore\",\"{}\"\n", routed.unwrap_or_default());
        assert!(
            table.contains("\"decisions.z\",\"routes.q0\"\n") && table.ends_with(&ending),
            "{table}"
        );
    }

    // Thresholds hold for one wording only.
    sandbox.write("other.yaml", "q0: Is it?");
    let other = [&["ask", "-s", "a", "--questions", "other.yaml"], &model[..]].concat();
    sandbox.run(&other).failed(2, &["its own question \"q0\""]);
    let own = json!({ "state": "a", "questions": { "q0": { "instructions": "Is it?" } } });
    sandbox.write("rows.jsonl", format!("{request}\n{own}\n"));
    let lines = sandbox.run(&[&["batch", "--input", "rows.jsonl"], &model[..]].concat()).lines();
    assert!(lines[0]["routes"]["q0"] == top && lines[1]["error"]["code"] == "invalid_row");
    let reworded = sandbox
        .serve(&model)
        .post(r#"{"state": "a", "questions": {"q0": {"instructions": "Is it?"}}}"#)
        .1;
    assert_eq!((&reworded["decisions"], &reworded["routes"]), (&json!({}), &json!({})));
}
