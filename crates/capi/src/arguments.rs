//! Checking what C passes. Each `name` is that of the argument, for the message.

use std::ffi::{CStr, c_char};
use std::path::Path;

use crate::error::{Failure, Result, SEXTANT_ERROR_LIMIT, SEXTANT_ERROR_MEMORY};

pub(crate) fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| Failure::invalid(format!("`{name}` is NULL")))
}

pub(crate) fn too_large(name: &str) -> Failure {
    Failure::new(SEXTANT_ERROR_LIMIT, format!("`{name}` would be larger than the address space"))
}

/// An empty vector with room for a copy of `len` elements.
pub(crate) fn room_for<T>(len: usize, name: &str) -> Result<Vec<T>> {
    let mut values = Vec::new();
    let short = |_| Failure::new(SEXTANT_ERROR_MEMORY, format!("out of memory: cannot copy `{name}`"));
    values.try_reserve_exact(len).map_err(short)?;
    Ok(values)
}

/// Whether this can be an array at all.
pub(crate) fn check_array<T>(start: *const T, len: usize, name: &str) -> Result<()> {
    required((!start.is_null()).then_some(()), name)?;
    if !start.is_aligned() {
        return Err(Failure::invalid(format!("`{name}` is not aligned to {} bytes", align_of::<T>())));
    }
    let bytes = len.checked_mul(size_of::<T>()).filter(|&bytes| isize::try_from(bytes).is_ok());
    bytes.and_then(|bytes| start.addr().checked_add(bytes)).map(drop).ok_or_else(|| too_large(name))
}

/// # Safety
/// `start` must be null, or lead to `len` elements that stay as they are for `'a`.
pub(crate) unsafe fn array<'a, T>(start: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    if len == 0 {
        return Ok(&[]);
    }
    check_array(start, len, name)?;
    // SAFETY: as required and checked.
    Ok(unsafe { std::slice::from_raw_parts(start, len) })
}

/// # Safety
/// `start` must be null, or lead to bytes that end in a zero and stay as they are for `'a`.
unsafe fn bytes<'a>(start: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: as required.
    (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }.to_bytes())
}

fn utf8<'a>(bytes: &'a [u8], name: &str) -> Result<&'a str> {
    str::from_utf8(bytes).map_err(|_| Failure::invalid(format!("`{name}` is not UTF-8: {}", bytes.escape_ascii())))
}

/// # Safety
/// As for [`bytes`].
pub(crate) unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<Option<&'a str>> {
    // SAFETY: as required.
    unsafe { bytes(start) }.map(|bytes| utf8(bytes, name)).transpose()
}

/// # Safety
/// As for [`array`], and for each element as for [`bytes`].
pub(crate) unsafe fn texts<'a>(start: *const *const c_char, len: usize, name: &str) -> Result<Vec<&'a str>> {
    // SAFETY: as required.
    let read = |&start| unsafe { text(start, name) }?.ok_or_else(|| holds_null(name));
    // SAFETY: as required.
    unsafe { array(start, len, name) }?.iter().map(read).collect()
}

pub(crate) fn holds_null(name: &str) -> Failure {
    Failure::invalid(format!("an element of `{name}` is NULL"))
}

/// # Safety
/// As for [`bytes`].
pub(crate) unsafe fn path<'a>(start: *const c_char, name: &str) -> Result<Option<&'a Path>> {
    let convert = |bytes: &'a [u8]| {
        #[cfg(unix)]
        let path = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes);
        #[cfg(not(unix))]
        let path = utf8(bytes, name)?;
        if path.is_empty() { Err(Failure::invalid(format!("`{name}` is empty"))) } else { Ok(Path::new(path)) }
    };
    // SAFETY: as required.
    unsafe { bytes(start) }.map(convert).transpose()
}
