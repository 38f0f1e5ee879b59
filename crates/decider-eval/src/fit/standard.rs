//! Standardized features, and the way back from weights on those to weights on the model's own.

use decider_core::fit::OptionWeights;
use decider_simd::math::dot;

use super::Observation;
use super::descent::{Problem, add_scaled};
use super::validation::Folds;

/// The share of the features' variance that a reading's first hidden state gets, if it has two.
const FIRST_SHARE: f32 = 0.75;

/// Centres and scales features, so that a penalty means the same for every model and every task.
pub(super) struct Standard {
    means: Vec<f32>,
    factors: Vec<f32>,
}

impl Standard {
    pub fn of(rows: &[Observation], folds: &Folds) -> Self {
        let (mut means, mut factors) = (Vec::new(), Vec::new());
        let states = &rows[0].reading.features;
        let shares = if states.len() == 1 { [1.0, 0.0] } else { [FIRST_SHARE, 1.0 - FIRST_SHARE] };
        for (index, (state, share)) in states.iter().zip(shares).enumerate() {
            let weighted = || {
                let weights = folds.weights.iter().map(|weight| weight / folds.count as f32);
                rows.iter().map(|row| &row.reading.features[index]).zip(weights)
            };
            let mut mean = vec![0.0; state.len()];
            weighted().for_each(|(own, weight)| add_scaled(&mut mean, weight, own));
            let spread = |(own, weight): (&Vec<f32>, f32)| {
                weight * own.iter().zip(&mean).map(|(x, mean)| (x - mean).powi(2)).sum::<f32>()
            };
            // States that hardly differ must not have their rounding errors magnified.
            let factor = (share / weighted().map(spread).sum::<f32>().max(1e-4)).sqrt();
            factors.extend(std::iter::repeat_n(factor, mean.len()));
            means.extend(mean);
        }
        Self { means, factors }
    }

    pub fn apply<'a>(&'a self, row: &'a Observation) -> impl Iterator<Item = f32> + 'a {
        let features = row.reading.features.iter().flatten();
        features.zip(&self.means).zip(&self.factors).map(|((x, mean), factor)| (x - mean) * factor)
    }

    /// The scale and the weights of a correction, which works on features as the model gives them.
    pub fn weights(
        &self,
        problem: &Problem,
        parameters: &[f32],
        sharpness: f32,
        names: &[String],
        taught: &[usize],
    ) -> (f32, Vec<OptionWeights>) {
        let (weights, biases, scale) = problem.unpack(parameters);
        let blank = |name: &String| OptionWeights {
            name: name.clone(),
            bias: 0.0,
            step: 0.0,
            weights: Vec::new(),
        };
        let mut options: Vec<_> = names.iter().map(blank).collect();
        for ((own, bias), &index) in weights.chunks(problem.width).zip(biases).zip(taught) {
            let own = own.iter().zip(&self.factors).map(|(w, factor)| sharpness * w * factor);
            let step = own.clone().fold(1e-12, |top, w| w.abs().max(top)) / 127.0;
            let levels: Vec<f32> = own.map(|weight| (weight / step).round()).collect();
            let option = &mut options[index];
            // The mean is taken off with the rounded weights, so their errors meet only the spread.
            (option.bias, option.step) =
                (sharpness * bias - step * dot(&levels, &self.means), step);
            option.weights = levels.iter().map(|&level| (level as i8).cast_unsigned()).collect();
        }
        (sharpness * scale, options)
    }
}
