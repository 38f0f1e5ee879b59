//! The prompts of a sentence encoder such as `mini`: the request's own words, and nothing else.
//!
//! The state is read in windows. Each question continues each window, and each option is a text by
//! itself. `scripts/starter/mini/prompt.py` does the same for training.

use super::render::{self, Budget};
use super::tokenizer::Tokenizer;
use super::{Prompt, PromptGroup, QuestionTokens, Window};
use crate::{Json, Question, Request, RequestError, Truncated};

/// The most tokens of a window, a question and an option, without the special ones around them.
/// A window and a question together must fit the encoder's 512 positions.
const WINDOW_TOKENS: usize = 128;
const QUESTION_TOKENS: usize = 256;
const OPTION_TOKENS: usize = 128;
/// Neighbouring windows share this many tokens, so that no phrase is seen only in halves.
const WINDOW_OVERLAP: usize = 16;
/// No more of a text is looked at than this many bytes for each token that there is room for.
/// Otherwise megabytes of blanks would be normalized in search of one more token.
const BYTES_PER_TOKEN: usize = 64;
/// The most tokens of one request. A question counts once for each window, so they multiply.
const REQUEST_TOKENS: usize = 1 << 20;

/// How a sentence encoder reads a [`PromptGroup`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Sentences {
    /// The lengths of the windows, which lie end to end in the group's state.
    pub windows: Vec<usize>,
    /// The options of all questions. A question's own `options` are indices into this list.
    pub options: Vec<(Vec<u32>, OptionRole)>,
}

/// What a text that is read alone stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub enum OptionRole {
    /// A yes/no question once more, without the state.
    Echo,
    /// An option of a choice.
    Choice,
    /// A level of a score, with its number from the low end of the scale.
    Level(usize),
}

pub(super) fn prompt(
    tokenizer: &Tokenizer,
    request: &Request,
    window: &Window,
) -> Result<Prompt, RequestError> {
    if request.lacks_state {
        return Err(RequestError::invalid(&["state"], "is required"));
    }
    let framed = |ids: &[u32]| [&tokenizer.opening, ids, &tokenizer.closing].concat();
    let (mut truncated, mut budget) = (Truncated::default(), Budget::new());
    let state = Encoded::new(tokenizer, &text(&request.state), window.max_length, &["state"])?;
    if let Some(tokens) = state.uncut.filter(|_| window.strict) {
        return Err(RequestError::WindowExceeded { tokens, window: window.max_length });
    }
    truncated.state = state.uncut.is_some();
    let windows: Vec<_> = windows(&state.ids).map(framed).collect();

    let (mut questions, mut options) = (Vec::new(), Vec::new());
    for (name, question) in &request.questions {
        budget.parts(question)?;
        let (path, (asked, offered)) = (["questions", name], texts(question));
        let asked = Encoded::new(tokenizer, &asked, QUESTION_TOKENS, &path)?;
        let (first, mut is_cut) = (options.len(), asked.uncut.is_some());
        for (words, role) in offered {
            let option = Encoded::new(tokenizer, &words, OPTION_TOKENS, &path)?;
            // An echo repeats the question, so cutting it hides nothing from the model.
            is_cut |= option.uncut.is_some() && role != OptionRole::Echo;
            options.push((framed(&option.ids), role));
        }
        if is_cut && window.strict {
            let reason = format!(
                "this model reads at most {QUESTION_TOKENS} tokens of a question and \
                 {OPTION_TOKENS} of an option"
            );
            return Err(RequestError::invalid(&path, reason));
        }
        truncated.questions.extend(is_cut.then(|| name.clone()));
        let ids = [asked.ids.as_slice(), &tokenizer.closing].concat();
        questions.push(QuestionTokens { ids, options: (first..options.len()).collect() });
    }

    let mut group = PromptGroup::new(windows.concat(), questions);
    group.sentences = Some(Sentences { windows: windows.iter().map(Vec::len).collect(), options });
    if group.tokens() > REQUEST_TOKENS {
        let reason = format!(
            "they take {} tokens over the state's {} windows, and the limit is {REQUEST_TOKENS}; \
             ask fewer at a time",
            group.tokens(),
            windows.len()
        );
        return Err(RequestError::invalid(&["questions"], reason));
    }
    let truncated = (truncated != Truncated::default()).then_some(truncated);
    Ok(Prompt { groups: vec![group], truncated })
}

impl Sentences {
    /// The layout for a group that has token ids and no text, as benchmarks and self-checks make
    /// them. Each option is one token.
    pub fn of_ids(group: &PromptGroup) -> Self {
        let longest = group.questions.iter().max_by_key(|question| question.ids.len());
        let tokens = longest.into_iter().flat_map(|question| &question.ids);
        Self {
            windows: group.state.chunks(WINDOW_TOKENS).map(<[u32]>::len).collect(),
            options: tokens.map(|&id| (vec![id], OptionRole::Choice)).collect(),
        }
    }

