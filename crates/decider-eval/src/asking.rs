//! What to ask about each row of one file.

use decider_core::{Json, Request};

use crate::rows::{Row, Rows, StateSource, is_request};
use crate::{Error, Fault, Labels, Notice, QuestionFile};

/// The most columns that a notice lists.
const NAMED_COLUMNS: usize = 20;

/// Turns the rows of one file into requests.
#[derive(Debug, Clone, Copy)]
pub struct Asking<'a> {
    pub(crate) state: &'a StateSource,
    pub(crate) questions: Option<&'a QuestionFile>,
    pub(crate) in_table: bool,
}

impl<'a> Asking<'a> {
    /// Asks `questions` about the rows of `rows`. Without them, each row must hold a whole request.
    pub fn new(rows: &Rows, state: &'a StateSource, questions: Option<&'a QuestionFile>) -> Self {
        Self { state, questions, in_table: rows.columns().is_some() }
    }

    /// The request of `row`. A state that is the whole row leaves out the `hidden` fields.
    pub fn request(&self, row: &Row, hidden: &[String]) -> Result<Request, Fault> {
        let request = match &row.fault {
            Some(fault) => Err(fault.clone()),
            None => self.state.request(&row.fields, self.in_table, self.questions, hidden),
        };
        request.map_err(Fault::invalid_row)
    }

    /// The state of `row` alone, under the same rules as in [`request`](Self::request).
    pub fn state(&self, row: &Row, hidden: &[String]) -> Result<Json, Fault> {
        self.state.state(&row.fields, self.in_table, hidden).map_err(Fault::invalid_row)
    }

    /// The fields of `row` that `eval` and `fit` would take for labels, and so hide from the model.
    pub fn label_fields(&self, row: &Row) -> Vec<String> {
        let names: Vec<_> = self.questions.iter().flat_map(|file| file.questions.keys()).collect();
        let is_label = Labels::default().column_test(&names);
        row.fields.keys().filter(|field| is_label(field)).cloned().collect()
    }

    /// Judges a file by its first sound row. It refuses a file with nothing to ask, and returns
    /// notices if the model would see more columns, or fewer pictures, than the user may expect.
    pub fn check_first(&self, row: &Row, hidden: &[String]) -> Result<Vec<Notice>, Error> {
        if self.questions.is_none() && !is_request(&row.fields) {
            return Err(Error::NoRequest { line: row.line });
        }
        let mut notices = Vec::new();
        if !self.state.is_chosen()
            && (self.in_table || !row.fields.contains_key("state"))
            && let Ok(Json::Object(shown)) = self.state(row, hidden)
        {
            let names: Vec<_> = shown.keys().take(NAMED_COLUMNS).collect();
            let more = match shown.len() - names.len() {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            notices.push(Notice::Assumed(format!(
                "the state is the whole row, {names:?}{more}; --state-column chooses one column"
            )));
        }
        if let Some(field) = self.state.ignored_attachment(&row.fields, self.in_table) {
            notices.push(Notice::Assumed(format!(
                "{field:?} is not shown to the model as a picture; for that, give the rows a `state` and choose no column"
            )));
        }
        Ok(notices)
    }
}
