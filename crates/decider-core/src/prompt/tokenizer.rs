//! A `tokenizer.json`, set up for prompts.

use std::collections::HashMap;

use tokenizers::models::bpe::BPE;
use tokenizers::{
    DecoderWrapper, Encoding, ModelWrapper, NormalizerWrapper, PostProcessorWrapper,
    PreTokenizerWrapper, TokenizerImpl,
};

use crate::guard::{self, Suspect};
use crate::{RequestError, TokenizerError};

/// Tokens that are read beyond those that are kept. Cutting a text changes only the few tokens
/// next to the cut.
const MARGIN: usize = 1024;
/// A first guess at the bytes of a token. Where it is too low, twice as much text is read.
const BYTES_PER_TOKEN: usize = 6;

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
        guard::guarded(Suspect::Tokenizer, || Self::parse(json, forced_bos))
            .unwrap_or_else(|| Err(TokenizerError(guard::REASON.to_owned())))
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

    /// The tokens of `text`, which is the field at `path`. Of a huge text only the beginning is
    /// encoded, up to well over `wanted` tokens.
    pub fn encode_start(
        &self,
        text: &str,
        wanted: usize,
        path: &[&str],
    ) -> Result<Vec<u32>, RequestError> {
        let enough = wanted.saturating_add(MARGIN);
        let mut bytes = enough.saturating_mul(BYTES_PER_TOKEN);
        loop {
            let start = &text[..text.floor_char_boundary(bytes)];
            let encoding = attempt(path, || self.inner.encode_fast(start, false))?;
            if start.len() == text.len() || encoding.len() >= enough {
                return Ok(encoding.get_ids().to_vec());
            }
            bytes = bytes.saturating_mul(2);
        }
    }

    /// Like [`encode_start`](Self::encode_start), for the end of `text`. Returns how many
    /// characters were skipped, and the tokens with their offsets in characters from there.
    pub fn encode_end(
        &self,
        text: &str,
        wanted: usize,
        path: &[&str],
    ) -> Result<(usize, Encoding), RequestError> {
        let enough = wanted.saturating_add(MARGIN);
        let mut bytes = enough.saturating_mul(BYTES_PER_TOKEN);
        loop {
            let (skipped, end) = text.split_at(self.restart(text, bytes, path)?);
            let encoding = attempt(path, || self.inner.encode_char_offsets(end, false))?;
            if skipped.is_empty() || encoding.len() >= enough {
                return Ok((skipped.chars().count(), encoding));
            }
            bytes = bytes.saturating_mul(2);
        }
    }

    /// A place at least `bytes` before the end of `text`, from which it has the tokens that it has
    /// as a whole. Not every place will do: how a run such as `xxxx…` is divided into tokens
    /// depends on where the run begins.
    fn restart(&self, text: &str, bytes: usize, path: &[&str]) -> Result<usize, RequestError> {
        let latest = text.floor_char_boundary(text.len().saturating_sub(bytes));
        // No token goes on past the end of a word. One more word is taken, since a tokenizer may
        // treat the first word of a text differently.
        let mut start = word_end(text, word_end(text, latest));
        if latest - start <= bytes || self.marks_beginning(path)? {
            return Ok(start);
        }
        // No word ends nearby, so the run is followed from its beginning, a piece at a time. A run
        // usually repeats itself, and then only its first pieces are encoded.
        let mut steps = HashMap::new();
        while latest - start > bytes {
            let piece = &text[start..text.floor_char_boundary(start + bytes)];
            if !steps.contains_key(piece) {
                steps.insert(piece, self.last_sure_boundary(piece, path)?);
            }
            let Some(step) = steps[piece] else { break };
            start += step;
        }
        Ok(start)
    }

    /// Whether a space is put before each text, which would shift a run that is begun in its
    /// middle.
    fn marks_beginning(&self, path: &[&str]) -> Result<bool, RequestError> {
        let [alone, later] = ["x", "\nx"].map(|text| self.encode_start(text, 0, path));
        Ok(!later?.ends_with(&alone?))
    }

    /// The last place in `piece`, far enough from its cut end, that lies between two tokens and
    /// between two characters.
    fn last_sure_boundary(
        &self,
        piece: &str,
        path: &[&str],
    ) -> Result<Option<usize>, RequestError> {
        let encoding = attempt(path, || self.inner.encode(piece, false))?;
        let sure = &encoding.get_offsets()[..encoding.len() - MARGIN.min(encoding.len() / 2)];
        let mut pairs = sure.windows(2).rev().map(|pair| (pair[0].1, pair[1]));
        let found =
            pairs.find(|&(before, (start, end))| before == start && 0 < start && start < end);
        Ok(found.map(|(boundary, _)| boundary))
    }
}

/// The last place before byte `end` of `text` that follows a letter or digit and precedes neither;
/// or the text's beginning.
fn word_end(text: &str, end: usize) -> usize {
    let up_to_a_gap = text[..end].trim_end_matches(char::is_alphanumeric);
    up_to_a_gap.trim_end_matches(|character: char| !character.is_alphanumeric()).len()
}

/// Runs `encode` on the field at `path`. A malformed tokenizer may fail only on certain texts.
fn attempt(
    path: &[&str],
    encode: impl FnOnce() -> tokenizers::Result<Encoding>,
) -> Result<Encoding, RequestError> {
    guard::guarded(Suspect::Tokenizer, encode)
        .unwrap_or_else(|| Err(format!("the tokenizer fails: {}", guard::REASON).into()))
        .map_err(|error| RequestError::invalid(path, format!("cannot be tokenized: {error}")))
}
