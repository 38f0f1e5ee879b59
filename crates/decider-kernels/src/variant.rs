//! The ways in which a GPU can compute a matrix product.
//!
//! No way is the fastest on every GPU, so there are several, and measurement chooses among them.

use std::fmt;
use std::str::FromStr;

/// One way to compute a matrix product on a GPU. Its name is stable, and may be stored.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Variant {
    pub(crate) method: Method,
    /// Whether the tiles in workgroup memory hold f16. Sums are always f32.
    pub(crate) half: bool,
}

/// How the threads of a workgroup multiply two tiles.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Method {
    /// Each thread sums 4 × 4 outputs, in a loop over the tile.
    Rolled,
    /// Like `Rolled`, with the loop written out.
    Unrolled,
    /// Each thread sums 8 × 8 outputs, or 4 × 8 from f32 tiles, and so reads the tiles less often.
    Wide,
    /// Subgroups multiply square matrices of this size on the GPU's matrix units.
    Cooperative(usize),
}

/// A name that no [`Variant`] has.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("no variant is called {0:?}; the variants are {names}", names = names())]
pub struct UnknownVariant(String);

/// Every variant with its name, the most promising first.
const NAMED: [(&str, Variant); 8] = [
    ("cooperative-16", Variant { method: Method::Cooperative(16), half: true }),
    ("cooperative-8", Variant { method: Method::Cooperative(8), half: true }),
    ("wide-f16", Variant { method: Method::Wide, half: true }),
    ("rolled-f16", Variant { method: Method::Rolled, half: true }),
    ("unrolled-f16", Variant { method: Method::Unrolled, half: true }),
    ("wide-f32", Variant { method: Method::Wide, half: false }),
    ("unrolled-f32", Variant { method: Method::Unrolled, half: false }),
    ("rolled-f32", Variant::CAUTIOUS),
];

fn names() -> String {
    NAMED.map(|(name, _)| name).join(", ")
}

impl Variant {
    /// The variant that asks the least of a driver: a rolled loop over f32 tiles. It alone
    /// keeps its bounds checks natively.
    pub const CAUTIOUS: Self = Self { method: Method::Rolled, half: false };

    /// The variant that a GPU has when it is opened.
    pub const DEFAULT: Self = Self::CAUTIOUS;

    /// Every variant, the most promising first. An adapter may lack some: see
    /// [`Accelerator::variants`](crate::Accelerator::variants).
    pub fn all() -> Vec<Self> {
        NAMED.map(|(_, variant)| variant).to_vec()
    }

    /// A hash of the matrix product's source. A stored measurement is valid only for the same hash.
    pub fn shader_hash() -> String {
        // FNV-1a, since the standard library's hash may change from one compiler to the next.
        let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let template =
            concat!(include_str!("shader/wgsl/matmul.wgsl"), include_str!("shader/product.rs"));
        format!("{:016x}", template.bytes().fold(0xcbf2_9ce4_8422_2325, step))
    }

    /// The name that [`FromStr`] reads.
    pub fn name(self) -> &'static str {
        let named = NAMED.iter().find(|(_, variant)| *variant == self);
        named.expect("every variant that can be made has a name").0
    }

    /// Whether it rounds both factors of a quantized product to f16.
    pub fn has_half_tiles(self) -> bool {
        self.half
    }

    /// The nearest variant whose tiles hold f32.
    pub fn with_f32_tiles(self) -> Self {
        let method = match self.method {
            Method::Cooperative(_) => Method::Wide,
            method => method,
        };
        Self { method, half: false }
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl fmt::Debug for Variant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl Default for Variant {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl FromStr for Variant {
    type Err = UnknownVariant;

    fn from_str(wanted: &str) -> Result<Self, UnknownVariant> {
        let named = NAMED.iter().find(|(name, _)| *name == wanted);
        named.map(|&(_, variant)| variant).ok_or_else(|| UnknownVariant(wanted.to_owned()))
    }
}

impl serde::Serialize for Variant {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lead_back_to_their_variants() {
        for variant in Variant::all() {
            assert_eq!(variant.to_string().parse(), Ok(variant));
            assert!(Variant::all().contains(&variant.with_f32_tiles()), "{variant}");
        }
        assert_eq!(Variant::CAUTIOUS.name(), "rolled-f32");
        let error = "fast".parse::<Variant>().unwrap_err().to_string();
        assert!(error.contains("\"fast\"") && error.contains("rolled-f32"), "{error}");
    }
}
