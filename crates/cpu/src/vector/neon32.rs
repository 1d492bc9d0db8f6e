//! NEON on 32-bit ARM, in assembly, because its intrinsics are not stable Rust.
//!
//! The compiler knows only the 64-bit registers, so a vector is two of those, which it takes for `f64`s. The tile of
//! the dense products is one block, which names the 128-bit registers itself. NEON always flushes subnormal numbers.

use std::arch::asm;

use super::Vector;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Neon32(f64, f64);

/// Whether the processor has it.
pub fn is_present() -> bool {
    const HWCAP_NEON: libc::c_ulong = 1 << 12;
    const AT_HWCAP: libc::c_ulong = 16;
    unsafe extern "C" {
        safe fn getauxval(kind: libc::c_ulong) -> libc::c_ulong;
    }
    getauxval(AT_HWCAP) & HWCAP_NEON != 0
}

/// An instruction on each half of two vectors. With a third vector, that is in the result's register beforehand.
macro_rules! halves {
    ($instruction:literal, $a:expr, $b:expr $(, $before:expr)?) => {
        Self(halves!(@ $instruction, $a.0, $b.0 $(, $before.0)?), halves!(@ $instruction, $a.1, $b.1 $(, $before.1)?))
    };
    (@ $instruction:literal, $a:expr, $b:expr) => { halves!(@@ $instruction, $a, $b, result, lateout(dreg) result) };
    (@ $instruction:literal, $a:expr, $b:expr, $before:expr) => {
        halves!(@@ $instruction, $a, $b, result, inout(dreg) $before => result)
    };
    (@@ $instruction:literal, $a:expr, $b:expr, $result:ident, $($operand:tt)*) => {{
        let $result: f64;
        // SAFETY: a vector proves the instruction set, and this touches only its operands.
        unsafe {
            asm!(
                ".fpu neon", concat!($instruction, " {2}, {0}, {1}"), in(dreg) $a, in(dreg) $b, $($operand)*,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        $result
    }};
}

macro_rules! arithmetic {
    ($($method:ident $instruction:literal),*) => {$(
        #[inline(always)]
        fn $method(self, other: Self) -> Self {
            halves!($instruction, self, other)
        }
    )*};
}

macro_rules! choices {
    ($($method:ident $compare:literal),*) => {$(
        #[inline(always)]
        fn $method(self, other: Self, then: Self, otherwise: Self) -> Self {
            let mask = halves!($compare, self, other);
            halves!("vbsl", then, otherwise, mask)
        }
    )*};
}

impl Neon32 {
    #[inline(always)]
    fn lanes(self) -> [f32; 4] {
        // SAFETY: both are 16 bytes, of which any are valid.
        unsafe { std::mem::transmute(self) }
    }

    /// The lanes of two halves in turn.
    #[inline(always)]
    fn zipped(self, mut first: f64, mut second: f64) -> Self {
        // SAFETY: `self` proves the instruction set, and this touches only its operands.
        unsafe {
            asm!(
                ".fpu neon", "vtrn.32 {}, {}", inout(dreg) first, inout(dreg) second,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        Self(first, second)
    }
}

impl Vector for Neon32 {
    const LANES: usize = 4;
    const COLUMNS: usize = 2;
    const SUMS: usize = 8;
    const IS_FUSED: bool = false;

    #[inline(never)]
    unsafe fn enter<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    unsafe fn splat(value: f32) -> Self {
        let half = f64::from_bits(u64::from(value.to_bits()) << 32 | u64::from(value.to_bits()));
        Self(half, half)
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller vouches for four floats, and a vector is aligned as one float is.
        unsafe { from.cast::<Self>().read() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: as in `load`.
        unsafe { to.cast::<Self>().write(self) }
    }

    #[inline(always)]
    fn prefetch(address: *const f32) {
        // SAFETY: a prefetch never faults and changes nothing that a program can see.
        unsafe { asm!("pld [{}]", in(reg) address, options(nostack, readonly, preserves_flags)) }
    }

    /// The sums are in q8 to q15, the inputs of two terms in d0 to d3, and their weights in q2 to q5.
    #[inline(always)]
    unsafe fn add_terms<const P: usize, const N: usize>(
        sums: &mut [[Self; N]; P],
        inputs: [*const f32; P],
        weights: *const f32,
        len: usize,
    ) -> bool {
        if P > 4 || N > 2 {
            return false;
        }
        macro_rules! term {
            ($lane:literal, $first:literal, $second:literal) => {
                concat!(
                    ".if {columns} > 1\n vld1.32 {{", $first, ", ", $second, "}}, [{weights}]!\n",
                    ".else\n vld1.32 {{", $first, "}}, [{weights}]!\n .endif\n",
                    term!(@ 0, "q8", "q9", $lane, $first, $second),
                    term!(@ 1, "q10", "q11", $lane, $first, $second),
                    term!(@ 2, "q12", "q13", $lane, $first, $second),
                    term!(@ 3, "q14", "q15", $lane, $first, $second),
                )
            };
            (@ $row:literal, $left:literal, $right:literal, $lane:literal, $first:literal, $second:literal) => {
                concat!(
                    ".if {rows} > ", $row, "\n vmla.f32 ", $left, ", ", $first, ", d", $row, "[", $lane, "]\n",
                    ".if {columns} > 1\n vmla.f32 ", $right, ", ", $second, ", d", $row, "[", $lane, "]\n",
                    ".endif\n .endif\n",
                )
            };
        }
        macro_rules! read_inputs {
            ($lanes:literal, $($row:literal)*) => {
                concat!($(".if {rows} > ", $row, "\n vld1.32 {{d", $row, $lanes, "}}, [{", $row, "}]!\n .endif\n"),*)
            };
        }
        // SAFETY: the caller vouches for the instruction set, the inputs and the weights. `tile` fills eight registers.
        unsafe {
            let mut tile = [[Self::splat(0.0); 2]; 4];
            (0..P).for_each(|row| tile[row][..N].copy_from_slice(&sums[row]));
            let input = |row: usize| inputs[row.min(P - 1)];
            asm!(
                ".fpu neon",
                "vldm {tile}, {{d16-d31}}",
                "b 3f",
                "2:",
                read_inputs!("", 0 1 2 3),
                "pld [{weights}, #256]",
                term!(0, "q2", "q3"),
                term!(1, "q4", "q5"),
                "3:",
                "subs {len}, {len}, #2",
                "bge 2b",
                "tst {len}, #1",
                "beq 4f",
                read_inputs!("[0]", 0 1 2 3),
                term!(0, "q2", "q3"),
                "4:",
                "vstm {tile}, {{d16-d31}}",
                inout(reg) input(0) => _, inout(reg) input(1) => _, inout(reg) input(2) => _, inout(reg) input(3) => _,
                weights = inout(reg) weights => _, len = inout(reg) len => _, tile = in(reg) &raw mut tile,
                rows = const P, columns = const N,
                // A compiler that does not itself use NEON ignores a `q` register here, without a word.
                out("d0") _, out("d1") _, out("d2") _, out("d3") _, out("d4") _, out("d5") _, out("d6") _,
                out("d7") _, out("d8") _, out("d9") _, out("d10") _, out("d11") _, out("d16") _, out("d17") _,
                out("d18") _, out("d19") _, out("d20") _, out("d21") _, out("d22") _, out("d23") _, out("d24") _,
                out("d25") _, out("d26") _, out("d27") _, out("d28") _, out("d29") _, out("d30") _, out("d31") _,
                options(nostack),
            );
            (0..P).for_each(|row| sums[row].copy_from_slice(&tile[row][..N]));
        }
        true
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        halves!("vmla.f32", self, factor, addend)
    }

    /// NEON has only an estimate.
    #[inline(always)]
    fn div(self, other: Self) -> Self {
        let (dividends, divisors) = (self.lanes(), other.lanes());
        let quotients: [f32; 4] = std::array::from_fn(|lane| dividends[lane] / divisors[lane]);
        // SAFETY: `self` proves the instruction set, and those are four floats.
        unsafe { Self::load(quotients.as_ptr()) }
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        [self.zipped(self.0, other.0), self.zipped(self.1, other.1)]
    }

    #[inline(always)]
    fn low_bits_as_exponent(self) -> Self {
        let places = self.like(f32::from_bits(23));
        halves!("vshl.u32", self, places)
    }

    #[inline(always)]
    fn greater_or(self, other: Self) -> Self {
        self.if_greater(other, self, other)
    }

    #[inline(always)]
    fn less_or(self, other: Self) -> Self {
        other.if_greater(self, self, other)
    }

    choices!(if_greater "vcgt.f32", if_at_least "vcge.f32", if_equal "vceq.f32");
    arithmetic!(add "vadd.f32", sub "vsub.f32", mul "vmul.f32");
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn a_tile_leaves_the_registers_around_it_alone() {
        if !is_present() {
            return;
        }
        // More than there are registers, so that each of them holds one while the tile runs.
        let kept: [f64; 32] = std::array::from_fn(|index| black_box(index as f64));
        let (inputs, weights) = ([2f32; 3], [5f32; 24]);
        // SAFETY: there is NEON, and three terms of inputs and of weights.
        let sums = unsafe {
            let mut sums = [[Neon32::splat(1.0); 2]; 4];
            assert!(Neon32::add_terms(&mut sums, [inputs.as_ptr(); 4], weights.as_ptr(), 3));
            sums
        };
        assert_eq!(kept.into_iter().fold(f64::from(sums[3][1].lanes()[3]), |total, one| total + one), 31.0 + 496.0);
    }
}
