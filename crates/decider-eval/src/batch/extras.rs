//! What a line of `batch` says besides the answers: the model's name, its fit and its policy.

use decider_core::Response;
use decider_core::policy::Rules;
use serde_json::{Map, Value, json};

/// The model's name.
pub const MODEL_NAME: &str = "decider_model";
/// The questions whose answers a fit corrected.
pub const FITTED: &str = "fitted";
/// Whether that fit learned from the row, so that its answers say nothing about new rows.
pub const SEEN_BY_FIT: &str = "seen_by_fit";
const DECISIONS: &str = "decisions";
const ROUTES: &str = "routes";

/// The fields that a [`Layout`](super::Layout) adds at the end of each line. By default there are none.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Extras<'a> {
    /// The model's name, so that a report on the saved answers can give it.
    pub model_name: Option<String>,
    /// Whether the model has a fit.
    pub has_fit: bool,
    /// The policy that decides on the answers.
    pub policy: Option<&'a Rules>,
}

/// Whether `batch` adds a field of this `name` when it has a model name, a fit or a policy.
pub fn may_be_extra(name: &str) -> bool {
    let stem = name.split_once('.').map_or(name, |(stem, _)| stem);
    [MODEL_NAME, FITTED, SEEN_BY_FIT].contains(&name) || [DECISIONS, ROUTES].contains(&stem)
}

impl Extras<'_> {
    /// Whether these extras write a field called `name`, so that an input field must be renamed.
    pub(super) fn takes(&self, name: &str) -> bool {
        match name {
            MODEL_NAME => self.model_name.is_some(),
            FITTED | SEEN_BY_FIT => self.has_fit,
            _ => self.policy.is_some() && may_be_extra(name),
        }
    }

    /// The fields of a JSON line.
    pub(super) fn fields(&self, response: &Response, is_seen: bool) -> Map<String, Value> {
        let fields = [
            (MODEL_NAME, json!(self.model_name)),
            (FITTED, json!(response.fitted)),
            (SEEN_BY_FIT, json!(self.has_fit.then_some(is_seen))),
            (DECISIONS, json!(response.decisions)),
            (ROUTES, json!(response.routes)),
        ];
        let present = fields.into_iter().filter(|(_, value)| !value.is_null());
        present.map(|(name, value)| (name.to_owned(), value)).collect()
    }

    /// The names of the columns that the extras add to a table.
    pub(super) fn columns(&self) -> Vec<String> {
        let plain = [MODEL_NAME, FITTED, SEEN_BY_FIT].into_iter().filter(|name| self.takes(name));
        let rules = self.policy.iter().flat_map(|policy| &policy.rules);
        let routes = self.policy.iter().flat_map(|policy| &policy.routes);
        plain
            .map(str::to_owned)
            .chain(rules.map(|rule| format!("{DECISIONS}.{}", rule.name)))
            .chain(routes.map(|route| format!("{ROUTES}.{}", route.question)))
            .collect()
    }

    /// One row's cells in those columns. A row that goes to a person has an empty route.
    pub(super) fn cells(&self, response: Option<&Response>, is_seen: bool) -> Vec<String> {
        let fields = Value::from(response.map(|response| self.fields(response, is_seen)));
        let cell = |column: &String| {
            let nested = column.split_once('.').map(|(stem, name)| &fields[stem][name]);
            match nested.unwrap_or(&fields[column]) {
                Value::Null => String::new(),
                Value::String(text) => text.clone(),
                other => other.to_string(),
            }
        };
        self.columns().iter().map(cell).collect()
    }
}
