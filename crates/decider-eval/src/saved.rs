//! Reading answers back from the output of `batch`.

use decider_core::{Json, QuestionKind};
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
        (None, Some(file)) => from_columns(fields, file),
        _ => Err("it has no `answers`; for answers in CSV columns, add --questions".to_owned()),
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

fn from_columns(fields: &Fields, file: &QuestionFile) -> Result<Answers, String> {
    let column = |name: String| {
        fields.get(&name).and_then(probability).ok_or(format!("it has no probability in {name:?}"))
    };
    let read = |(name, question): (&String, _)| {
        let scale = Scale::of(question);
        let probabilities = match scale.kind {
            QuestionKind::Noul => both(column(format!("answers.{name}"))?),
            _ => scale
                .options
                .iter()
                .map(|option| column(format!("answers.{name}.p.{option}")))
                .collect::<Result<_, _>>()?,
        };
        Ok((name.clone(), (scale, probabilities)))
    };
    file.questions.iter().map(read).collect()
}

/// No and yes. The rounding keeps 1 − 0.9 out of the bin below 0.1.
fn both(yes: f64) -> Vec<f64> {
    vec![((1.0 - yes) * 1e10).round() / 1e10, yes]
}

/// A spreadsheet may have saved it with a decimal comma.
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
