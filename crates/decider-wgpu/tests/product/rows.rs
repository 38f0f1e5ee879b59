//! Input files as people save them.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

const CLEAN: &str = "id,ticket text\n1,Café – “late”\n2,\"one, two\nthree \"\"3\"\"\"\n3,a;b\n";
const TEXTS: [&str; 3] = ["Café – “late”", "one, two\nthree \"3\"", "a;b"];
const COLUMN: [&str; 2] = ["--state-column", "ticket_text"];

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("q.yaml", "q: Is it?");
    sandbox
}

fn column(lines: &[Value], name: &str) -> Vec<Value> {
    lines.iter().map(|line| line.pointer(name).cloned().unwrap_or_default()).collect()
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(order).collect()
}

#[test]
fn a_table_gives_the_same_answers_however_it_was_saved() {
    let sandbox = sandbox();
    let objects: Vec<_> = (1..)
        .zip(TEXTS)
        .map(|(id, text)| json!({ "id": format!("{id}"), "ticket_text": text }))
        .collect();
    let jsonl: String = objects.iter().map(|row| format!("{row}\n")).collect();
    let semicolons =
        "id;ticket text\n1;Café – “late”\n2;\"one, two\nthree \"\"3\"\"\"\n3;\"a;b\"\n";
    let tabs = semicolons.replace("\"a;b\"", "AB").replace(';', "\t").replace("AB", "a;b");
    let variants: Vec<(&str, Vec<u8>)> = vec![
        ("clean.csv", CLEAN.into()),
        ("bom.csv", format!("\u{feff}{CLEAN}").into()),
        ("crlf.csv", CLEAN.replace('\n', "\r\n").into()),
        ("cr.csv", CLEAN.replace('\n', "\r").into()),
        ("unended.CSV", CLEAN.trim_end().into()),
        ("little.csv", utf16(CLEAN, u16::to_le_bytes)),
        ("big.csv", utf16(CLEAN, u16::to_be_bytes)),
        ("windows.csv", encoding_rs::WINDOWS_1252.encode(CLEAN).0.into()),
        ("semicolons.csv", semicolons.into()),
        ("declared.csv", format!("sep=;\n{semicolons}").into()),
        ("tabs.tsv", tabs.into()),
        ("blanks.csv", format!("\n{}\n \n", CLEAN.replace("\n3,", "\n,\n\n3,")).into()),
        ("title.csv", format!("Tickets of March\n\n{CLEAN}").into()),
        ("padded-title.csv", format!("Tickets of March,\n,\n{CLEAN}").into()),
        ("headers.csv", CLEAN.replace("id,ticket text", " ID , Ticket  Text ").into()),
        ("spaced.csv", semicolons.replace(';', "; ").replace("a; b", "a;b").into()),
        ("trailing.csv", semicolons.replace("\n2", ";\n2").replace("\n3", ";\n3").into()),
        ("joined.csv", CLEAN.replace("\n3,", "\nid,ticket text\n3,").into()),
        ("rows.jsonl", format!("\u{feff}{}\r\n", jsonl.replace('\n', "\r\n")).into()),
        ("array.json", serde_json::to_vec_pretty(&objects).unwrap()),
        (
            "objects.json",
            objects.iter().flat_map(|row| serde_json::to_vec_pretty(row).unwrap()).collect(),
        ),
        ("array.jsonl", serde_json::to_vec_pretty(&objects).unwrap()),
        ("one-line.jsonl", json!(objects).to_string().into()),
        ("item-a-line.ndjson", format!("[{}]", jsonl.trim_end().replace('\n', ",\n")).into()),
        ("wrapped.jsonl", jsonl.replace("\",\"ticket", "\",\n \"ticket").into()),
        ("no-extension", json!(objects).to_string().into()),
    ];
    let answers = |file: &str, flags: &[&str]| {
        column(&sandbox.batch(file, flags).succeeded().lines(), "/answers")
    };
    sandbox.write(
        "states.jsonl",
        TEXTS.map(|text| format!("{}\n", json!({ "state": text }))).concat(),
    );
    sandbox.write(
        "whole.jsonl",
        objects.iter().map(|row| format!("{}\n", json!({ "state": row }))).collect::<String>(),
    );
    let (of_the_text, of_the_row) = (answers("states.jsonl", &[]), answers("whole.jsonl", &[]));
    assert_ne!(of_the_text, of_the_row);
    for (file, bytes) in variants {
        sandbox.write(file, bytes);
        assert_eq!(answers(file, &COLUMN), of_the_text, "{file}");
        assert_eq!(answers(file, &[]), of_the_row, "{file}");
    }
    assert_eq!(answers("clean.csv", &["--template", "{Ticket Text}"]), of_the_text);
}

