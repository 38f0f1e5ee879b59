//! The starter's trained weights. Its base is downloaded into the user's own Hub cache, once.

use serde_json::Value;

use crate::recorded::{self, Case, F32, Tolerance};
use crate::sandbox::Sandbox;

const TRAINED_Q8: Tolerance = Tolerance { max: 0.08, mean: 0.012 };

fn sandbox_with_the_real_hub() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.confined = false;
    sandbox.variables.clear();
    sandbox
}

fn top(answer: &Value) -> String {
    let Some(odds) = answer["probabilities"].as_object() else {
        return (answer["noul"].as_f64() > Some(0.5)).to_string();
    };
    let probability = |value: &Value| value.as_f64().unwrap();
    odds.iter().max_by(|a, b| probability(a.1).total_cmp(&probability(b.1))).unwrap().0.clone()
}

#[test]
fn the_default_model_gives_the_references_answers_and_they_make_sense() {
    let sandbox = sandbox_with_the_real_hub();
    let cases: Vec<Case> = recorded::cases("starter/decider");
    for (quant, tolerance) in [("f32", F32), ("q8", TRAINED_Q8)] {
        let server = sandbox.serve(&["--device", "cpu", "--quant", quant]);
        recorded::replay(&cases, tolerance, |body| server.post(body));
        for case in &cases {
            let answers = server.post(&case.body).1["answers"].clone();
            assert_eq!(
                answers.as_object().unwrap().values().map(top).collect::<Vec<_>>(),
                case.expected,
                "{}",
                case.name
            );
        }
    }
}
