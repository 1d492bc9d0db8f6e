//! Bounds on what a model may ask for, far above real use, and allocation that fails without aborting.

use crate::{Error, ErrorKind, Result};

/// The most elements in one tensor. Kernels index with 32-bit integers.
pub const MAX_ELEMENTS: usize = i32::MAX as usize;

/// The most axes in one tensor, as in Caffe.
pub const MAX_RANK: usize = 32;

/// The most that a window's kernel size, stride, dilation, padding or whole span may be.
pub const MAX_WINDOW: usize = 1 << 16;

/// The most taps in a convolution's window.
pub const MAX_TAPS: usize = 1 << 20;

/// The most primitives in one program.
pub const MAX_NODES: usize = 1 << 18;

/// The most arithmetic in one run of a program: hours on a CPU.
pub const MAX_FLOPS: u64 = 1_000_000_000_000_000;

/// An empty vector with room for `len` elements, or an error where the memory cannot be had.
pub fn reserved<T>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len).map_err(|_| out_of_memory((len as u64).saturating_mul(size_of::<T>() as u64)))?;
    Ok(values)
}

/// `len` copies of `value`, or an error where the memory cannot be had.
pub fn filled<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut values = reserved(len)?;
    values.resize(len, value);
    Ok(values)
}

/// The items as a vector, or an error where the memory cannot be had.
pub fn collected<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut values = reserved(items.len())?;
    values.extend(items);
    Ok(values)
}

/// The error for a failed allocation on the host.
pub fn out_of_memory(bytes: u64) -> Error {
    Error::new(ErrorKind::Memory, format!("out of memory: cannot allocate {} MB", bytes.div_ceil(1_000_000)))
        .with_help("use a smaller batch or input size")
}
