//! From a request to token ids that fit the model's window.

use std::num::NonZeroUsize;
use std::ops::Range;

use tokenizers::models::bpe::BPE;
use tokenizers::{
    DecoderWrapper, Encoding, ModelWrapper, NormalizerWrapper, PostProcessorWrapper,
    PreTokenizerWrapper, Tokenizer, TokenizerImpl,
};

use crate::limits::MAX_QUESTION_BYTES;
use crate::render::{self, RenderedQuestion};
use crate::{Request, RequestError, TokenizerError, Truncated, Usage};

/// Tokens read beyond the window. Cutting a text changes only its last few tokens.
const MARGIN: usize = 1024;

type BpeTokenizer = TokenizerImpl<
    BPE,
    NormalizerWrapper,
    PreTokenizerWrapper,
    PostProcessorWrapper,
    DecoderWrapper,
>;

/// How prompts are fitted to the model's context.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// Tokens that a state and one question may take together.
    pub max_length: usize,
    /// Refuse a prompt that does not fit, instead of cutting it.
    pub strict: bool,
    /// A long state is cut to fit the longest question in each group of this many.
    pub max_batch: NonZeroUsize,
}

impl Window {
    /// The reference's defaults for a context of `max_length` tokens.
    pub fn new(max_length: usize) -> Self {
        const MAX_BATCH: NonZeroUsize = NonZeroUsize::new(32).unwrap();
        Self { max_length, strict: false, max_batch: MAX_BATCH }
    }

    /// Tokens for the state and for each question. Questions come first, up to three quarters.
    fn share(&self, state: usize, longest_question: usize) -> Result<(usize, usize), RequestError> {
        let tokens = state + longest_question;
        if !self.strict {
            let reserve = longest_question.min((self.max_length * 3 / 4).max(1));
            Ok((self.max_length.saturating_sub(reserve).max(1), reserve))
        } else if tokens <= self.max_length {
            Ok((state, longest_question))
        } else {
            Err(RequestError::WindowExceeded { tokens, window: self.max_length })
        }
    }
}

/// A request as token ids.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Prompt {
    /// The questions in order, in groups that read the same cut of the state.
    pub groups: Vec<PromptGroup>,
    /// What was left out, if anything.
    pub truncated: Option<Truncated>,
}

/// A state and the questions that continue it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PromptGroup {
    /// The state's token ids.
    pub state: Vec<u32>,
    /// Each question follows the state and sees no other question.
    pub questions: Vec<QuestionTokens>,
}

/// One question as token ids. Its last token is the one that asks for the answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QuestionTokens {
    /// The question's token ids.
    pub ids: Vec<u32>,
    /// The index in `ids` of each option's last token.
    pub options: Vec<usize>,
}

impl Prompt {
    /// The token counts to report.
    pub fn usage(&self) -> Usage {
        let questions = || self.groups.iter().flat_map(|group| &group.questions);
        let states: usize = self.groups.iter().map(|group| group.state.len()).sum();
        Usage {
            input_tokens: states + questions().map(|question| question.ids.len()).sum::<usize>(),
            output_tokens: questions().count(),
        }
    }
}

/// Renders, tokenizes and fits requests for one model.
pub struct Prompter {
    tokenizer: Tokenizer,
    /// Special tokens that go before and after a state's own.
    opening: Vec<u32>,
    closing: Vec<u32>,
}

impl Prompter {
    /// Reads a `tokenizer.json`. With `forced_bos`, states begin with that token even where the
    /// tokenizer adds none.
    pub fn new(tokenizer_json: &[u8], forced_bos: Option<&str>) -> Result<Self, TokenizerError> {
        // The tokenizers crate panics on some malformed files.
        std::panic::catch_unwind(|| Self::parse(tokenizer_json, forced_bos))
            .unwrap_or_else(|_| Err(TokenizerError("its parts contradict each other".to_owned())))
    }

