//! Memory and queues that belong to another library in the process.

#![allow(unsafe_code, reason = "the caller vouches for an address, and nothing is done with it here")]

/// Floats in a device's own address space.
#[derive(Clone, Copy, Debug)]
pub struct Lent {
    address: usize,
    len: usize,
}

impl Lent {
    /// # Safety
    ///
    /// The address is aligned, and on the device that it is given to. All of the `len` floats that the work touches
    /// stay allocated until it is complete, and nothing else writes them meanwhile, or reads those that it writes.
    pub unsafe fn new(address: usize, len: usize) -> Self {
        Self { address, len }
    }

    /// The first `len` floats and the rest, if it has so many.
    pub fn split(self, len: usize) -> Option<(Self, Self)> {
        let rest = self.len.checked_sub(len)?;
        Some((Self { len, ..self }, Self { address: self.address + 4 * len, len: rest }))
    }

    /// Of the first float.
    pub fn address(self) -> usize {
        self.address
    }

    /// How many there are.
    pub fn floats(self) -> usize {
        self.len
    }
}

/// The queue of a device's work: CUDA's `CUstream`. The CPU has none, and takes any.
#[derive(Clone, Copy, Debug)]
pub struct Stream(usize);

impl Stream {
    /// # Safety
    ///
    /// It is a live stream of the device that it is given to, or 0 for its default stream.
    pub unsafe fn new(handle: usize) -> Self {
        Self(handle)
    }

    /// As the driver knows it.
    pub fn handle(self) -> usize {
        self.0
    }
}
