//! A row and its answers as one line of JSON or CSV.

use decider_core::{Answer, Json, Question, Response};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::json;

use super::Shard;
use super::extras::{Extras, may_be_extra};
use crate::Fault;
use crate::hash::sha256;
use crate::questions::QuestionFile;
use crate::rows::{Fields, Row, StateSource, Template};

/// An input field with one of these names is carried along as `input_NAME`.
const OWN_FIELDS: [&str; 6] =
    ["answers", "truncated", "model_id", "question_ids", "error", "other_fields"];

/// The ways to write rows with their answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum OutputFormat {
    /// One JSON object a line: the row's fields, and its `answers`.
    Jsonl,
    /// A table: the row's columns, and one for each figure of each answer.
    Csv,
}

/// Spells a row and its answers as one line of output.
#[derive(Debug, Clone)]
pub struct Layout<'a> {
    format: OutputFormat,
    model_id: String,
    /// The questions' ids with spaces between them. Empty if the rows hold their own questions.
    question_ids: String,
    questions: Option<&'a QuestionFile>,
    /// The input's columns, or the fields of its first row. In CSV, any others share one column.
    columns: IndexSet<String>,
    extras: Extras<'a>,
}

/// What a JSON line has after the row's own fields.
#[derive(Serialize)]
struct Added<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    answers: Option<&'a IndexMap<String, Answer>>,
    #[serde(flatten)]
    rest: serde_json::Value,
}

impl<'a> Layout<'a> {
    /// A layout for the answers of the model `model_id` to `questions`, or to each row's own.
    /// `columns` are the input's fields that get a column each in CSV: see
    /// [`Head::columns`](super::Head::columns).
    pub fn new(
        format: OutputFormat,
        model_id: String,
        questions: Option<&'a QuestionFile>,
        columns: Vec<String>,
    ) -> Self {
        let ids: Vec<_> = questions.iter().flat_map(|file| file.ids()).map(|(_, id)| id).collect();
        Self {
            format,
            model_id,
            question_ids: ids.join(" "),
            questions,
            columns: columns.into_iter().collect(),
            extras: Extras::default(),
        }
    }

    /// The same layout, with `extras` at the end of each line.
    #[must_use]
    pub fn with(self, extras: Extras<'a>) -> Self {
        Self { extras, ..self }
    }

    /// A hash of everything that must be the same for two runs to make one output.
    pub fn job(&self, shard: Shard, state: &StateSource, strict_window: bool) -> String {
        // Progress files store the hash, so the spelling of this text must never change.
        let (column, template) = match state {
            StateSource::Column(name) => (format!("Some({name:?})"), "None".to_owned()),
            StateSource::Template(Template(parts)) => {
                ("None".to_owned(), format!("Some(Template({parts:?}))"))
            }
            StateSource::Auto | StateSource::WholeRow => ("None".to_owned(), "None".to_owned()),
        };
        let whole_row = matches!(state, StateSource::WholeRow);
        let questions = self.questions.map(|file| file.wire.to_indented());
        let (Self { model_id, format, .. }, Shard { index, count }) = (self, shard);
        let policy = self.extras.policy.map(|policy| {
            let rules =
                policy.rules.iter().map(|own| json!([own.name, own.option, own.act, own.note]));
            let routes = policy.routes.iter().map(|own| json!([own.question, own.threshold]));
            serde_json::Value::from_iter(rules.chain(routes)).to_string()
        });
        let policy = policy.unwrap_or_default();
        sha256(&format!(
            "({model_id:?}, {questions:?}, {format:?}, [{index}, {count}], StateArgs {{ \
             state_column: {column}, template: {template}, whole_row: {whole_row} }}, {strict_window}){policy}"
        ))
    }

