//! Who may call the server, and with what.

use std::io::{Read, Write};
use std::net::TcpStream;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::{Value, json};

use crate::recorded::{self, F32};
use crate::sandbox::{QWEN, Sandbox};
use crate::server::{JSON, MULTIPART, multipart, status_line};

const ROUTE: &str = "/v1/systemone";
const BODY: &[u8] = br#"{"state": "a secret", "questions": {"q": {"instructions": "Is it?"}}}"#;
const LIMIT: usize = 16 << 20;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    compress_to_vec(bytes, CompressionLevel::Fastest)
}

#[test]
fn web_pages_are_refused_unless_listed() {
    let sandbox = Sandbox::new();
    let flags = [
        QWEN,
        "--device",
        "cpu",
        "--allow-origin",
        "https://app.example/",
        "--allow-host",
        "proxy.example",
    ];
    let server = sandbox.serve(&flags);
    assert!(server.address.starts_with("127.0.0.1:"));
    let post = |header| server.send("POST", ROUTE, &[JSON, header], BODY);

    for origin in
        ["https://other.example", "https://app.example.other.example", "http://app.example", "null"]
    {
        let reply = post(("origin", origin));
        assert_eq!(reply.refusal(), (403, "origin_not_allowed".into()));
        assert_eq!(reply.header("access-control-allow-origin"), "");
    }
    for host in ["rebound.example", "localhost.rebound.example:8000", "127.0.0.1.rebound.example"] {
        assert_eq!(post(("host", host)).refusal(), (403, "host_not_allowed".into()));
    }
    for host in ["localhost:1", "[::1]:8000", "Proxy.example"] {
        assert_eq!(post(("host", host)).status, 200, "{host}");
    }
    let listed = ("origin", "https://app.example");
    let reply = post(listed);
    assert_eq!((reply.status, reply.header("access-control-allow-origin")), (200, listed.1));
    assert!(reply.header("access-control-expose-headers").contains("x-typesafe-request-id"));
    let asked = ("access-control-request-headers", "authorization, x-typesafe-sdk");
    let preflight = server.send("OPTIONS", ROUTE, &[listed, asked], b"");
    assert_eq!(
        (preflight.status, preflight.header("access-control-allow-headers")),
        (204, asked.1)
    );

    for sent in [
        &[("content-type", "text/plain")][..],
        &[("content-type", "application/x-www-form-urlencoded")],
        &[],
    ] {
        assert_eq!(
            server.send("POST", ROUTE, sent, BODY).refusal(),
            (415, "unsupported_media_type".into())
        );
    }
    assert_eq!(server.log(), "");
}

#[test]
fn a_key_guards_all_but_the_status() {
    let mut sandbox = Sandbox::new();
    sandbox.variables.push(("DECIDER_WGPU_API_KEY", "sesame".to_owned()));
    let server = sandbox.serve(&[QWEN, "--device", "cpu"]);
    let status = |key| server.send("POST", ROUTE, &[JSON, ("authorization", key)], BODY).status;
    assert_eq!(
        ["Bearer sesame", "bearer sesame", "Bearer sesam", "sesame", "Bearer "].map(status),
        [200, 200, 401, 401, 401]
    );
    assert_eq!(["/v1/models", "/metrics", "/"].map(|route| server.get(route).0), [401, 401, 200]);
    assert_eq!(server.get("/health"), (200, json!({ "status": "ok" })));
    assert!(!sandbox.run(&["serve", "--help"]).stdout.contains("sesame"));
}

#[test]
fn compressed_and_multipart_bodies_get_the_references_answer() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[QWEN, "--device", "cpu", "--quant", "f32", "--no-prefix-cache"]);
    let cases = &recorded::cases(QWEN)[..1];
    let body = cases[0].body.as_bytes();
    let (head, tail) = body.split_at(20);
    for (kind, encoding, sent) in [
        (JSON, "gzip", gzip(body)),
        (JSON, "zstd", zstd(body)),
        (JSON, "zstd", [zstd(head), zstd(tail)].concat()),
        (MULTIPART, "identity", multipart(&[("request", body)])),
        (MULTIPART, "zstd", zstd(&multipart(&[("request", body)]))),
    ] {
        let reply = server.send("POST", ROUTE, &[kind, ("content-encoding", encoding)], &sent);
        recorded::replay(cases, F32, |_| (reply.status, reply.json()));
    }
}

