//! How the numbers of a weight matrix are stored.
//!
//! The quantized formats are burn's own: rows in order, values in two's complement (for 4 bits,
//! the low nibble first), then one f16 scale for each [`BLOCK`] values of a row.

use std::fmt;
use std::ops::Range;

use burn::tensor::DType;
use burn::tensor::quantization::{QuantScheme, QuantStore, QuantValue, ScaleDtype};
use decider_simd::{BLOCK, round_to_bits};
use half::f16;
use serde::{Deserialize, Serialize};

/// The precision of stored weights.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// 32-bit floats.
    F32,
    /// 8.5 bits a weight.
    Q8,
    /// 4.5 bits a weight.
    Q4,
}

/// A weight that is NaN, infinite, or too large for a block's scale.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("it holds a value that is not finite or is too large to store")]
pub struct NotFinite;

impl Format {
    /// Every format, most precise first.
    pub const ALL: [Self; 3] = [Self::F32, Self::Q8, Self::Q4];

    /// The name used on the command line and in manifests.
    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::Q8 => "q8",
            Self::Q4 => "q4",
        }
    }

    /// The burn type of a tensor stored this way.
    pub fn dtype(self) -> DType {
        let value = match self {
            Self::F32 => return DType::F32,
            Self::Q8 => QuantValue::Q8F,
            Self::Q4 => QuantValue::Q4F,
        };
        let scheme = QuantScheme::default().with_value(value).with_store(QuantStore::PackedU32(0));
        DType::QFloat(scheme.per_block([1, BLOCK as u8], ScaleDtype::F16))
    }

    /// Bytes that `count` values take without their scales.
    pub fn value_bytes(self, count: usize) -> usize {
        match self {
            Self::F32 => count * 4,
            Self::Q8 => count,
            Self::Q4 => count / 2,
        }
    }

    /// Bytes that the scales of `count` values take.
    pub fn scale_bytes(self, count: usize) -> usize {
        if self == Self::F32 { 0 } else { count / BLOCK * 2 }
    }

    /// Bytes that `count` values take in all.
    pub fn bytes(self, count: usize) -> usize {
        self.value_bytes(count) + self.scale_bytes(count)
    }

    /// Packs `weights`, a multiple of [`BLOCK`] of them, rounding each to the nearest level.
    pub fn encode(self, weights: &[f32]) -> Result<Vec<u8>, NotFinite> {
        self.encode_by(weights, |_, block| {
            let peak =
                block.iter().fold(0.0_f32, |peak, &x| if x.abs() > peak.abs() { x } else { peak });
            // With 4 bits the largest magnitude maps to -8, so that all 16 levels are used.
            if self == Self::Q4 { peak / -8.0 } else { peak.abs() / 127.0 }
        })
    }

    /// Like [`encode`](Self::encode), with the given scale for each block.
    pub fn encode_with(self, weights: &[f32], scales: &[f32]) -> Result<Vec<u8>, NotFinite> {
        self.encode_by(weights, |index, _| scales[index])
    }

    fn encode_by(
        self,
        weights: &[f32],
        scale_of: impl Fn(usize, &[f32; BLOCK]) -> f32,
    ) -> Result<Vec<u8>, NotFinite> {
        if !weights.iter().fold(true, |finite, weight| finite & weight.is_finite()) {
            return Err(NotFinite);
        }
        if self == Self::F32 {
            return Ok(bytemuck::cast_slice(weights).to_vec());
        }
        let mut packed = vec![0; self.bytes(weights.len())];
        let (values, scales) = packed.split_at_mut(self.value_bytes(weights.len()));
        let outputs =
            values.chunks_exact_mut(self.value_bytes(BLOCK)).zip(scales.as_chunks_mut().0);
        for (index, (block, (values, scale))) in
            weights.as_chunks().0.iter().zip(outputs).enumerate()
        {
            *scale = self.encode_block(block, scale_of(index, block), values)?.to_le_bytes();
        }
        Ok(packed)
    }

    fn encode_block(
        self,
        block: &[f32; BLOCK],
        scale: f32,
        values: &mut [u8],
    ) -> Result<f16, NotFinite> {
        let (lowest, highest) = if self == Self::Q4 { (-8.0, 7.0) } else { (-127.0, 127.0) };
        let scale = f16::from_f32(scale);
        if !scale.is_finite() {
            return Err(NotFinite);
        }
        let inverse = if scale.to_f32() == 0.0 { 0.0 } else { scale.to_f32().recip() };
        let levels = block.map(|x| round_to_bits((x * inverse).clamp(lowest, highest)) as u8);
        if self == Self::Q4 {
            for (byte, [low, high]) in values.iter_mut().zip(levels.as_chunks().0) {
                *byte = low & 0xf | high << 4;
            }
        } else {
            values.copy_from_slice(&levels);
        }
        Ok(scale)
    }

    /// Some `rows` of the `packed` matrix of `shape`, packed by themselves.
    pub fn rows_of(self, packed: &[u8], shape: [usize; 2], rows: Range<usize>) -> Vec<u8> {
        let (values, scales) = packed.split_at(self.value_bytes(shape[0] * shape[1]));
        let (start, end) = (rows.start * shape[1], rows.end * shape[1]);
        [
            &values[self.value_bytes(start)..self.value_bytes(end)],
            &scales[self.scale_bytes(start)..self.scale_bytes(end)],
        ]
        .concat()
    }

    /// Unpacks all that [`encode`](Self::encode) gave.
    pub fn decode_all(self, packed: &[u8], out: &mut [f32]) {
        let (values, scales) = packed.split_at(self.value_bytes(out.len()));
        self.decode(values, scales, out);
    }

    /// Unpacks whole blocks into `out`, from their `values` and their `scales`.
    pub fn decode(self, values: &[u8], scales: &[u8], out: &mut [f32]) {
        if self == Self::F32 {
            return bytemuck::cast_slice_mut(out).copy_from_slice(values);
        }
        let blocks = values.chunks_exact(self.value_bytes(BLOCK)).zip(scales.as_chunks().0);
        for (out, (values, &scale)) in out.chunks_exact_mut(BLOCK).zip(blocks) {
            let scale = f16::from_le_bytes(scale).to_f32();
            for (i, out) in out.iter_mut().enumerate() {
                let level = match self {
                    Self::Q4 => (values[i / 2] << (4 - i % 2 * 4)) as i8 >> 4,
                    _ => values[i] as i8,
                };
                *out = f32::from(level) * scale;
            }
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}
