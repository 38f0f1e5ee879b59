//! The requests that a conversion puts to the model. All were written for this project, by a model.

use decider_core::Request;

/// The sample requests that GPTQ calibration runs.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum CalibrationSet {
    /// About a hundred requests, of all question types and in 20 languages.
    BuiltIn,
    /// The user's own requests.
    Own(Vec<Request>),
}

pub(crate) fn built_in_calibration() -> Vec<Request> {
    let parse = |line: &str| Request::from_json(line.as_bytes()).expect("a test reads this file");
    include_str!("../prompts/calibration.jsonl").lines().map(parse).collect()
}

/// The requests whose answers go into the manifest. GPTQ calibration never sees them.
pub(crate) fn evidence() -> impl Iterator<Item = &'static str> {
    include_str!("../prompts/evidence.jsonl").lines()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn both_sets_have_every_question_type_and_share_no_state() {
        let calibration = built_in_calibration();
        let evidence: Vec<_> =
            evidence().map(|line| Request::from_json(line.as_bytes()).unwrap()).collect();
        for set in [&calibration, &evidence] {
            let questions = set.iter().flat_map(|request| request.questions.values());
            assert_eq!(questions.map(|question| question.kind()).collect::<BTreeSet<_>>().len(), 3);
        }
        assert!(
            evidence.iter().all(|one| calibration.iter().all(|other| other.state != one.state))
        );
    }
}
