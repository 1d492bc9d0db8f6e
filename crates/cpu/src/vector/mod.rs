//! The vector abstraction that the kernels are written over.

#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(all(target_arch = "arm", any(target_abi = "eabihf", target_os = "android")))]
pub mod neon32;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "aarch64")]
pub use neon::Neon;
pub use portable::Portable;
#[cfg(target_arch = "x86_64")]
pub use x86::{Avx2, Avx512};

/// The most lanes in any vector.
pub const MAX_LANES: usize = 16;

/// In floats.
pub const CACHE_LINE: usize = 16;

/// The floats beyond which a tensor is taken to come from main memory, so that kernels ask for it ahead of time.
pub const FAR: usize = 1 << 20;

/// A register of floats.
///
/// Only the unsafe functions make one, and their callers vouch that the processor has the instruction set. Holding a
/// value is therefore proof of it, and the arithmetic is safe.
pub trait Vector: Copy + Send + Sync + 'static {
    /// The floats in one.
    const LANES: usize;
    /// The most vectors across a register tile.
    const COLUMNS: usize;
    /// The most vectors in a register tile, leaving registers for its operands.
    const SUMS: usize;
    /// Whether [`Self::mul_add`] rounds once.
    const IS_FUSED: bool = true;

    /// Runs `work` in a function of its own that is compiled for the instruction set. `work` must be marked
    /// `#[inline(always)]`, as must all that it calls, to be compiled likewise.
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R;

    unsafe fn splat(value: f32) -> Self;
    unsafe fn load(from: *const f32) -> Self;
    unsafe fn store(self, to: *mut f32);

    /// Reads only the first `count` lanes, which must be fewer than all. The rest are zero.
    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the caller vouches for `count` floats at `from`, and `lanes` holds any vector.
        unsafe {
            lanes.as_mut_ptr().copy_from_nonoverlapping(from, count);
            Self::load(lanes.as_ptr())
        }
    }

    /// Writes only the first `count` lanes, which must be fewer than all.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut f32, count: usize) {
        let mut lanes = [0.0; MAX_LANES];
        // SAFETY: the caller vouches for `count` floats at `to`, and `lanes` holds any vector.
        unsafe {
            self.store(lanes.as_mut_ptr());
            to.copy_from_nonoverlapping(lanes.as_ptr(), count);
        }
    }

    /// Reads `count` lanes, or all if that is fewer.
    #[inline(always)]
    unsafe fn load_up_to(from: *const f32, count: usize) -> Self {
        // SAFETY: the caller vouches for that many floats.
        unsafe { if count >= Self::LANES { Self::load(from) } else { Self::load_first(from, count) } }
    }

    /// Writes `count` lanes, or all if that is fewer.
    #[inline(always)]
    unsafe fn store_up_to(self, to: *mut f32, count: usize) {
        // SAFETY: the caller vouches for that many floats.
        unsafe { if count >= Self::LANES { self.store(to) } else { self.store_first(to, count) } }
    }

    /// The columns of a square whose rows are `stride` floats apart.
    #[inline(always)]
    unsafe fn load_columns(from: *const f32, stride: usize) -> [Self; MAX_LANES] {
        // SAFETY: the caller vouches for the instruction set and the square.
        unsafe {
            let mut rows = [Self::splat(0.0); MAX_LANES];
            for row in 0..Self::LANES {
                rows[row] = Self::load(from.add(row * stride));
            }
            transposed(rows)
        }
    }

    /// Asks for a cache line to be brought near. Any address will do.
    #[inline(always)]
    fn prefetch(_address: *const f32) {}

    /// Adds `len` terms to a tile's sums, if the instruction set has a loop of its own for that size. `inputs` has
    /// `len` floats for each row, and `weights` has `N` vectors for each term.
    #[inline(always)]
    unsafe fn add_terms<const P: usize, const N: usize>(
        _sums: &mut [[Self; N]; P],
        _inputs: [*const f32; P],
        _weights: *const f32,
        _len: usize,
    ) -> bool {
        false
    }

    /// A vector of one number.
    #[inline(always)]
    fn like(self, value: f32) -> Self {
        // SAFETY: `self` proves the instruction set.
        unsafe { Self::splat(value) }
    }

    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn div(self, other: Self) -> Self;
    /// The floats whose sign and exponent are the lowest nine bits of these, and whose fraction is zero.
    fn low_bits_as_exponent(self) -> Self;
    /// `self * factor + addend`.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// `self` where it is greater, else `other`; so `other` if either is NaN.
    fn greater_or(self, other: Self) -> Self;
    /// `self` where it is less, else `other`; so `other` if either is NaN.
    fn less_or(self, other: Self) -> Self;
    /// `then` where `self > other`, else `otherwise`.
    fn if_greater(self, other: Self, then: Self, otherwise: Self) -> Self;
    /// `then` where `self >= other`, else `otherwise`.
    fn if_at_least(self, other: Self, then: Self, otherwise: Self) -> Self;
    /// `then` where `self == other`, else `otherwise`.
    fn if_equal(self, other: Self, then: Self, otherwise: Self) -> Self;
    /// The lanes of the two in turn, starting with the first of `self`.
    fn interleave(self, other: Self) -> [Self; 2];
}

