use serde_json::json;

use crate::recorded::{self, F32, Q8, Tolerance};
use crate::sandbox::{LLAMA, QWEN, Sandbox};

fn parity(model: &str, device: &str, quant: &str, tolerance: Tolerance) {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[model, "--device", device, "--quant", quant]);
    let (_, health) = server.get("/health");
    assert_eq!((&health["device"], &health["quant"]), (&json!(device), &json!(quant)));
    recorded::replay(&recorded::cases(model), tolerance, |body| server.post(body));
}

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
fn overlapping_requests_get_their_own_answers() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[QWEN, "--device", "cpu", "--quant", "f32"]);
    let cases = recorded::cases(QWEN);
    let mut replies = std::thread::scope(|scope| {
        let calls: Vec<_> =
            cases.iter().map(|case| scope.spawn(|| server.post(&case.body))).collect();
        calls.into_iter().map(|call| call.join().unwrap()).collect::<Vec<_>>().into_iter()
    });
    recorded::replay(&cases, F32, |_| replies.next().unwrap());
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
    assert_eq!((status, &refusal["detail"][0]["type"]), (422, &json!("window_exceeded")));

    let (status, refusal) = server.post(&" ".repeat((16 << 20) + 1));
    assert_eq!((status, &refusal["detail"]["error_type"]), (413, &json!("request_too_large")));
}

#[test]
fn a_busy_port_is_named() {
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    Sandbox::new().run(&["serve", QWEN, "--port", &port]).failed(1, &["cannot listen", &port]);
}

#[cfg(unix)]
#[test]
fn a_signal_stops_the_server_cleanly() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve(&[QWEN, "--device", "cpu"]);
    assert_eq!(server.get("/health").0, 200);
    std::process::Command::new("sh")
        .args(["-c", &format!("kill {}", server.child.id())])
        .status()
        .unwrap();
    assert_eq!(server.child.wait().unwrap().code(), Some(0));
}
