//! Multinomial logistic regression that starts from the model's own logits, solved by L-BFGS.
//!
//! With `x` a row's features and `z` the model's logits, option `k` gets the logit
//! `(1 + gain) · z[k] + weights[k] · x + bias[k]`. All parameters are pulled towards zero, where the
//! answer is the model's own, so a few rows move it only a little.

use std::collections::VecDeque;

use decider_simd::floats::{View, product};
use decider_simd::math::{dot, exp};

/// The penalties on the biases and the gain. Each is the precision of a normal prior.
const BIAS_PENALTY: f32 = 1.0;
const GAIN_PENALTY: f32 = 2.0;
/// Earlier steps from which L-BFGS estimates the curvature.
const HISTORY: usize = 8;
/// A descent ends after this many steps, or when two in a row gain less than this share of the loss.
const MAX_STEPS: usize = 60;
const TOLERANCE: f64 = 2e-4;
const MAX_HALVINGS: usize = 12;

/// The rows of one question. Matrices over options are `[options, rows]`.
pub(super) struct Problem {
    pub rows: usize,
    pub options: usize,
    pub width: usize,
    /// `[rows, width]`, and its transpose. The product is fastest along contiguous rows.
    features: Vec<f32>,
    transposed: Vec<f32>,
    /// The model's logits, less each row's mean.
    pub prior: Vec<f32>,
    /// The gain is this times its parameter. That gives it about the curvature of a weight.
    gain_unit: f32,
    /// Each row's probabilities, which sum to one.
    pub targets: Vec<f32>,
}

impl Problem {
    /// `features` is `[rows, width]`, and each row should have a length of about one.
    pub fn new(features: Vec<f32>, rows: usize, mut prior: Vec<f32>, targets: Vec<f32>) -> Self {
        let (width, options) = (features.len() / rows, prior.len() / rows);
        let column = |index| features.iter().skip(index).step_by(width).copied();
        let transposed = (0..width).flat_map(column).collect();
        for row in 0..rows {
            let mean = prior.iter().skip(row).step_by(rows).sum::<f32>() / options as f32;
            prior.iter_mut().skip(row).step_by(rows).for_each(|logit| *logit -= mean);
        }
        let gain_unit = (dot(&prior, &prior) / rows as f32).sqrt().max(1.0).recip();
        Self { rows, options, width, features, transposed, prior, gain_unit, targets }
    }

    /// The same problem, in which the model's logits keep a factor of one.
    pub fn without_gain(self) -> Self {
        Self { gain_unit: 0.0, ..self }
    }

    /// The parameters of the model's own answer: `[options, width]` weights, the biases and the gain.
    pub fn origin(&self) -> Vec<f32> {
        vec![0.0; self.options * (self.width + 1) + 1]
    }