#[test]
fn lines_templates_and_tables_without_headers_make_their_states() {
    let sandbox = sandbox();
    let answers = |file: &str, content: &str, flags: &[&str]| {
        sandbox.write(file, content);
        column(&sandbox.batch(file, flags).succeeded().lines(), "/answers")
    };
    let expected = answers("states.json", r#"["{7} \"a\", b", "{8} c"]"#, &[]);
    assert_eq!(answers("lines.txt", "{7} \"a\", b\n\n{8} c", &[]), expected);
    assert_eq!(
        answers("one.csv", "text\n{7} \"a\", b\n{8} c", &["--state-column", "text"]),
        expected
    );
    assert_eq!(
        answers("bare.tsv", "7\t\"a\", b\n8\tc", &["--no-header", "--template", "{{{1}}} {2}"]),
        expected
    );
}

#[test]
fn a_bad_row_costs_only_itself() {
    let sandbox = sandbox();
    for (file, content, lines) in [
        (
            "rows.csv",
            "id,ticket text\n1,fine\n2,\"never closed\n3,fine\n4,one,too many\n5,\n6,\"fine\"\n",
            json!([null, 3, null, 5, 6, null]),
        ),
        (
            "rows.jsonl",
            "{\"ticket_text\": \"a\"}\n\n{\"ticket_text\": \n{\"other\": 1}\n{\"ticket_text\": 7}",
            json!([null, 3, 4, null]),
        ),
        (
            "rows.json",
            "[\n{\"ticket_text\": \"a ] \\\" ,\"},\n{ticket_text: 1},\n{\"ticket_text\": \"b\"}\n]",
            json!([null, 3, null]),
        ),
    ] {
        sandbox.write(file, content);
        let outcome = sandbox.batch(file, &COLUMN);
        assert_eq!(
            (outcome.code, json!(column(&outcome.lines(), "/error/line"))),
            (Some(1), lines),
            "{outcome:?}"
        );
        assert!(outcome.stderr.contains("line 3: ") && outcome.stderr.contains("rows were bad"));
    }
    assert_eq!(sandbox.batch("rows.csv", &COLUMN).lines()[1]["raw"], "2,\"never closed");
}

#[test]
fn no_row_or_picture_is_lost_in_silence() {
    let sandbox = sandbox();
    sandbox.write("quotes.tsv", "id\tticket text\n1\t\"open\n2\tfine\n3\t15\"\n");
    let lines = sandbox.batch("quotes.tsv", &COLUMN).succeeded().lines();
    assert_eq!(column(&lines, "/ticket text"), ["\"open", "fine", "15\""]);

    sandbox.write("short.csv", "id,ticket text,note\n1,first half\nsecond half,yes\n");
    assert!(sandbox.batch("short.csv", &COLUMN).stderr.contains("line 2 has too few cells"));

    sandbox.write(
        "rows.jsonl",
        "{oops\n{\"state\": \"a\"}\n{\"state\": \"b\", \"images\": [\"aGk=\"]}",
    );
    let outcome = sandbox.batch("rows.jsonl", &["--out-format", "csv"]);
    assert!(outcome.stdout.starts_with("\"state\",\"answers.q\""), "{outcome:?}");
    assert!(outcome.stderr.contains("line 3: images"), "{outcome:?}");
}

#[test]
fn a_file_that_is_ambiguous_or_no_text_is_refused_with_the_cause() {
    let sandbox = sandbox();
    let without_bom = utf16(CLEAN, u16::to_le_bytes).split_off(2);
    for (file, content, flags, words) in [
        ("a.csv", &b"a,b;c\n1,2;3\n"[..], &[][..], "--delimiter"),
        ("a.csv", b"text\nHi, you\nWell, no\n", &[], "--state-column"),
        ("a", b"a,b\n1,2\n", &[], "--format"),
        ("a.csv", b"id,body\n1,2\n", &COLUMN, "\"id,body\""),
        ("a.csv", b"ticket text,Ticket Text\n1,2\n", &COLUMN, "two columns"),
        ("a.csv", b"", &[], "empty"),
        ("a.csv", &without_bom, &[], "--encoding utf-16le"),
        ("a.xlsx", b"PK\x03\x04", &[], "save it as CSV"),
        ("a.jsonl", b"[\n  \"a\"\n]", &["--format", "jsonl"], "--format json"),
        ("a.json", b"```json\n[\n  \"a\"\n]\n```", &[], "\"```json\" comes before its JSON"),
        ("a.json", b"[\"a\",\n\"b", &[], "line 2: the JSON is cut short"),
    ] {
        sandbox.write(file, content);
        sandbox.batch(file, flags).failed(2, &[words]);
    }
    assert!(!sandbox.path("cache").exists(), "no model was loaded for these");
}

#[test]
fn an_array_on_each_line_is_a_row() {
    let sandbox = sandbox();
    sandbox.write("chats.jsonl", "[\"a\", \"b\"]\n[\"c\"]\n");
    let lines = sandbox.batch("chats.jsonl", &[]).succeeded().lines();
    assert_eq!(column(&lines, "/text"), [json!(["a", "b"]), json!(["c"])]);
}

#[test]
fn values_are_carried_as_they_were() {
    let sandbox = sandbox();
    let row = r#"{"state":"a","n":NaN,"price":1.10,"all":[-Infinity,1e5],"zip":"00123","phone":"+4412","long":12345678901234567890,"plain":-2.5"#;
    sandbox.write("a.jsonl", format!("{row}}}\n"));
    let output = |format| sandbox.batch("a.jsonl", &["--out-format", format]).succeeded().stdout;
    assert!(output("jsonl").starts_with(&format!("{row},\"answers\":")));
    let cells =
        r#""a","NaN","1.10","[-Infinity,1e5]","00123","+4412","12345678901234567890",-2.5,0."#;
    assert!(output("csv").lines().nth(1).unwrap().starts_with(cells));
}

/// Work that grew with the square of the width would take a quarter of an hour here.
#[test]
fn a_very_wide_table_is_answered_and_measured() {
    const WIDTH: usize = 50_000;
    let sandbox = sandbox();
    let heads: Vec<_> = (0..WIDTH).map(|number| format!("Column {number}")).collect();
    let row = |label| format!("{label},{}\n", vec!["7"; WIDTH].join(","));
    sandbox.write("wide.csv", format!("q,{}\n{}{}", heads.join(","), row("yes"), row("no")));
    let flags = ["--state-column", "column_49999", "--out", "out.csv"];
    sandbox.batch("wide.csv", &flags).succeeded();
    assert!(
        sandbox
            .read("out.csv")
            .lines()
            .nth(2)
            .unwrap()
            .starts_with(&row("\"no\"").replace('\n', ","))
    );
    assert_eq!(sandbox.run(&["eval", "--json", "--input", "out.csv"]).json()["accuracy"], 0.5);
}
