//! Question files, and advice on what is in them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use decider_core::limits::MAX_REQUEST_BYTES;
use decider_core::{Json, Question, RequestError, stored};
use indexmap::IndexMap;
use serde_yaml_ng::Value as Yaml;

use crate::Error;
use crate::encoding::decode_file;
use crate::hash::sha256;
use crate::rows::{cell, plain_name};

const KEYS: [&str; 3] = ["type", "instructions", "criteria"];
const NEGATIONS: [&str; 7] = ["not", "no", "never", "cannot", "without", "neither", "nothing"];
const WAYS_OUT: [&str; 8] =
    ["none", "other", "others", "neither", "else", "unknown", "unclear", "nothing"];

/// Questions by name, from JSON or YAML. A question may be just its text, and a choice's options a list.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct QuestionFile {
    /// The questions in full, as the `questions` of a request.
    pub wire: Json,
    /// The same questions, parsed, in the file's order.
    pub questions: IndexMap<String, Question>,
}

impl QuestionFile {
    /// Questions that a program has made.
    pub fn new(
        questions: impl IntoIterator<Item = (String, Question)>,
    ) -> Result<Self, RequestError> {
        let members = questions.into_iter().map(|(name, question)| (name, question.to_json()));
        Self::from_wire(Json::Object(members.collect()))
    }

    /// Reads `wire`, the `questions` of a request.
    pub fn from_wire(wire: Json) -> Result<Self, RequestError> {
        Ok(Self { questions: stored::questions(&wire)?, wire })
    }

    /// Reads the file at `path`. A whole request, a policy or a fit will do, too.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_REQUEST_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(Error::io(format!("cannot read {}", path.display())))?;
        Self::parse(path, &bytes)
    }

    /// Like [`read`](Self::read), for a file's content. Its `name` appears in messages, and a name
    /// that ends in `.json` rules out YAML.
    pub fn parse(name: impl AsRef<Path>, bytes: &[u8]) -> Result<Self, Error> {
        let path = name.as_ref();
        let is_json =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        let parsed = if bytes.len() > MAX_REQUEST_BYTES {
            Err(format!("it is over {MAX_REQUEST_BYTES} bytes"))
        } else {
            decode_file(bytes)
                .map_err(|undecided| format!("it {undecided}; save it as UTF-8"))
                .and_then(|text| Self::from_text(&text, is_json))
        };
        parsed.map_err(|reason| Error::InvalidFile { path: path.to_owned(), reason })
    }

    fn from_text(text: &str, is_json: bool) -> Result<Self, String> {
        let json = match Json::parse(text.as_bytes()) {
            Ok(json) => match serde_json::from_str::<Yaml>(text) {
                // `Json::parse` keeps the last of two equal keys, which would lose a question in
                // silence.
                Err(error) if error.to_string().contains("duplicate") => {
                    return Err(error.to_string());
                }
                _ => json,
            },
            Err(error) if is_json => return Err(format!("it is not JSON: {error}")),
            Err(_) => {
                let mut yaml: Yaml = serde_yaml_ng::from_str(text)
                    .map_err(|error| format!("it is not YAML: {error}"))?;
                yaml.apply_merge().map_err(|error| error.to_string())?;
                from_yaml(yaml)?
            }
        };
        let Json::Object(mut members) = json else {
            return Err("expected questions by name".to_owned());
        };
        // A whole request, a policy or a fit will do too.
        if let Some(Json::Object(inner)) = members.get("questions")
            && !inner
                .keys()
                .any(|key| KEYS.contains(&key.as_str()) && !matches!(inner[key], Json::Object(_)))
        {
            members = inner.clone();
        }
        let spelled =
            members.into_iter().map(|(name, json)| spell_out(&name, json).map(|json| (name, json)));
        let wire = Json::Object(spelled.collect::<Result<_, _>>()?);
        Self::from_wire(wire).map_err(|error| error.to_string())
    }

    /// A short hash of each question with its name, to tell saved answers from another wording's.
    pub fn ids(&self) -> impl Iterator<Item = (&String, String)> {
        let members = if let Json::Object(members) = &self.wire { Some(members) } else { None };
        members.into_iter().flatten().map(|(name, question)| {
            let hash = sha256(&format!("{name}\n{}", question.to_indented()));
            // The leading letter keeps a spreadsheet from taking the hash for a number.
            (name, format!("q{}", &hash[..8]))
        })
    }

    /// Warnings about the model's known blind spots.
    pub fn advice(&self) -> Vec<String> {
        let mut advice = Vec::new();
        for (name, question) in &self.questions {
            let mut advise = |text: &str| advice.push(format!("{name}: {text}"));
            match question {
                Question::Noul { instructions, .. } => {
                    let text = cell(instructions)
                        .to_lowercase()
                        .replace('\u{2019}', "'")
                        .replace("or not", "");
                    let mut words = text
                        .split(|character: char| !character.is_alphanumeric() && character != '\'');
                    if text.contains("free of")
                        || words.any(|word| NEGATIONS.contains(&word) || word.ends_with("n't"))
                    {
                        advise(
                            "the question is negated, and the model often overlooks that; ask the opposite",
                        );
                    }
                }
                Question::Choice { criteria, .. } => {
                    let is_way_out = |option: &str| {
                        plain_name(option).split('_').any(|word| WAYS_OUT.contains(&word))
                    };
                    let bare = criteria.iter().filter(|(option, description)| {
                        cell(description).trim().is_empty() && !is_way_out(option)
                    });
                    let bare: Vec<_> = bare.map(|(option, _)| option).collect();
                    if !bare.is_empty() {
                        advise(&format!(
                            "{bare:?} have no description, so the model has only their names to go by"
                        ));
                    }
                    if !criteria.keys().any(|option| is_way_out(option)) {
                        advise(
                            "there is no \"none of these\", so a state that fits no option still gets one, often with confidence",
                        );
                    }
                }
                _ => {}
            }
        }
        advice
    }
}

