//! Requests take turns, so that a large one does not hold up the others.

use std::thread;

use serde_json::{Map, Value, json};

use crate::recorded;
use crate::sandbox::{QWEN, Sandbox};

/// No two of the questions begin alike, so together they take many passes.
fn request(questions: usize) -> String {
    let question = |index: usize| {
        let instructions = format!("{index} {}", "Is the money late? ".repeat(8));
        (format!("q{index}"), json!({ "instructions": instructions }))
    };
    let questions: Map<String, Value> = (0..questions).map(question).collect();
    json!({ "state": "The money is late.", "questions": questions }).to_string()
}

#[test]
fn a_small_request_overtakes_one_of_1024_questions_and_changes_none_of_its_answers() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[QWEN, "--device", "cpu", "--quant", "f32", "--no-prefix-cache"]);
    let large = request(1024);
    let (interrupted, computed_by_then) = thread::scope(|scope| {
        let call = scope.spawn(|| server.post(&large));
        server.wait_for("passes_total", |passes| passes > 0.0);
        assert_eq!(server.post(&request(1)).0, 200);
        let computed_by_then = server.metric("tokens_computed_total");
        (call.join().unwrap().1, computed_by_then)
    });
    let computed = server.metric("tokens_computed_total");
    assert!(
        computed_by_then < computed / 2.0,
        "the small request waited for {computed_by_then} of {computed} tokens"
    );

    let (_, alone) = server.post(&large);
    assert_eq!(interrupted["usage"], alone["usage"]);
    let errors = recorded::errors(&interrupted["answers"], &alone["answers"]);
    assert!(errors.len() == 1024 && errors.iter().all(|&error| error <= 0.001), "{errors:?}");
}
