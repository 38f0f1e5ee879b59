//! Version 1 prompts: numbered options, images before the state's text, and cutting to fit.

use std::ops::Range;

use tokenizers::Encoding;

use super::render::{self, Budget};
use super::{Prompt, PromptGroup, Prompter, QuestionTokens, Window, images};
use crate::{Picture, Request, RequestError, Truncated};

pub(super) fn prompt(
    prompter: &Prompter,
    request: &Request,
    window: &Window,
) -> Result<Prompt, RequestError> {
    if request.lacks_state {
        return Err(RequestError::invalid(&["state"], "is required"));
    }
    let tokenizer = &prompter.tokenizer;
    let State { opening, image_starts, text } = State::new(prompter, request, window)?;
    let uncut = opening.len() + tokenizer.closing.len();

    let questions: Vec<_> = request.questions.iter().collect();
    let (mut groups, mut truncated, mut budget) = (Vec::new(), Truncated::default(), Budget::new());
    for group in questions.chunks(window.max_batch.get()) {
        let mut encoded = Vec::new();
        for &(name, question) in group {
            let (text, options) = numbered(&budget.parts(question)?);
            let (skipped, encoding) =
                tokenizer.encode_end(&text, window.max_length, &["questions", name])?;
            encoded.push(Encoded { name, skipped, encoding, options });
        }
        let longest = encoded.iter().map(|question| question.encoding.len()).max().unwrap_or(0);
        let (room, reserve) = share(window, text.len() + uncut, longest)?;
        if !image_starts.is_empty() && uncut > room {
            let reason = format!("they take {uncut} tokens, and the questions leave {room}");
            return Err(RequestError::invalid(&["images"], reason));
        }

        let kept = text.len().min(room.saturating_sub(uncut));
        truncated.state |= kept < text.len();
        let cut = encoded.iter().filter(|question| question.encoding.len() > reserve);
        truncated.questions.extend(cut.map(|question| question.name.to_owned()));
        groups.push(PromptGroup::new(
            [&opening, &text[..kept], &tokenizer.closing].concat(),
            encoded.iter().map(|q| q.tail(reserve)).collect::<Result<_, _>>()?,
        ));
    }
    if let Some(settings) = &prompter.images {
        let images = images::decode(request, &image_starts, |image| Picture::new(image, settings))?;
        groups.iter_mut().for_each(|group| group.images.clone_from(&images));
    }
    Ok(Prompt { groups, truncated: (truncated != Truncated::default()).then_some(truncated) })
}

/// Divides the window into tokens for the state and tokens for each question. A question has
/// priority, up to three quarters of the window.
fn share(window: &Window, state: usize, question: usize) -> Result<(usize, usize), RequestError> {
    if window.strict {
        return window.check(state + question).map(|()| (state, question));
    }
    let reserve = question.min((window.max_length * 3 / 4).max(1));
    Ok((window.max_length.saturating_sub(reserve).max(1), reserve))
}

struct State {
    /// The tokens that are never cut: up to the end of the last image.
    opening: Vec<u32>,
    /// For each image, the index in `opening` of its first placeholder.
    image_starts: Vec<u32>,
    text: Vec<u32>,
}

impl State {
    fn new(prompter: &Prompter, request: &Request, window: &Window) -> Result<Self, RequestError> {
        let encode =
            |text: &str| prompter.tokenizer.encode_start(text, window.max_length, &["state"]);
        let (mut opening, mut image_starts) = (prompter.tokenizer.opening.clone(), Vec::new());
        let content = render::state(&request.state);
        let Some(settings) = prompter.images.filter(|_| !request.images.is_empty()) else {
            let text = encode(&format!("<state>\n{content}\n</state>\n"))?;
            return Ok(Self { opening, image_starts, text });
        };
        let ids =
            [settings.vision_start_token_id, settings.image_token_id, settings.vision_end_token_id];
        for (index, image) in request.images.iter().enumerate() {
            opening.extend(encode(if index == 0 { "<state>\n" } else { "\n" })?);
            let tokens = image.tokens(&settings).map_err(images::refusal(index))?;
            image_starts.push(images::push_line(&mut opening, ids, tokens));
        }
        let text = encode(&format!("\n{}</state>\n", render::line(&content)))?;
        Ok(Self { opening, image_starts, text })
    }
}

/// An option's name, and the range of characters that its line takes in the question.
type OptionLine = (String, Range<usize>);

fn numbered(parts: &render::Parts) -> (String, Vec<OptionLine>) {
    let mut text = format!("{}{}\n<options>\n", parts.heading, parts.instructions);
    let (mut characters, mut options) = (text.chars().count(), Vec::new());
    for (number, (name, description)) in (1..).zip(&parts.options) {
        let line = format!("{number}. {name}{description}");
        let end = characters + line.chars().count();
        options.push((name.clone(), characters..end));
        characters = end + 1;
        text.extend([&line, "\n"]);
    }
    (text + "</options>\n</question>\n<answer>", options)
}

/// A question's tokens. Of one that is far longer than the window, only its last tokens.
struct Encoded<'a> {
    name: &'a str,
    /// The characters of the question that come before `encoding`.
    skipped: usize,
    encoding: Encoding,
    options: Vec<OptionLine>,
}

impl Encoded<'_> {
    /// The last `reserve` tokens: the options and the answer marker matter more than the wording.
    fn tail(&self, reserve: usize) -> Result<QuestionTokens, RequestError> {
        let cut = self.encoding.len().saturating_sub(reserve);
        let offsets = &self.encoding.get_offsets()[cut..];
        // A token that runs on into the line break does not belong to the option.
        let last_token = |(option, line): &OptionLine| {
            offsets
                .iter()
                .map(|(start, end)| (self.skipped + start, self.skipped + end))
                .rposition(|(start, end)| start < end && start >= line.start && end <= line.end)
                .ok_or_else(|| RequestError::OptionCut {
                    question: self.name.to_owned(),
                    option: option.clone(),
                    reserve,
                })
        };
        Ok(QuestionTokens {
            ids: self.encoding.get_ids()[cut..].to_vec(),
            options: self.options.iter().map(last_token).collect::<Result<_, _>>()?,
        })
    }
}
