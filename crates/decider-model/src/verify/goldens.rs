//! A version 2 checkpoint's own `golden_vectors.jsonl`, and the bounds of its specification.

use std::collections::BTreeMap;

use decider_core::{Dialect, Request, RequestError};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{Agreement, Case, Check};
use crate::folder::Source;
use crate::{Engine, Error, Format};

/// The file's name, in a checkpoint and in a model folder.
pub const GOLDENS: &str = "golden_vectors.jsonl";

const MIN_TOP_PERCENT: usize = 98;
const MAX_MEAN_ERROR: f64 = 0.02;
const MIN_QUESTIONS: usize = 1000;
/// A sample takes the shortest lines, up to this many lines and `SAMPLE_TOKENS` tokens.
const SAMPLE_LINES: usize = 8;
const SAMPLE_TOKENS: usize = 1000;

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    request: &'a RawValue,
    state_ids: Vec<u32>,
    #[serde(default)]
    images: Vec<IgnoredAny>,
    questions: BTreeMap<String, Expected>,
}

#[derive(Deserialize)]
struct Expected {
    question_ids: Vec<u32>,
    probabilities: Vec<f64>,
}

/// The lines of a checkpoint's goldens that have no images, or what is wrong with one.
pub fn text_goldens(file: &[u8]) -> Result<Vec<u8>, String> {
    let mut kept = Vec::new();
    for line in lines(file) {
        let (text, line) = line?;
        if line.images.is_empty() {
            kept.extend([text, b"\n"].concat());
        }
    }
    Ok(kept)
}

fn lines(file: &[u8]) -> impl Iterator<Item = Result<(&[u8], Line<'_>), String>> {
    let file = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
    let numbered = (1..).zip(file.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii));
    numbered.filter(|(_, text)| !text.is_empty()).map(|(number, text)| {
        let line = serde_json::from_slice(text).map_err(|error| format!("line {number}: {error}"));
        Ok((text, line?))
    })
}

/// Goldens whose token ids this engine reproduces.
#[derive(Default)]
struct Tokenized {
    cases: Vec<Case>,
    /// The cases that have images, apart from the others.
    pictured: Vec<Case>,
    /// How many lines were skipped as longer than the engine's window.
    too_long: usize,
    /// How many lines were skipped because they have images.
    unseen: usize,
}

impl Engine {
    /// Replays a few of a version 2 checkpoint's goldens, and checks the token ids of all that are
    /// text. It finds a broken conversion; only [`verify`](Self::verify) has enough questions for the bounds.
    /// `None` if there are none that this engine can ask.
    pub async fn verify_sample(
        &mut self,
        source: &impl Source,
        mut proceed: impl AsyncFnMut() -> bool,
    ) -> Result<Option<Agreement>, Error> {
        let Some(entry) = self.manifest().goldens.clone() else { return Ok(None) };
        let fault =
            |reason| Error::InvalidModel(format!("it does not give its own {GOLDENS}: {reason}"));
        let file = source.read_listed(&entry).await?;
        let mut cases = self.tokenize(&file, false).map_err(fault)?.cases;
        if cases.is_empty() {
            return Ok(None);
        }
        cases.sort_by_key(|case| case.input_tokens);
        let mut tokens = 0;
        let fits = |case: &&Case| {
            tokens += case.input_tokens;
            tokens <= SAMPLE_TOKENS
        };
        cases.truncate(cases.iter().take_while(fits).count().clamp(1, SAMPLE_LINES));
        let agreement = Agreement::between(&cases, &self.replay(&cases, &mut proceed).await?);
        // A sample is noisy, so it is allowed three times the specification's bound. That has none
        // for 4 bits, which get four times the error that others report.
        let allowed = if self.manifest().quantization.format == Format::Q4 { 0.15 } else { 0.06 };
        let Agreement { questions, mean_error, .. } = agreement;
        if mean_error > allowed {
            return Err(fault(format!(
                "the mean error on {questions} questions is {mean_error:.4}, and {allowed} is allowed"
            )));
        }
        Ok(Some(agreement))
    }

