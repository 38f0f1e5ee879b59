//! Standardizing the embedding table's columns before rounding.
//!
//! The table's rows share a large mean and a few wide columns. Left in, those set every block's
//! scale, and little of the 4 bits is spent on what tells one token from another.

use burn_pack::Tensor;
use decider_kernels::Format;
use decider_model::folder::EMBEDDING_AFFINE;

use crate::{ConvertError, records};

/// `row = stored · scale + mean`.
pub(crate) struct Affine {
    scale: Vec<f32>,
    mean: Vec<f32>,
}

impl Affine {
    /// The mean and standard deviation of each column of `rows`, which are `width` long.
    pub fn of(rows: &[f32], width: usize) -> Self {
        let count = (rows.len() / width) as f32;
        let column = |index: usize| rows[index..].iter().step_by(width);
        let mean: Vec<f32> = (0..width).map(|index| column(index).sum::<f32>() / count).collect();
        let deviation = |(index, mean): (usize, &f32)| {
            (column(index).map(|value| (value - mean).powi(2)).sum::<f32>() / count).sqrt()
        };
        let deviations: Vec<f32> = mean.iter().enumerate().map(deviation).collect();
        // A column that is constant in the sampled rows may vary in others, so its scale has a
        // floor.
        let floor = (deviations.iter().sum::<f32>() / width as f32 / 4.0).max(1e-6);
        Self { scale: deviations.iter().map(|deviation| deviation.max(floor)).collect(), mean }
    }

    pub fn standardize(&self, rows: &mut [f32]) {
        self.each(rows, |value, scale, mean| (value - mean) / scale);
    }

    pub fn restore(&self, rows: &mut [f32]) {
        self.each(rows, |value, scale, mean| value * scale + mean);
    }

    pub fn tensor(&self) -> Result<Tensor, ConvertError> {
        let values = [&self.scale[..], &self.mean].concat();
        records::tensor(EMBEDDING_AFFINE.to_owned(), Format::F32, vec![2, self.mean.len()], &values)
    }

    fn each(&self, rows: &mut [f32], map: impl Fn(f32, f32, f32) -> f32) {
        for row in rows.chunks_exact_mut(self.mean.len()) {
            for ((value, &scale), &mean) in row.iter_mut().zip(&self.scale).zip(&self.mean) {
                *value = map(*value, scale, mean);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_get_a_mean_of_zero_and_a_deviation_of_one() {
        let mut rows = [1.0, 10.0, 3.0, 18.0];
        let affine = Affine::of(&rows, 2);
        affine.standardize(&mut rows);
        assert_eq!(rows, [-1.0, -1.0, 1.0, 1.0]);
        affine.restore(&mut rows);
        assert_eq!(rows, [1.0, 10.0, 3.0, 18.0]);
    }
}
