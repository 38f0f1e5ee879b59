//! `batch`: questions, output, shards and interruptions.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use crate::recorded::{self, F32};
use crate::sandbox::{BATCH, QWEN, Sandbox};

fn numbered(rows: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("q.yaml", "q: Is it?");
    sandbox.write(
        "in.jsonl",
        (0..rows)
            .map(|id| format!("{}\n", json!({ "id": id, "state": format!("post {id}") })))
            .collect::<String>(),
    );
    sandbox
}

fn ids(text: &str) -> Vec<u64> {
    text.lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["id"].as_u64().unwrap())
        .collect()
}

#[test]
fn whole_requests_from_standard_input_get_the_references_answers_in_order() {
    let (sandbox, cases) = (Sandbox::new(), recorded::cases(QWEN));
    let mut child =
        sandbox.command(&BATCH[..6]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, bodies) = (
        child.stdin.take().unwrap(),
        cases.iter().map(|case| case.body.replace('\n', " ") + "\n").collect::<String>(),
    );
    std::thread::spawn(move || input.write_all(bodies.as_bytes()));
    let output = child.wait_with_output().unwrap();
    let lines: Vec<_> = str::from_utf8(&output.stdout).unwrap().lines().collect();
    assert_eq!((output.status.code(), lines.len()), (Some(1), cases.len()));
    for (case, line) in cases.iter().zip(lines) {
        // The state is left out, since it may hold numbers that serde_json refuses.
        let ours: Value = serde_json::from_str(&format!(
            "{{{}",
            &line[line
                .rfind(if case.status == 200 { "\"answers\"" } else { "\"error\"" })
                .unwrap()..]
        ))
        .unwrap();
        if case.status == 200 {
            assert!(
                recorded::errors(&ours["answers"], &case.answers)
                    .iter()
                    .all(|&error| error <= F32.max),
                "{}",
                case.name
            );
            assert_eq!(ours["truncated"].is_object(), case.name.contains("cut"), "{}", case.name);
        }
    }
}

