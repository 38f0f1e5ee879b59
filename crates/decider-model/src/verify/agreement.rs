//! How far two sets of answers are apart.

use std::fmt;

use decider_core::{Json, Question, Request, most_probable};
use serde::Serialize;

use super::Case;

/// How far two sets of answers differ. A question's error is the largest difference in any of its
/// probabilities.
#[derive(Debug, Clone, PartialEq, Serialize, Default)]
#[non_exhaustive]
pub struct Agreement {
    /// Questions compared.
    pub questions: usize,
    /// The mean of their errors.
    pub mean_error: f64,
    /// The largest of their errors.
    pub largest_error: f64,
    /// A readable description of each question whose most probable option changed.
    pub changed: Vec<String>,
}

impl Agreement {
    /// Compares the `probabilities` of corresponding cases. An answer that is missing or has the
    /// wrong length counts as changed, with an error of 1.
    pub fn between(expected: &[Case], found: &[Case]) -> Self {
        let mut agreement = Self::default();
        for (case, found) in expected.iter().zip(found) {
            for index in 0..case.probabilities.len().max(found.probabilities.len()) {
                let [was, is] = [case, found].map(|one| one.probabilities.get(index));
                let mut error = 1.0;
                if let Some((was, is)) = was.zip(is).filter(|(was, is)| was.len() == is.len()) {
                    error = was.iter().zip(is).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
                    if most_probable(was) != most_probable(is) {
                        agreement.changed.push(describe(&case.request, index, was, is));
                    }
                } else {
                    agreement.changed.push(format!("question {} got no usable answer", index + 1));
                }
                agreement.questions += 1;
                agreement.mean_error += (error - agreement.mean_error) / agreement.questions as f64;
                agreement.largest_error = agreement.largest_error.max(error);
            }
        }
        agreement
    }
}

impl fmt::Display for Agreement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { questions, mean_error, largest_error, changed } = self;
        write!(
            formatter,
            "Against the unquantized model, on {questions} questions: mean error {mean_error:.4}, \
             largest {largest_error:.4}, answers changed: {}",
            changed.len()
        )?;
        changed.iter().try_for_each(|change| write!(formatter, "\n  {change}"))
    }
}

fn describe(request: &str, index: usize, was: &[f64], is: &[f64]) -> String {
    let request = Request::from_json(request.as_bytes()).ok();
    let question = request.as_ref().and_then(|request| request.questions.get_index(index));
    let (instructions, names): (&Json, Vec<String>) = match question.map(|(_, question)| question) {
        Some(Question::Noul { instructions, .. }) => {
            (instructions, vec!["no".into(), "yes".into()])
        }
        Some(Question::Choice { instructions, criteria }) => {
            (instructions, criteria.keys().cloned().collect())
        }
        Some(Question::Score { instructions, .. }) => (instructions, Vec::new()),
        _ => (&Json::Null, Vec::new()),
    };
    let [was, is] = [was, is].map(|probabilities| {
        let best = most_probable(probabilities);
        let name = names.get(best).cloned().unwrap_or_else(|| format!("level {best}"));
        format!("{name} ({:.2})", probabilities[best])
    });
    format!("{}: {was} became {is}", serde_json::json!(instructions))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn case(probabilities: &[&[f64]]) -> [Case; 1] {
        let request = r#"{"state": "", "questions": {"a": {"type": "noul", "instructions": "Late?"},
            "b": {"type": "choice", "criteria": {"x": null, "y": null, "z": null}}}}"#;
        let probabilities = probabilities.iter().map(|one| one.to_vec()).collect();
        [Case { request: request.to_owned(), input_tokens: 0, probabilities, quantized: None }]
    }

    #[test]
    fn errors_are_per_question_and_a_changed_answer_is_named() {
        let expected = case(&[&[0.25, 0.75], &[0.5, 0.25, 0.25]]);
        let agreement =
            Agreement::between(&expected, &case(&[&[0.75, 0.25], &[0.75, 0.125, 0.125]]));
        assert_eq!((agreement.mean_error, agreement.largest_error), (0.375, 0.5));
        assert_eq!(agreement.changed, [r#""Late?": yes (0.75) became no (0.75)"#]);
        let short = Agreement::between(&expected, &case(&[&[0.25, 0.75]]));
        assert_eq!((short.largest_error, short.changed.len()), (1.0, 1));
    }
}
