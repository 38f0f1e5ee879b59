//! Files that are not UTF-8 give the right text, or a stop that says how to get it.

use std::io::Cursor;

use decider_eval::QuestionFile;
use decider_eval::rows::{InputOptions, Rows};
use encoding_rs::{EUC_KR, Encoding, GBK, SHIFT_JIS, WINDOWS_1250, WINDOWS_1251, WINDOWS_1252};

use crate::sandbox::Sandbox;

const FOREIGN: [(&Encoding, &str); 5] = [
    (WINDOWS_1251, "Где мой заказ? Верните деньги"),
    (SHIFT_JIS, "注文した商品がまだ届かないので返金してください。一覧表"),
    (WINDOWS_1250, "Zamówienie nie dotarło i proszę o zwrot"),
    (GBK, "我的订单还没有到请把钱退给我"),
    (EUC_KR, "주문한 상품이 아직 도착하지 않았습니다"),
];

/// The `text` of each row of the file `name`, or the error that ends it.
fn texts(name: &str, bytes: &[u8], encoding: Option<&str>) -> Result<Vec<String>, String> {
    let mut options = InputOptions::default();
    options.encoding = encoding.map(|label| label.parse().unwrap());
    let rows = Rows::new(name, Cursor::new(bytes.to_vec()), &options, &["text".to_owned()]);
    let rows = rows.and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(|e| e.to_string())?;
    Ok(rows.iter().map(|row| row.fields["text"].to_indented().trim_matches('"').into()).collect())
}

#[test]
fn another_encoding_stops_the_run_and_the_flag_that_is_named_reads_it() {
    for (encoding, text) in FOREIGN {
        let label = encoding.name().to_lowercase();
        // In the third file, the text comes after all that is read ahead for a line of
        // Windows-1252.
        let late = format!("text\nIt’s\n{}{text}\n", "an ordinary row\n".repeat(5000));
        for (name, file) in [
            ("a.csv", format!("id,text\n1,{text}\n")),
            ("a.json", format!("[\n{{\"text\": \"{text}\"}}\n]")),
            ("late.csv", late),
        ] {
            let bytes = encoding.encode(&file).0;
            let stop = texts(name, &bytes, None).unwrap_err();
            assert!(stop.contains("--encoding"), "{stop}");
            assert!(name == "late.csv" || stop.contains(&format!("--encoding {label}")), "{stop}");
            assert_eq!(texts(name, &bytes, Some(&label)).unwrap().last().unwrap(), text);
        }
    }
}

#[test]
fn windows_1252_is_read_without_a_flag_even_among_lines_of_utf_8() {
    for text in [
        "It cost £50",
        "1 000\u{a0}€",
        "a naïve question",
        "don’t",
        "25°C ± 2",
        "Müller Straße",
        "¿Qué pasó?",
    ] {
        let line = format!("{text}\n");
        let file =
            ["text\nné\n".as_bytes(), &WINDOWS_1252.encode(&line).0, "Ёж\n".as_bytes()].concat();
        assert_eq!(texts("a.csv", &file, None).unwrap(), ["né", text, "Ёж"]);
    }
}

#[test]
fn a_named_encoding_that_does_not_fit_is_refused() {
    for (label, file) in [("utf-8", &b"text\ncaf\xe9\n"[..]), ("shift_jis", b"text\ncaf\xe9\n")] {
        let stop = texts("a.csv", file, Some(label)).unwrap_err();
        assert!(stop.contains("line 2 is not") && stop.contains("--encoding"), "{stop}");
    }
    assert_eq!(texts("a.csv", "text\n\u{fffd}\n".as_bytes(), Some("utf-8")).unwrap(), ["\u{fffd}"]);
}

#[test]
fn a_question_file_is_read_as_rows_are() {
    let parse = |bytes: &[u8]| QuestionFile::parse("q.yaml", bytes).map(|file| file.wire);
    let text = "q: Is the café over £5?";
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [WINDOWS_1252.encode(text).0.into_owned(), utf16] {
        assert_eq!(parse(&bytes).unwrap(), parse(text.as_bytes()).unwrap());
    }
    for (encoding, text) in FOREIGN {
        let stop = parse(&encoding.encode(&format!("q: {text}")).0).unwrap_err().to_string();
        assert!(stop.contains("save it as UTF-8"), "{stop}");
    }
}

#[test]
fn the_command_stops_before_it_answers_any_row() {
    let (sandbox, (encoding, text)) = (Sandbox::new(), FOREIGN[0]);
    sandbox.write("q.yaml", "q: Is it?");
    sandbox.write("a.txt", encoding.encode(&format!("{}{text}", "fine\n".repeat(300))).0);
    sandbox.batch("a.txt", &[]).failed(2, &["line 301", text, "--encoding windows-1251"]);
    let lines = sandbox.batch("a.txt", &["--encoding", "windows-1251"]).succeeded().lines();
    assert_eq!(lines[300]["text"], text);
}