    /// The weights, the biases, and the factor of the model's logits.
    pub fn unpack<'p>(&self, parameters: &'p [f32]) -> (&'p [f32], &'p [f32], f32) {
        let (weights, rest) = parameters.split_at(self.options * self.width);
        (weights, &rest[..self.options], 1.0 + self.gain_unit * rest[self.options])
    }

    /// The logits of every row.
    pub fn logits(&self, parameters: &[f32]) -> Vec<f32> {
        let Self { rows, options, width, .. } = *self;
        let (weights, biases, scale) = self.unpack(parameters);
        let mut logits = self.prior.clone();
        for (own, bias) in logits.chunks_mut(rows).zip(biases) {
            own.iter_mut().for_each(|logit| *logit = scale * *logit + bias);
        }
        let left = View::new(weights, [options, width], width);
        product(&mut logits, rows, true, left, View::new(&self.transposed, [width, rows], rows));
        logits
    }

    /// Each row's cross-entropy at `sharpness · logits`, and the probabilities.
    pub fn losses(&self, logits: &[f32], sharpness: f32) -> (Vec<f32>, Vec<f32>) {
        let rows = self.rows;
        let mut tops = vec![f32::NEG_INFINITY; rows];
        for own in logits.chunks(rows) {
            tops.iter_mut().zip(own).for_each(|(top, logit)| *top = top.max(*logit));
        }
        let (mut odds, mut totals, mut losses) =
            (logits.to_vec(), vec![0.0; rows], vec![0.0; rows]);
        for (own, targets) in odds.chunks_mut(rows).zip(self.targets.chunks(rows)) {
            for row in 0..rows {
                let below = sharpness * (own[row] - tops[row]);
                losses[row] -= targets[row] * below;
                // Smaller probabilities would become subnormal numbers, which are slow.
                own[row] = exp(below.max(-30.0));
                totals[row] += own[row];
            }
        }
        for own in odds.chunks_mut(rows) {
            own.iter_mut().zip(&totals).for_each(|(odds, total)| *odds /= total);
        }
        losses.iter_mut().zip(totals).for_each(|(loss, total)| *loss += total.ln());
        (losses, odds)
    }

    /// The penalized loss at `parameters`, with each row counted by its share in `counts`.
    fn evaluate(&self, parameters: Vec<f32>, counts: &[f32], penalty: f32) -> Point {
        let Self { rows, options, width, gain_unit, .. } = *self;
        let (losses, mut errors) = self.losses(&self.logits(&parameters), 1.0);
        for (own, targets) in errors.chunks_mut(rows).zip(self.targets.chunks(rows)) {
            (0..rows).for_each(|row| own[row] = counts[row] * (own[row] - targets[row]));
        }
        let mut gradient = parameters.clone();
        let (of_weights, rest) = gradient.split_at_mut(options * width);
        of_weights.iter_mut().for_each(|value| *value *= penalty);
        rest[..options].iter_mut().for_each(|value| *value *= BIAS_PENALTY);
        rest[options] *= GAIN_PENALTY * gain_unit * gain_unit;
        let of_rows = losses.iter().zip(counts).map(|(loss, count)| f64::from(loss * count));
        let loss = of_rows.sum::<f64>() + f64::from(dot(&gradient, &parameters)) / 2.0;

        let (of_weights, rest) = gradient.split_at_mut(options * width);
        let left = View::new(&errors, [options, rows], rows);
        product(of_weights, width, true, left, View::new(&self.features, [rows, width], width));
        for (of_bias, own) in rest.iter_mut().zip(errors.chunks(rows)) {
            *of_bias += own.iter().sum::<f32>();
        }
        rest[options] += gain_unit * dot(&errors, &self.prior);
        Point { parameters, gradient, loss }
    }
}

struct Point {
    parameters: Vec<f32>,
    gradient: Vec<f32>,
    loss: f64,
}

/// One minimization. It goes a step at a time, so that its caller can report progress and stop.
pub(super) struct Descent<'a> {
    problem: &'a Problem,
    counts: &'a [f32],
    penalty: f32,
    here: Point,
    /// For the latest steps: the change of the parameters, that of the gradient, and their product.
    history: VecDeque<(Vec<f32>, Vec<f32>, f32)>,
    steps_left: usize,
    was_slow: bool,
}

impl<'a> Descent<'a> {
    /// `counts` has each row's weight, which is zero if it is held out. `penalty` is that of the weights.
    pub fn new(problem: &'a Problem, counts: &'a [f32], penalty: f32, start: Vec<f32>) -> Self {
        let (here, history) = (problem.evaluate(start, counts, penalty), VecDeque::new());
        Self { problem, counts, penalty, here, history, steps_left: MAX_STEPS, was_slow: false }
    }

    pub fn is_done(&self) -> bool {
        self.steps_left == 0
    }

    pub fn into_parameters(self) -> Vec<f32> {
        self.here.parameters
    }

