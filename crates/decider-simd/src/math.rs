//! Elementwise arithmetic without branches or calls, so that it vectorizes where it is inlined.

use crate::ROUNDER;

/// A nonlinearity. The numbers are those that the GPU's shaders know it by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Activation {
    /// `x`.
    #[default]
    Identity = 0,
    /// `x · sigmoid(x)`.
    Silu = 1,
    /// GELU by its tanh approximation.
    GeluTanh = 2,
    /// `x · Φ(x)`.
    Gelu = 3,
}

/// The number of independent running sums. The compiler may not reorder float additions, so a
/// single sum would not vectorize.
const LANES: usize = 16;

/// Within 3e-7 of `eˣ`, relatively, for `x` in ±87; beyond that it stays at the edge. NaN stays NaN.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // ln 2 in two parts, the first short enough that its multiples are exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let x = x.clamp(-87.0, 87.0);
    let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
    let twos = shifted - ROUNDER;
    let r = x - twos * LN_2[0] - twos * LN_2[1];
    let tail = 1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0));
    let series = 1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * tail)));
    series * f32::from_bits(shifted.to_bits().wrapping_add(127) << 23)
}

/// `1 / (1 + e⁻ˣ)`.
#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// `x · sigmoid(x)`.
#[inline(always)]
pub fn silu(x: f32) -> f32 {
    // `exp` saturates at 87, so `x` is clamped too, or a very negative input would not give about
    // 0.
    x.clamp(-87.0, f32::INFINITY) / (1.0 + exp(-x))
}

/// Inputs are clamped here, where either GELU is as good as 0. Further down `exp` saturates, so the
/// result would grow with `x` again.
const GELU_FLOOR: f32 = -10.0;

#[inline(always)]
fn gelu_tanh(x: f32) -> f32 {
    x.clamp(GELU_FLOOR, f32::INFINITY) * sigmoid(1.595_769 * (x + 0.044_715 * x * x * x))
}

/// The exact GELU. The normal distribution's tail is Abramowitz and Stegun's formula 26.2.17, which
/// is within 1e-7.
#[inline(always)]
fn gelu(x: f32) -> f32 {
    let t = 1.0 / (1.0 + 0.231_641_9 * x.abs());
    let higher = 1.781_477_9 + t * (-1.821_256 + t * 1.330_274_5);
    let tail =
        0.398_942_3 * exp(-0.5 * x * x) * t * (0.319_381_53 + t * (-0.356_563_78 + t * higher));
    x.clamp(GELU_FLOOR, f32::INFINITY) * if x < 0.0 { tail } else { 1.0 - tail }
}

/// Applies `activation` to each value.
#[inline(always)]
pub fn activate(values: &mut [f32], activation: Activation) {
    match activation {
        Activation::Identity => {}
        Activation::Silu => values.iter_mut().for_each(|value| *value = silu(*value)),
        Activation::GeluTanh => values.iter_mut().for_each(|value| *value = gelu_tanh(*value)),
        Activation::Gelu => values.iter_mut().for_each(|value| *value = gelu(*value)),
    }
}

/// Multiplies each value by its own factor.
#[inline(always)]
pub fn multiply(values: &mut [f32], factors: &[f32]) {
    for (value, factor) in values.iter_mut().zip(factors) {
        *value *= factor;
    }
}

/// Adds `term` to `sum`, value by value.
#[inline(always)]
pub fn add(sum: &mut [f32], term: &[f32]) {
    for (sum, term) in sum.iter_mut().zip(term) {
        *sum += term;
    }
}

/// Multiplies every value by `factor`.
#[inline(always)]
pub fn scale(values: &mut [f32], factor: f32) {
    for value in values {
        *value *= factor;
    }
}

#[inline(always)]
fn reduce(
    values: &[f32],
    start: f32,
    term: impl Fn(f32) -> f32,
    join: impl Fn(f32, f32) -> f32,
) -> f32 {
    let (whole, rest) = values.as_chunks::<LANES>();
    let mut lanes = [start; LANES];
    for chunk in whole {
        for lane in 0..LANES {
            lanes[lane] = join(lanes[lane], term(chunk[lane]));
        }
    }
    rest.iter().map(|&value| term(value)).chain(lanes).fold(start, join)
}

/// The sum of the values, in an order that depends on their number alone.
#[inline(always)]
pub fn sum(values: &[f32]) -> f32 {
    reduce(values, 0.0, |x| x, |a, b| a + b)
}

/// The sum of their squares, in the same order as [`sum`].
#[inline(always)]
pub fn sum_of_squares(values: &[f32]) -> f32 {
    reduce(values, 0.0, |x| x * x, |a, b| a + b)
}

/// The sum of the products of two slices of one length.
#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            lanes[lane] += a[lane] * b[lane];
        }
    }
    a_rest.iter().zip(b_rest).map(|(a, b)| a * b).chain(lanes).sum()
}

/// `1 / √(mean(row²) + eps)`.
#[inline(always)]
pub fn inverse_rms(row: &[f32], eps: f32) -> f32 {
    (sum_of_squares(row) / row.len() as f32 + eps).sqrt().recip()
}

/// `row / rms(row) · weight`, in place.
#[inline(always)]
pub fn rms_norm(row: &mut [f32], weight: &[f32], eps: f32) {
    let factor = inverse_rms(row, eps);
    for (value, weight) in row.iter_mut().zip(weight) {
        *value *= factor * weight;
    }
}

/// Turns scores into probabilities, in place.
#[inline(always)]
pub fn softmax(scores: &mut [f32]) {
    let peak = reduce(scores, f32::MIN, |x| x, |a, b| if b > a { b } else { a });
    for score in scores.iter_mut() {
        // Stopping at e⁻⁶⁰ keeps later products clear of subnormal numbers, which are slow.
        *score = exp((*score - peak).clamp(-60.0, 0.0));
    }
    scale(scores, sum(scores).recip());
}

#[cfg(test)]
mod tests {
    #[test]
    fn exp_is_within_its_stated_error() {
        for step in -87_000..=87_000 {
            let x = step as f32 / 1000.0;
            let error = f64::from(super::exp(x)) / f64::from(x).exp() - 1.0;
            assert!(error.abs() < 3e-7, "exp({x}) is off by {error:e}");
        }
        assert!(super::exp(f32::NAN).is_nan());
    }
}
