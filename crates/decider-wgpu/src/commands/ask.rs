//! `ask`, with the flags and the output of `strands-decider ask`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use decider::Options;
use decider_core::limits::{MAX_IMAGE_BYTES, MAX_REQUEST_BYTES};
use decider_core::{Answer, Image, Json, Question, Request, Response};
use decider_eval::QuestionFile;

use super::ModelArgs;
use super::adjusting::{Adjusting, AdjustingArgs};
use crate::error::Error;
use crate::terminal::{self, printable};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// The text to judge.
    #[arg(long, short, allow_hyphen_values = true, required_unless_present_any = ["request", "image"])]
    state: Option<String>,
    /// Read a whole request, as the server takes it, from a file or with - from standard input.
    #[arg(long, value_name = "FILE", conflicts_with_all = ["state", "questions", "noul", "choice", "score"])]
    request: Option<PathBuf>,
    /// Questions by name, in JSON or YAML [default: those of --policy or --fit].
    #[arg(long, value_name = "FILE")]
    questions: Option<PathBuf>,
    /// A yes/no question. May be repeated.
    #[arg(long, value_name = "QUESTION", allow_hyphen_values = true)]
    noul: Vec<String>,
    /// A choice among options. May be repeated.
    #[arg(long, value_name = "QUESTION=A,B,C", allow_hyphen_values = true)]
    choice: Vec<String>,
    /// A rating on levels, lowest first. May be repeated.
    #[arg(long, value_name = "QUESTION=LOW,HIGH", allow_hyphen_values = true)]
    score: Vec<String>,
    /// A PNG, JPEG, WebP or GIF file that the model sees before the state. Up to four.
    #[arg(long, value_name = "FILE")]
    image: Vec<PathBuf>,
    #[command(flatten)]
    adjusting: AdjustingArgs,
    /// Refuse a prompt that does not fit the model's window, instead of cutting it.
    #[arg(long)]
    strict_window: bool,
    /// Print the response as the server would send it.
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> Result<(), Error> {
    let adjusting = args.adjusting.read()?;
    let request = request(args, &adjusting)?;
    adjusting.check(&request.questions)?;
    let mut options = Options::default();
    options.engine.strict_window = args.strict_window;
    let decider = adjusting.apply(args.model.start(options)?)?;
    let response = decider.system_one_blocking(request)?;
    if let Some(cut) = &response.truncated {
        let parts = cut.state.then(|| "the end of the state".to_owned()).into_iter();
        let parts: Vec<_> = parts
            .chain(cut.questions.iter().map(|name| format!("the start of {}", printable(name))))
            .collect();
        let window = decider.description().max_length;
        terminal::notice(format!(
            "warning: cut to fit the window of {window} tokens: {}",
            parts.join(", ")
        ));
    }
    // The process is about to exit, and freeing a large vocabulary would only delay that.
    std::mem::forget(decider);
    if args.json { terminal::print_json(&response) } else { terminal::print(&table(&response)) }
}

fn request(args: &Args, adjusting: &Adjusting) -> Result<Request, Error> {
    let mut request = match &args.request {
        Some(path) => Request::from_json(&read(path, MAX_REQUEST_BYTES)?)
            .map_err(decider_model::Error::from)?,
        None => {
            Request::new(args.state.as_deref().unwrap_or_default(), questions(args, adjusting)?)
        }
    };
    for path in &args.image {
        let unusable = |error| Error::Usage(format!("{}: {error}", path.display()));
        request.images.push(Image::new(read(path, MAX_IMAGE_BYTES)?).map_err(unusable)?);
    }
    request.validate().map_err(decider_model::Error::from)?;
    Ok(request)
}