    pub(super) async fn check_goldens(
        &mut self,
        source: &impl Source,
        with_images: bool,
        proceed: &mut impl AsyncFnMut() -> bool,
    ) -> Result<Option<Check>, Error> {
        let Some(entry) = self.manifest().goldens.clone() else {
            let expected = matches!(self.manifest().config.dialect, Dialect::Codes { .. });
            return Ok(
                expected.then(|| Check::new("goldens", None, "its checkpoint came without any"))
            );
        };
        let file = source.read_listed(&entry).await.map_err(|error| error.to_string());
        let tokenized = file.and_then(|file| self.tokenize(&file, with_images));
        let Tokenized { mut cases, pictured, too_long, unseen } = match tokenized {
            Ok(tokenized) => tokenized,
            Err(reason) => return Ok(Some(Check::new("goldens", false, reason))),
        };
        let mut found = self.replay(&cases, proceed).await?;
        // Cases with images run one at a time, since a job holds the pixels of all its requests: 2
        // MB for each image.
        for case in pictured {
            found.extend(self.replay(std::slice::from_ref(&case), proceed).await?);
            cases.push(case);
        }
        let Agreement { questions, mean_error, largest_error, changed } =
            Agreement::between(&cases, &found);
        if questions == 0 {
            return Ok(Some(Check::new("goldens", None, "none is text that fits the window")));
        }
        let same = questions - changed.len();
        let mut passed =
            Some(100 * same >= MIN_TOP_PERCENT * questions && mean_error <= MAX_MEAN_ERROR);
        let mut detail = format!(
            "the token ids are equal; {same} of {questions} answers are the same ({MIN_TOP_PERCENT} % is \
             needed), and the mean error is {mean_error:.4} ({MAX_MEAN_ERROR} is allowed)"
        );
        if self.manifest().quantization.format == Format::Q4 {
            passed = passed.filter(|&passed| passed);
            detail += "; the specification sets no bounds for 4 bits";
        }
        if largest_error >= 1.0 {
            passed = Some(false);
            detail += "; a question got no usable answer";
        }
        if questions < MIN_QUESTIONS {
            detail += &format!("; conformance takes {MIN_QUESTIONS} questions");
        }
        if too_long > 0 {
            detail += &format!("; {too_long} requests were left out as too long");
        }
        if unseen > 0 {
            detail +=
                &format!("; {unseen} requests with images were left out for want of the tower");
        }
        Ok(Some(Check::new("goldens", passed, detail)))
    }

    fn tokenize(&self, file: &[u8], with_images: bool) -> Result<Tokenized, String> {
        let mut tokenized = Tokenized::default();
        for (number, line) in (1..).zip(lines(file)) {
            let Line { request: text, state_ids, images, mut questions } = line?.1;
            if !images.is_empty() && !with_images {
                tokenized.unseen += 1;
                continue;
            }
            let refused = |error: RequestError| format!("request {number} is refused: {error}");
            let request = Request::from_json(text.get().as_bytes()).map_err(refused)?;
            let prompt = match self.prompt(&request) {
                Err(RequestError::WindowExceeded { .. }) => {
                    tokenized.too_long += 1;
                    continue;
                }
                prompt => prompt.map_err(refused)?,
            };
            let differs = |part: &str| format!("request {number} has other token ids in {part}");
            if prompt.groups.iter().any(|group| group.state != state_ids) {
                return Err(differs("its state"));
            }
            let own = prompt.groups.iter().flat_map(|group| &group.questions);
            let probabilities = request.questions.keys().zip(own).map(|(name, own)| {
                let expected = questions.remove(name).filter(|line| line.question_ids == own.ids);
                Ok(expected.ok_or_else(|| differs(&format!("question {name:?}")))?.probabilities)
            });
            let cases =
                if images.is_empty() { &mut tokenized.cases } else { &mut tokenized.pictured };
            cases.push(Case {
                request: text.get().to_owned(),
                input_tokens: prompt.usage().input_tokens,
                probabilities: probabilities.collect::<Result<_, String>>()?,
                quantized: None,
            });
        }
        Ok(tokenized)
    }
}
