//! Pillow's bicubic filter, to the bit. Other libraries round differently, by enough to change answers.

use super::Bitmap;

/// Weights are fixed-point numbers with this many bits after the point.
const PRECISION: u32 = 22;

/// The consecutive source pixels that make one output pixel: the first, and each one's weight.
type Taps = (usize, Vec<i32>);

impl Bitmap {
    /// Resizes one axis and then the other. Values are rounded to bytes in between, so the order
    /// matters. Pillow 13 begins with the height if that shrinks by over twice as many pixels as
    /// the width.
    pub(super) fn resized(self, [height, width]: [usize; 2]) -> Self {
        if self.height <= height + 2 * self.width.saturating_sub(width) {
            return self.resized_width_first([height, width]);
        }
        let lowered = resample(self.rgb, self.height, height, 3 * self.width);
        Self { width, height, rgb: resample(lowered, self.width, width, 3) }
    }

    /// Resizes the width first, as earlier versions of Pillow do and version 2's specification
    /// requires.
    pub(super) fn resized_width_first(self, [height, width]: [usize; 2]) -> Self {
        let narrowed = resample(self.rgb, self.width, width, 3);
        Self { width, height, rgb: resample(narrowed, self.height, height, 3 * width) }
    }
}

/// Resamples the middle axis of `source`, from the shape `[outer, from, inner]` to
/// `[outer, to, inner]`.
fn resample(source: Vec<u8>, from: usize, to: usize, inner: usize) -> Vec<u8> {
    if from == to {
        return source;
    }
    let all_taps: Vec<Taps> = (0..to).map(|index| taps(index, from, to)).collect();
    let mut out = Vec::with_capacity(source.len() / from * to);
    let mut sums = vec![0_i32; inner];
    for line in source.chunks_exact(from * inner) {
        for (first, weights) in &all_taps {
            sums.fill(1 << (PRECISION - 1));
            for (values, weight) in line[first * inner..].chunks_exact(inner).zip(weights) {
                for (sum, &value) in sums.iter_mut().zip(values) {
                    *sum += i32::from(value) * weight;
                }
            }
            out.extend(sums.iter().map(|sum| (sum >> PRECISION).clamp(0, 255) as u8));
        }
    }
    out
}

fn taps(index: usize, from: usize, to: usize) -> Taps {
    let scale = from as f64 / to as f64;
    // When shrinking, the filter widens so that every source pixel counts.
    let (centre, stretch) = ((index as f64 + 0.5) * scale, scale.max(1.0));
    let first = (centre - 2.0 * stretch + 0.5) as usize;
    let end = ((centre + 2.0 * stretch + 0.5) as usize).min(from);
    let weights: Vec<f64> =
        (first..end).map(|at| cubic((at as f64 - centre + 0.5) * stretch.recip())).collect();
    let total: f64 = weights.iter().sum();
    let fixed = |weight: &f64| (weight / total * f64::from(1 << PRECISION)).round() as i32;
    (first, weights.iter().map(fixed).collect())
}

/// Keys' cubic convolution with a = −0.5.
fn cubic(distance: f64) -> f64 {
    match distance.abs() {
        x if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        x if x < 2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
        _ => 0.0,
    }
}