fn questions(args: &Args, adjusting: &Adjusting) -> Result<Vec<(String, Question)>, Error> {
    let mut questions = Vec::new();
    for (index, text) in args.noul.iter().enumerate() {
        questions.push((format!("noul_{index}"), Question::noul(text.as_str())));
    }
    for (index, spec) in args.choice.iter().enumerate() {
        let (text, options) = split(spec, "--choice")?;
        questions.push((format!("choice_{index}"), Question::choice(text, options)));
    }
    for (index, spec) in args.score.iter().enumerate() {
        let (text, levels) = split(spec, "--score")?;
        questions.push((format!("score_{index}"), Question::score(text, levels)));
    }
    let file = match &args.questions {
        Some(path) => Some(QuestionFile::read(path)?),
        None => adjusting.own_questions().filter(|_| questions.is_empty()),
    };
    let named = file.map(|file| file.questions).unwrap_or_default();
    if let Some((name, _)) = questions.iter().find(|(name, _)| named.contains_key(name)) {
        return Err(Error::Usage(format!("--questions and a flag both have a question {name}")));
    } else if questions.is_empty() && named.is_empty() {
        return Err(Error::Usage(
            "ask at least one --noul, --choice or --score question, or give --questions".to_owned(),
        ));
    }
    Ok(named.into_iter().chain(questions).collect())
}

/// A file, or with `-` standard input, up to one byte past `limit`.
fn read(path: &Path, limit: usize) -> Result<Vec<u8>, Error> {
    let (mut bytes, limit) = (Vec::new(), limit as u64 + 1);
    let read = match path.to_str() {
        Some("-") => io::stdin().take(limit).read_to_end(&mut bytes),
        _ => File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
    };
    read.map(|_| bytes).map_err(Error::io(format!("cannot read {}", path.display())))
}

/// `question=a,b` as the question and its items.
fn split<'a>(spec: &'a str, flag: &str) -> Result<(&'a str, Vec<&'a str>), Error> {
    let (question, items) = spec.split_once('=').unwrap_or((spec, ""));
    let items: Vec<_> = items.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
    if items.iter().all(|item| *item == items[0]) {
        return Err(Error::Usage(format!(
            "{flag} needs a question and two or more items, as in 'Question?=a,b'; got {spec:?}"
        )));
    }
    Ok((question, items))
}

fn table(response: &Response) -> String {
    let mut lines = Vec::new();
    for (name, answer) in &response.answers {
        let name = printable(name);
        match answer {
            Answer::Noul { noul } => lines.push(format!("{name} noul = {noul:.3}")),
            Answer::Choice { choice, probabilities, confidence } => {
                lines.push(format!("{name} -> {} (confidence {confidence:.3})", printable(choice)));
                let ranked =
                    probabilities.clone().sorted_by(|_, first, _, second| second.total_cmp(first));
                lines.extend(
                    ranked.map(|(option, p)| format!("    {:<24} {p:.3}", printable(&option))),
                );
            }
            Answer::Score { score, legend, probabilities, confidence } => {
                lines.push(format!("{name} score = {score:.2} (confidence {confidence:.3})"));
                for ((level, p), meaning) in probabilities.iter().zip(legend.values()) {
                    let meaning = if let Json::String(text) = meaning {
                        text.clone()
                    } else {
                        meaning.to_indented()
                    };
                    lines.push(format!("    {level}: {:<40} {p:.3}", printable(&meaning)));
                }
            }
            other => lines.push(format!("{name} {other:?}")),
        }
    }
    let fitted = response.fitted.iter().map(|names| match names.is_empty() {
        true => "fitted: none".to_owned(),
        false => format!("fitted: {}", names.join(", ")),
    });
    let decisions = response.decisions.iter().flatten();
    let decisions = decisions.map(|(rule, tier)| format!("decision {rule}: {}", tier.name()));
    let routes = response.routes.iter().flatten().map(|(question, option)| match option {
        Some(option) => format!("route {question} -> {option}"),
        None => format!("route {question}: not sure enough, ask a person"),
    });
    lines.extend(fitted.chain(decisions).chain(routes).map(|line| printable(&line)));
    lines.join("\n")
}
