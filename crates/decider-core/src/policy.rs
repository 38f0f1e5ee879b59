//! Applying a policy: from probabilities to what should be done. `decider-eval` tunes policies.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::stored::{self, StoredError, StoredKind};
use crate::{Answer, Json, Question, Response, most_probable};

/// The version of the policy files that are written, and the newest that is read.
pub const FORMAT_VERSION: u32 = 1;

/// What a rule says to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// Neither threshold is reached.
    Ignore,
    /// The lower threshold is reached.
    Note,
    /// The upper threshold is reached.
    Act,
}

impl Tier {
    /// Its name on the wire.
    pub fn name(self) -> &'static str {
        ["ignore", "note", "act"][self as usize]
    }
}

/// The two thresholds on the probability of one option. `None` is never reached.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Rule {
    /// What the rule's decision is called in a response.
    pub name: String,
    /// The question's name.
    pub question: String,
    /// The watched option.
    pub option: String,
    /// The probability from which to act.
    // With `deserialize_with`, a threshold that was left out is an error and not a `None`.
    #[serde(deserialize_with = "Option::deserialize")]
    pub act: Option<f64>,
    /// The probability from which to take note.
    #[serde(deserialize_with = "Option::deserialize")]
    pub note: Option<f64>,
}

impl Rule {
    /// What to do when the option has this `probability`.
    pub fn tier(&self, probability: f64) -> Tier {
        match [self.act, self.note].map(|threshold| reaches(probability, threshold)) {
            [true, _] => Tier::Act,
            [_, true] => Tier::Note,
            _ => Tier::Ignore,
        }
    }
}

/// One threshold for a whole question: its top option is taken if it is that probable.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Route {
    /// The question's name.
    pub question: String,
    /// The probability below which a person decides. `None` is never reached.
    #[serde(deserialize_with = "Option::deserialize")]
    pub threshold: Option<f64>,
}

impl Route {
    /// Whether a top option of this `probability` is taken.
    pub fn takes(&self, probability: f64) -> bool {
        reaches(probability, self.threshold)
    }
}

fn reaches(probability: f64, threshold: Option<f64>) -> bool {
    threshold.is_some_and(|threshold| probability >= threshold)
}

/// The part of a policy file that is needed to apply it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Rules {
    /// The id of the model that the thresholds were measured on.
    pub model_id: String,
    /// The questions in full, as the `questions` of a request.
    pub wire: Json,
    /// The same questions, parsed.
    pub questions: IndexMap<String, Question>,
    /// The thresholds of single options.
    pub rules: Vec<Rule>,
    /// The thresholds of whole questions.
    pub routes: Vec<Route>,
}

#[derive(Deserialize)]
struct File {
    model: Model,
    questions: Box<RawValue>,
    options: IndexMap<String, Vec<String>>,
    rules: Vec<Rule>,
    #[serde(default)]
    routes: Vec<Route>,
}

#[derive(Deserialize)]
struct Model {
    id: String,
}

impl Rules {
    /// Reads and checks a policy file.
    pub fn parse(bytes: &[u8]) -> Result<Self, StoredError> {
        let File { model, questions, options, rules, routes } =
            stored::parse(bytes, StoredKind::Policy, FORMAT_VERSION.into())?;
        let mut wire = Json::parse(questions.get().as_bytes()).map_err(invalid)?;
        put_in_order(&mut wire, &options);
        let questions = stored::questions(&wire).map_err(invalid)?;
        let of_rules = rules.iter().map(|r| (&r.question, Some(&r.option), [r.act, r.note]));
        let of_routes = routes.iter().map(|route| (&route.question, None, [route.threshold; 2]));
        for (name, option, thresholds) in of_rules.chain(of_routes) {
            let question = questions.get(name);
            let question = question.ok_or_else(|| invalid(format!("{name:?} is no question")))?;
            if let Some(option) = option.filter(|option| !question.options().contains(option)) {
                return Err(invalid(format!("{option:?} is no option of {name:?}")));
            }
            if !thresholds.iter().flatten().all(|threshold| (0.0..=1.0).contains(threshold)) {
                return Err(invalid(format!("a threshold of {name:?} is not from 0 to 1")));
            }
        }
        Ok(Self { model_id: model.id, wire, questions, rules, routes })
    }

    /// A warning, unless the model `id` is the one that the thresholds were measured on.
    pub fn warning_for(&self, id: &str) -> Option<String> {
        (id != self.model_id).then(|| {
            format!(
                "the policy was tuned on model {}, and this is {id}; thresholds do not carry over \
                 to another model or fit",
                self.model_id
            )
        })
    }

    /// Whether `asked` has the policy's question `name`, in the wording that was measured.
    pub fn covers(&self, name: &str, asked: &IndexMap<String, Question>) -> bool {
        self.questions.get(name).zip(asked.get(name)).is_some_and(|(own, asked)| own.is(asked))
    }

    /// Adds `decisions` and `routes` to the `response` to the questions `asked`. A question that the
    /// policy does not [cover](Self::covers) gets neither.
    pub fn apply(&self, asked: &IndexMap<String, Question>, response: &mut Response) {
        let answered = |name: &String| {
            let answer = response.answers.get(name).filter(|_| self.covers(name, asked))?;
            Some((answer, asked[name].options(), answer.probabilities()))
        };
        let decide = |rule: &Rule| {
            let (_, options, probabilities) = answered(&rule.question)?;
            let index = options.iter().position(|option| *option == rule.option)?;
            Some((rule.name.clone(), rule.tier(*probabilities.get(index)?)))
        };
        let route = |route: &Route| {
            let (answer, options, probabilities) = answered(&route.question)?;
            let top = most_probable(&probabilities);
            // Two probabilities that round alike must not name another option than the answer does.
            let option = match answer {
                Answer::Choice { choice, .. } => choice,
                _ => options.get(top)?,
            };
            Some((route.question.clone(), route.takes(probabilities[top]).then(|| option.clone())))
        };
        let decisions = self.rules.iter().filter_map(decide).collect();
        let routes = self.routes.iter().filter_map(route).collect();
        response.decisions = (!self.rules.is_empty()).then_some(decisions);
        response.routes = (!self.routes.is_empty()).then_some(routes);
    }
}

/// JavaScript moves options such as "2" to the front of an object, which would change the prompt.
fn put_in_order(wire: &mut Json, options: &IndexMap<String, Vec<String>>) {
    let Json::Object(questions) = wire else { return };
    for (name, order) in options {
        if let Some(Json::Object(question)) = questions.get_mut(name)
            && question.get("type") == Some(&"choice".into())
            && let Some(Json::Object(criteria)) = question.get_mut("criteria")
        {
            criteria.sort_by_cached_key(|option, _| order.iter().position(|own| own == option));
        }
    }
}

fn invalid(reason: impl ToString) -> StoredError {
    StoredError::Invalid(StoredKind::Policy, reason.to_string())
}
