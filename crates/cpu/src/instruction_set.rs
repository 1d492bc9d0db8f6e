//! The instruction sets that this processor has.

use sextant_plan::Step;

use crate::routine::{self, Built, Method};
use crate::vector;

/// An instruction set that the processor running this program has.
#[derive(Clone, Copy, Debug)]
pub struct InstructionSet {
    name: &'static str,
    pub(crate) build: fn(&Step, Method, usize) -> Option<Built>,
}

impl InstructionSet {
    /// The best first, and the portable one last.
    pub fn available() -> Vec<Self> {
        let portable = Self { name: "portable", build: routine::build::<vector::Portable> };
        Self::native().into_iter().flatten().chain([portable]).collect()
    }

    #[cfg(target_arch = "x86_64")]
    fn native() -> [Option<Self>; 2] {
        let avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        let avx512 = avx2 && is_x86_feature_detected!("avx512f");
        [
            avx512.then_some(Self { name: "avx512", build: routine::build::<vector::Avx512> }),
            avx2.then_some(Self { name: "avx2", build: routine::build::<vector::Avx2> }),
        ]
    }

    #[cfg(target_arch = "aarch64")]
    fn native() -> [Option<Self>; 1] {
        let neon = std::arch::is_aarch64_feature_detected!("neon");
        [neon.then_some(Self { name: "neon", build: routine::build::<vector::Neon> })]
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