    /// The output's first line, with its line break. JSON Lines has none.
    pub fn header(&self) -> Vec<u8> {
        if self.format == OutputFormat::Jsonl {
            return Vec::new();
        }
        let is_taken = |other: &str| self.columns.contains(other);
        let carried = self.columns.iter().map(|name| self.carried_name(name, is_taken));
        let answers = match self.questions {
            Some(file) => file
                .questions
                .iter()
                .flat_map(|(name, question)| answer_columns(name, question))
                .collect(),
            None => vec!["answers".to_owned()],
        };
        let own = OWN_FIELDS[1..].iter().map(|&name| name.to_owned());
        csv_line(carried.chain(answers).chain(own).chain(self.extras.columns()))
    }

    /// The line for `row`, with its line break.
    pub fn line(&self, row: &Row, outcome: &Result<Response, Fault>) -> Vec<u8> {
        self.fitted_line(row, outcome, false)
    }

    /// Like [`line`](Self::line), for a model with a fit. `is_seen` is whether it learned from the row.
    pub fn fitted_line(
        &self,
        row: &Row,
        outcome: &Result<Response, Fault>,
        is_seen: bool,
    ) -> Vec<u8> {
        match self.format {
            OutputFormat::Jsonl => self.json(row, outcome, is_seen),
            OutputFormat::Csv => self.csv(row, outcome, is_seen),
        }
    }

    fn carried_name(&self, name: &str, is_taken: impl Fn(&str) -> bool) -> String {
        let mut carried = name.to_owned();
        if is_own_field(name) || self.extras.takes(name) {
            while carried == name || is_taken(&carried) {
                carried.insert_str(0, "input_");
            }
        }
        carried
    }

    fn json(&self, row: &Row, outcome: &Result<Response, Fault>, is_seen: bool) -> Vec<u8> {
        let fields = row.fields.iter().map(|(name, value)| {
            (self.carried_name(name, |other| row.fields.contains_key(other)), value.clone())
        });
        let rest = match outcome {
            Ok(response) => {
                let mut rest = json!({ "model_id": self.model_id });
                if !self.question_ids.is_empty() {
                    rest["question_ids"] = json!(self.question_ids);
                }
                if let Some(truncated) = &response.truncated {
                    rest["truncated"] = json!(truncated);
                }
                for (name, value) in self.extras.fields(response, is_seen) {
                    rest[name] = value;
                }
                rest
            }
            Err(fault) => {
                json!({ "error": { "line": row.line, "code": fault.code, "message": fault.message } })
            }
        };
        let answers = outcome.as_ref().ok().map(|response| &response.answers);
        let added = serde_json::to_string(&Added { answers, rest }).unwrap_or_default();
        // The two objects are joined as text, because serde would respell the row's numbers.
        let own = Json::Object(fields.collect()).to_verbatim();
        let comma = if row.fields.is_empty() { "" } else { "," };
        let (own, added) = (own.strip_suffix('}'), added.strip_prefix('{'));
        [own.unwrap_or_default(), comma, added.unwrap_or_default(), "\n"].concat().into_bytes()
    }

    fn csv(&self, row: &Row, outcome: &Result<Response, Fault>, is_seen: bool) -> Vec<u8> {
        let mut cells: Vec<_> = self
            .columns
            .iter()
            .map(|name| row.fields.get(name).map(carried).unwrap_or_default())
            .collect();
        match (outcome, self.questions) {
            (Ok(response), Some(_)) => {
                cells.extend(response.answers.values().flat_map(answer_cells))
            }
            (Ok(response), None) => {
                cells.push(serde_json::to_string(&response.answers).unwrap_or_default())
            }
            (Err(_), Some(file)) => cells.extend(
                file.questions
                    .values()
                    .flat_map(|question| answer_columns("", question))
                    .map(|_| String::new()),
            ),
            (Err(_), None) => cells.push(String::new()),
        }
        cells.extend(match outcome {
            Ok(response) => [
                response.truncated.is_some().to_string(),
                self.model_id.clone(),
                self.question_ids.clone(),
                String::new(),
            ],
            Err(fault) => [
                String::new(),
                String::new(),
                String::new(),
                format!("line {}: {}", row.line, fault.message),
            ],
        });
        let others = row.fields.iter().filter(|(name, _)| !self.columns.contains(*name));
        let others: Fields = others.map(|(name, value)| (name.clone(), value.clone())).collect();
        cells.push(if others.is_empty() { String::new() } else { carried(&Json::Object(others)) });
        cells.extend(self.extras.cells(outcome.as_ref().ok(), is_seen));
        csv_line(cells)
    }
}

