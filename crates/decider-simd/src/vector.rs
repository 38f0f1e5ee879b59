//! Vectors of floats, for loops that keep their sums in registers.
//!
//! The compiler vectorizes a loop over a slice reliably. Whether it does so for an array of sums
//! depends on what the loop is inlined into, and where it does not, the loop takes five times as long.

use bytemuck::Pod;

/// The float arithmetic of an instruction set. Holding one is proof that it can run.
pub(crate) trait Floats: Copy {
    type Vector: Pod;
    const LANES: usize = size_of::<Self::Vector>() / 4;

    fn splat(self, value: f32) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// `a · b + c`, rounded once where the instruction set can do that.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;

    /// The first `LANES` of `values`.
    #[inline(always)]
    fn load(self, values: &[f32]) -> Self::Vector {
        bytemuck::pod_read_unaligned(bytemuck::cast_slice(&values[..Self::LANES]))
    }

    #[inline(always)]
    fn store(self, vector: Self::Vector, into: &mut [f32]) {
        into[..Self::LANES].copy_from_slice(bytemuck::cast_slice(&[vector]));
    }
}

/// Evaluates `$body`, compiled for `$isa`, with `$floats` bound to its [`Floats`].
macro_rules! with_floats {
    ($isa:expr, |$floats:ident| $body:expr) => {
        match $isa.0 {
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Kind::Avx512Vnni => with_floats!(@ $isa, Avx512, $floats, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::isa::Kind::AvxVnni | $crate::isa::Kind::Avx2 => {
                with_floats!(@ $isa, Avx2, $floats, $body)
            }
            _ => with_floats!(@ $isa, Baseline, $floats, $body),
        }
    };
    (@ $isa:expr, $kind:ident, $floats:ident, $body:expr) => {
        $crate::vector::$kind::run(
            $isa,
            #[inline(always)]
            |$floats| $body,
        )
    };
}
pub(crate) use with_floats;

/// Implements [`Floats`] by intrinsics that neither read nor write memory.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! by_intrinsics {
    ($name:ident, $vector:ty, $splat:ident, $mul:ident, |$a:ident, $b:ident, $c:ident| $fused:expr) => {
        impl Floats for $name {
            type Vector = $vector;

            #[inline(always)]
            fn splat(self, value: f32) -> $vector {
                // SAFETY: `self` is only made where the instructions were detected.
                unsafe { $splat(value) }
            }

            #[inline(always)]
            fn mul(self, a: $vector, b: $vector) -> $vector {
                // SAFETY: as above.
                unsafe { $mul(a, b) }
            }

            #[inline(always)]
            fn mul_add(self, $a: $vector, $b: $vector, $c: $vector) -> $vector {
                // SAFETY: as above.
                unsafe { $fused }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
pub(crate) use x86::{Avx2, Avx512};

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::Floats;
    use crate::InstructionSet;
    use crate::isa::{Kind, with};

    #[derive(Clone, Copy)]
    pub(crate) struct Avx2(());

    impl Avx2 {
        #[inline(always)]
        pub fn run<T>(isa: InstructionSet, work: impl FnOnce(Self) -> T) -> T {
            assert_ne!(isa.0, Kind::Portable);
            // SAFETY: every other kind has AVX2, FMA and F16C.
            unsafe {
                with::avx2(
                    #[inline(always)]
                    || work(Self(())),
                )
            }
        }
    }

    #[derive(Clone, Copy)]
    pub(crate) struct Avx512(());

    impl Avx512 {
        #[inline(always)]
        pub fn run<T>(isa: InstructionSet, work: impl FnOnce(Self) -> T) -> T {
            assert_eq!(isa.0, Kind::Avx512Vnni);
            // SAFETY: that kind is only made where its features were detected.
            unsafe {
                with::avx512_vnni(
                    #[inline(always)]
                    || work(Self(())),
                )
            }
        }
    }

    by_intrinsics!(Avx2, __m256, _mm256_set1_ps, _mm256_mul_ps, |a, b, c| _mm256_fmadd_ps(a, b, c));
    by_intrinsics!(Avx512, __m512, _mm512_set1_ps, _mm512_mul_ps, |a, b, c| {
        _mm512_fmadd_ps(a, b, c)
    });
}

/// Four lanes, in what every processor of the architecture has.
#[derive(Clone, Copy)]
pub(crate) struct Baseline;

impl Baseline {
    #[inline(always)]
    pub fn run<T>(_: crate::InstructionSet, work: impl FnOnce(Self) -> T) -> T {
        work(Self)
    }
}

#[cfg(target_arch = "aarch64")]
mod neon {
    use std::arch::aarch64::*;

    use super::{Baseline, Floats};

    by_intrinsics!(Baseline, float32x4_t, vdupq_n_f32, vmulq_f32, |a, b, c| vfmaq_f32(c, a, b));
}

#[cfg(target_feature = "simd128")]
mod simd128 {
    use std::arch::wasm32::*;

    /// `mul_add` does not fuse, even with relaxed SIMD, so that every browser gets the same bits.
    impl super::Floats for super::Baseline {
        type Vector = v128;

        #[inline(always)]
        fn splat(self, value: f32) -> v128 {
            f32x4_splat(value)
        }

        #[inline(always)]
        fn mul(self, a: v128, b: v128) -> v128 {
            f32x4_mul(a, b)
        }

        #[inline(always)]
        fn mul_add(self, a: v128, b: v128, c: v128) -> v128 {
            f32x4_add(f32x4_mul(a, b), c)
        }
    }
}

#[cfg(not(any(target_arch = "aarch64", target_feature = "simd128")))]
impl Floats for Baseline {
    type Vector = [f32; 4];

    #[inline(always)]
    fn splat(self, value: f32) -> [f32; 4] {
        [value; 4]
    }

    #[inline(always)]
    fn mul(self, a: [f32; 4], b: [f32; 4]) -> [f32; 4] {
        std::array::from_fn(|lane| a[lane] * b[lane])
    }

    #[inline(always)]
    fn mul_add(self, a: [f32; 4], b: [f32; 4], c: [f32; 4]) -> [f32; 4] {
        std::array::from_fn(|lane| a[lane] * b[lane] + c[lane])
    }
}
