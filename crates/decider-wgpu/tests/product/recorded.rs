//! The reference's answers, and how near ours must be.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, fixtures};

/// The largest error of any probability, and the mean over questions of each one's largest.
#[derive(Clone, Copy)]
pub struct Tolerance {
    pub max: f64,
    pub mean: f64,
}

/// One step of the rounding to four decimals, and a margin.
pub const F32: Tolerance = Tolerance { max: 0.0003, mean: 0.0001 };
/// Version 2 rounds its logits to bfloat16. At the micro model's size and temperature, one step
/// the other way moves a probability by up to a quarter of 0.25 / 14.
pub const BFLOAT16: Tolerance = Tolerance { max: 0.0045, mean: 0.0005 };
pub const Q8: Tolerance = Tolerance { max: 0.04, mean: 0.008 };

#[derive(Deserialize)]
pub struct Case {
    pub name: String,
    pub body: String,
    pub status: u16,
    #[serde(default)]
    pub answers: Value,
    #[serde(default)]
    pub usage: Value,
    /// For trained weights: the answer to each question that is plain to a reader.
    #[serde(default)]
    pub expected: Vec<String>,
}

pub fn case(model: &str, name: &str) -> [Case; 1] {
    [cases(model).into_iter().find(|case| case.name == name).unwrap()]
}

pub fn cases(model: &str) -> Vec<Case> {
    cases_in(model, "answers.jsonl")
}

pub fn cases_in(model: &str, file: &str) -> Vec<Case> {
    let lines = std::fs::read_to_string(fixtures().join(model).with_file_name(file)).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Has `post` answer each case, and compares status, usage and answers.
pub fn replay(cases: &[Case], tolerance: Tolerance, mut post: impl FnMut(&str) -> (u16, Value)) {
    let mut all = Vec::new();
    for case in cases {
        let (status, response) = post(&case.body);
        assert_eq!(status, case.status, "{}: {response}", case.name);
        if status == 200 {
            assert_eq!(response["usage"], case.usage, "{}", case.name);
            let errors = errors(&response["answers"], &case.answers);
            assert!(
                errors.iter().all(|&error| error <= tolerance.max),
                "{}: off by {errors:?}",
                case.name
            );
            all.extend(errors);
        }
    }
    let mean = all.iter().sum::<f64>() / all.len() as f64;
    assert!(mean <= tolerance.mean, "the mean error is {mean}");
}

/// Replays all of `model`'s cases through a server.
pub fn parity(model: &str, device: &str, quant: &str, tolerance: Tolerance) {
    let sandbox = Sandbox::new();
    let server = sandbox.serve(&[model, "--device", device, "--quant", quant]);
    let (_, health) = server.get("/health");
    assert_eq!((&health["device"], &health["quant"]), (&json!(device), &json!(quant)));
    replay(&cases(model), tolerance, |body| server.post(body));
}

impl Sandbox {
    /// The mean error of `model`, on the CPU, over the cases that have answers.
    pub fn mean_error(&self, model: &str, cases: &[Case]) -> f64 {
        let server = self.serve(&[model, "--device", "cpu"]);
        let answered = cases.iter().filter(|case| case.status == 200);
        let all: Vec<f64> = answered
            .flat_map(|case| errors(&server.post(&case.body).1["answers"], &case.answers))
            .collect();
        all.iter().sum::<f64>() / all.len() as f64
    }
}

/// Each question's largest probability error. Names, order, types and legends must be equal.
pub fn errors(found: &Value, expected: &Value) -> Vec<f64> {
    let keys = |object: &Value| {
        object.as_object().map(|object| object.keys().cloned().collect::<Vec<_>>())
    };
    let probabilities = |answer: &Value| -> Vec<f64> {
        let listed =
            answer["probabilities"].as_object().into_iter().flat_map(|listed| listed.values());
        listed.chain([&answer["noul"]]).filter_map(Value::as_f64).collect()
    };
    assert_eq!(keys(found), keys(expected));
    let error = |(name, expected): (&String, &Value)| {
        let found = &found[name];
        assert_eq!(
            (keys(found), keys(&found["probabilities"])),
            (keys(expected), keys(&expected["probabilities"]))
        );
        assert_eq!((&found["type"], &found["legend"]), (&expected["type"], &expected["legend"]));
        let (ours, theirs) = (probabilities(found), probabilities(expected));
        let gaps: Vec<f64> =
            ours.iter().zip(theirs).map(|(ours, theirs)| (ours - theirs).abs()).collect();
        if let Some(choice) = found["choice"].as_str() {
            assert_eq!(
                found["probabilities"][choice].as_f64(),
                ours.iter().copied().reduce(f64::max)
            );
        }
        // Neither can move by more than the levels times the mass that moved.
        let room = gaps.len() as f64 * (gaps.iter().sum::<f64>() + 2e-4);
        for field in ["score", "confidence"] {
            let gap =
                found[field].as_f64().unwrap_or(0.0) - expected[field].as_f64().unwrap_or(0.0);
            assert!(gap.abs() <= room, "{field} in {found}, expected {expected}");
        }
        gaps.into_iter().fold(0.0, f64::max)
    };
    expected.as_object().unwrap().iter().map(error).collect()
}
