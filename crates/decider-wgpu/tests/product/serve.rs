use serde_json::{Value, json};

use crate::recorded::{self, F32, Q8, parity};
use crate::sandbox::{LLAMA, QWEN, Sandbox};
use crate::server::JSON;

#[test]
fn answers_are_the_references_on_the_cpu() {
    for model in [QWEN, LLAMA] {
        parity(model, "cpu", "f32", F32);
        parity(model, "cpu", "q8", Q8);
    }
}

#[test]
fn qwen_answers_are_the_references_on_the_gpu() {
    parity(QWEN, "gpu", "f32", F32);
    parity(QWEN, "gpu", "q8", Q8);
}

#[test]
fn llama_answers_are_the_references_on_the_gpu() {
    parity(LLAMA, "gpu", "f32", F32);
    parity(LLAMA, "gpu", "q8", Q8);
}

#[test]
fn health_and_responses_have_the_references_fields() {
    let sandbox = Sandbox::new();
    let server =
        sandbox.serve(&[QWEN, "--device", "cpu", "--model-name", "mine", "--no-prefix-cache"]);
    let expected = json!({
        "status": "ok", "model": "mine", "checkpoint": QWEN, "base_model": "../base", "num_slots": 24,
        "max_length": 768, "temperature": 1.3, "device": "cpu", "prefix_cache": false, "vision": false,
    });
    let (status, health) = server.get("/health");
    assert_eq!(status, 200);
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&health[key], value, "{key}");
    }
    let (_, response) = server.post(&recorded::cases(QWEN)[0].body);
    assert_eq!(
        response.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["model", "answers", "usage", "latency_ms"]
    );
    assert_eq!(response["model"], "mine");
    assert_eq!(server.get("/nothing").0, 404);
}

#[test]
fn refusals_say_where_and_why() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[QWEN, "--device", "cpu", "--strict-window"]);
    let reason = "expected an object, found null";
    let expected = json!({
        "detail": [{ "loc": ["body", "questions", "q", "criteria"], "msg": reason, "type": "invalid_request" }],
        "message": format!("questions.q.criteria: {reason}"),
    });
    assert_eq!(
        server.post(r#"{"state": "", "questions": {"q": {"type": "choice"}}}"#),
        (422, expected)
    );

    let long =
        json!({ "state": "the ".repeat(800), "questions": { "q": { "instructions": "Is it?" } } });
    let (status, refusal) = server.post(&long.to_string());
    assert_eq!((status, &refusal["detail"]["error_type"]), (400, &json!("max_tokens_exceeded")));
    assert!(refusal["message"].as_str().unwrap().contains("context window"));

    let (status, refusal) = server.post(&" ".repeat((16 << 20) + 1));
    assert_eq!((status, &refusal["detail"]["error_type"]), (413, &json!("request_too_large")));
}

#[test]
fn a_busy_port_is_named() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    Sandbox::new().run(&["serve", QWEN, "--port", &port]).failed(1, &["cannot listen", &port]);
}

#[test]
fn the_other_routes_answer() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[QWEN, "--device", "cpu", "--model-name", "mine"]);
    let listed = json!([{ "name": "mine", "description": "mine at q8, run by decider-wgpu", "release_date": "1970-01-01" }]);
    assert_eq!(server.get("/v1/models"), (200, json!({ "models": listed })));
    assert_eq!(server.get("/v1/systemone").1["detail"]["error_type"], "method_not_allowed");

    // Every operation of the document exists.
    let document = server.get("/openapi.json").1;
    for (route, methods) in document["paths"].as_object().unwrap() {
        let (method, status) =
            if methods["post"].is_object() { ("POST", 415) } else { ("GET", 200) };
        let reply = server.send(method, route, &[], b"");
        assert_eq!(reply.status, status, "{route}");
        assert!(reply.header("x-typesafe-request-id").starts_with("req_"));
    }
    let described = document["components"]["schemas"]["Health"]["properties"].as_object().unwrap();
    assert!(server.get("/health").1.as_object().unwrap().keys().eq(described.keys()));
}

#[test]
fn many_states_get_their_own_answers_in_shared_passes() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[QWEN, "--device", "cpu", "--quant", "f32", "--strict-window"]);
    let case = recorded::cases(QWEN).swap_remove(0);
    let request: Value = serde_json::from_str(&case.body).unwrap();
    let ask = |states: Value| {
        let body = json!({ "states": states, "questions": request["questions"] }).to_string();
        let reply = server.send("POST", "/v1/systemone/batch", &[JSON], body.as_bytes());
        (reply.status, reply.json())
    };
    let mut states: Vec<Value> = (0..30).map(|index| json!(format!("post {index}"))).collect();
    states[17] = request["state"].clone();
    let responses = ask(json!(states)).1["responses"].clone();
    assert!(responses.as_array().unwrap().len() == 30 && server.metric("passes_total") < 15.0);
    recorded::replay(&[case], F32, |_| (200, responses[17].clone()));

    for (states, status, words) in [
        (json!(["fine", 7]), 422, "states.1: expected a string"),
        (json!(["fine", "fine", "the ".repeat(800)]), 400, "states.2: a prompt of"),
        (json!([]), 422, "1 to 1024 states"),
        (json!(vec![""; 1025]), 422, "1 to 1024 states"),
    ] {
        let (found, refusal) = ask(states);
        assert!(
            found == status && refusal["message"].as_str().unwrap().contains(words),
            "{refusal}"
        );
    }
}

#[test]
fn a_cut_is_reported_and_a_repeated_request_is_not_computed() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[QWEN, "--device", "cpu", "--max-batch-tokens", "100"]);
    let huge = json!({ "state": "the ".repeat(2_500_000), "questions": { "q": { "instructions": "Is it?" } } });
    let [first, second] = [0, 1].map(|_| server.post(&huge.to_string()).1);
    assert_eq!(first["truncated"], json!({ "state": true, "questions": [] }));
    assert_eq!(first["answers"], second["answers"]);
    let metrics = ["tokens_computed_total", "passes_total", "truncated_total", "repeated_total"];
    assert_eq!(metrics.map(|name| server.metric(name)), [768.0, 8.0, 1.0, 1.0]);
    assert_eq!(server.metric(r#"requests_total{route="/v1/systemone",status="200"}"#), 2.0);
}

#[test]
fn flags_that_cannot_be_honoured_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.run(&["serve", QWEN, "--vision"]).failed(2, &["text only"]);
    sandbox.run(&["serve", QWEN, "--api-key", ""]).failed(2, &["API key"]);
    sandbox.run(&["serve", QWEN, "--allow-origin", "example.com/app"]).failed(2, &["an origin is"]);
}
