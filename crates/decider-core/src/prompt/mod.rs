//! From a request to token ids that fit the model's window.

mod codes;
mod images;
mod pointer;
pub(crate) mod render;
mod sentences;
mod tokenizer;

use std::num::NonZeroUsize;

pub use sentences::OptionRole;
pub(crate) use sentences::Sentences;
use tokenizer::Tokenizer;

use crate::{
    Dialect, ImageSettings, PlacedImage, Request, RequestError, SoftTokenSettings, TokenizerError,
    Truncated, Usage,
};

/// How prompts are fitted to the model's context.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Window {
    /// Tokens that a state and one question may take together.
    pub max_length: usize,
    /// Refuse a prompt that does not fit, instead of cutting it. Version 2 always does.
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

    fn check(&self, tokens: usize) -> Result<(), RequestError> {
        if tokens <= self.max_length {
            return Ok(());
        }
        Err(RequestError::WindowExceeded { tokens, window: self.max_length })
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
#[non_exhaustive]
pub struct PromptGroup {
    /// The state's token ids.
    pub state: Vec<u32>,
    /// The images whose placeholders are among those tokens, in order.
    pub images: Vec<PlacedImage>,
    /// Each question follows the state and sees no other question.
    pub questions: Vec<QuestionTokens>,
    /// The state's windows and the options' texts, if the group is for a sentence encoder.
    pub(crate) sentences: Option<Sentences>,
}

/// One question as token ids. Its last token is the one that asks for the answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QuestionTokens {
    /// The question's token ids.
    pub ids: Vec<u32>,
    /// For each option, the index in `ids` of the token that it is scored from. A sentence
    /// encoder's options are texts of their own, and these are their numbers in the group.
    pub options: Vec<usize>,
}

impl PromptGroup {
    /// A group without images.
    pub fn new(state: Vec<u32>, questions: Vec<QuestionTokens>) -> Self {
        Self { state, images: Vec::new(), questions, sentences: None }
    }

    /// The state's tokens once, and each question's. A sentence encoder reads a question once for
    /// each window of the state.
    pub fn tokens(&self) -> usize {
        let asked = match &self.sentences {
            Some(sentences) => sentences.tokens(&self.questions),
            None => self.questions.iter().map(|question| question.ids.len()).sum(),
        };
        self.state.len() + asked
    }
}

impl Prompt {
    /// The token counts to report.
    pub fn usage(&self) -> Usage {
        Usage {
            input_tokens: self.groups.iter().map(PromptGroup::tokens).sum(),
            output_tokens: self.groups.iter().map(|group| group.questions.len()).sum(),
        }
    }
}

/// Renders, tokenizes and fits requests for one model.
pub struct Prompter {
    tokenizer: Tokenizer,
    dialect: Dialect,
    /// How a version 1 prompt takes images.
    images: Option<ImageSettings>,
    /// How a version 2 prompt takes images.
    soft_tokens: Option<SoftTokenSettings>,
}

impl Prompter {
    /// For a version 1 model that reads text, from its `tokenizer.json`. With `forced_bos`, states
    /// begin with that token even where the tokenizer adds none.
    pub fn new(tokenizer_json: &[u8], forced_bos: Option<&str>) -> Result<Self, TokenizerError> {
        let tokenizer = Tokenizer::new(tokenizer_json, forced_bos)?;
        Ok(Self { tokenizer, dialect: Dialect::Pointer, images: None, soft_tokens: None })
    }

    /// This prompter, set up for a model of `dialect`.
    pub fn with_dialect(mut self, dialect: Dialect) -> Result<Self, TokenizerError> {
        match dialect {
            Dialect::Pointer => {}
            Dialect::Codes { .. } => self.tokenizer.make_plain(&codes::CONTROL_TOKENS)?,
            // Even an empty text needs a token to take the mean of.
            Dialect::Sentences if self.tokenizer.closing.is_empty() => {
                return Err(TokenizerError(
                    "it must end each text with a special token".to_owned(),
                ));
            }
            Dialect::Sentences => self.tokenizer.make_plain(&[])?,
        }
        Ok(Self { dialect, ..self })
    }

    /// This prompter, set up for a version 1 model that takes `images`, or with `None` takes none.
    pub fn with_images(self, images: Option<ImageSettings>) -> Self {
        Self { images, ..self }
    }

    /// This prompter, set up for a version 2 model that takes images. The tokenizer must have the
    /// image tokens.
    pub fn with_soft_tokens(self, settings: SoftTokenSettings) -> Result<Self, TokenizerError> {
        self.tokenizer.check_ids(&codes::image_tokens(&settings))?;
        Ok(Self { soft_tokens: Some(settings), ..self })
    }

    /// How many tokens the tokenizer knows.
    pub fn vocab_size(&self) -> usize {
        self.tokenizer.vocab_size()
    }

    /// The token ids of `text` by itself.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>, RequestError> {
        self.tokenizer.encode_start(text, usize::MAX, &[])
    }

    /// Validates `request` and turns it into token ids that fit `window`. Its images are decoded
    /// last, so a request that is refused for any other reason costs no work on pixels.
    pub fn prompt(&self, request: &Request, window: &Window) -> Result<Prompt, RequestError> {
        request.validate()?;
        let takes_images = match self.dialect {
            Dialect::Pointer => self.images.is_some(),
            Dialect::Codes { .. } => self.soft_tokens.is_some(),
            Dialect::Sentences => false,
        };
        if !request.images.is_empty() && !takes_images {
            return Err(RequestError::invalid(&["images"], "this model reads text only"));
        }
        match self.dialect {
            Dialect::Pointer => pointer::prompt(self, request, window),
            Dialect::Codes { prompt, .. } => codes::prompt(self, prompt, request, window),
            Dialect::Sentences => sentences::prompt(&self.tokenizer, request, window),
        }
    }
}
