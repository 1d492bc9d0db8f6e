//! NEON, which every 64-bit ARM processor has.

use std::arch::aarch64::*;

use super::Vector;

#[derive(Clone, Copy)]
pub struct Neon(float32x4_t);

macro_rules! arithmetic {
    ($($method:ident($a:ident, $b:ident) = $value:expr;)*) => {$(
        #[inline(always)]
        fn $method(self, other: Self) -> Self {
            let ($a, $b) = (self.0, other.0);
            // SAFETY: `self` proves the instruction set.
            Self(unsafe { $value })
        }
    )*};
}

macro_rules! choices {
    ($($method:ident $compare:ident),*) => {$(
        #[inline(always)]
        fn $method(self, other: Self, then: Self, otherwise: Self) -> Self {
            // SAFETY: `self` proves the instruction set.
            Self(unsafe { vbslq_f32($compare(self.0, other.0), then.0, otherwise.0) })
        }
    )*};
}

impl Vector for Neon {
    const LANES: usize = 4;
    const COLUMNS: usize = 4;
    const SUMS: usize = 20;

    #[inline(never)]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        // SAFETY: the caller vouches for the instruction set.
        Self(unsafe { vdupq_n_f32(value) })
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller vouches for the instruction set and the memory.
        Self(unsafe { vld1q_f32(from) })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller vouches for the memory.
        unsafe { vst1q_f32(to, self.0) }
    }

    #[inline(always)]
    fn prefetch(address: *const f32) {
        // SAFETY: a prefetch never faults and changes nothing that a program can see.
        unsafe { std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // SAFETY: `self` proves the instruction set.
        Self(unsafe { vfmaq_f32(addend.0, self.0, factor.0) })
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe { [Self(vzip1q_f32(self.0, other.0)), Self(vzip2q_f32(self.0, other.0))] }
    }

    #[inline(always)]
    fn low_bits_as_exponent(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        Self(unsafe { vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(self.0))) })
    }

    choices!(if_greater vcgtq_f32, if_at_least vcgeq_f32, if_equal vceqq_f32);

    arithmetic! {
        add(a, b) = vaddq_f32(a, b);
        sub(a, b) = vsubq_f32(a, b);
        mul(a, b) = vmulq_f32(a, b);
        div(a, b) = vdivq_f32(a, b);
        greater_or(a, b) = vbslq_f32(vcgtq_f32(a, b), a, b);
        less_or(a, b) = vbslq_f32(vcltq_f32(a, b), a, b);
    }
}
