//! Four floats in an array, which the compiler maps to whatever the target's baseline has.

use super::Vector;

#[derive(Clone, Copy)]
pub struct Portable([f32; 4]);

macro_rules! arithmetic {
    ($($method:ident($a:ident, $b:ident) = $value:expr;)*) => {$(
        #[inline(always)]
        fn $method(mut self, other: Self) -> Self {
            for lane in 0..4 {
                let ($a, $b) = (self.0[lane], other.0[lane]);
                self.0[lane] = $value;
            }
            self
        }
    )*};
}

macro_rules! choices {
    ($($method:ident $compare:tt)*) => {$(
        #[inline(always)]
        fn $method(self, other: Self, mut then: Self, otherwise: Self) -> Self {
            for lane in 0..4 {
                then.0[lane] = if self.0[lane] $compare other.0[lane] { then.0[lane] } else { otherwise.0[lane] };
            }
            then
        }
    )*};
}

impl Vector for Portable {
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
        Self([value; 4])
    }

    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller vouches for four floats, and the array is aligned as one float is.
        Self(unsafe { from.cast::<[f32; 4]>().read() })
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: as in `load`.
        unsafe { to.cast::<[f32; 4]>().write(self.0) }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, addend: Self) -> Self {
        // Not fused: without the instruction, that is a slow library call.
        self.mul(factor).add(addend)
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        let (a, b) = (self.0, other.0);
        [Self([a[0], b[0], a[1], b[1]]), Self([a[2], b[2], a[3], b[3]])]
    }

    #[inline(always)]
    fn low_bits_as_exponent(mut self) -> Self {
        for lane in 0..4 {
            self.0[lane] = f32::from_bits(self.0[lane].to_bits() << 23);
        }
        self
    }

    choices!(if_greater > if_at_least >= if_equal ==);

    arithmetic! {
        add(a, b) = a + b;
        sub(a, b) = a - b;
        mul(a, b) = a * b;
        div(a, b) = a / b;
        greater_or(a, b) = if a > b { a } else { b };
        less_or(a, b) = if a < b { a } else { b };
    }
}
