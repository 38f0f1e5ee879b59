//! The shape of a workgroup in each variant of the matrix product.

use super::Constants;
use crate::variant::Method;
use crate::{Format, Variant};

/// Tokens in a tile.
pub(crate) const TILE_HEIGHT: usize = 64;
/// The cooperative variants multiply so many tokens of a tile, or leave them all out.
pub(crate) const BAND_TOKENS: usize = 16;

/// Everything that is fixed when a matrix product is compiled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Product {
    pub format: Format,
    /// It has f32 tiles if `format` is f32.
    pub variant: Variant,
    /// Threads in the GPU's widest subgroup: a power of two from 4 to 64. Only the cooperative
    /// variants use it.
    pub subgroup: usize,
    /// Whether each workgroup multiplies the tokens of one expert.
    pub routed: bool,
    /// Whether the shapes prove every index right, so that none needs a bounds check.
    pub unchecked: bool,
}

impl Product {
    /// Weight rows in a tile. The scalar variants' tiles fit WebGPU's default 16 KiB of workgroup
    /// memory.
    pub fn tile_width(self) -> usize {
        match self.variant.method {
            Method::Cooperative(side) => 8 * side,
            Method::Wide if self.variant.half => 128,
            _ => 64,
        }
    }

    /// The `[tokens, weight rows]` whose sums one thread of a scalar variant holds.
    fn patch(self) -> [usize; 2] {
        match self.variant.method {
            Method::Wide if self.variant.half => [8, 8],
            Method::Wide => [4, 8],
            _ => [4, 4],
        }
    }

    pub fn threads(self) -> usize {
        match self.variant.method {
            Method::Cooperative(_) => 4 * self.subgroup,
            _ => TILE_HEIGHT * self.tile_width() / self.patch().iter().product::<usize>(),
        }
    }

    /// The workgroups along x and y for so many `tokens` and weight `rows`.
    pub fn tiles(self, tokens: usize, rows: usize) -> [usize; 2] {
        [tokens.div_ceil(TILE_HEIGHT), rows.div_ceil(self.tile_width())]
    }

    pub(super) fn constants(self) -> Constants {
        let Self { format, variant: Variant { method, half }, routed, .. } = self;
        let side = if let Method::Cooperative(side) = method { side } else { 0 };
        let unrolled = method == Method::Unrolled;
        let flags = [
            ("F32", format == Format::F32),
            ("PACKED", format != Format::F32),
            ("Q8", format == Format::Q8),
            ("Q4", format == Format::Q4),
            ("HALF", half),
            ("FULL", !half),
            ("ROUTED", routed),
            ("DENSE", !routed),
            ("COOPERATIVE", side > 0),
            ("SCALAR", side == 0),
            ("ROLLED", !unrolled),
            ("UNROLLED", unrolled),
        ];
        let [own_tokens, own_rows] = self.patch();
        // The threads share out the four quarters of each weight row's and each token's block.
        let [w_loads, x_loads] =
            [self.tile_width(), TILE_HEIGHT].map(|lanes| 4 * lanes / self.threads());
        let sizes = [
            ("HEIGHT", TILE_HEIGHT),
            ("WIDTH", self.tile_width()),
            ("W_LANES", w_loads.div_ceil(4)),
            ("W_QUARTERS", w_loads.min(4)),
            ("X_LANES", x_loads.div_ceil(4)),
            ("X_QUARTERS", x_loads.min(4)),
            ("OWN_TOKENS", own_tokens),
            ("OWN_ROWS", own_rows),
            ("OWN_FOURS", own_rows / 4),
            ("TURNS", if unrolled { 4 } else { 1 }),
            ("SIDE", side),
            ("BAND_TOKENS", BAND_TOKENS),
            ("BANDS", TILE_HEIGHT / BAND_TOKENS),
            ("BAND_SQUARES", BAND_TOKENS.checked_div(side).unwrap_or(0)),
        ];
        flags.map(|(name, on)| (name, usize::from(on))).into_iter().chain(sizes).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tokens that a launch pays for: all of each subgroup, or band, that holds a real one.
    fn multiplied(product: Product, tokens: usize) -> usize {
        let [own_tokens, own_rows] = product.patch();
        let together = match product.variant.method {
            Method::Cooperative(_) => BAND_TOKENS,
            _ => product.subgroup.div_ceil(product.tile_width() / own_rows) * own_tokens,
        };
        let launched = product.tiles(tokens, 1)[0] * TILE_HEIGHT;
        (0..launched).step_by(together).filter(|&first| first < tokens).count() * together
    }

    #[test]
    fn few_tokens_are_multiplied_in_vain() {
        for variant in Variant::all() {
            // A subgroup of 64 spans 32 tokens in the wide variants, and 16 in the others.
            let widest = if variant.method == Method::Wide { 32 } else { 64 };
            for subgroup in [8, 16, 32, widest] {
                let product = Product {
                    format: Format::Q4,
                    variant,
                    subgroup,
                    routed: false,
                    unchecked: false,
                };
                let ratio = |tokens| multiplied(product, tokens) as f64 / tokens as f64;
                assert!((60..=500).all(|tokens| ratio(tokens) >= 1.0));
                let mean = (60..=500).map(ratio).sum::<f64>() / 441.0;
                assert!(mean <= 1.05, "{variant} in subgroups of {subgroup}: {mean}");
            }
        }
    }
}
