//! What upstream's deployment recipes need of the server.

use serde_json::json;

use crate::recorded::{self, F32};
use crate::sandbox::{CODES, QWEN, Sandbox};
use crate::server::JSON;

#[test]
fn ping_is_the_health_check_and_invocations_gives_the_references_answers() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[QWEN, "--device", "cpu", "--quant", "f32", "--no-warmup"]);
    assert_eq!(server.get("/ping"), server.get("/health"));
    recorded::replay(&recorded::case(QWEN, "plain/choice"), F32, |body| {
        let reply = server.send("POST", "/invocations", &[JSON], body.as_bytes());
        (reply.status, reply.json())
    });

    let locked = sandbox.serve(&[QWEN, "--device", "cpu", "--api-key", "secret"]);
    assert_eq!(locked.get("/ping"), (200, json!({ "status": "ok" })));
    assert_eq!(locked.send("POST", "/invocations", &[JSON], b"{}").status, 401);
}

/// Without the flag these requests would share their passes.
#[test]
fn with_a_concurrency_of_one_every_request_waits_for_a_pass_of_its_own() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[QWEN, "--device", "cpu", "--max-concurrency", "1"]);
    let before = server.metric("passes_total");
    std::thread::scope(|scope| {
        for number in 0..16 {
            let body = json!({ "state": format!("{number}"), "questions": { "q": { "instructions": "a" } } });
            let server = &server;
            scope.spawn(move || assert_eq!(server.post(&body.to_string()).0, 200));
        }
    });
    assert_eq!(server.metric("passes_total") - before, 16.0);
}

#[test]
fn max_length_shortens_or_lengthens_the_window() {
    let sandbox = Sandbox::new();
    let serve = |flags: &[&str]| sandbox.serve(&[&[CODES, "--device", "cpu"], flags].concat());
    let body = |words: usize| {
        json!({ "state": "a ".repeat(words), "questions": { "q": { "instructions": "a" } } })
            .to_string()
    };
    let plain = serve(&[]);
    let own = plain.get("/health").1["max_length"].as_u64().unwrap() as usize;
    let tokens = plain.post(&body(5)).1["usage"]["input_tokens"].as_u64().unwrap();
    assert_eq!(plain.post(&body(own)).0, 400);
    assert_eq!(serve(&["--max-length", &tokens.to_string()]).post(&body(5)).0, 200);
    assert_eq!(serve(&["--max-length", &(tokens - 1).to_string()]).post(&body(5)).0, 400);

    let longest = serve(&["--max-length", "131072"]);
    assert_eq!(longest.get("/health").1["max_length"], 32_768);
    assert_eq!(longest.post(&body(own)).0, 200);
    sandbox.run(&["serve", CODES, "--max-length", "131073"]).failed(2, &["131072"]);
}
