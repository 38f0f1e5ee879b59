//! The embedding table. It is a quarter of the weights and a pass needs a few rows of it, so it
//! stays packed on the host.

use bytes::Bytes;
use decider_kernels::Format;

use crate::Error;

#[derive(Debug)]
pub(crate) struct Embedding {
    width: usize,
    /// Consecutive rows: how many, their format, and their values followed by their scales.
    parts: Vec<(usize, Format, Bytes)>,
    /// Each column's scale, then each one's mean, if the rows are stored standardized.
    pub affine: Option<Vec<f32>>,
}

impl Embedding {
    pub fn new(width: usize) -> Self {
        Self { width, parts: Vec::new(), affine: None }
    }

    /// Appends `rows` rows, which `bytes` begins with.
    pub fn push(&mut self, rows: usize, format: Format, bytes: Bytes) {
        self.parts.push((rows, format, bytes));
    }

    /// `[tokens, width]`.
    pub fn rows(&self, tokens: &[u32]) -> Result<Vec<f32>, Error> {
        let mut out = vec![0.0; tokens.len() * self.width];
        for (&token, out) in tokens.iter().zip(out.chunks_exact_mut(self.width)) {
            let (row, (rows, format, bytes)) = self.find(token as usize).ok_or_else(|| {
                Error::InvalidModel(format!(
                    "the tokenizer gave token {token}, which has no embedding"
                ))
            })?;
            let (value_bytes, scale_bytes) =
                (format.value_bytes(self.width), format.scale_bytes(self.width));
            let (values, scales) = bytes.split_at(rows * value_bytes);
            format.decode(
                &values[row * value_bytes..][..value_bytes],
                &scales[row * scale_bytes..],
                out,
            );
            if let Some((scales, means)) = self.affine.as_ref().map(|all| all.split_at(self.width))
            {
                for ((value, scale), mean) in out.iter_mut().zip(scales).zip(means) {
                    *value = *value * scale + mean;
                }
            }
        }
        Ok(out)
    }

    fn find(&self, mut row: usize) -> Option<(usize, &(usize, Format, Bytes))> {
        for part in &self.parts {
            if row < part.0 {
                return Some((row, part));
            }
            row -= part.0;
        }
        None
    }
}
