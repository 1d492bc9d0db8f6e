//! Flushing subnormal results to zero. Momentum decays into that range, and many processors are a hundred times slower
//! there.

/// While it lives, this thread flushes.
pub struct Flushing(usize);

impl Flushing {
    pub fn start() -> Self {
        let before = control::read();
        control::write(before | control::FLUSH);
        Self(before)
    }
}

impl Drop for Flushing {
    fn drop(&mut self) {
        control::write(self.0);
    }
}

#[cfg(target_arch = "x86_64")]
mod control {
    use std::arch::asm;

    pub const FLUSH: usize = 1 << 15;

    pub fn read() -> usize {
        let mut bits = 0u32;
        // SAFETY: it writes the four bytes of `bits`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        bits as usize
    }

    pub fn write(bits: usize) {
        // SAFETY: only flushing differs from what was read, and no address or length depends on a subnormal result.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &(bits as u32), options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    use std::arch::asm;

    pub const FLUSH: usize = 1 << 24;

    pub fn read() -> usize {
        let bits;
        // SAFETY: any program may read this register.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nostack, preserves_flags)) };
        bits
    }

    pub fn write(bits: usize) {
        // SAFETY: only flushing differs from what was read, and no address or length depends on a subnormal result.
        unsafe { asm!("msr fpcr, {}", in(reg) bits, options(nostack, preserves_flags)) };
    }
}

#[cfg(all(target_arch = "arm", any(target_abi = "eabihf", target_os = "android")))]
mod control {
    use std::arch::asm;

    pub const FLUSH: usize = 1 << 24;

    pub fn read() -> usize {
        let bits;
        // SAFETY: any program may read this register.
        unsafe { asm!("vmrs {}, fpscr", out(reg) bits, options(nostack, preserves_flags)) };
        bits
    }

    pub fn write(bits: usize) {
        // SAFETY: only flushing and flags differ from now, and no address or length depends on a subnormal result.
        unsafe { asm!("vmsr fpscr, {}", in(reg) bits, options(nostack)) };
    }
}

#[cfg(not(any(
    target_arch = "x86_64",
    target_arch = "aarch64",
    all(target_arch = "arm", any(target_abi = "eabihf", target_os = "android"))
)))]
mod control {
    pub const FLUSH: usize = 0;

    pub fn read() -> usize {
        0
    }

    pub fn write(_: usize) {}
}

#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64", target_abi = "eabihf")))]
mod tests {
    use std::hint::black_box;

    use crate::crew::Crew;

    #[test]
    fn every_thread_of_a_team_flushes_and_the_caller_gets_its_mode_back() {
        let tiny = || black_box(black_box(f32::MIN_POSITIVE) * black_box(0.5)).to_bits();
        Crew::new(3).team().run(10_000, &|_, _| assert_eq!(tiny(), 0));
        assert_eq!(tiny(), 1 << 22);
    }
}
