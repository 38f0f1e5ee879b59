//! Seeded random weights, made directly in their packed form.

use std::sync::Arc;

use burn::tensor::{Bytes, Device};
use decider_kernels::{Format, Matrix, MatrixPart};
use half::f16;

use super::{Embedding, EmbeddingRows, Weights};
use crate::Error;
use crate::folder::MAX_RECORD_BYTES;

/// Distinct rows of a synthetic embedding table; the rest repeat them and take no memory.
const EMBEDDING_ROWS: usize = 1024;

/// SplitMix64.
pub(crate) struct Noise(pub u64);

impl Noise {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// `count` values, uniform within `centre ± spread`.
    pub fn floats(&mut self, count: usize, centre: f32, spread: f32) -> Vec<f32> {
        (0..count)
            .map(|_| centre + spread * (self.next() as i32 as f32 / i32::MAX as f32))
            .collect()
    }

    /// `count` weights within `± spread`, stored as `format`.
    pub fn packed(&mut self, format: Format, count: usize, spread: f32) -> Vec<u8> {
        let peak_level = match format {
            Format::F32 => return bytemuck::cast_slice(&self.floats(count, 0.0, spread)).to_vec(),
            Format::Q8 => 128.0,
            Format::Q4 => 8.0,
        };
        let mut bytes = vec![0; format.bytes(count)];
        let (values, scales) = bytes.split_at_mut(format.value_bytes(count));
        values.as_chunks_mut().0.fill_with(|| self.next().to_le_bytes());
        // Random integer levels have a mean of −1/2, so scales get random signs to cancel that.
        let scale = f16::from_f32(spread / peak_level).to_bits();
        scales.as_chunks_mut().0.fill_with(|| (scale ^ self.next() as u16 & 0x80ff).to_le_bytes());
        bytes
    }
}

pub(crate) struct Synthetic {
    format: Format,
    device: Device,
    noise: Noise,
}

impl Synthetic {
    pub fn new(format: Format, device: &Device) -> Self {
        Self { format, device: device.clone(), noise: Noise(1) }
    }

    pub fn embedding(&mut self, tokens: usize, width: usize) -> Embedding {
        let (rows, format) = (tokens.min(EMBEDDING_ROWS), self.format);
        let file = Arc::new(bytes::Bytes::from(self.noise.packed(format, rows * width, 1.0)));
        let part = EmbeddingRows { rows, format, file, offset: 0 };
        Embedding::new(width, vec![part; tokens.div_ceil(rows)])
    }
}

impl Weights for Synthetic {
    fn device(&self) -> &Device {
        &self.device
    }

    fn matrix(&mut self, name: &str, [rows, columns]: [usize; 2]) -> Result<Matrix, Error> {
        // The formats and the split into parts are those that the converter would choose.
        let exact = name.starts_with("head.") || name.contains(".router.");
        let format = if exact { Format::F32 } else { self.format };
        let part_rows = MAX_RECORD_BYTES / format.bytes(columns) / 2 * 2;
        let part = |first: usize| {
            let rows = part_rows.min(rows - first);
            let bytes = self.noise.packed(format, rows * columns, (columns as f32).sqrt().recip());
            MatrixPart::new(Bytes::from_bytes_vec(bytes), format, [rows, columns], &self.device)
        };
        Ok(Matrix::new((0..rows).step_by(part_rows).map(part).collect()))
    }

    fn floats(&mut self, name: &str, shape: &[usize]) -> Result<Vec<f32>, Error> {
        // A clipped projection's input and output ranges: these clamp some values and leave most.
        if name.ends_with(".bounds") {
            return Ok(vec![-1.5, 1.25, -0.75, 1.0]);
        }
        let (centre, spread) = match shape {
            [_] if name.ends_with("weight") || name.contains("scal") => (1.0, 0.3),
            // These decay rates make a DeltaNet remember tens to thousands of tokens.
            _ if name.ends_with("decay") => (-2.0, 1.5),
            [_, columns] => (0.0, (3.0 / *columns as f32).sqrt()),
            _ => (0.0, 0.2),
        };
        Ok(self.noise.floats(shape.iter().product(), centre, spread))
    }
}
