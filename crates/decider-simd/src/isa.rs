//! Which SIMD instructions this processor has.

use std::fmt;
use std::sync::LazyLock;

/// The environment variable that names the best instruction set that may be used.
const CAP_VARIABLE: &str = "DECIDER_WGPU_ISA";

/// An instruction set that the kernels are written for. Holding one is proof that it can run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct InstructionSet(pub(crate) Kind);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni,
    #[cfg(target_arch = "x86_64")]
    AvxVnni,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    NeonI8mm,
    #[cfg(target_arch = "aarch64")]
    NeonDot,
    #[cfg(target_feature = "simd128")]
    Simd128,
    #[cfg(not(target_feature = "simd128"))]
    Portable,
}

impl Kind {
    /// The instruction sets of this architecture, the best first.
    const ALL: &[Self] = &[
        #[cfg(target_arch = "x86_64")]
        Self::Avx512Vnni,
        #[cfg(target_arch = "x86_64")]
        Self::AvxVnni,
        #[cfg(target_arch = "x86_64")]
        Self::Avx2,
        #[cfg(target_arch = "aarch64")]
        Self::NeonI8mm,
        #[cfg(target_arch = "aarch64")]
        Self::NeonDot,
        #[cfg(target_feature = "simd128")]
        Self::Simd128,
        #[cfg(not(target_feature = "simd128"))]
        Self::Portable,
    ];

    fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Vnni => "avx512-vnni",
            #[cfg(target_arch = "x86_64")]
            Self::AvxVnni => "avx-vnni",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => "avx2",
            #[cfg(target_arch = "aarch64")]
            Self::NeonI8mm => "neon-i8mm",
            #[cfg(target_arch = "aarch64")]
            Self::NeonDot => "neon-dotprod",
            #[cfg(target_feature = "simd128")]
            Self::Simd128 if cfg!(target_feature = "relaxed-simd") => "relaxed-simd",
            #[cfg(target_feature = "simd128")]
            Self::Simd128 => "simd128",
            #[cfg(not(target_feature = "simd128"))]
            Self::Portable => "portable",
        }
    }

    /// Whether this processor has every feature that the kind's code is compiled with.
    fn is_present(self) -> bool {
        #[cfg(target_arch = "aarch64")]
        use std::arch::is_aarch64_feature_detected as has;
        #[cfg(target_arch = "x86_64")]
        use std::arch::is_x86_feature_detected as has;
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Vnni => {
                Self::Avx2.is_present()
                    && has!("avx512f")
                    && has!("avx512bw")
                    && has!("avx512vl")
                    && has!("avx512vnni")
            }
            #[cfg(target_arch = "x86_64")]
            Self::AvxVnni => Self::Avx2.is_present() && has!("avxvnni"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => has!("avx2") && has!("fma") && has!("f16c"),
            #[cfg(target_arch = "aarch64")]
            Self::NeonI8mm => Self::NeonDot.is_present() && has!("i8mm"),
            #[cfg(target_arch = "aarch64")]
            Self::NeonDot => has!("dotprod"),
            // A WebAssembly module does not load where its instructions are missing.
            _ => true,
        }
    }
}

/// The error for a `DECIDER_WGPU_ISA` that names no instruction set of this architecture.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnknownInstructionSet(String);

impl fmt::Display for UnknownInstructionSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = Kind::ALL.iter().map(|kind| kind.name()).collect();
        write!(formatter, "{CAP_VARIABLE} is {:?}; it takes {}", self.0, names.join(", "))
    }
}

impl std::error::Error for UnknownInstructionSet {}

static CHOSEN: LazyLock<Result<InstructionSet, UnknownInstructionSet>> = LazyLock::new(|| {
    let cap = std::env::var_os(CAP_VARIABLE).unwrap_or_default();
    InstructionSet::capped(&cap.to_string_lossy(), Kind::is_present)
});

impl InstructionSet {
    /// The best that this processor has and that `DECIDER_WGPU_ISA` allows. A value of that
    /// variable which [`checked`](Self::checked) refuses is ignored.
    #[inline]
    pub fn detect() -> Self {
        if cfg!(target_arch = "wasm32") {
            return Self(Kind::ALL[0]);
        }
        CHOSEN.as_ref().map_or_else(|_| Self::available()[0], |isa| *isa)
    }

