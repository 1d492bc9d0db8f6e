//! The instruction sets that this processor has.

use sextant_plan::Step;

use crate::routine::{self, Built, Method};
use crate::vector::Vector;
use crate::{peak, vector};

/// An instruction set that the processor running this program has.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet {
    name: &'static str,
    pub(crate) build: fn(&Step, Method, usize) -> Option<Built>,
    pub(crate) spin: unsafe fn() -> u64,
}

impl InstructionSet {
    fn of<V: Vector>(name: &'static str) -> Self {
        Self { name, build: routine::build::<V>, spin: peak::spin::<V> }
    }

    /// The best first, and the portable one last.
    pub fn available() -> Vec<Self> {
        let all = [
            #[cfg(target_arch = "x86_64")]
            (has_avx2() && is_x86_feature_detected!("avx512f"), Self::of::<vector::Avx512>("avx512")),
            #[cfg(target_arch = "x86_64")]
            (has_avx2(), Self::of::<vector::Avx2>("avx2")),
            #[cfg(target_arch = "aarch64")]
            (std::arch::is_aarch64_feature_detected!("neon"), Self::of::<vector::Neon>("neon")),
            #[cfg(all(target_arch = "arm", any(target_abi = "eabihf", target_os = "android")))]
            (vector::neon32::is_present(), Self::of::<vector::neon32::Neon32>("neon")),
            (true, Self::of::<vector::Portable>("portable")),
        ];
        all.into_iter().filter_map(|(is_present, set)| is_present.then_some(set)).collect()
    }

    /// `avx512`, `avx2`, `neon` or `portable`.
    pub fn name(&self) -> &'static str {
        self.name
    }
}

#[cfg(target_arch = "x86_64")]
fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}
