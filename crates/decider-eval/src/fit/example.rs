//! A state with what its answers should be.

use decider_core::{Answer, Image, Json, Question};
use indexmap::IndexMap;

use crate::labels::Scale;
use crate::rows::cell;
use crate::{Labels, saved};

/// A state and its labels, by the names of their questions. It need not have one for every question.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Example {
    /// As in a request.
    pub state: Json,
    /// As in a request.
    pub images: Vec<Image>,
    /// What the answers should be.
    pub labels: IndexMap<String, Label>,
}

/// What one answer should be.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Label {
    /// As it would stand in a table: yes or no, an option's name, or a level's text or number.
    Text(String),
    /// The place of the right option among [`Question::options`].
    Index(usize),
    /// Another model's probability of each option.
    Probabilities(IndexMap<String, f64>),
}

impl Example {
    /// An example without images.
    pub fn new(
        state: impl Into<Json>,
        labels: impl IntoIterator<Item = (impl Into<String>, impl Into<Label>)>,
    ) -> Self {
        let labels = labels.into_iter().map(|(name, label)| (name.into(), label.into())).collect();
        Self { state: state.into(), images: Vec::new(), labels }
    }

    /// Reads `{"state": …, "labels": {…}}`. A label is text, a boolean, a number or a whole answer.
    pub fn from_json(json: Json) -> Result<Self, String> {
        let Json::Object(mut fields) = json else { return Err("it is not an object".to_owned()) };
        let (Some(state), Some(Json::Object(labels))) =
            (fields.swap_remove("state"), fields.swap_remove("labels"))
        else {
            return Err("it needs a state, and labels by the names of their questions".to_owned());
        };
        if fields.get("images").is_some_and(|images| *images != Json::Null) {
            return Err("an example cannot have images here".to_owned());
        }
        let read = |(name, label): (String, Json)| match saved::from_json(&label) {
            Some((scale, probabilities)) => Ok((name, Label::soft(&scale, probabilities))),
            None if matches!(label, Json::Object(_) | Json::Array(_)) => {
                Err(format!("the label of {name:?} is neither text nor an answer"))
            }
            None => Ok((name, Label::Text(cell(&label)))),
        };
        Ok(Self::new(state, labels.into_iter().map(read).collect::<Result<Vec<_>, _>>()?))
    }
}

impl Label {
    pub(crate) fn soft(scale: &Scale, probabilities: Vec<f64>) -> Self {
        Self::Probabilities(scale.options.iter().cloned().zip(probabilities).collect())
    }

    /// The probability that each option of the question `name` should get. `None` for a blank label.
    pub(super) fn target(&self, name: &str, scale: &Scale) -> Result<Option<Vec<f64>>, String> {
        let count = scale.options.len();
        let only = |index| (0..count).map(|option| f64::from(option == index)).collect();
        match self {
            Self::Text(text) => Ok(Labels::default().read(text.trim(), name, scale)?.map(only)),
            Self::Index(index) if *index < count => Ok(Some(only(*index))),
            Self::Index(index) => Err(format!("{name} has no option {index}")),
            Self::Probabilities(given) => {
                let own = |option| given.get(option).filter(|p| (0.0..=1.0).contains(*p)).copied();
                let all: Option<Vec<_>> = scale.options.iter().map(own).collect();
                let all = all.filter(|_| given.len() == count).unwrap_or_default();
                // Answers are rounded to four decimals, so they need not sum to exactly one.
                match all.iter().sum::<f64>() {
                    total @ 0.9..1.1 => Ok(Some(all.iter().map(|p| p / total).collect())),
                    _ => Err(format!(
                        "the answer to {name} does not give a probability to each of {:?}",
                        scale.options
                    )),
                }
            }
        }
    }
}

impl From<&str> for Label {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Label {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<bool> for Label {
    fn from(is_yes: bool) -> Self {
        Self::Text(is_yes.to_string())
    }
}

impl From<Answer> for Label {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Choice { probabilities, .. } | Answer::Score { probabilities, .. } => {
                Self::Probabilities(probabilities)
            }
            noul => Self::soft(&Scale::of(&Question::noul("")), noul.probabilities()),
        }
    }
}
