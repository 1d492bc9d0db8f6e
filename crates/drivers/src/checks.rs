//! What both APIs verify before they call their driver.

use std::ffi::CString;

use sextant_graph::{Error, ErrorKind, Result};

use crate::{Geometry, Handle, Properties};

pub const FLOAT_BYTES: usize = size_of::<f32>();
pub const MEMORY_HELP: &str = "try a smaller batch or input, close other programs that use the device, or use another";

/// The object behind a handle, if it is a `T` and `is_ours`.
pub fn own<'a, T: 'static>(device: &Properties, handle: &'a Handle, is_ours: impl Fn(&T) -> bool) -> Result<&'a T> {
    handle
        .downcast_ref()
        .filter(|object| is_ours(object))
        .ok_or_else(|| Error::invalid(format!("{}: a handle is of the wrong kind, or from another device", device.id)))
}

/// The bytes to allocate for `len` floats. Neither API allocates none.
pub fn allocation_bytes(device: &Properties, len: usize) -> Result<usize> {
    len.max(1).checked_mul(FLOAT_BYTES).filter(|&bytes| bytes as u64 <= device.max_buffer_bytes).ok_or_else(|| {
        let Properties { id, name, max_buffer_bytes, .. } = device;
        let bytes = len as u128 * FLOAT_BYTES as u128;
        let message = format!("{id} ({name}) cannot allocate {bytes} bytes at once; its limit is {max_buffer_bytes}");
        Error::new(ErrorKind::Memory, message).with_help(MEMORY_HELP)
    })
}

/// The byte at which a copy of `count` floats starts, if all of it lies within `len` floats.
pub fn copy_start(device: &Properties, offset: usize, count: usize, len: usize) -> Result<usize> {
    if offset > len || count > len - offset {
        let id = &device.id;
        return Err(Error::invalid(format!("{id}: {count} floats at offset {offset} do not fit in a buffer of {len}")));
    }
    Ok(offset * FLOAT_BYTES)
}

/// Fails with [`ErrorKind::Limit`] if `geometry` exceeds `most` in any respect.
pub fn launchable(device: &Properties, entry: &str, geometry: Geometry, most: Geometry) -> Result<()> {
    let Properties { id, name, .. } = device;
    if geometry.group_size == 0 {
        return Err(Error::invalid(format!("{id}: kernel `{entry}` has work-groups of no work-items")));
    }
    let demands = [
        (geometry.group_size, most.group_size, "work-items in a group"),
        (geometry.local_bytes, most.local_bytes, "bytes of local memory"),
        (geometry.groups, most.groups, "work-groups"),
    ];
    demands.into_iter().find(|(needed, allowed, _)| needed > allowed).map_or(Ok(()), |(needed, allowed, what)| {
        let message = format!("{id} ({name}): kernel `{entry}` needs {needed} {what}, and may have {allowed}");
        Err(Error::new(ErrorKind::Limit, message))
    })
}

/// Fails with [`ErrorKind::Limit`] if a launch has more than `most` work-groups.
pub fn countable(device: &Properties, groups: usize, most: usize) -> Result<()> {
    if groups > most {
        let message =
            format!("{} ({}): a launch needs {groups} work-groups, and may have {most}", device.id, device.name);
        return Err(Error::new(ErrorKind::Limit, message));
    }
    Ok(())
}

/// `text` for a C function.
pub fn c_string(text: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::invalid("a kernel's name or source holds a NUL character"))
}
