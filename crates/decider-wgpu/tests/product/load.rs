//! The server with many clients, clients that leave, and a signal.

use std::net::TcpStream;
use std::thread;

use serde_json::json;

use crate::recorded::{self, F32};
use crate::sandbox::{QWEN, Sandbox};
use crate::server::{JSON, Server, status_line};

fn request(state: &str) -> String {
    json!({ "state": state, "questions": { "q": { "instructions": "Is it?" } } }).to_string()
}

/// Starts a request of `states` full windows, and waits until the model is at it.
fn keep_busy(server: &Server, states: usize) -> TcpStream {
    let states: Vec<_> =
        (0..states).map(|index| format!("{index} {}", "the ".repeat(800))).collect();
    let body =
        json!({ "states": states, "questions": { "q": { "instructions": "Is it?" } } }).to_string();
    let stream = server.begin("/v1/systemone/batch", body.len(), &body);
    server.wait_for("passes_total", |passes| passes > 0.0);
    stream
}

#[test]
fn fifty_requests_at_once_share_passes_and_get_their_answers_alone() {
    for (quant, bound) in [("f32", 0.001), ("q8", 0.01)] {
        let sandbox = Sandbox::new();
        let server =
            sandbox.serve(&[QWEN, "--device", "cpu", "--quant", quant, "--no-prefix-cache"]);
        let bodies: Vec<_> =
            (0..50).map(|index| request(&format!("{} {index}", "the ".repeat(index)))).collect();
        let alone: Vec<_> = bodies.iter().map(|body| server.post(body).1).collect();
        let together: Vec<_> = thread::scope(|scope| {
            let calls: Vec<_> =
                bodies.iter().map(|body| scope.spawn(|| server.post(body).1)).collect();
            calls.into_iter().map(|call| call.join().unwrap()).collect()
        });
        for (found, expected) in together.iter().zip(&alone) {
            assert_eq!(found["usage"], expected["usage"]);
            assert!(recorded::errors(&found["answers"], &expected["answers"])[0] <= bound);
        }
        assert!(server.metric("passes_total") < 100.0, "no two requests shared a pass");
    }
}

#[test]
fn every_recorded_request_at_once_gets_the_references_answer() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[QWEN, "--device", "cpu", "--quant", "f32"]);
    let cases = recorded::cases(QWEN);
    let mut replies = thread::scope(|scope| {
        let calls: Vec<_> =
            cases.iter().map(|case| scope.spawn(|| server.post(&case.body))).collect();
        calls.into_iter().map(|call| call.join().unwrap()).collect::<Vec<_>>().into_iter()
    });
    recorded::replay(&cases, F32, |_| replies.next().unwrap());
}

#[test]
fn a_full_queue_says_come_back_and_a_client_that_leaves_frees_it() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[QWEN, "--device", "cpu", "--max-queue", "1"]);
    let busy = keep_busy(&server, 1024);
    let reply = server.send("POST", "/v1/systemone", &[JSON], request("next").as_bytes());
    assert_eq!((reply.refusal(), reply.header("retry-after")), ((429, "queue_full".into()), "1"));
    assert_eq!(server.get("/health").0, 200);

    drop(busy);
    server.wait_for("requests_in_flight", |count| count == 0.0);
    assert!(
        server.metric("abandoned_total") == 1.0
            && server.metric("tokens_computed_total") < 768.0 * 1000.0
    );
    assert_eq!(server.post(&request("next")).0, 200);
}

#[test]
fn a_short_request_does_not_wait_for_many_states() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[QWEN, "--device", "cpu"]);
    let _busy = keep_busy(&server, 1024);
    assert_eq!((server.post(&request("short")).0, server.metric("requests_in_flight")), (200, 1.0));
}

#[cfg(unix)]
#[test]
fn a_signal_lets_accepted_requests_finish() {
    let sandbox = Sandbox::new();
    let mut server = sandbox.serve(&[QWEN, "--device", "cpu"]);
    let (busy, _stalled) = (keep_busy(&server, 40), server.begin("/v1/systemone", 100, "{"));
    server.terminate();
    assert_eq!(status_line(&busy), "HTTP/1.1 200 OK");
    assert!(TcpStream::connect(&server.address).is_err());
    assert_eq!(server.child.wait().unwrap().code(), Some(0));
}

#[cfg(target_os = "linux")]
#[test]
fn ten_thousand_requests_give_no_error_and_memory_stays_flat() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[QWEN, "--device", "cpu"]);
    let resident_after = |turns: std::ops::Range<usize>| {
        thread::scope(|scope| {
            for client in 0..4 {
                let (turns, server) = (turns.clone(), &server);
                scope.spawn(move || {
                    for turn in turns.skip(client).step_by(4) {
                        assert_eq!(
                            server
                                .post(&request(&format!("{turn} {}", "the ".repeat(turn * 7 % 40))))
                                .0,
                            200
                        );
                    }
                });
            }
        });
        let sizes = std::fs::read_to_string(format!("/proc/{}/statm", server.child.id())).unwrap();
        sizes.split(' ').nth(1).unwrap().parse::<f64>().unwrap()
    };
    // Both caches are full by then.
    let (warm, late) = (resident_after(0..2000), resident_after(2000..10_000));
    assert!(late < warm * 1.2, "from {warm} to {late} pages");
}