    pub fn step(&mut self) {
        let direction = self.direction();
        let slope = f64::from(dot(&direction, &self.here.gradient));
        let try_length = |halvings: usize| {
            let length = 0.5_f32.powi(halvings as i32);
            let mut parameters = self.here.parameters.clone();
            add_scaled(&mut parameters, -length, &direction);
            let next = self.problem.evaluate(parameters, self.counts, self.penalty);
            // Armijo's condition: the loss falls by a part of what the slope promises.
            (next.loss < self.here.loss - 1e-4 * f64::from(length) * slope).then_some(next)
        };
        let Some(next) = (0..MAX_HALVINGS).find_map(try_length) else {
            self.steps_left = 0;
            return;
        };
        let is_slow = self.here.loss - next.loss < TOLERANCE * next.loss;
        self.steps_left = if is_slow && self.was_slow { 0 } else { self.steps_left - 1 };
        self.was_slow = is_slow;

        let (mut moved, mut turned) = (next.parameters.clone(), next.gradient.clone());
        add_scaled(&mut moved, -1.0, &self.here.parameters);
        add_scaled(&mut turned, -1.0, &self.here.gradient);
        let curvature = dot(&moved, &turned);
        if curvature > 1e-12 {
            self.history.push_front((moved, turned, curvature));
            self.history.truncate(HISTORY);
        }
        self.here = next;
    }

    /// The gradient times the estimate of the inverse Hessian, by the two-loop recursion.
    fn direction(&self) -> Vec<f32> {
        let mut direction = self.here.gradient.clone();
        let mut shares = Vec::new();
        for (moved, turned, curvature) in &self.history {
            let share = dot(moved, &direction) / curvature;
            add_scaled(&mut direction, -share, turned);
            shares.push(share);
        }
        let scale = match self.history.front() {
            Some((_, turned, curvature)) => curvature / dot(turned, turned),
            None => dot(&direction, &direction).sqrt().max(1.0).recip(),
        };
        direction.iter_mut().for_each(|value| *value *= scale);
        for ((moved, turned, curvature), share) in self.history.iter().zip(shares).rev() {
            let correction = share - dot(turned, &direction) / curvature;
            add_scaled(&mut direction, correction, moved);
        }
        direction
    }
}

pub(super) fn add_scaled(sum: &mut [f32], factor: f32, term: &[f32]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * term);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn solve(problem: &Problem, counts: &[f32], penalty: f32) -> Vec<f32> {
        let mut descent = Descent::new(problem, counts, penalty, problem.origin());
        while !descent.is_done() {
            descent.step();
        }
        problem.logits(&descent.into_parameters())
    }

    /// Two rows at ±1 with opposite labels, and a third that is held out. By symmetry the weights are
    /// ±w and the biases zero. The loss is 2 ln(1 + e^(−2w)) + λw², whose slope is zero where
    /// λw = 2σ(−2w). At w = ½ that gives λ = 4σ(−1), and a difference of one between the logits.
    #[test]
    fn it_finds_the_minimum_that_calculus_gives_and_ignores_a_row_that_is_held_out() {
        let targets = vec![1.0, 0.0, 0.0, 0.0, 1.0, 1.0];
        let problem = Problem::new(vec![1.0, -1.0, 3.0], 3, vec![0.0; 6], targets);
        let logits = solve(&problem, &[1.0, 1.0, 0.0], 4.0 / (1.0 + 1.0_f32.exp()));
        for (row, expected) in [1.0, -1.0, 3.0].into_iter().enumerate() {
            assert!((logits[row] - logits[3 + row] - expected).abs() < 0.02, "{logits:?}");
        }
    }

    #[test]
    fn labels_that_are_the_models_own_probabilities_change_nothing() {
        let odds = 3.0_f32.ln();
        let (prior, targets) = (vec![odds, 0.0, 0.0, odds], vec![0.75, 0.25, 0.25, 0.75]);
        let logits = solve(&Problem::new(vec![1.0, -1.0], 2, prior, targets), &[1.0; 2], 0.01);
        assert!((logits[0] - logits[2] - odds).abs() < 1e-3, "{logits:?}");
    }
}
