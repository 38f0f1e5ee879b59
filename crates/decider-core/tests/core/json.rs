use decider_core::Json;
use decider_core::limits::{MAX_JSON_VALUES, MAX_NESTING};
use proptest::prelude::*;

fn respell(text: &str) -> String {
    Json::parse(text.as_bytes()).unwrap().to_indented()
}

#[test]
fn floats_are_spelled_as_python_spells_them() {
    for line in crate::lines("floats.jsonl", 500) {
        let (digits, python): (String, String) = serde_json::from_value(line).unwrap();
        assert_eq!(respell(&digits), python, "for {digits}");
    }
}

#[test]
fn containers_are_indented_by_two_and_keep_their_order() {
    let expected = "{\n  \"b\": [\n    1,\n    {}\n  ],\n  \"a\": []\n}";
    assert_eq!(respell(r#" {"b":0,"a":[],"b":[1,{}]} "#), expected);
}

#[test]
fn faults_are_located() {
    let faults: [(&[u8], usize, &str); 9] = [
        (b"", 0, "expected a value"),
        (b"[1,]", 3, "expected a value"),
        (b"[01]", 2, "expected ',' or ']'"),
        (b"{a:1}", 1, "expected a key"),
        (b"1.e3", 2, "expected a digit"),
        (b"{} {}", 3, "after the end"),
        (b"[\"a\\", 1, "never ends"),
        (br#"["\ud800"]"#, 1, "surrogate"),
        (b"\"a\xff\"", 2, "UTF-8"),
    ];
    for (text, offset, reason) in faults {
        let error = Json::parse(text).unwrap_err();
        assert!(
            error.offset == offset && error.reason.contains(reason),
            "{}: {error}",
            text.escape_ascii()
        );
    }
}

#[test]
fn nesting_stops_at_the_limit() {
    let nested = |depth: usize| Json::parse(("[".repeat(depth) + &"]".repeat(depth)).as_bytes());
    assert!(nested(MAX_NESTING).is_ok());
    assert!(nested(MAX_NESTING + 1).unwrap_err().reason.contains("nesting"));
    assert!(nested(1_000_000).is_err());
}

#[test]
fn values_stop_at_the_limit() {
    let list = |values: usize| Json::parse(format!("[0{}]", ",0".repeat(values - 2)).as_bytes());
    assert!(list(MAX_JSON_VALUES).is_ok());
    assert!(list(MAX_JSON_VALUES + 1).unwrap_err().reason.contains("2000000 values"));
}

#[test]
fn responses_carry_strict_json() {
    let value = Json::parse(b"[123456789012345678901234567890, 1e16, NaN, -Infinity]").unwrap();
    assert_eq!(
        serde_json::to_string(&value).unwrap(),
        "[123456789012345678901234567890,1e+16,null,null]"
    );
}

proptest! {
    #![proptest_config(crate::seeded(5000))]

    #[test]
    fn accepts_what_serde_json_accepts(text in r#"([\[\]{},: "\\\-.é]|[0-9]|e1,|true|null|"k":|\\u00e9){0,10}"#) {
        let strict = serde_json::from_str::<serde_json::Value>(&text);
        prop_assert_eq!(Json::parse(text.as_bytes()).is_ok(), strict.is_ok());
    }
}

#[test]
fn a_number_is_passed_on_as_it_was_read_and_prompted_as_python_prints_it() {
    let text = r#"{"a":[NaN,-Infinity,1.10,1E5,-0,1e999],"\"":{"b":null}}"#;
    assert_eq!(Json::parse(text.as_bytes()).unwrap().to_verbatim(), text);
    let number = Json::parse(b"1E5").unwrap();
    assert_eq!((number.to_indented().as_str(), &number), ("100000.0", &Json::from(1e5)));
}
