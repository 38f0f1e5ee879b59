use decider_core::limits::{MAX_QUESTIONS, MAX_REQUEST_BYTES};
use decider_core::{QuestionKind, Request, RequestError};
use serde_json::{Value, json};

fn parse(body: &Value) -> Result<Request, RequestError> {
    Request::from_json(body.to_string().as_bytes())
}

fn with_question(question: Value) -> Result<Request, RequestError> {
    parse(&json!({ "state": "s", "questions": { "q": question } }))
}

fn named(count: usize, value: &Value) -> Value {
    (0..count).map(|index| (format!("n{index}"), value.clone())).collect()
}

#[test]
fn errors_name_the_field_and_the_cause() {
    let faults = [
        (json!(3), "questions.q: expected an object, found a number"),
        (
            json!({ "type": "rank" }),
            r#"questions.q.type: expected "noul", "choice" or "score", found rank"#,
        ),
        (
            json!({ "type": "noul" }),
            "questions.q.instructions: a noul question needs instructions or criteria",
        ),
        (
            json!({ "instructions": true }),
            "questions.q.instructions: expected a string, an object or an array, found a boolean",
        ),
        (
            json!({ "type": "choice", "criteria": ["a"] }),
            "questions.q.criteria: expected an object, found an array",
        ),
        (
            json!({ "type": "choice", "criteria": {} }),
            "questions.q.criteria: expected 1 to 255 options, found 0",
        ),
        (
            json!({ "criteria": ["a", 1] }),
            "questions.q.criteria.1: expected a string, an object or an array, found a number",
        ),
    ];
    for (question, message) in faults {
        let error = with_question(question).unwrap_err();
        assert_eq!((error.code(), error.to_string().as_str()), ("invalid_request", message));
    }
}

#[test]
fn a_missing_type_follows_from_the_criteria() {
    let kinds = [
        (Value::Null, QuestionKind::Noul),
        (json!({ "true": "a", "false": "b" }), QuestionKind::Noul),
        (json!({ "true": "a", "other": "b" }), QuestionKind::Choice),
        (json!(["a", "b"]), QuestionKind::Score),
    ];
    for (criteria, kind) in kinds {
        let request = with_question(json!({ "instructions": "i", "criteria": criteria })).unwrap();
        assert_eq!(request.questions["q"].kind(), kind);
    }
}

#[test]
fn limits_hold_exactly() {
    for (extra, accepted) in [(0, true), (1, false)] {
        assert_eq!(
            with_question(json!({ "criteria": named(255 + extra, &Value::Null) })).is_ok(),
            accepted
        );
        assert_eq!(
            with_question(json!({ "criteria": vec!["level"; 10 + extra] })).is_ok(),
            accepted
        );
        let questions = named(MAX_QUESTIONS + extra, &json!({ "instructions": "i" }));
        assert_eq!(parse(&json!({ "state": "", "questions": questions })).is_ok(), accepted);

        let mut body = br#"{"state":"","questions":{"q":{"instructions":""}}}"#.to_vec();
        body.resize(MAX_REQUEST_BYTES + extra, b' ');
        assert_eq!(
            Request::from_json(&body).err().map(|error| error.code()),
            (!accepted).then_some("request_too_large")
        );
    }
}

#[test]
fn audio_is_refused_unless_null() {
    for (audio, accepted) in [(Value::Null, true), (json!([]), false), (json!("AAAA"), false)] {
        let body =
            json!({ "state": "", "questions": { "q": { "instructions": "i" } }, "audio": audio });
        assert_eq!(
            parse(&body).err().map(|error| error.path()),
            (!accepted).then(|| vec!["audio".to_owned()])
        );
    }
}

/// The reference answers when half a surrogate pair is in a field that it ignores, and fails when
/// it tokenizes or returns one.
#[test]
fn half_a_surrogate_pair_is_refused_only_where_it_would_be_read() {
    let parse = |field: &str, question: &str| {
        let body = format!(
            r#"{{"state": "s", "questions": {{"q": {{"instructions": "i"{question}}}}}{field}}}"#
        );
        Request::from_json(body.replace("HALF", r"\ud83d").as_bytes())
    };
    for (field, question) in [
        (r#", "model": "HALF""#, ""),
        (r#", "HALF": [{"state": "a HALF b"}]"#, ""),
        ("", r#", "note": {"HALF": "HALF"}"#),
    ] {
        assert_eq!(parse(field, question).unwrap(), parse("", "").unwrap());
    }
    for (field, question) in [
        (r#", "state": "HALF""#, ""),
        (r#", "state": {"model": ["HALF"]}"#, ""),
        (r#", "state": {"HALF": 1}"#, ""),
        (r#", "questions": {"HALF": {"instructions": "i"}}"#, ""),
        ("", r#", "instructions": "HALF""#),
        ("", r#", "criteria": {"HALF": null}"#),
        ("", r#", "criteria": ["low", "HALF"]"#),
        // These are not JSON to Python either.
        (r#", "model": "HALF\x""#, ""),
        (", \"model\": \"HALF\n\"", ""),
    ] {
        assert_eq!(parse(field, question).unwrap_err().code(), "invalid_json", "{field}{question}");
    }
}
