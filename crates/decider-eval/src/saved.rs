//! Reading answers back from the output of `batch`.

use decider_core::{Json, Question, QuestionKind};
use indexmap::IndexMap;

use crate::batch::{FITTED, SEEN_BY_FIT};
use crate::labels::Scale;
use crate::questions::QuestionFile;
use crate::rows::{Fields, cell};

pub type Answers = IndexMap<String, (Scale, Vec<f64>)>;

/// Whether a row's `fields` hold answers, as a [`Layout`](crate::batch::Layout) writes them.
pub fn is_saved(fields: &Fields) -> bool {
    matches!(fields.get("answers"), Some(Json::Object(_)))
        || (fields.contains_key("model_id") && fields.keys().any(|key| key.starts_with("answers")))
}

pub fn answers(fields: &Fields, questions: Option<&QuestionFile>) -> Result<Answers, String> {
    match fields.get("error") {
        Some(Json::Object(error)) => {
            return Err(format!(
                "it was not answered: {}",
                error.get("message").map(cell).unwrap_or_default()
            ));
        }
        Some(Json::String(error)) if !error.is_empty() => {
            return Err(format!("it was not answered: {error}"));
        }
        _ => {}
    }
    let parsed = match fields.get("answers") {
        Some(Json::String(text)) => Json::parse(text.as_bytes()).ok(),
        other => other.cloned(),
    };
    match (parsed, questions) {
        (Some(Json::Object(answers)), _) => {
            let read = |(name, answer): (&String, &Json)| {
                Ok((
                    name.clone(),
                    from_json(answer).ok_or(format!("its answer to {name} cannot be read"))?,
                ))
            };
            answers.iter().map(read).collect()
        }
        // A question that the table lacks is left out here, so that the caller refuses it once.
        (None, Some(file)) if fields.keys().any(|key| key.starts_with("answers.")) => {
            let asked = file.questions.iter().map(|(name, own)| (name.clone(), Scale::of(own)));
            let is_there = |(name, scale): &(String, Scale)| {
                columns(name, scale).iter().all(|column| fields.contains_key(column))
            };
            from_columns(fields, asked.filter(is_there).collect())
        }
        _ => match scales_in_header(fields) {
            scales if scales.is_empty() => Err("it has no `answers`".to_owned()),
            scales => from_columns(fields, scales),
        },
    }
}

/// One answer as it is on the wire: its options, and their probabilities.
pub fn from_json(answer: &Json) -> Option<(Scale, Vec<f64>)> {
    let Json::Object(answer) = answer else { return None };
    let members =
        |key: &str| if let Json::Object(members) = answer.get(key)? { Some(members) } else { None };
    let kind = serde_json::from_value(cell(answer.get("type")?).into()).ok()?;
    if kind == QuestionKind::Noul {
        let options = ["false", "true"].map(str::to_owned).into();
        return Some((
            Scale { kind, options, levels: Vec::new() },
            both(probability(answer.get("noul")?)?),
        ));
    }
    let odds = members("probabilities").filter(|odds| !odds.is_empty())?;
    let levels = members("legend")
        .filter(|legend| legend.len() == odds.len())
        .into_iter()
        .flat_map(|legend| legend.values().map(cell))
        .collect();
    Some((
        Scale { kind, options: odds.keys().cloned().collect(), levels },
        odds.values().map(probability).collect::<Option<_>>()?,
    ))
}

/// A question in a table of answers whose options are 0, 1, 2 and so on. The table does not say
/// whether it is a score or what its levels are called, so its labels could be misread.
pub fn numbered_question(fields: &Fields) -> Option<String> {
    let is_numbered = |scale: &Scale| {
        scale.options.iter().enumerate().all(|(index, option)| *option == index.to_string())
    };
    scales_in_header(fields).into_iter().find(|(_, scale)| is_numbered(scale)).map(|(name, _)| name)
}

/// The questions that a table's column names describe: `answers.NAME`, and after it, unless it is a
/// yes/no question, `answers.NAME.confidence` and each `answers.NAME.p.OPTION`.
fn scales_in_header(fields: &Fields) -> Vec<(String, Scale)> {
    let mut questions: Vec<(&str, Vec<String>)> = Vec::new();
    for column in fields.keys().filter_map(|key| key.strip_prefix("answers.")) {
        let last = questions.last_mut();
        match last.and_then(|(name, options)| Some((column.strip_prefix(*name)?, options))) {
            Some((".confidence", _)) => {}
            Some((suffix, options)) if suffix.starts_with(".p.") => {
                options.push(suffix[".p.".len()..].to_owned());
            }
            _ => questions.push((column, Vec::new())),
        }
    }
    let scale = |options: Vec<String>| match options.is_empty() {
        true => Scale::of(&Question::noul("")),
        false => Scale::of(&Question::choice("", options)),
    };
    questions.into_iter().map(|(name, options)| (name.to_owned(), scale(options))).collect()
}

/// The columns that hold a question's probabilities. A yes/no question has one, for yes.
fn columns(name: &str, scale: &Scale) -> Vec<String> {
    match scale.kind {
        QuestionKind::Noul => vec![format!("answers.{name}")],
        _ => scale.options.iter().map(|option| format!("answers.{name}.p.{option}")).collect(),
    }
}

fn from_columns(fields: &Fields, scales: Vec<(String, Scale)>) -> Result<Answers, String> {
    let value = |column: &String| {
        let found = fields.get(column).and_then(probability);
        found.ok_or_else(|| format!("it has no probability in {column:?}"))
    };
    let read = |(name, scale): (String, Scale)| {
        let found: Vec<_> = columns(&name, &scale).iter().map(value).collect::<Result<_, _>>()?;
        let probabilities = if scale.kind == QuestionKind::Noul { both(found[0]) } else { found };
        Ok((name, (scale, probabilities)))
    };
    scales.into_iter().map(read).collect()
}

/// The probabilities of no and yes. Without the rounding, 1 − 0.9 would fall in the bin below 0.1.
fn both(yes: f64) -> Vec<f64> {
    vec![((1.0 - yes) * 1e10).round() / 1e10, yes]
}

/// Reads a probability, which a spreadsheet may have saved with a decimal comma.
fn probability(value: &Json) -> Option<f64> {
    cell(value).replace(',', ".").parse().ok().filter(|p| (0.0..=1.0).contains(p))
}

/// The questions whose answers come from a fit that has learned from this very row.
pub fn flattered(fields: &Fields) -> Vec<String> {
    let text = |name: &str| fields.get(name).map(cell).unwrap_or_default();
    match text(SEEN_BY_FIT).eq_ignore_ascii_case("true") {
        true => serde_json::from_str(&text(FITTED)).unwrap_or_default(),
        false => Vec::new(),
    }
}
