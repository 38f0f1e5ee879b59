//! A `tokenizer.json`, set up for prompts.

use tokenizers::models::bpe::BPE;
use tokenizers::{
    DecoderWrapper, Encoding, ModelWrapper, NormalizerWrapper, PostProcessorWrapper,
    PreTokenizerWrapper, TokenizerImpl,
};

use crate::{RequestError, TokenizerError};

/// Tokens read beyond the window. Cutting a text changes only its last few tokens.
const MARGIN: usize = 1024;

type BpeTokenizer = TokenizerImpl<
    BPE,
    NormalizerWrapper,
    PreTokenizerWrapper,
    PostProcessorWrapper,
    DecoderWrapper,
>;

pub(super) struct Tokenizer {
    inner: tokenizers::Tokenizer,
    /// Special tokens that go before and after a state's own.
    pub opening: Vec<u32>,
    pub closing: Vec<u32>,
}

impl Tokenizer {
    pub fn new(json: &[u8], forced_bos: Option<&str>) -> Result<Self, TokenizerError> {
        // The tokenizers crate panics on some malformed files.
        std::panic::catch_unwind(|| Self::parse(json, forced_bos))
            .unwrap_or_else(|_| Err(TokenizerError("its parts contradict each other".to_owned())))
    }

    fn parse(json: &[u8], forced_bos: Option<&str>) -> Result<Self, TokenizerError> {
        let unusable = |error: tokenizers::Error| TokenizerError(error.to_string());
        // Told the kind of model, the parser does not first copy the whole vocabulary to find out.
        let mut inner = BpeTokenizer::from_bytes(json)
            .map(tokenizers::Tokenizer::from)
            .or_else(|_| tokenizers::Tokenizer::from_bytes(json))
            .map_err(unusable)?;
        if matches!(inner.get_model(), ModelWrapper::BPE(bpe) if bpe.dropout.is_some_and(|p| p > 0.0))
        {
            return Err(TokenizerError("BPE dropout would make answers random".to_owned()));
        }
        // Released files carry the truncation and padding of their last training batch.
        inner.with_padding(None).with_truncation(None).map_err(unusable)?;

        let probe = inner.encode("x", true).map_err(unusable)?;
        let (ids, added) = (probe.get_ids(), probe.get_special_tokens_mask());
        let leading = added.iter().take_while(|&&flag| flag == 1).count();
        let trailing = added[leading..].iter().rev().take_while(|&&flag| flag == 1).count();
        let mut opening = ids[..leading].to_vec();
        let mut closing = ids[ids.len() - trailing..].to_vec();
        if let Some(token) = forced_bos {
            let id = inner
                .token_to_id(token)
                .ok_or_else(|| TokenizerError(format!("it lacks the BOS token {token:?}")))?;
            if opening.first() != Some(&id) {
                (opening, closing) = (vec![id], Vec::new());
            }
        }
        Ok(Self { inner, opening, closing })
    }

    /// Fails unless each of `controls` has its id.
    pub fn check_ids(&self, controls: &[(&str, u32)]) -> Result<(), TokenizerError> {
        let misplaced = |&&(token, id): &&(&str, u32)| self.inner.token_to_id(token) != Some(id);
        match controls.iter().find(misplaced) {
            Some((token, id)) => Err(TokenizerError(format!("{token} must be token {id}"))),
            None => Ok(()),
        }
    }

    /// From now on the spelling of a special token is ordinary text. `controls` must have their ids.
    pub fn make_plain(&mut self, controls: &[(&str, u32)]) -> Result<(), TokenizerError> {
        self.check_ids(controls)?;
        let added = self.inner.get_added_tokens_decoder();
        if let Some(token) = added.values().find(|token| !token.special) {
            let reason = format!("the added token {:?} is not special", token.content);
            return Err(TokenizerError(reason));
        }
        self.inner.set_encode_special_tokens(true);
        Ok(())
    }

    pub fn vocab_size(&self) -> usize {
        self.inner.get_vocab_size(true)
    }

    /// All tokens of the field at `path`, or well over `wanted`: a huge text costs what its
    /// beginning costs.
    pub fn encode_start(
        &self,
        text: &str,
        wanted: usize,
        path: &[&str],
    ) -> Result<Vec<u32>, RequestError> {
        let enough = wanted.saturating_add(MARGIN);
        let mut bytes = enough.saturating_mul(6);
        loop {
            let start = &text[..text.floor_char_boundary(bytes)];
            let encoding = self.inner.encode_fast(start, false).map_err(untokenizable(path))?;
            if start.len() == text.len() || encoding.len() >= enough {
                return Ok(encoding.get_ids().to_vec());
            }
            bytes = bytes.saturating_mul(2);
        }
    }

    /// With each token's place in `text`, in characters.
    pub fn encode_with_offsets(&self, text: &str, path: &[&str]) -> Result<Encoding, RequestError> {
        self.inner.encode_char_offsets(text, false).map_err(untokenizable(path))
    }
}

fn untokenizable(path: &[&str]) -> impl Fn(tokenizers::Error) -> RequestError {
    move |error| RequestError::invalid(path, format!("cannot be tokenized: {error}"))
}
