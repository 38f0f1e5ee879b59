//! Which SIMD instructions this processor has.

/// An instruction set that the kernels are written for. Holding one is proof that it can run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct InstructionSet(pub(crate) Kind);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    NeonDot,
    #[cfg(target_feature = "simd128")]
    Simd128,
    #[cfg_attr(target_feature = "simd128", allow(dead_code))]
    Portable,
}

impl InstructionSet {
    /// The best that this processor has.
    #[inline]
    pub fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") && has!("f16c") {
                return Self(Kind::Avx2);
            }
        }
        #[cfg(target_arch = "aarch64")]
        if std::arch::is_aarch64_feature_detected!("dotprod") {
            return Self(Kind::NeonDot);
        }
        #[cfg(target_feature = "simd128")]
        return Self(Kind::Simd128);
        #[cfg(not(target_feature = "simd128"))]
        Self(Kind::Portable)
    }

    /// Its name in device listings.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => "avx2",
            #[cfg(target_arch = "aarch64")]
            Kind::NeonDot => "neon-dotprod",
            #[cfg(target_feature = "simd128")]
            Kind::Simd128 => "simd128",
            Kind::Portable => "portable",
        }
    }

    /// Runs `work` compiled for this instruction set, as far as it is inlined here.
    #[inline(always)]
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma,f16c"))]
        #[cfg_attr(target_arch = "aarch64", target_feature(enable = "dotprod"))]
        unsafe fn enabled<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        if self.0 == Kind::Portable {
            return work();
        }
        // SAFETY: only `detect` makes the other kinds, and it found these features.
        unsafe { enabled(work) }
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
