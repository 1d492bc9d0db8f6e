//! Measuring how fast the processor can multiply and add.

use std::hint::black_box;

use crate::vector::{MAX_LANES, Vector};

/// Enough independent sums to hide the latency of two units, and few enough for 16 registers.
const CHAINS: usize = 12;
const ROUNDS: usize = 1 << 19;

/// Does some arithmetic in registers, and tells how many operations that was.
///
/// # Safety
///
/// The processor must have the instructions of `V`.
pub unsafe fn spin<V: Vector>() -> u64 {
    // SAFETY: the caller vouches for the instructions, and `lanes` holds any vector.
    unsafe {
        V::enter(
            #[inline(always)]
            || {
                let (factor, addend) = (V::splat(black_box(0.5)), V::splat(black_box(1.0)));
                let mut sums = [factor; CHAINS];
                for (index, sum) in sums.iter_mut().enumerate() {
                    *sum = V::splat(black_box(index as f32));
                }
                for _ in 0..ROUNDS {
                    for sum in &mut sums {
                        *sum = sum.mul_add(factor, addend);
                    }
                }
                let mut lanes = [0.0; MAX_LANES];
                for sum in sums {
                    sum.store(lanes.as_mut_ptr());
                    black_box(&lanes);
                }
            },
        );
    }
    (2 * CHAINS * V::LANES * ROUNDS) as u64
}
