//! The requests that the benchmark times.

use std::fmt;
use std::str::FromStr;

use decider_core::{PromptGroup, Question, QuestionTokens, Request};

const TICKET: &str = "Help! My payouts have been failing for 3 days!";
const QUESTIONS: [&str; 5] = [
    "Does this convey urgency?",
    "Is this spam?",
    "Is this comment toxic?",
    "Is money involved?",
    "Is the writer angry?",
];
const OPENINGS: [&str; 8] = [
    "Great video, thanks for making it.",
    "Nobody asked for your opinion.",
    "Check out my channel for free coins!",
    "The second half made no sense to me.",
    "You have no idea what you are saying.",
    "Where can I buy that jacket?",
    "My sister showed me this last week.",
    "This update broke everything again.",
];
const ENDINGS: [&str; 4] =
    ["See you all tomorrow.", "What a joke.", "Please fix it soon!", "Does anyone agree?"];
/// The state of [`Workload::Cached`] is the ticket this many times over.
const CACHED_REPEATS: usize = 40;
/// How many tokens of a [`Workload::Tokens`] prompt form its question. The rest are its state.
const QUESTION_TOKENS: usize = 4;

/// One thing to measure. It is written as its name in lower case, or as a number of tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Workload {
    /// One yes/no question about a sentence: 86 tokens with Qwen's tokenizer.
    Short,
    /// Five yes/no questions about the same sentence: 344 tokens.
    Five,
    /// One question whose prompt has exactly this many tokens.
    Tokens(usize),
    /// 32 short posts with three questions each, all at once.
    Posts,
    /// The five questions on a state of some 500 tokens that is in the cache.
    Cached,
    /// The GPU memory for a prompt of 4,096 tokens, or of the model's window if that is shorter.
    /// Buffers are allocated, and nothing is computed.
    Memory,
}

impl Workload {
    /// The workloads that run by default.
    pub const STANDARD: [Self; 7] = [
        Self::Short,
        Self::Five,
        Self::Tokens(512),
        Self::Tokens(2048),
        Self::Posts,
        Self::Cached,
        Self::Memory,
    ];

    /// Each state with its yes/no questions.
    pub(super) fn texts(self) -> Vec<(String, &'static [&'static str])> {
        match self {
            Self::Short => vec![(TICKET.to_owned(), &QUESTIONS[..1])],
            Self::Five => vec![(TICKET.to_owned(), &QUESTIONS)],
            Self::Cached => vec![([TICKET; CACHED_REPEATS].join(" "), &QUESTIONS)],
            Self::Posts => ENDINGS
                .iter()
                .flat_map(|ending| OPENINGS.map(|opening| format!("{opening} {ending}")))
                .map(|post| (post, &QUESTIONS[..3]))
                .collect(),
            Self::Tokens(_) | Self::Memory => Vec::new(),
        }
    }
}

pub(super) fn request(state: &str, questions: &[&str]) -> Request {
    Request::new(state, questions.iter().map(|&text| (text.to_owned(), Question::noul(text))))
}

/// A prompt of `tokens` arbitrary ids.
pub(super) fn filler(tokens: usize, vocab_size: usize) -> PromptGroup {
    let mut state: Vec<u32> = (0..tokens).map(|index| (index * 7919 % vocab_size) as u32).collect();
    let ids = state.split_off(tokens - QUESTION_TOKENS);
    PromptGroup::new(state, vec![QuestionTokens { ids, options: vec![0, 1] }])
}

/// Token ids for a model with no tokenizer. They have the lengths and the shared prefixes that
/// Qwen's tokenizer would give.
pub(super) fn imitate(state: &str, questions: &[&str], vocab_size: usize) -> PromptGroup {
    // A word or a mark is one token, and so is the space before a digit.
    let words = |text: &str| -> Vec<u32> {
        let spaced = text.replace(['.', ',', '!', '?'], " mark").replace('3', "space 3");
        let hash = |word: &str| {
            word.bytes().fold(0, |id, byte| (id * 31 + usize::from(byte)) % vocab_size)
        };
        spaced.split(' ').map(|word| hash(word) as u32).collect()
    };
    // Filler ids stand for the prompt template's text before and after `text`.
    let framed = |before: usize, text: &str, after: usize| {
        [vec![1; before], words(text), vec![2; after]].concat()
    };
    let question = |text: &&str| {
        let ids = framed(20, text, 40);
        QuestionTokens { options: vec![ids.len() - 24, ids.len() - 13], ids }
    };
    PromptGroup::new(framed(4, state, 5), questions.iter().map(question).collect())
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tokens(count) => count.fmt(formatter),
            named => formatter.pad(&format!("{named:?}").to_lowercase()),
        }
    }
}

impl FromStr for Workload {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = Self::STANDARD.into_iter().find(|workload| workload.to_string() == text);
        let counted = text.parse().ok().filter(|&count| count > QUESTION_TOKENS).map(Self::Tokens);
        named.or(counted).ok_or_else(|| {
            format!(
                "{text:?} is no workload; use short, five, posts, cached, memory, or a number of \
                 tokens above {QUESTION_TOKENS}"
            )
        })
    }
}
