//! `eval`.

use serde_json::{Value, json};

use crate::recorded;
use crate::sandbox::{BATCH, Outcome, QWEN, Sandbox};

fn eval_on_the_model(sandbox: &Sandbox, more: &[&str]) -> Outcome {
    sandbox.run(&[&["eval", "--json"], &BATCH[1..6], more].concat())
}

#[track_caller]
fn assert_near(found: &Value, expected: f64, tolerance: f64) {
    assert!((found.as_f64().unwrap() - expected).abs() <= tolerance, "{found} is not {expected}");
}

#[test]
fn the_measures_are_scikit_learns() {
    let sandbox = Sandbox::new();
    let report = sandbox.run(&["eval", "--input", "saved-answers.jsonl", "--json"]).json();
    let expected: Value =
        serde_json::from_str(&sandbox.read("saved-answers.measures.json")).unwrap();
    assert_eq!(report["questions"].as_array().unwrap().len(), 3);
    for found in report["questions"].as_array().unwrap() {
        let expected = &expected[found["question"].as_str().unwrap()];
        let number = |value: &Value| value.as_f64().unwrap();
        for (name, value) in expected["values"].as_object().unwrap() {
            assert_near(&found[name]["value"], number(value), 1e-9);
            let [low, high] = ["low", "high"].map(|end| number(&found[name][end]));
            assert!(
                low < high
                    && high - low < 0.4
                    && (name == "ece" || (low..=high).contains(&number(value))),
                "{name}"
            );
        }
        assert_eq!(found["labelled"], expected["labelled"]);
        assert_near(&found["majority_baseline"], number(&expected["majority_baseline"]), 1e-9);
        assert_near(&found["accuracy"]["low"], number(&expected["accuracy_interval"][0]), 1e-9);
        assert_near(&found["accuracy"]["high"], number(&expected["accuracy_interval"][1]), 1e-9);
    }
    assert!(!sandbox.path("cache").exists(), "saved answers need no model");
}

#[test]
fn rows_on_one_line_are_still_separate_rows() {
    let sandbox = Sandbox::new();
    let rows = sandbox.read("saved-answers.jsonl").trim_end().replace('\n', ",");
    sandbox.write("array.json", format!("[{rows}]"));
    let questions = |file| {
        sandbox.run(&["eval", "--input", file, "--json", "--wrong", "0"]).json()["questions"].take()
    };
    assert_eq!(questions("array.json"), questions("saved-answers.jsonl"));
}

#[test]
fn both_forms_of_jevbenchs_tasks_are_scored() {
    let (sandbox, cases) = (Sandbox::new(), recorded::cases(QWEN));
    let tasks = |task: &dyn Fn(&Value, Value) -> Value| {
        let requests =
            cases[..3].iter().map(|case| serde_json::from_str::<Value>(&case.body).unwrap());
        requests
            .zip([json!("yes"), json!("billing"), json!(2)])
            .map(|(request, label)| format!("{}\n", task(&request, label)))
            .collect::<String>()
    };
    let official = tasks(
        &|request, label| json!({ "state": request["state"], "question": request["questions"]["q0"], "labels": ["no", "yes"], "expected": label, "group": "g" }),
    );
    let wire = tasks(
        &|request, label| json!({ "state": request["state"], "questions": request["questions"], "expected": { "q0": label } }),
    );
    for file in [official, wire] {
        sandbox.write("tasks.jsonl", file);
        let report = eval_on_the_model(&sandbox, &["--input", "tasks.jsonl"]).json();
        let answer = |case: usize, path: &str| {
            cases[case].answers["q0"].pointer(path).unwrap().as_f64().unwrap()
        };
        assert_near(
            &report["questions"][0]["brier"]["value"],
            (1.0 - answer(0, "/noul")).powi(2),
            0.001,
        );
        assert_near(
            &report["questions"][2]["mean_absolute_error"]["value"],
            2.0 - answer(2, "/score"),
            0.001,
        );
        assert_eq!(
            report["questions"][1]["accuracy"]["value"] == 1.0,
            cases[1].answers["q0"]["choice"] == "billing"
        );
        assert!(report["latency"]["p95_ms"].as_f64() >= report["latency"]["median_ms"].as_f64());
    }
}

#[test]
fn labels_are_read_as_people_write_them_and_never_shown_to_the_model() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "q.yaml",
        "late: Is it?\nteam: {instructions: Who?, criteria: {tech support: null, sales: null}}",
    );
    sandbox.write(
        "clean.csv",
        "text,late,team\na,true,tech support\nb,false,\nc,true,sales\nd,,sales\ne,false,\n",
    );
    sandbox.write(
        "typed.csv",
        "Text;Late ;TEAM\na;YES; Tech_Support\nb;0;n/a\nc;1.0;Sales\nd;?;sales\ne;False;\n",
    );
    sandbox.write(
        "named.csv",
        "text,kind,team\na,overdue,tech support\nb,early,\nc,Overdue,sales\nd,,sales\ne,on time,\n",
    );
    let measures = |flags: &[&str]| {
        let mut report =
            eval_on_the_model(&sandbox, &[&["--questions", "q.yaml", "--input"], flags].concat())
                .json();
        report["questions"].take()
    };
    let expected = measures(&["clean.csv", "--state-column", "text"]);
    assert_eq!([&expected[0]["labelled"], &expected[1]["labelled"]], [4, 3]);
    assert_eq!(measures(&["typed.csv"]), expected);
    assert_eq!(measures(&["named.csv", "--label", "late=kind", "--yes", "late=overdue"]), expected);
    eval_on_the_model(
        &sandbox,
        &["--questions", "q.yaml", "--input", "named.csv", "--label", "late=kind"],
    )
    .failed(2, &["line 2: \"overdue\"", "--yes"]);

    for out in ["saved.csv", "saved.jsonl"] {
        sandbox.batch("clean.csv", &["--state-column", "text", "--out", out]).succeeded();
        let saved =
            sandbox.run(&["eval", "--json", "--questions", "q.yaml", "--input", out]).json();
        for question in [0, 1] {
            assert_near(
                &saved["questions"][question]["brier"]["value"],
                expected[question]["brier"]["value"].as_f64().unwrap(),
                0.001,
            );
        }
    }
}

