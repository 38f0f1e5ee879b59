//! ggml's types of tensors, and how a row of each becomes floats or one of our formats.
//!
//! `Q8_0` and `Q4_0` are our `q8` and `q4` in another order: an f16 scale for each 32 levels. ggml
//! puts each scale before its levels, and we put all scales after all levels.

use decider_kernels::{BLOCK, Format};
use half::{bf16, f16};

/// The types that are not read, by `ggml_type`, so that a refusal can name them.
const OTHERS: &str = "3 Q4_1 6 Q5_0 7 Q5_1 9 Q8_1 10 Q2_K 11 Q3_K 12 Q4_K 13 Q5_K 15 Q8_K \
    16 IQ2_XXS 17 IQ2_XS 18 IQ3_XXS 19 IQ1_S 20 IQ4_NL 21 IQ3_S 22 IQ2_S 23 IQ4_XS 24 I8 25 I16 \
    26 I32 27 I64 28 F64 29 IQ1_M 34 TQ1_0 35 TQ2_0 39 MXFP4 40 NVFP4 41 Q1_0 42 Q2_0 43 F8_E4M3";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Type {
    F32,
    F16,
    BF16,
    Q8,
    /// `Q6_K` is read because `llama-quantize` gives it to the embedding of a `Q4_0` file.
    Q6K,
    Q4,
}