/// Transposes the square of the first [`Vector::LANES`] rows.
#[inline(always)]
pub fn transposed<V: Vector>(mut rows: [V; MAX_LANES]) -> [V; MAX_LANES] {
    // Each round moves one bit of an element's row into its lane, and one of its lane into its row.
    macro_rules! rounds {
        ($($lanes:literal)*) => {$(
            if V::LANES >= $lanes {
                let before = rows;
                for row in 0..V::LANES / 2 {
                    [rows[2 * row], rows[2 * row + 1]] = before[row].interleave(before[row + V::LANES / 2]);
                }
            }
        )*};
    }
    rounds!(2 4 8 16);
    rows
}

/// Cuts `$all` channels into tiles, and runs `$work` for each with its first channel and their number in `$channels`,
/// and its vectors in the constant `$n`. `V` is the vector.
macro_rules! by_columns {
    ($all:expr, |$n:ident, $channels:ident| $work:expr) => {
        for first in (0..$all).step_by(V::COLUMNS * V::LANES) {
            let $channels = (first, (V::COLUMNS * V::LANES).min($all - first));
            by_columns!(@ $channels.1.div_ceil(V::LANES), $n, $work, 1 2 3 4);
        }
    };
    (@ $vectors:expr, $n:ident, $work:expr, $($count:literal)*) => {
        match $vectors {
            $($count if const { $count <= V::COLUMNS } => {
                const $n: usize = $count;
                $work
            })*
            _ => unreachable!("a tile has no more vectors"),
        }
    };
}
pub(crate) use by_columns;

/// Runs `$work` in a function of its own, with the vectors and the rows of `$size` in the constants `$n` and `$p`. The
/// list gives the rows that each number of vectors may have. `V` is the vector.
macro_rules! by_size {
    ($size:expr, |$p:ident, $n:ident| $work:expr, $($columns:literal: $($rows:literal)*;)*) => {
        match $size {
            $($(($columns, $rows) if const { $columns <= V::COLUMNS && $columns * $rows <= V::SUMS } => {
                const $p: usize = $rows;
                const $n: usize = $columns;
                V::enter(#[inline(always)] || $work)
            })*)*
            _ => unreachable!("a tile of this size does not fit in the registers"),
        }
    };
}
pub(crate) use by_size;

/// The real lanes in vector `column` of a tile that is `N` vectors and `channels` floats across.
#[inline(always)]
pub fn lanes_in<V: Vector, const N: usize>(column: usize, channels: usize) -> usize {
    if column + 1 < N { V::LANES } else { channels - column * V::LANES }
}