#[test]
fn wordings_are_compared_and_text_in_the_report_stays_text() {
    let sandbox = Sandbox::new();
    let row = |text: &str, label: bool, [first, second]: [f64; 2]| {
        let answers = json!({ "<q>@a": { "type": "noul", "noul": first }, "<q>@b": { "type": "noul", "noul": second } });
        format!("{}\n", json!({ "text": text, "<q>": label, "answers": answers }))
    };
    let rows = [
        row("near", true, [0.4, 0.9]),
        row("<script>\x1b[2J", false, [0.9, 0.1]),
        row("c", true, [0.8, 0.8]),
        row("d", false, [0.2, 0.2]),
    ];
    sandbox.write("saved.jsonl", rows.concat());
    let eval = |more: &[&str]| sandbox.run(&[&["eval", "--input", "saved.jsonl"], more].concat());
    let report = eval(&["--json"]).json();
    assert_eq!(report["questions"][1]["accuracy_gain"]["value"], 0.5);
    let worst = &report["questions"][0]["most_wrong"];
    assert_eq!(
        [&worst[0]["line"], &worst[1]["line"], &worst[1]["state"]],
        [&json!(2), &json!(1), &json!("near")]
    );

    assert!(!eval(&["--html", "report.html"]).succeeded().stdout.contains('\x1b'));
    let page = sandbox.read("report.html");
    assert!(
        page.contains("&#60;script&#62;")
            && !page.contains("<script")
            && !page.contains("<q>")
            && !page.contains("http:")
    );
    assert_eq!([page.matches("<svg").count(), page.matches("<polyline").count()], [3, 6]);

    sandbox.write("saved.jsonl", rows.concat() + "{\"error\": {\"message\": \"too long\"}}\n");
    let outcome = eval(&[]);
    assert!(
        outcome.code == Some(1)
            && outcome.stderr.contains("line 5 is left out")
            && outcome.stdout.contains("4 rows")
    );
}

#[test]
fn labels_and_answers_that_would_mislead_are_refused() {
    let sandbox = Sandbox::new();
    let eval = |questions: &str, rows: &str, flags: &[&str]| {
        sandbox.write("q.yaml", questions);
        sandbox.write("rows.csv", rows);
        eval_on_the_model(
            &sandbox,
            &[&["--questions", "q.yaml", "--input", "rows.csv"], flags].concat(),
        )
    };
    let levels = |levels: &str| format!("q: {{ instructions: How much, criteria: [{levels}] }}");
    eval(&levels("low, high"), "text,q\na,-1\n", &[]).failed(2, &["\"-1\" is no level"]);
    eval(&levels("1, 2, 3"), "text,q\na,0\n", &[]).failed(2, &["\"0\" is no level"]);
    eval("q: Is it?", "text,q\na,junk\n", &["--yes", "q=jnuk"]).failed(2, &["\"jnuk\""]);

    let report = eval("q: Is it?", "text,q,label\na,yes,yes\na,no,no\n", &[]).json();
    assert_eq!(report["questions"][0]["most_wrong"][0]["state"], "a", "{report}");

    sandbox.batch("rows.csv", &["--out", "saved.jsonl"]).succeeded();
    sandbox.write("q.yaml", "q: Is it not?");
    sandbox
        .run(&["tune", "--input", "saved.jsonl", "--questions", "q.yaml"])
        .failed(2, &["another wording"]);
}

#[test]
fn a_table_of_answers_needs_no_questions_unless_it_has_a_score() {
    let sandbox = Sandbox::new();
    let table = "late,team,answers.late,answers.team,answers.team.confidence,answers.team.p.a.b,\
                 answers.team.p.c,model_id\nyes,a.b,0.9,a.b,0.6,0.8,0.2,m\nno,a.b,0.3,c,0.2,0.4,0.6,m\n";
    sandbox.write("saved.csv", table);
    let eval = |flags: &[&str]| {
        sandbox.run(&[&["eval", "--json", "--input", "saved.csv"], flags].concat())
    };
    let report = eval(&[]).json();
    // (0.1² + 0.3²) / 2, and (2 · 0.2² + 2 · 0.6²) / 2.
    for (index, name, brier) in [(0, "late", 0.05), (1, "team", 0.4)] {
        assert_eq!(report["questions"][index]["question"], name);
        assert_near(&report["questions"][index]["brier"]["value"], brier, 1e-9);
    }

    let says_once = |flags: &[&str], words: &str| {
        let outcome = eval(flags);
        outcome.failed(2, &[words]);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome:?}");
    };
    sandbox.write("q.yaml", "other: Is it?");
    says_once(&["--questions", "q.yaml"], "not to the question \"other\"");
    sandbox.write("saved.csv", table.replace("p.a.b", "p.0").replace("p.c", "p.1"));
    says_once(&[], "the levels of \"team\"; add --questions");
}
