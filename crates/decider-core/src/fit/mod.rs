//! A fit: small corrections to one model's answers, learned from a user's own rows.
//!
//! This module reads, writes and applies fits. `decider-eval` learns them, and docs/fit.md describes
//! the file.

mod correction;
mod marks;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

pub use correction::{Correction, OptionWeights, Reading, share_with_untaught};
pub use marks::{Marks, label_key, state_key};

use crate::stored::{self, StoredError, StoredKind};
use crate::{Json, Question, Request};

/// The version of the fit files that are written, and the newest that is read.
pub const FORMAT_VERSION: u64 = 1;

/// The model that a fit belongs to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FittedModel {
    /// Its id without any fit. The hidden states of a model with another id mean something else.
    pub id: String,
    /// Its name, for messages.
    pub name: String,
    /// Its precision, for messages.
    pub quant: String,
}

/// Corrections to one model's answers to certain questions.
#[derive(Debug, Clone, PartialEq)]
pub struct Fit {
    model: FittedModel,
    wire: Json,
    /// Each choice has its options in the order of its correction, which is that of the prompt.
    questions: IndexMap<String, Question>,
    corrections: IndexMap<String, Correction>,
    seen: Marks,
    /// The file, as [`Fit::new`] spells it, so that spacing does not change the id.
    text: String,
    sha256: String,
}

#[derive(Serialize, Deserialize)]
struct File {
    format_version: u64,
    model: FittedModel,
    questions: Box<RawValue>,
    corrections: IndexMap<String, Correction>,
    seen: Marks,
}

/// The id of the model `model_id` with the fit whose file has the hash `sha256`.
pub fn fitted_id(model_id: &str, sha256: &str) -> String {
    hex_sha256(&format!("{model_id} {sha256}"))[..16].to_owned()
}

fn hex_sha256(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Fit {
    /// A fit from its parts. `wire` is the `questions` of a request, and `corrections` go by their names.
    pub fn new(
        model: FittedModel,
        wire: Json,
        corrections: IndexMap<String, Correction>,
        seen: Marks,
    ) -> Result<Self, StoredError> {
        let mut questions = stored::questions(&wire).map_err(invalid)?;
        for (name, correction) in &corrections {
            let question = questions.get_mut(name);
            let question = question.ok_or_else(|| invalid(format!("{name:?} is no question")))?;
            // A program that parsed the file and wrote it again may have reordered the options.
            if let Question::Choice { criteria, .. } = question {
                criteria.sort_by_cached_key(|option, _| correction.position(option));
            }
            correction.check(question).map_err(|reason| invalid(format!("{name}: {reason}")))?;
        }
        let written = serde_json::value::to_raw_value(&wire).map_err(invalid)?;
        let file =
            File { format_version: FORMAT_VERSION, model, questions: written, corrections, seen };
        let text = serde_json::to_string(&file).map_err(invalid)? + "\n";
        if text.len() > stored::MAX_STORED_BYTES {
            return Err(StoredError::TooLarge(StoredKind::Fit));
        }
        let (File { model, corrections, seen, .. }, sha256) = (file, hex_sha256(&text));
        Ok(Self { model, wire, questions, corrections, seen, text, sha256 })
    }

    /// Reads and checks a fit's file.
    pub fn parse(bytes: &[u8]) -> Result<Self, StoredError> {
        let file: File = stored::parse(bytes, StoredKind::Fit, FORMAT_VERSION)?;
        let wire = Json::parse(file.questions.get().as_bytes()).map_err(invalid)?;
        Self::new(file.model, wire, file.corrections, file.seen)
    }

    /// The text of the fit's file.
    pub fn to_text(&self) -> &str {
        &self.text
    }

    /// The model that it was made for.
    pub fn model(&self) -> &FittedModel {
        &self.model
    }

    /// The id of that model with this fit.
    pub fn id(&self) -> String {
        fitted_id(&self.model.id, &self.sha256)
    }

    /// All questions that it was made with, corrected or not, as the `questions` of a request.
    pub fn wire(&self) -> &Json {
        &self.wire
    }

    /// The corrections, by the names that their questions had.
    pub fn corrections(&self) -> &IndexMap<String, Correction> {
        &self.corrections
    }

    /// The correction of `question`, and the question as it was fitted. A request may call it
    /// anything: the `name` only decides between fitted questions that are worded alike.
    pub fn find(&self, name: &str, question: &Question) -> Option<(&Question, &Correction)> {
        let is_same = |name: &&str| self.questions.get(*name).is_some_and(|own| own.is(question));
        let corrected = self.corrections.keys().map(String::as_str);
        let name = [name].into_iter().chain(corrected).find(is_same)?;
        Some((&self.questions[name], self.corrections.get(name)?))
    }

    /// Whether the fit learned from `request`'s state, so that its accuracy there is optimistic.
    pub fn has_seen(&self, request: &Request) -> bool {
        self.seen.contains(state_key(&request.state, &request.images))
    }

    /// Refuses any model but the fit's own. `features` is the total length of that model's
    /// [`Reading::features`].
    pub fn check_model(&self, model: &FittedModel, features: usize) -> Result<(), StoredError> {
        if model.id != self.model.id {
            let describe =
                |FittedModel { id, name, quant }: &_| format!("{name} at {quant} ({id})");
            return Err(StoredError::OtherModel {
                fitted: describe(&self.model),
                loaded: describe(model),
            });
        }
        match self.corrections.iter().find(|(_, own)| !own.takes(features)) {
            Some((name, _)) => Err(invalid(format!("{name}: an option needs {features} weights"))),
            None => Ok(()),
        }
    }
}

fn invalid(reason: impl ToString) -> StoredError {
    StoredError::Invalid(StoredKind::Fit, reason.to_string())
}
