//! A question's options, its wire form, and when two questions are the same.

use indexmap::IndexMap;

use crate::limits::MAX_QUESTION_BYTES;
use crate::prompt::render;
use crate::{Json, Question};

impl Question {
    /// Its options in the order of its probabilities. A score's are the numbers of its levels.
    pub fn options(&self) -> Vec<String> {
        match self {
            Self::Noul { .. } => vec!["false".to_owned(), "true".to_owned()],
            Self::Choice { criteria, .. } => criteria.keys().cloned().collect(),
            Self::Score { criteria, .. } => (0..criteria.len()).map(|i| i.to_string()).collect(),
        }
    }

    /// Whether a model would read the same words in both, apart from the order of a choice's options.
    pub fn is(&self, other: &Self) -> bool {
        let same = |a: &Json, b: &Json| {
            a == b
                || render::content(a, MAX_QUESTION_BYTES) == render::content(b, MAX_QUESTION_BYTES)
        };
        let same_criteria = match (self, other) {
            (Self::Noul { criteria: own, .. }, Self::Noul { criteria: other, .. })
            | (Self::Choice { criteria: own, .. }, Self::Choice { criteria: other, .. }) => {
                own.len() == other.len()
                    && own.iter().all(|(name, a)| other.get(name).is_some_and(|b| same(a, b)))
            }
            (Self::Score { criteria: own, .. }, Self::Score { criteria: other, .. }) => {
                own.len() == other.len() && own.iter().zip(other).all(|(a, b)| same(a, b))
            }
            _ => false,
        };
        same_criteria && same(self.instructions(), other.instructions())
    }

    /// The question as it stands in a request's body.
    pub fn to_json(&self) -> Json {
        let (kind, criteria) = match self {
            Self::Noul { criteria, .. } if criteria.is_empty() => ("noul", None),
            Self::Noul { criteria, .. } => ("noul", Some(Json::Object(criteria.clone()))),
            Self::Choice { criteria, .. } => ("choice", Some(Json::Object(criteria.clone()))),
            Self::Score { criteria, .. } => ("score", Some(Json::Array(criteria.clone()))),
        };
        let mut fields = IndexMap::from([("type".to_owned(), kind.into())]);
        fields.insert("instructions".to_owned(), self.instructions().clone());
        fields.extend(criteria.map(|criteria| ("criteria".to_owned(), criteria)));
        Json::Object(fields)
    }
}