#[test]
fn a_yaml_file_asks_what_the_wire_does_and_bad_ones_are_refused() {
    let (sandbox, case) = (Sandbox::new(), recorded::cases(QWEN).swap_remove(3));
    let request: Value = serde_json::from_str(&case.body).unwrap();
    sandbox.write("in.txt", request["state"].as_str().unwrap());
    let yaml = "q0: Is the writer in a hurry?
q1: {type: choice, instructions: 'Who should take this ticket?', criteria: [billing, shipping, security]}
q2:
  instructions: How upset is the writer?
  criteria: [calm, annoyed, furious]";
    for file in [yaml.to_owned(), request["questions"].to_string(), format!("\u{feff}{request:#}")]
    {
        sandbox.write("q.yaml", file);
        let line = sandbox.batch("in.txt", &[]).succeeded().lines().remove(0);
        assert!(
            recorded::errors(&line["answers"], &case.answers).iter().all(|&error| error <= F32.max)
        );
    }
    for (file, words) in [
        ("q: {instructions: Which?, options: [a, b]}", "\"options\" is not one of"),
        ("q: One?\nq: Two?", "duplicate"),
        (r#"{"q": "One?", "q": "Two?"}"#, "duplicate"),
        ("- Is it?", "by name"),
        ("q: [", "not YAML"),
    ] {
        sandbox.write("q.yaml", file);
        sandbox.batch("in.txt", &[]).failed(2, &["q.yaml", words]);
    }
}

#[test]
fn blind_spots_get_advice_that_can_be_silenced() {
    let sandbox = numbered(1);
    sandbox.write(
        "q.yaml",
        "negated: Isn’t it late?
bare: {instructions: Who?, criteria: {billing: money, sales: null}}
plain: Is the notice late or not?
sound: {instructions: Who?, criteria: {billing: money, none of these: null}}",
    );
    let stderr = sandbox.batch("in.jsonl", &[]).succeeded().stderr;
    let advice: Vec<_> = stderr
        .lines()
        .filter_map(|line| line.strip_prefix("advice: ")?.split([',', ';']).next())
        .collect();
    assert_eq!(
        advice,
        [
            "negated: the question is negated",
            "bare: [\"sales\"] have no description",
            "bare: there is no \"none of these\""
        ]
    );
    assert!(!sandbox.batch("in.jsonl", &["--no-advice"]).stderr.contains("advice"));
}

#[test]
fn csv_holds_every_field_and_no_formula() {
    let sandbox = Sandbox::new();
    sandbox.write("q.yaml", "q: {instructions: Which?, criteria: {'=a': null, '=b': null}}");
    let rows = [
        json!({ "state": "=1+1", "@n": -5, "error": " +x" }),
        json!({ "state": "\t-2", "@n": "-2+3", "late": true }),
    ];
    sandbox.write("in.json", json!(rows).to_string());
    sandbox.batch("in.json", &["--out", "out.csv"]).succeeded();
    let text = sandbox.read("out.csv");
    let table: Vec<_> = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(text.as_bytes())
        .records()
        .map(Result::unwrap)
        .collect();
    let cells = |row: usize| table[row].iter().collect::<Vec<_>>();
    let answers = ["answers.q", "answers.q.confidence", "answers.q.p.=a", "answers.q.p.=b"];
    assert_eq!(
        cells(0),
        [
            &["state", "'@n", "input_error"][..],
            &answers,
            &["truncated", "model_id", "question_ids", "error", "other_fields", "decider_model"]
        ]
        .concat()
    );
    assert!(cells(1)[..3] == ["'=1+1", "-5", "' +x"] && cells(1)[3].starts_with("'="));
    assert_eq!((&cells(2)[..3], cells(2)[11]), (&["'\t-2", "'-2+3", ""][..], r#"{"late":true}"#));
}

/// A layout without extras writes a table as earlier releases did, with no column for the model's
/// name.
#[test]
fn a_table_that_was_begun_without_the_models_name_is_continued_without_it() {
    use decider_eval::batch::{Journal, Layout, OutputFormat, Shard};
    use decider_eval::rows::StateSource;

    let sandbox = numbered(3);
    let whole = sandbox.batch("in.jsonl", &[]).succeeded().lines();
    let id = whole[0]["model_id"].as_str().unwrap().to_owned();
    let questions = decider_eval::QuestionFile::read(&sandbox.path("q.yaml")).unwrap();
    let layout =
        Layout::new(OutputFormat::Csv, id, Some(&questions), vec!["id".into(), "state".into()]);
    let job = layout.job(Shard::WHOLE, &StateSource::Auto, false);
    let begun = Journal::open(
        &sandbox.path("out.csv"),
        job,
        false,
        &layout.header(),
        &mut std::iter::empty(),
    );
    // A checkpoint is due only after a while, and must count the header as written.
    std::thread::sleep(Duration::from_millis(600));
    begun.unwrap().checkpoint().unwrap();

    sandbox.batch("in.jsonl", &["--out", "out.csv"]).succeeded();
    let text = sandbox.read("out.csv");
    // The reader refuses a row with more cells than the header.
    assert_eq!(csv::Reader::from_reader(text.as_bytes()).records().map(Result::unwrap).count(), 3);
    assert!(!text.contains("decider_model"));
}

#[test]
fn shards_cover_the_file_once() {
    let sandbox = numbered(7);
    let shard = |shard| ids(&sandbox.batch("in.jsonl", &["--shard", shard]).succeeded().stdout);
    assert_eq!(["1/3", "2/3", "3/3"].map(shard), [vec![0, 3, 6], vec![1, 4], vec![2, 5]]);
    sandbox.batch("in.jsonl", &["--shard", "0/3"]).failed(2, &["from 1 to N"]);
}

#[test]
fn a_killed_run_continues_with_no_row_lost_or_doubled() {
    const OUT: [&str; 2] = ["--out", "out.jsonl"];
    let sandbox = numbered(600);
    let input = sandbox.read("in.jsonl").replacen("\"post 1\"", "null", 1);
    sandbox.write("in.jsonl", &input);
    // From a pipe that stays open, so that the run cannot end before it is killed.
    let mut child = sandbox
        .command(&[&BATCH[..], &OUT].concat())
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let saved = || {
        std::fs::read(sandbox.path("out.jsonl.progress")).map_or(0, |bytes| {
            serde_json::from_slice::<Value>(&bytes).unwrap()["rows"].as_u64().unwrap()
        })
    };
    for line in input.split_inclusive('\n').take(590).take_while(|_| saved() == 0) {
        child.stdin.as_ref().unwrap().write_all(line.as_bytes()).unwrap();
        std::thread::sleep(Duration::from_millis(50));
    }
    sandbox.batch("in.jsonl", &OUT).failed(2, &["another run"]);
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(saved() > 0);
    sandbox.edit_bytes("out.jsonl", |bytes| bytes.extend(b"{\"id\": 0}\n{\"id\": 1, \"sta"));

    sandbox.write("changed.jsonl", input.replacen("post 0", "other", 1));
    sandbox.batch("changed.jsonl", &OUT).failed(2, &["have changed", "--force"]);
    sandbox.batch("in.jsonl", &[&OUT[..], &["--whole-row"]].concat()).failed(2, &["other flags"]);
    sandbox.batch("in.jsonl", &OUT).failed(1, &["Continuing after", "1 of 600 rows were bad"]);
    assert_eq!(ids(&sandbox.read("out.jsonl")), (0..600).collect::<Vec<_>>());

    sandbox.batch("in.jsonl", &OUT).failed(2, &["exists", "--force"]);
    sandbox.batch("in.jsonl", &["--out", "./in.jsonl", "--force"]).failed(2, &["it is an input"]);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "slow: 110,000 rows"]
fn memory_does_not_grow_with_the_file() {
    let [small, large] = [10_000, 100_000].map(|rows| {
        let sandbox = numbered(rows);
        sandbox.convert(QWEN, "q8");
        let flags = [
            "batch",
            "out",
            "--device",
            "cpu",
            "--questions",
            "q.yaml",
            "--input",
            "in.jsonl",
            "--out",
            "out.jsonl",
        ];
        let (mut child, mut peak) = (sandbox.command(&flags).spawn().unwrap(), 0.0);
        while child.try_wait().unwrap().is_none() {
            let status =
                std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
            let kilobytes = status.lines().find_map(|line| {
                line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse().ok()
            });
            peak = kilobytes.unwrap_or(peak);
            std::thread::sleep(Duration::from_millis(50));
        }
        assert_eq!(sandbox.read("out.jsonl").lines().count(), rows);
        peak
    });
    assert!(small > 0.0 && large < small * 1.15, "{small} kB and {large} kB");
}