    fn parse(tokenizer_json: &[u8], forced_bos: Option<&str>) -> Result<Self, TokenizerError> {
        let unusable = |error: tokenizers::Error| TokenizerError(error.to_string());
        // Told the kind of model, the parser does not first copy the whole vocabulary to find out.
        let mut tokenizer = BpeTokenizer::from_bytes(tokenizer_json)
            .map(Tokenizer::from)
            .or_else(|_| Tokenizer::from_bytes(tokenizer_json))
            .map_err(unusable)?;
        if matches!(tokenizer.get_model(), ModelWrapper::BPE(bpe) if bpe.dropout.is_some_and(|p| p > 0.0))
        {
            return Err(TokenizerError("BPE dropout would make answers random".to_owned()));
        }
        // Released files carry the truncation and padding of their last training batch.
        tokenizer.with_padding(None).with_truncation(None).map_err(unusable)?;

        let probe = tokenizer.encode("x", true).map_err(unusable)?;
        let (ids, added) = (probe.get_ids(), probe.get_special_tokens_mask());
        let leading = added.iter().take_while(|&&flag| flag == 1).count();
        let trailing = added[leading..].iter().rev().take_while(|&&flag| flag == 1).count();
        let mut opening = ids[..leading].to_vec();
        let mut closing = ids[ids.len() - trailing..].to_vec();
        if let Some(token) = forced_bos {
            let id = tokenizer
                .token_to_id(token)
                .ok_or_else(|| TokenizerError(format!("it lacks the BOS token {token:?}")))?;
            if opening.first() != Some(&id) {
                (opening, closing) = (vec![id], Vec::new());
            }
        }
        Ok(Self { tokenizer, opening, closing })
    }

    /// How many tokens the tokenizer knows.
    pub fn vocab_size(&self) -> usize {
        self.tokenizer.get_vocab_size(true)
    }

    /// Validates `request` and turns it into token ids that fit `window`.
    pub fn prompt(&self, request: &Request, window: &Window) -> Result<Prompt, RequestError> {
        request.validate()?;
        let state = self.encode_start(&render::state(&request.state), window.max_length)?;
        let state = state.get_ids();
        let added = self.opening.len() + self.closing.len();

        let questions: Vec<_> = request.questions.iter().collect();
        let mut truncated = Truncated::default();
        let (mut groups, mut budget) = (Vec::new(), MAX_QUESTION_BYTES);
        let too_long = || {
            RequestError::invalid(
                &["questions"],
                format!("their text is over the limit of {MAX_QUESTION_BYTES} bytes"),
            )
        };
        for group in questions.chunks(window.max_batch.get()) {
            let encoded = group
                .iter()
                .map(|&(name, question)| {
                    self.encode(name, render::question(question, &mut budget).ok_or_else(too_long)?)
                })
                .collect::<Result<Vec<_>, _>>()?;
            let longest = encoded.iter().map(|question| question.encoding.len()).max().unwrap_or(0);
            let (state_budget, reserve) = window.share(state.len() + added, longest)?;

            let kept = state.len().min(state_budget.saturating_sub(added));
            truncated.state |= kept < state.len();
            let cut = encoded.iter().filter(|question| question.encoding.len() > reserve);
            truncated.questions.extend(cut.map(|question| question.name.to_owned()));
            groups.push(PromptGroup {
                state: [&self.opening, &state[..kept], &self.closing].concat(),
                questions: encoded.iter().map(|q| q.tail(reserve)).collect::<Result<_, _>>()?,
            });
        }
        Ok(Prompt { groups, truncated: (truncated != Truncated::default()).then_some(truncated) })
    }

    /// All of a state's tokens, or well over `wanted`: a huge state costs what its beginning costs.
    fn encode_start(&self, text: &str, wanted: usize) -> Result<Encoding, RequestError> {
        let enough = wanted.saturating_add(MARGIN);
        let mut bytes = enough.saturating_mul(6);
        loop {
            let start = &text[..text.floor_char_boundary(bytes)];
            let encoding = self
                .tokenizer
                .encode_fast(start, false)
                .map_err(|error| untokenizable(&["state"], &error))?;
            if start.len() == text.len() || encoding.len() >= enough {
                return Ok(encoding);
            }
            bytes = bytes.saturating_mul(2);
        }
    }

    fn encode<'a>(
        &self,
        name: &'a str,
        rendered: RenderedQuestion,
    ) -> Result<Encoded<'a>, RequestError> {
        let encoding = self
            .tokenizer
            .encode_char_offsets(rendered.text, false)
            .map_err(|error| untokenizable(&["questions", name], &error))?;
        Ok(Encoded { name, encoding, options: rendered.options })
    }
}

struct Encoded<'a> {
    name: &'a str,
    encoding: Encoding,
    options: Vec<(String, Range<usize>)>,
}

impl Encoded<'_> {
    /// The last `reserve` tokens: the options and the answer marker matter more than the wording.
    fn tail(&self, reserve: usize) -> Result<QuestionTokens, RequestError> {
        let cut = self.encoding.len().saturating_sub(reserve);
        let offsets = &self.encoding.get_offsets()[cut..];
        // A token that runs on into the line break does not belong to the option.
        let last_token = |(option, line): &(String, Range<usize>)| {
            offsets
                .iter()
                .rposition(|&(start, end)| start < end && start >= line.start && end <= line.end)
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

fn untokenizable(path: &[&str], error: &tokenizers::Error) -> RequestError {
    RequestError::invalid(path, format!("cannot be tokenized: {error}"))
}
