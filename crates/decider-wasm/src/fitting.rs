//! Reading a user's file of rows, and fitting a loaded model. Both speak JSON text.

use std::io::Cursor;

use decider::{Error, Example, Fit, FitProgress, Json, QuestionFile, Refinement, RequestError};
use decider_eval::rows::{Fields, InputOptions, Rows};
use js_sys::{Function, Promise};
use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;

use crate::failure::Failure;
use crate::model::{Model, until};

#[wasm_bindgen]
impl Model {
    /// Learns a fit, and returns its file and its report, as JSON text. `body` has `questions` and
    /// `examples`.
    pub async fn fit(
        &self,
        body: String,
        priority: f64,
        #[wasm_bindgen(
            unchecked_param_type = "(phase: \"read\" | \"learn\", done: number, total: number) => void"
        )]
        on_progress: Function,
        stop: Promise,
    ) -> Result<String, Failure> {
        let (questions, examples, refinement) = read_lesson(&body)?;
        drop(body);
        let report = |progress| {
            let (phase, done, total) = match progress {
                FitProgress::Reading { done, total } => ("read", done as f64, total as f64),
                FitProgress::Learning { done } => ("learn", (100.0 * done).floor(), 100.0),
                _ => return,
            };
            let _ = on_progress.call3(&JsValue::NULL, &phase.into(), &done.into(), &total.into());
        };
        let decider = self.0.with_priority(priority);
        let fitted = match refinement {
            Some(own) => until(stop, decider.refine(&questions, examples, own, report)).await?,
            None => until(stop, decider.fit(&questions, examples, report)).await?,
        };
        let file = serde_json::to_string(fitted.fit.to_text())?;
        Ok(format!(r#"{{"file":{file},"report":{}}}"#, serde_json::to_string(&fitted.report)?))
    }
}

fn read_lesson(body: &str) -> Result<(QuestionFile, Vec<Example>, Option<Refinement>), Error> {
    let mut fields = match Json::parse(body.as_bytes()).map_err(RequestError::from)? {
        Json::Object(fields) => fields,
        _ => Fields::new(),
    };
    let questions = QuestionFile::from_wire(fields.swap_remove("questions").unwrap_or_default())?;
    let refusal = |index: Option<usize>, reason: String| {
        let path = ["examples".to_owned()].into_iter().chain(index.map(|at| at.to_string()));
        RequestError::Invalid { path: path.collect(), reason }
    };
    let Some(Json::Array(listed)) = fields.swap_remove("examples") else {
        return Err(refusal(None, "expected an array".to_owned()).into());
    };
    let read = |(index, json)| Example::from_json(json).map_err(|why| refusal(Some(index), why));
    let examples = listed.into_iter().enumerate().map(read).collect::<Result<_, _>>()?;
    let refine = fields.swap_remove("refine").filter(|json| *json != Json::Null);
    Ok((questions, examples, refine.map(read_refinement).transpose()?))
}

fn read_refinement(json: Json) -> Result<Refinement, Error> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Written {
        anchors: Vec<String>,
        from: Option<String>,
        threshold: Option<f64>,
        strength: Option<f64>,
    }
    let written = serde_json::to_string(&json).and_then(|text| serde_json::from_str(&text));
    let Written { anchors, from, threshold, strength } = written.map_err(|error| {
        RequestError::Invalid { path: vec!["refine".to_owned()], reason: error.to_string() }
    })?;
    let mut refinement = Refinement::new(anchors);
    refinement.from = from.map(|text| Fit::parse(text.as_bytes())).transpose()?;
    refinement.threshold = threshold.unwrap_or(refinement.threshold);
    refinement.strength = strength.unwrap_or(refinement.strength);
    Ok(refinement)
}

#[derive(Default, Serialize)]
struct Table {
    columns: Vec<String>,
    rows: Vec<Fields>,
    lines: Vec<usize>,
    notices: Vec<String>,
}

/// The rows of the file `name`, as `batch` would read them. A bad row is left out, with a notice.
#[wasm_bindgen(js_name = readRows)]
pub fn read_rows(name: &str, bytes: Vec<u8>) -> Result<String, Failure> {
    let unreadable = |error: decider_eval::Error| Error::InvalidOption(error.to_string());
    let rows = Rows::new(name, Cursor::new(bytes), &InputOptions::default(), &[]);
    let (mut rows, mut table) = (rows.map_err(unreadable)?, Table::default());
    for row in rows.by_ref() {
        let row = row.map_err(unreadable)?;
        match row.fault {
            Some(fault) => table.notices.push(format!("line {} is left out: {fault}", row.line)),
            None => {
                table.lines.push(row.line);
                table.rows.push(row.fields);
            }
        }
    }
    table.notices.extend(rows.assumptions().iter().map(ToString::to_string));
    let of_first = || table.rows.first().into_iter().flat_map(Fields::keys).cloned().collect();
    table.columns = rows.columns().map_or_else(of_first, <[_]>::to_vec);
    Ok(serde_json::to_string(&table)?)
}