impl Type {
    /// The type with this `ggml_type` number. The error is the name of a type that is not read.
    pub fn of(number: u32) -> Result<Self, String> {
        Ok(match number {
            0 => Self::F32,
            1 => Self::F16,
            2 => Self::Q4,
            8 => Self::Q8,
            14 => Self::Q6K,
            30 => Self::BF16,
            _ => {
                let number = number.to_string();
                let name = OTHERS.split(' ').skip_while(|word| *word != number).nth(1);
                return Err(name.map_or(number.clone(), str::to_owned));
            }
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "F32",
            Self::F16 => "F16",
            Self::BF16 => "BF16",
            Self::Q8 => "Q8_0",
            Self::Q6K => "Q6_K",
            Self::Q4 => "Q4_0",
        }
    }

    /// How many values one block has, and how many bytes.
    fn block(self) -> (usize, usize) {
        match self {
            Self::F32 => (1, 4),
            Self::F16 | Self::BF16 => (1, 2),
            Self::Q8 => (BLOCK, 34),
            Self::Q6K => (256, 210),
            Self::Q4 => (BLOCK, 18),
        }
    }

    /// The bytes of a row of `columns`, if those are whole blocks.
    pub fn row_bytes(self, columns: usize) -> Option<usize> {
        let (values, bytes) = self.block();
        columns.is_multiple_of(values).then_some(columns / values * bytes)
    }

    /// The format of a model that is mostly of this type. It is `None` for floats, which can be
    /// converted to any format.
    pub fn format(self) -> Option<Format> {
        match self {
            Self::F32 | Self::F16 | Self::BF16 => None,
            Self::Q8 | Self::Q6K => Some(Format::Q8),
            Self::Q4 => Some(Format::Q4),
        }
    }

    /// Unpacks the whole blocks in `bytes`.
    pub fn decode(self, bytes: &[u8], out: &mut [f32]) {
        let (values, size) = self.block();
        for (block, out) in bytes.chunks_exact(size).zip(out.chunks_exact_mut(values)) {
            match self {
                Self::F32 => out[0] = f32::from_le_bytes([block[0], block[1], block[2], block[3]]),
                Self::F16 => out[0] = half_at(block, 0),
                Self::BF16 => out[0] = bf16::from_le_bytes([block[0], block[1]]).to_f32(),
                Self::Q6K => decode_six_bits(block, out),
                Self::Q8 | Self::Q4 => {
                    let scale = half_at(block, 0);
                    for (out, level) in out.iter_mut().zip(self.levels(block)) {
                        *out = f32::from(level as i8) * scale;
                    }
                }
            }
        }
    }

    /// Writes the row in `bytes` to `levels` and `scales`, in a quantized `format`. It is rounded
    /// only if `format` cannot hold its levels as they are. `None` if a value is not finite.
    pub fn pack(
        self,
        bytes: &[u8],
        format: Format,
        levels: &mut [u8],
        scales: &mut [u8],
    ) -> Option<()> {
        if !matches!((self, format), (Self::Q4, _) | (Self::Q8, Format::Q8)) {
            let mut values = vec![0.0; scales.len() / 2 * BLOCK];
            self.decode(bytes, &mut values);
            let packed = format.encode(&values).ok()?;
            levels.copy_from_slice(&packed[..levels.len()]);
            scales.copy_from_slice(&packed[levels.len()..]);
            return Some(());
        }
        let outputs =
            levels.chunks_exact_mut(format.value_bytes(BLOCK)).zip(scales.as_chunks_mut().0);
        for (block, (levels, scale)) in bytes.chunks_exact(self.block().1).zip(outputs) {
            *scale = Some([block[0], block[1]]).filter(|&it| f16::from_le_bytes(it).is_finite())?;
            let own = self.levels(block);
            if format == Format::Q8 {
                levels.copy_from_slice(&own);
                continue;
            }
            for (byte, [low, high]) in levels.iter_mut().zip(own.as_chunks().0) {
                *byte = low & 0xf | high << 4;
            }
        }
        Some(())
    }

    /// The levels of a `Q8_0` or `Q4_0` block, in two's complement. `Q4_0` stores each plus 8: the
    /// first 16 in the low halves of its bytes, and the others in the high halves.
    #[inline]
    fn levels(self, block: &[u8]) -> [u8; BLOCK] {
        let mut levels = [0; BLOCK];
        if self == Self::Q8 {
            levels.copy_from_slice(&block[2..]);
            return levels;
        }
        let (first, second) = levels.split_at_mut(BLOCK / 2);
        for ((first, second), byte) in first.iter_mut().zip(second).zip(&block[2..]) {
            (*first, *second) = ((byte & 0xf).wrapping_sub(8), (byte >> 4).wrapping_sub(8));
        }
        levels
    }
}

/// A `Q6_K` block has 128 bytes with the low four bits of each level plus 32, 64 bytes with the high
/// two, an 8-bit factor for each 16 values, and an f16 scale. Each half of the block is four runs of
/// 32 values. Runs 0 and 2 share their low bytes, as do 1 and 3, and all four share the high bytes.
fn decode_six_bits(block: &[u8], out: &mut [f32]) {
    let scale = half_at(block, 208);
    for (group, out) in out.chunks_exact_mut(16).enumerate() {
        let (half, run, within) = (group / 8, group / 2 % 4, group % 2 * 16);
        let lows = &block[half * 64 + run % 2 * 32 + within..];
        let highs = &block[128 + half * 32 + within..];
        let factor = scale * f32::from(block[192 + group] as i8);
        for ((out, low), high) in out.iter_mut().zip(lows).zip(highs) {
            let level = (low >> (run / 2 * 4)) & 0xf | ((high >> (run * 2)) & 3) << 4;
            *out = f32::from(level as i8 - 32) * factor;
        }
    }
}

fn half_at(bytes: &[u8], at: usize) -> f32 {
    f16::from_le_bytes([bytes[at], bytes[at + 1]]).to_f32()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The f16 −0.5. The blocks in these tests have no level at the end of the range, so rounding
    /// them again would choose another scale, and show.
    const SCALE: [u8; 2] = [0x00, 0xb8];

    fn packed(kind: Type, block: &[u8], format: Format) -> Option<Vec<u8>> {
        let (mut levels, mut scale) = (vec![0; format.value_bytes(BLOCK)], [0; 2]);
        kind.pack(block, format, &mut levels, &mut scale)?;
        Some([&levels[..], &scale].concat())
    }

    #[test]
    fn levels_and_scales_are_moved_and_never_changed() {
        let eight: Vec<u8> = (-16..16).map(|level: i8| level as u8).collect();
        let block = [&SCALE[..], &eight].concat();
        assert_eq!(packed(Type::Q8, &block, Format::Q8), Some([&eight[..], &SCALE].concat()));

        // The first 16 levels are −3 and −2 in turn, and the others 1 and 5.
        let block = [&SCALE[..], &[0x95, 0xd6].repeat(8)].concat();
        let four = [&[0xed; 8][..], &[0x51; 8], &SCALE].concat();
        assert_eq!(packed(Type::Q4, &block, Format::Q4), Some(four));
        let widened = [&[0xfd, 0xfe].repeat(8)[..], &[1, 5].repeat(8), &SCALE].concat();
        assert_eq!(packed(Type::Q4, &block, Format::Q8), Some(widened));
    }

    #[test]
    fn an_infinite_scale_is_refused() {
        assert_eq!(packed(Type::Q8, &[&[0x00, 0x7c][..], &[1; 32]].concat(), Format::Q8), None);
    }

    #[test]
    fn other_types_have_their_names() {
        let names = [12, 3, 43, 99].map(|number| Type::of(number).unwrap_err());
        assert_eq!(names, ["Q4_K", "Q4_1", "F8_E4M3", "99"]);
    }
}
