//! The embedding table. It is a quarter of the weights and a pass needs a few rows of it, so it
//! stays packed on the host.

use bytes::Bytes;
use decider_kernels::Format;

use crate::Error;

#[derive(Debug)]
pub(crate) struct Embedding {
    format: Format,
    width: usize,
    /// Consecutive rows: how many, and their values followed by their scales.
    parts: Vec<(usize, Bytes)>,
}

impl Embedding {
    pub fn new(format: Format, width: usize) -> Self {
        Self { format, width, parts: Vec::new() }
    }

    /// Appends `rows` rows, which `bytes` begins with.
    pub fn push(&mut self, rows: usize, bytes: Bytes) {
        self.parts.push((rows, bytes));
    }

    /// `[tokens, width]`.
    pub fn rows(&self, tokens: &[u32]) -> Result<Vec<f32>, Error> {
        let (value_bytes, scale_bytes) =
            (self.format.value_bytes(self.width), self.format.scale_bytes(self.width));
        let mut out = vec![0.0; tokens.len() * self.width];
        for (&token, out) in tokens.iter().zip(out.chunks_exact_mut(self.width)) {
            let (row, (rows, bytes)) = self.find(token as usize).ok_or_else(|| {
                Error::InvalidModel(format!(
                    "the tokenizer gave token {token}, which has no embedding"
                ))
            })?;
            let (values, scales) = bytes.split_at(rows * value_bytes);
            self.format.decode(
                &values[row * value_bytes..][..value_bytes],
                &scales[row * scale_bytes..],
                out,
            );
        }
        Ok(out)
    }

    fn find(&self, mut row: usize) -> Option<(usize, &(usize, Bytes))> {
        for part in &self.parts {
            if row < part.0 {
                return Some((row, part));
            }
            row -= part.0;
        }
        None
    }
}