fn is_own_field(name: &str) -> bool {
    OWN_FIELDS.contains(&name) || name.starts_with("answers.")
}

/// Whether `batch` may add a field of this `name`, with any combination of flags.
pub fn may_be_own_field(name: &str) -> bool {
    is_own_field(name) || may_be_extra(name)
}

fn answer_columns(name: &str, question: &Question) -> Vec<String> {
    let mut suffixes = vec![String::new()];
    if !matches!(question, Question::Noul { .. }) {
        suffixes.push(".confidence".to_owned());
        suffixes.extend(question.options().iter().map(|option| format!(".p.{option}")));
    }
    suffixes.iter().map(|suffix| format!("answers.{name}{suffix}")).collect()
}

fn answer_cells(answer: &Answer) -> Vec<String> {
    let (verdict, confidence, probabilities) = match answer {
        Answer::Choice { choice, confidence, probabilities } => {
            (choice.clone(), confidence, probabilities)
        }
        Answer::Score { score, confidence, probabilities, .. } => {
            (score.to_string(), confidence, probabilities)
        }
        Answer::Noul { noul } => return vec![noul.to_string()],
        other => return vec![json!(other).to_string()],
    };
    [verdict]
        .into_iter()
        .chain([confidence].into_iter().chain(probabilities.values()).map(f64::to_string))
        .collect()
}

/// An input value as a cell of the output.
fn carried(value: &Json) -> String {
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        other => other.to_verbatim(),
    }
}

/// Every cell but a plain number is quoted, so a spreadsheet that splits at semicolons finds no new
/// cell in one. The `csv` crate cannot do this: it leaves `00123` bare, and so makes it a number.
fn csv_line(cells: impl IntoIterator<Item = String>) -> Vec<u8> {
    let spell = |text: String| {
        if is_plain_number(&text) {
            return text;
        }
        let mark = if is_formula(&text) { "'" } else { "" };
        format!("\"{mark}{}\"", text.replace('"', "\"\""))
    };
    (cells.into_iter().map(spell).collect::<Vec<_>>().join(",") + "\n").into_bytes()
}

/// Whether `text` would come back unchanged from a spreadsheet that takes it for a number.
fn is_plain_number(text: &str) -> bool {
    const SPREADSHEET_DIGITS: usize = 15;
    text.parse::<f64>().is_ok_and(|number| number.is_finite() && number.to_string() == text)
        && text.bytes().filter(u8::is_ascii_digit).count() <= SPREADSHEET_DIGITS
}

/// Whether a spreadsheet might compute `text`. A plain number is safe.
fn is_formula(text: &str) -> bool {
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    text.starts_with(['\t', '\r', '\n'])
        || (text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
            && !is_number)
}

/// A cell that `batch` wrote, without the leading `'` that kept it from being a formula.
pub fn from_cell(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An interrupted run can only be continued while its job hashes to what its progress file holds.
    #[test]
    fn a_job_hashes_to_what_progress_files_hold() {
        let layout = |format| Layout::new(format, "abc".to_owned(), None, Vec::new());
        assert_eq!(
            layout(OutputFormat::Jsonl).job(Shard::WHOLE, &StateSource::Auto, false),
            "bc4c5daef2dcd43abe89a1c96408d94203c7664d2fe3f7cc672756428cd06bf6"
        );
        let job = |state| layout(OutputFormat::Csv).job("2/4".parse().unwrap(), &state, true);
        assert_eq!(
            job(StateSource::Column("text".to_owned())),
            "9e3502c8ce0012bbd224fd9ec73d4312002800698ef688a8e9473ef648ca9c6e"
        );
        assert_eq!(
            job(StateSource::Template("A: {a}".parse().unwrap())),
            "5de280a63902534bfe594bebdbd2cf98c0fcf4b4fd6aab776303f55081d8c9b4"
        );
    }
}