    /// The tokens that `questions` take: each in every window, and their options once.
    pub fn tokens(&self, questions: &[QuestionTokens]) -> usize {
        let of_one = |question: &QuestionTokens| {
            let options = question.options.iter().filter_map(|&index| self.options.get(index));
            question.ids.len() * self.windows.len()
                + options.map(|(ids, _)| ids.len()).sum::<usize>()
        };
        questions.iter().map(of_one).sum()
    }
}

/// The token ids of as much of a text as there is room for.
struct Encoded {
    ids: Vec<u32>,
    /// Present if the text was cut: a lower bound on its tokens.
    uncut: Option<usize>,
}

impl Encoded {
    fn new(
        tokenizer: &Tokenizer,
        text: &str,
        room: usize,
        path: &[&str],
    ) -> Result<Self, RequestError> {
        let start = &text[..text.floor_char_boundary(room.saturating_mul(BYTES_PER_TOKEN))];
        let mut ids = tokenizer.encode_start(start, room, path)?;
        let uncut = (ids.len() > room || start.len() < text.len()).then(|| ids.len().max(room + 1));
        ids.truncate(room);
        Ok(Self { ids, uncut })
    }
}

/// The fewest overlapping windows that cover `ids`, of even length. An empty state has one too.
fn windows(ids: &[u32]) -> impl Iterator<Item = &[u32]> {
    let advance = ids.len().saturating_sub(WINDOW_OVERLAP);
    let count = advance.div_ceil(WINDOW_TOKENS - WINDOW_OVERLAP).max(1);
    let start = move |index: usize| advance * index / count;
    (0..count)
        .map(move |index| &ids[start(index)..ids.len().min(start(index + 1) + WINDOW_OVERLAP)])
}

/// The words that continue the state, and those of each option.
fn texts(question: &Question) -> (String, Vec<(String, OptionRole)>) {
    let asked = text(question.instructions());
    match question {
        Question::Noul { criteria, .. } => {
            let [yes, no] =
                ["true", "false"].map(|key| criteria.get(key).map(text).unwrap_or_default());
            let labelled = |label: &str, words: &str| match words {
                "" => String::new(),
                _ => format!("{label}: {words}"),
            };
            let whole = joined(" ", &[&asked, &labelled("yes", &yes), &labelled("no", &no)]);
            (whole, vec![(joined(" ", &[&asked, &yes]), OptionRole::Echo)])
        }
        Question::Choice { criteria, .. } => {
            let option = |(name, about): (&String, &Json)| {
                (joined(": ", &[name.trim(), &text(about)]), OptionRole::Choice)
            };
            (asked, criteria.iter().map(option).collect())
        }
        Question::Score { criteria, .. } => {
            let levels: Vec<_> = criteria.iter().map(text).collect();
            let numbers: Option<Vec<_>> = levels.iter().map(|level| number(level)).collect();
            let descends = numbers.is_some_and(|numbers| numbers.first() > numbers.last());
            let last = levels.len().saturating_sub(1);
            let level = |(index, words)| {
                (words, OptionRole::Level(if descends { last - index } else { index }))
            };
            (asked, levels.into_iter().enumerate().map(level).collect())
        }
    }
}

/// The value of a level that is a plain decimal number.
fn number(level: &str) -> Option<f64> {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_plain = level.strip_prefix('-').unwrap_or(level).splitn(2, '.').all(is_digits);
    level.parse().ok().filter(|_| is_plain)
}

/// `content` as plain text. Brackets and quotes are dropped, since each would cost a token.
fn text(content: &Json) -> String {
    match content {
        Json::Object(members) => {
            let member = |(key, value)| format!("{key}: {}", text(value));
            members.iter().map(member).collect::<Vec<_>>().join("; ")
        }
        Json::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
        plain => render::content(plain, usize::MAX).into_owned(),
    }
}

fn joined(separator: &str, parts: &[&str]) -> String {
    parts.iter().copied().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_cover_every_token_and_share_their_edges() {
        let bounds = |count: u32| {
            let ids: Vec<u32> = (0..count).collect();
            windows(&ids).map(|own| (own.first().copied(), own.len())).collect::<Vec<_>>()
        };
        assert_eq!(bounds(0), [(None, 0)]);
        assert_eq!(bounds(5), [(Some(0), 5)]);
        assert_eq!(bounds(128), [(Some(0), 128)]);
        // 113 tokens to advance by, in steps of 56 and 57.
        assert_eq!(bounds(129), [(Some(0), 72), (Some(56), 73)]);
        assert_eq!(bounds(352), [(Some(0), 128), (Some(112), 128), (Some(224), 128)]);
    }

    #[test]
    fn only_plain_decimals_are_numbers() {
        assert_eq!(["5", "-1", "0.5"].map(number), [Some(5.0), Some(-1.0), Some(0.5)]);
        assert_eq!(["", "inf", "1e3", "1.", "1 star", "1.2.3"].map(number), [None; 6]);
    }
}
