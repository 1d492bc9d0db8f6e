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
        let portable = Self::of::<vector::Portable>("portable");
        Self::native().into_iter().flatten().chain([portable]).collect()
    }

    #[cfg(target_arch = "x86_64")]
    fn native() -> [Option<Self>; 2] {
        let avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        let avx512 = avx2 && is_x86_feature_detected!("avx512f");
        [avx512.then_some(Self::of::<vector::Avx512>("avx512")), avx2.then_some(Self::of::<vector::Avx2>("avx2"))]
    }

    #[cfg(target_arch = "aarch64")]
    fn native() -> [Option<Self>; 1] {
        let neon = std::arch::is_aarch64_feature_detected!("neon");
        [neon.then_some(Self::of::<vector::Neon>("neon"))]
    }

    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    fn native() -> [Option<Self>; 0] {
        []
    }

    /// `avx512`, `avx2`, `neon` or `portable`.
    pub fn name(&self) -> &'static str {
        self.name
    }
}