/// Expands the short forms: text for a yes/no question, and a list for a choice's bare options.
fn spell_out(name: &str, json: Json) -> Result<Json, String> {
    let mut fields = match json {
        Json::Object(fields) => fields,
        text @ Json::String(_) => [("instructions".to_owned(), text)].into(),
        _ => {
            return Err(format!(
                "{name}: expected a question's text, or its type, instructions and criteria"
            ));
        }
    };
    // A request ignores unknown keys, and a misspelt one would change the question in silence.
    if let Some(key) = fields.keys().find(|key| !KEYS.contains(&key.as_str())) {
        return Err(format!("{name}: {key:?} is not one of {}", KEYS.join(", ")));
    }
    let is_choice = fields.get("type") == Some(&"choice".into());
    let kind = match fields.get_mut("criteria") {
        Some(criteria @ Json::Array(_)) => {
            let Json::Array(items) = std::mem::take(criteria) else { unreachable!() };
            let text = |item: Json| {
                if matches!(item, Json::Number(_) | Json::Bool(_)) {
                    cell(&item).into()
                } else {
                    item
                }
            };
            if is_choice
                && items.iter().any(|item| matches!(item, Json::Object(_) | Json::Array(_)))
            {
                return Err(format!("{name}: write described options as a map, not as a list"));
            }
            *criteria = match is_choice {
                true => Json::Object(items.iter().map(|item| (cell(item), Json::Null)).collect()),
                false => Json::Array(items.into_iter().map(text).collect()),
            };
            "score"
        }
        Some(Json::Object(options))
            if options.keys().any(|key| key != "true" && key != "false") =>
        {
            "choice"
        }
        _ => "noul",
    };
    if !fields.contains_key("type") {
        fields.insert_before(0, "type".to_owned(), kind.into());
    }
    Ok(Json::Object(fields))
}

fn from_yaml(yaml: Yaml) -> Result<Json, String> {
    Ok(match yaml {
        Yaml::Null => Json::Null,
        Yaml::Bool(value) => Json::Bool(value),
        Yaml::Number(number) => {
            number.as_i64().map_or_else(|| number.as_f64().unwrap_or(f64::NAN).into(), Json::from)
        }
        Yaml::String(text) => text.into(),
        Yaml::Sequence(items) => {
            Json::Array(items.into_iter().map(from_yaml).collect::<Result<_, _>>()?)
        }
        Yaml::Mapping(members) => {
            let member =
                |(key, value)| Ok::<_, String>((cell(&from_yaml(key)?), from_yaml(value)?));
            Json::Object(members.into_iter().map(member).collect::<Result<_, _>>()?)
        }
        Yaml::Tagged(tagged) => {
            return Err(format!("{} is a YAML tag; put the text in quotes", tagged.tag));
        }
    })
}
