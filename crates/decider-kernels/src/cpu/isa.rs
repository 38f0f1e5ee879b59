//! Which SIMD instructions this processor has.

/// An instruction set that the kernels are written for. Holding one is proof that it can run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum InstructionSet {
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    Simd128,
    #[cfg_attr(target_feature = "simd128", allow(dead_code))]
    Portable,
}

impl InstructionSet {
    #[cfg(target_arch = "x86_64")]
    pub fn detect() -> Self {
        use std::arch::is_x86_feature_detected as has;
        if has!("avx2") && has!("fma") && has!("f16c") { Self::Avx2 } else { Self::Portable }
    }

    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    pub fn detect() -> Self {
        Self::Simd128
    }

    #[cfg(not(any(target_arch = "x86_64", target_feature = "simd128")))]
    pub fn detect() -> Self {
        Self::Portable
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => "avx2",
            #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
            Self::Simd128 => "simd128",
            Self::Portable => "portable",
        }
    }

    /// Runs `work` compiled for this instruction set, as far as it is inlined here.
    #[inline(always)]
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[cfg(target_arch = "x86_64")]
        if self == Self::Avx2 {
            #[target_feature(enable = "avx2,fma,f16c")]
            fn enabled<T>(work: impl FnOnce() -> T) -> T {
                work()
            }
            // SAFETY: only `detect` makes `Avx2`, and it found these features.
            return unsafe { enabled(work) };
        }
        work()
    }
}

/// Lets the compiler vectorize a block with the widest instructions that this processor has.
macro_rules! vectorized {
    ($work:block) => {
        $crate::cpu::InstructionSet::detect().run(
            #[inline(always)]
            || $work,
        )
    };
}
pub(super) use vectorized;
