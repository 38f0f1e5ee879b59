//! An embedding table. Tables are a quarter to two thirds of the weights and a pass needs a few rows,
//! so they stay packed, on the host or on its disk.

use std::sync::Arc;

use decider_kernels::Format;

use crate::Error;
use crate::folder::RangeReader;

pub(crate) struct Embedding {
    width: usize,
    parts: Vec<Part>,
    /// The scale of each column and then the mean of each, if the rows are stored standardized.
    pub affine: Option<Vec<f32>>,
}

/// Consecutive rows: from `offset` on, `file` has their values and then their scales.
#[derive(Clone)]
pub(crate) struct Part {
    pub rows: usize,
    pub format: Format,
    pub file: Arc<dyn RangeReader>,
    pub offset: usize,
}

impl Embedding {
    pub fn new(width: usize, parts: Vec<Part>) -> Self {
        Self { width, parts, affine: None }
    }

    /// The rows of `tokens` as floats, `[tokens, width]`.
    pub fn rows(&self, tokens: &[u32]) -> Result<Vec<f32>, Error> {
        let mut out = vec![0.0; tokens.len() * self.width];
        for (&token, out) in tokens.iter().zip(out.chunks_exact_mut(self.width)) {
            let (row, Part { rows, format, file, offset }) =
                self.find(token as usize).ok_or_else(|| {
                    Error::InvalidModel(format!(
                        "the tokenizer gave token {token}, which has no embedding"
                    ))
                })?;
            let (values, scales) = (format.value_bytes(self.width), format.scale_bytes(self.width));
            format.decode(
                &file.read_range(offset + row * values, values)?,
                &file.read_range(offset + rows * values + row * scales, scales)?,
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

    fn find(&self, mut row: usize) -> Option<(usize, &Part)> {
        for part in &self.parts {
            if row < part.rows {
                return Some((row, part));
            }
            row -= part.rows;
        }
        None
    }
}

impl std::fmt::Debug for Embedding {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Embedding({} wide, in {} parts)", self.width, self.parts.len())
    }
}