#[test]
fn each_limit_takes_its_value_and_refuses_more() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[QWEN, "--device", "cpu"]);
    let send = |encoding, body: &[u8]| {
        server.send("POST", ROUTE, &[JSON, ("content-encoding", encoding)], body)
    };
    for (size, status) in [(LIMIT, 200), (LIMIT + 1, 413)] {
        let padded = [BODY, &vec![b' '; size - BODY.len()]].concat();
        for (encoding, body) in
            [("gzip", gzip(&padded)), ("zstd", zstd(&padded)), ("identity", padded)]
        {
            assert_eq!(send(encoding, &body).status, status, "{encoding}");
        }
    }
    // Refused on its header, with none of it sent.
    assert_eq!(status_line(&server.begin(ROUTE, 1 << 40, "")), "HTTP/1.1 413 Payload Too Large");
    assert_eq!(send("zstd", &zstd(&[b' '; 1 << 20]).repeat(10_000)).status, 413);
    assert_eq!(send("zstd", &zstd(BODY)[..30]).refusal(), (400, "unreadable_body".into()));
    assert_eq!(send("br", BODY).status, 415);

    let question = json!({ "instructions": "Is it?" });
    let nested = |depth| {
        format!(
            r#"{{"state": {}{}, "questions": {{"q": {question}}}}}"#,
            "[".repeat(depth),
            "]".repeat(depth)
        )
    };
    assert_eq!([127, 128].map(|depth| server.post(&nested(depth)).0), [200, 422]);
    let asking = |count: usize| {
        let questions: Value =
            (0..count).map(|index| (index.to_string(), question.clone())).collect();
        server.post(&json!({ "state": "", "questions": questions }).to_string()).0
    };
    assert_eq!([1024, 1025].map(asking), [200, 422]);
}

#[test]
fn a_client_that_stalls_is_cut_off() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[QWEN, "--device", "cpu"]);
    let mut in_headers = TcpStream::connect(&server.address).unwrap();
    in_headers.write_all(b"POST /v1/systemone HTTP/1.1\r\nhost: loc").unwrap();
    let in_body = server.begin(ROUTE, 100, "{");
    assert_eq!(server.send("POST", ROUTE, &[JSON], BODY).status, 200);
    assert_eq!(status_line(&in_body), "HTTP/1.1 408 Request Timeout");
    assert_eq!(in_headers.read(&mut [0]).unwrap(), 0);
}

/// Requests of about the right shape, with anything at all in their fields.
fn requests() -> impl Strategy<Value = Value> {
    let word = prop_oneof![
        select(&["true", "false", "noul", "choice", "score", "box", "<answer>", "", "\0"][..])
            .prop_map(String::from),
        ".{0,12}"
    ];
    let leaf = prop_oneof![
        Just(json!(null)),
        any::<bool>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        word.clone().prop_map(Value::from),
        word.clone().prop_map(Value::from)
    ];
    let key = word.clone();
    let anything = leaf.prop_recursive(3, 12, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((key.clone(), inner), 0..4).prop_map(Value::from_iter),
        ]
    });
    let question = (prop::option::weighted(0.3, word.clone()), anything.clone(), anything.clone())
        .prop_map(|(kind, instructions, criteria)| {
            let fields = [("instructions", instructions), ("criteria", criteria)];
            Value::from_iter(fields.into_iter().chain(kind.map(|kind| ("type", json!(kind)))))
        });
    (anything, prop::collection::vec((word, question), 0..3), select(&["state", "state", "states", "images"][..]))
        .prop_map(|(state, questions, key)| json!({ key: state, "questions": Value::from_iter(questions) }))
}

#[test]
fn no_body_gives_a_server_error() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[QWEN, "--device", "cpu"]);
    let config = Config {
        cases: 3000,
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..Config::default()
    };
    let damage = prop::option::weighted(0.4, (any::<Index>(), any::<u8>(), any::<bool>()));
    let answered = std::cell::Cell::new(0);
    let outcome =
        TestRunner::new(config).run(&(requests(), 0..4, damage), |(request, form, damage)| {
            let text = request.to_string().into_bytes();
            let (kind, encoding, mut body) = match form {
                0 => (JSON, "gzip", gzip(&text)),
                1 => (JSON, "zstd", zstd(&text)),
                2 => (MULTIPART, "identity", multipart(&[("request", &text)])),
                _ => (JSON, "identity", text),
            };
            match damage {
                Some((at, _, true)) => body.truncate(at.index(body.len())),
                Some((at, byte, false)) => *at.get_mut(&mut body) = byte,
                None => {}
            }
            let route = if request.get("states").is_some() { "/v1/systemone/batch" } else { ROUTE };
            let reply = server.send("POST", route, &[kind, ("content-encoding", encoding)], &body);
            prop_assert!(
                reply.status == 200 || (reply.status < 500 && reply.json()["message"].is_string()),
                "{}",
                reply.text
            );
            answered.set(answered.get() + usize::from(reply.status == 200));
            Ok(())
        });
    outcome.unwrap();
    assert!(answered.get() > 20, "only {} bodies reached the model", answered.get());
    assert_eq!(server.log(), "");
}
