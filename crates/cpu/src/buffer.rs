//! Aligned memory that kernels share through raw pointers.

use std::alloc::{Layout, alloc_zeroed, dealloc};

use sextant_graph::{Error, Result, limits};
use sextant_plan::Lent;

const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// Floats that start on a cache line, unless they are lent. No reference to them is ever made.
pub struct Buffer {
    /// None for a caller's memory.
    allocation: Option<(*mut u8, Layout)>,
    start: *mut f32,
    len: usize,
}

// SAFETY: the buffer owns its memory, or has it on loan. `Device` leaves memory that a thread writes to that thread alone.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub fn new(len: usize) -> Result<Self> {
        let failed = || limits::out_of_memory((len as u64).saturating_mul(4));
        let bytes = len.checked_mul(4).ok_or_else(failed)?;
        let alignment = if bytes >= HUGE_PAGE { HUGE_PAGE } else { CACHE_LINE };
        // Aligning by hand lets the allocator hand out untouched pages, instead of clearing them itself.
        let layout = Layout::from_size_align(bytes.saturating_add(alignment), 4).map_err(|_| failed())?;
        // SAFETY: the size is not zero.
        let allocation = unsafe { alloc_zeroed(layout) };
        if allocation.is_null() {
            return Err(failed());
        }
        let start = allocation.map_addr(|address| address.next_multiple_of(alignment));
        #[cfg(any(target_os = "linux", target_os = "android"))]
        if alignment == HUGE_PAGE {
            // SAFETY: the range is ours, and the advice changes no contents. Failing costs only TLB misses.
            unsafe { libc::madvise(start.cast(), bytes / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE) };
        }
        Ok(Self { allocation: Some((allocation, layout)), start: start.cast(), len })
    }

    pub fn lent(memory: Lent) -> Self {
        Self { allocation: None, start: std::ptr::with_exposed_provenance_mut(memory.address()), len: memory.floats() }
    }

    /// A pointer to `len` floats at `offset`.
    pub fn range(&self, offset: usize, len: usize) -> Result<*mut f32> {
        if offset.checked_add(len).is_none_or(|end| end > self.len) {
            return Err(Error::invalid(format!("{len} floats at {offset} do not fit in a buffer of {}", self.len)));
        }
        Ok(self.start.wrapping_add(offset))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some((allocation, layout)) = self.allocation {
            // SAFETY: `new` allocated it with this layout.
            unsafe { dealloc(allocation, layout) }
        }
    }
}
