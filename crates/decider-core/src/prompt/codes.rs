//! Version 2 prompts: coded options, control tokens by id alone, and nothing is ever cut.

use super::render::{self, Budget};
use super::{Prompt, PromptGroup, Prompter, QuestionTokens, Window, images};
use crate::{Json, Request, RequestError, SoftTokenSettings, Template, option_codes};

const BOS: u32 = 2;
const TURN_START: u32 = 105;
const TURN_END: u32 = 106;
pub(super) const CONTROL_TOKENS: [(&str, u32); 3] =
    [("<bos>", BOS), ("<|turn>", TURN_START), ("<turn|>", TURN_END)];

/// Version 2 refuses deeper or longer content, because JSON libraries differ in how they write it.
const MAX_CONTENT_NESTING: usize = 100;
const MAX_DIGITS: usize = 4300;

/// The tokens of an image's line, each with the id that `settings` give it.
pub(super) fn image_tokens(settings: &SoftTokenSettings) -> [(&'static str, u32); 3] {
    [
        ("<|image>", settings.boi_token_id),
        ("<|image|>", settings.image_token_id),
        ("<image|>", settings.eoi_token_id),
    ]
}

pub(super) fn prompt(
    Prompter { tokenizer, soft_tokens, .. }: &Prompter,
    template: Template,
    request: &Request,
    window: &Window,
) -> Result<Prompt, RequestError> {
    let encode = |text: &str, path: &[&str]| tokenizer.encode_start(text, window.max_length, path);
    let (controls, role, suffix, closing): (&[u32], _, _, _) = match template {
        Template::Plain => (&[BOS], "", "\n<answer>", Vec::new()),
        Template::Chat => {
            let (between, role) = (encode("\n", &[])?, encode("model\n", &[])?);
            let closing = [vec![TURN_END], between, vec![TURN_START], role].concat();
            (&[BOS, TURN_START], "user\n", "", closing)
        }
    };
    check_content(&request.state, MAX_CONTENT_NESTING, &["state"])?;
    // Each run of text between two control tokens is encoded by itself.
    let (mut state, mut run, mut starts) = (controls.to_vec(), format!("{role}<state>\n"), vec![]);
    if let Some(settings) = soft_tokens {
        let ids = image_tokens(settings).map(|(_, id)| id);
        for (index, image) in request.images.iter().enumerate() {
            state.extend(encode(&std::mem::replace(&mut run, "\n".to_owned()), &[])?);
            let tokens = settings.tokens(image).map_err(images::refusal(index))?;
            starts.push(images::push_line(&mut state, ids, tokens));
        }
    }
    let run = format!("{run}{}</state>\n", render::line(&render::state(&request.state)));
    state.extend(encode(&run, &["state"])?);

    let (mut questions, mut budget) = (Vec::new(), Budget::new());
    for (name, question) in &request.questions {
        let path = ["questions", name];
        check_content(question.instructions(), MAX_CONTENT_NESTING, &path)?;
        for (_, description) in render::described_options(question) {
            check_content(&description, MAX_CONTENT_NESTING, &path)?;
        }
        let parts = budget.parts(question)?;
        let mut ids = encode(&(coded(&parts) + suffix), &path)?;
        ids.extend(&closing);
        window.check(state.len() + ids.len())?;
        questions.push(QuestionTokens { options: vec![ids.len() - 1; parts.options.len()], ids });
    }
    let mut group = PromptGroup::new(state, questions);
    if let Some(settings) = soft_tokens {
        group.images = images::decode(request, &starts, |image| settings.picture(image))?;
    }
    Ok(Prompt { groups: vec![group], truncated: None })
}

fn coded(parts: &render::Parts) -> String {
    let mut text = format!("{}{}<options>\n", parts.heading, render::line(&parts.instructions));
    for (code, (name, description)) in option_codes().zip(&parts.options) {
        text += &format!("{code}.{}{description}\n", render::words_after(" ", name));
    }
    text + "</options>\nAnswer with the code of one option.\n</question>"
}

fn check_content(json: &Json, levels: usize, path: &[&str]) -> Result<(), RequestError> {
    let within = |inner: &Json| check_content(inner, levels - 1, path);
    let fault = match json {
        Json::Array(_) | Json::Object(_) if levels == 0 => {
            format!("nesting deeper than {MAX_CONTENT_NESTING} levels")
        }
        Json::Array(items) => return items.iter().try_for_each(within),
        Json::Object(members) => return members.values().try_for_each(within),
        Json::Number(number) if !number.is_finite() => "a number that is not finite".to_owned(),
        Json::Number(number) if number.digits() > MAX_DIGITS => {
            format!("an integer of over {MAX_DIGITS} digits")
        }
        _ => return Ok(()),
    };
    Err(RequestError::invalid(path, format!("a version 2 model does not take {fault}")))
}
