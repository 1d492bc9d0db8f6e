//! AVX2 with FMA, and AVX-512.

use std::arch::x86_64::*;

use super::{MAX_LANES, Vector};

macro_rules! choices {
    ($($method:ident $predicate:ident),*) => {$(
        #[inline(always)]
        fn $method(self, other: Self, then: Self, otherwise: Self) -> Self {
            self.choose::<$predicate>(other, then, otherwise)
        }
    )*};
}

macro_rules! x86_vector {
    (
        $name:ident($register:ty), $features:literal,
        lanes $lanes:literal, columns $columns:literal, sums $sums:literal,
        $splat:ident $load:ident $store:ident $fma:ident, $($method:ident $intrinsic:ident),*;
        |$a:ident, $b:ident, $then:ident, $otherwise:ident| $choice:expr; $($partial:item)*
    ) => {
        #[derive(Clone, Copy)]
        pub struct $name($register);

        impl $name {
            #[inline(always)]
            fn choose<const PREDICATE: i32>(self, other: Self, then: Self, otherwise: Self) -> Self {
                let ($a, $b, $then, $otherwise) = (self.0, other.0, then.0, otherwise.0);
                // SAFETY: `self` proves the instruction set.
                Self(unsafe { $choice })
            }
        }

        impl Vector for $name {
            const LANES: usize = $lanes;
            const COLUMNS: usize = $columns;
            const SUMS: usize = $sums;

            #[inline(never)]
            #[target_feature(enable = $features)]
            unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
                work()
            }

            #[inline(always)]
            unsafe fn splat(value: f32) -> Self {
                // SAFETY: the caller vouches for the instruction set.
                Self(unsafe { $splat(value) })
            }

            #[inline(always)]
            unsafe fn load(from: *const f32) -> Self {
                // SAFETY: the caller vouches for the instruction set and the memory.
                Self(unsafe { $load(from) })
            }

            #[inline(always)]
            unsafe fn store(self, to: *mut f32) {
                // SAFETY: the caller vouches for the memory.
                unsafe { $store(to, self.0) }
            }

            #[inline(always)]
            fn prefetch(address: *const f32) {
                // SAFETY: a prefetch never faults, and every x86-64 processor has it.
                unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
            }

            #[inline(always)]
            fn mul_add(self, factor: Self, addend: Self) -> Self {
                // SAFETY: `self` proves the instruction set.
                Self(unsafe { $fma(self.0, factor.0, addend.0) })
            }

            $(
                #[inline(always)]
                fn $method(self, other: Self) -> Self {
                    // SAFETY: `self` proves the instruction set.
                    Self(unsafe { $intrinsic(self.0, other.0) })
                }
            )*

            choices!(if_greater _CMP_GT_OQ, if_at_least _CMP_GE_OQ, if_equal _CMP_EQ_OQ);

            $($partial)*
        }
    };
}

/// Eight consecutive entries are the mask of a partial AVX2 vector.
static AVX2_MASKS: [i32; 16] = [-1, -1, -1, -1, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0, 0, 0];

x86_vector! {
    Avx2(__m256), "avx2,fma", lanes 8, columns 2, sums 12,
    _mm256_set1_ps _mm256_loadu_ps _mm256_storeu_ps _mm256_fmadd_ps,
    add _mm256_add_ps, sub _mm256_sub_ps, mul _mm256_mul_ps, div _mm256_div_ps,
    greater_or _mm256_max_ps, less_or _mm256_min_ps;
    |a, b, then, otherwise| _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps::<PREDICATE>(a, b));

    #[inline(always)]
    fn low_bits_as_exponent(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        Self(unsafe { _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(self.0))) })
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: `count` is under 8, and masked lanes are not read.
        Self(unsafe { _mm256_maskload_ps(from, _mm256_loadu_si256(AVX2_MASKS.as_ptr().add(8 - count).cast())) })
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // In halves, because a masked store takes many cycles on AMD's processors.
        // SAFETY: `count` is under 8, and that many floats are written.
        unsafe {
            let (mut rest, mut to) = (_mm256_castps256_ps128(self.0), to);
            if count & 4 != 0 {
                _mm_storeu_ps(to, rest);
                (rest, to) = (_mm256_extractf128_ps::<1>(self.0), to.add(4));
            }
            if count & 2 != 0 {
                _mm_storeu_si64(to.cast(), _mm_castps_si128(rest));
                (rest, to) = (_mm_movehl_ps(rest, rest), to.add(2));
            }
            if count & 1 != 0 {
                _mm_store_ss(to, rest);
            }
        }
    }

    #[inline(always)]
    unsafe fn load_columns(from: *const f32, stride: usize) -> [Self; MAX_LANES] {
        // The loads exchange the halves, which is the slow part of a transpose.
        // SAFETY: the caller vouches for the instruction set and the square.
        unsafe {
            let mut columns = [Self::splat(0.0); MAX_LANES];
            for first in [0, 4] {
                let mut rows = [_mm256_setzero_ps(); 4];
                for row in 0..4 {
                    let low = from.add(row * stride + first);
                    rows[row] = _mm256_loadu2_m128(low.add(4 * stride), low);
                }
                let [a, b, c, d] = rows;
                let low = [_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d)];
                let high = [_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d)];
                for (at, [upper, lower]) in [(first, low), (first + 2, high)] {
                    columns[at] = Self(_mm256_shuffle_ps::<0x44>(upper, lower));
                    columns[at + 1] = Self(_mm256_shuffle_ps::<0xee>(upper, lower));
                }
            }
            columns
        }
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let (low, high) = (_mm256_unpacklo_ps(self.0, other.0), _mm256_unpackhi_ps(self.0, other.0));
            [Self(_mm256_permute2f128_ps::<0x20>(low, high)), Self(_mm256_permute2f128_ps::<0x31>(low, high))]
        }
    }
}

x86_vector! {
    Avx512(__m512), "avx512f,avx2,fma", lanes 16, columns 4, sums 24,
    _mm512_set1_ps _mm512_loadu_ps _mm512_storeu_ps _mm512_fmadd_ps,
    add _mm512_add_ps, sub _mm512_sub_ps, mul _mm512_mul_ps, div _mm512_div_ps,
    greater_or _mm512_max_ps, less_or _mm512_min_ps;
    |a, b, then, otherwise| _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<PREDICATE>(a, b), otherwise, then);

    #[inline(always)]
    fn low_bits_as_exponent(self) -> Self {
        // SAFETY: `self` proves the instruction set.
        Self(unsafe { _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(self.0))) })
    }

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        // SAFETY: masked lanes are not read.
        Self(unsafe { _mm512_maskz_loadu_ps((1 << count) - 1, from) })
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        // SAFETY: masked lanes are not written.
        unsafe { _mm512_mask_storeu_ps(to, (1 << count) - 1, self.0) }
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        // SAFETY: `self` proves the instruction set.
        unsafe {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            [Self(_mm512_permutex2var_ps(self.0, low, other.0)), Self(_mm512_permutex2var_ps(self.0, high, other.0))]
        }
    }
}