    /// Like [`detect`](Self::detect), but an unknown name in `DECIDER_WGPU_ISA` is an error.
    pub fn checked() -> Result<Self, UnknownInstructionSet> {
        CHOSEN.clone()
    }

    /// Every instruction set that this processor has, the best first, ignoring `DECIDER_WGPU_ISA`.
    pub fn available() -> Vec<Self> {
        Kind::ALL.iter().copied().filter(|kind| kind.is_present()).map(Self).collect()
    }

    /// The first kind from `cap` on that `is_present`. An empty cap allows all.
    fn capped(cap: &str, is_present: impl Fn(Kind) -> bool) -> Result<Self, UnknownInstructionSet> {
        let is_above = |kind: &Kind| !cap.is_empty() && !kind.name().eq_ignore_ascii_case(cap);
        let chosen = Kind::ALL.iter().copied().skip_while(is_above).find(|&kind| is_present(kind));
        chosen.map(Self).ok_or_else(|| UnknownInstructionSet(cap.to_owned()))
    }

    /// Its name in device listings.
    pub fn name(self) -> &'static str {
        self.0.name()
    }

    /// Whether bytes are multiplied faster than 16-bit numbers.
    #[inline]
    pub(crate) fn multiplies_bytes(self) -> bool {
        #[cfg(target_feature = "simd128")]
        return cfg!(target_feature = "relaxed-simd");
        #[cfg(not(target_feature = "simd128"))]
        return self.0 != Kind::Portable;
    }

    /// Runs `work` with this instruction set's float features enabled. Only code that is inlined
    /// into `work` is compiled with them.
    #[inline(always)]
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: this kind is only made where its features were detected.
            Kind::Avx512Vnni => unsafe { with::avx512_vnni(work) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Kind::AvxVnni | Kind::Avx2 => unsafe { with::avx2(work) },
            // Floats need nothing beyond the baseline of the other architectures.
            _ => with::baseline(work),
        }
    }
}

/// Each function runs `work` compiled with the features of one kind.
pub(crate) mod with {
    macro_rules! enabling {
        ($name:ident, $architecture:literal, $features:literal) => {
            #[cfg(target_arch = $architecture)]
            #[target_feature(enable = $features)]
            pub fn $name<T>(work: impl FnOnce() -> T) -> T {
                work()
            }
        };
    }

    enabling!(avx512_vnni, "x86_64", "avx2,fma,f16c,avx512f,avx512bw,avx512vl,avx512vnni");
    enabling!(avx_vnni, "x86_64", "avx2,fma,f16c,avxvnni");
    enabling!(avx2, "x86_64", "avx2,fma,f16c");
    enabling!(neon_i8mm, "aarch64", "dotprod,i8mm");
    enabling!(neon_dot, "aarch64", "dotprod");

    pub fn baseline<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
}

/// Lets the compiler vectorize a block with the widest instructions that this processor has.
#[macro_export]
macro_rules! vectorized {
    ($work:block) => {
        $crate::InstructionSet::detect().run(
            #[inline(always)]
            || $work,
        )
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn a_cap_takes_the_best_that_is_present_at_or_below_it() {
        // As on Zen 4, which has AVX-512 and no AVX-VNNI.
        let chosen = |cap| InstructionSet::capped(cap, |kind| kind != Kind::AvxVnni);
        assert_eq!(chosen("").unwrap().name(), "avx512-vnni");
        assert_eq!(chosen("avx-vnni").unwrap().name(), "avx2");
        assert_eq!(chosen("AVX2").unwrap().name(), "avx2");
        assert_eq!(chosen("portable").unwrap().name(), "portable");
        assert_eq!(
            chosen("neon-i8mm").unwrap_err().to_string(),
            "DECIDER_WGPU_ISA is \"neon-i8mm\"; it takes avx512-vnni, avx-vnni, avx2, portable"
        );
    }

    /// An emulator's processor may lack an extension, and the other tests would pass without it.
    #[test]
    fn the_instruction_sets_are_those_that_the_caller_expects() {
        let names: Vec<_> = InstructionSet::available().into_iter().map(|isa| isa.name()).collect();
        assert_eq!(names.last(), Some(&"portable"));
        if let Ok(expected) = std::env::var("EXPECTED_INSTRUCTION_SETS") {
            assert_eq!(names.join(" "), expected);
        }
    }
}
