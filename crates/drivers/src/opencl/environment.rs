//! Undoing what a loader does to the environment.
//!
//! Some releases of Khronos's loader split a list of libraries where it lies, by writing a zero over each colon. A child
//! process would then inherit only the first library, and number the devices differently.

/// Runs `start`, which may start a loader, and then mends the lists.
#[cfg(unix)]
pub fn keeping_lists<R>(start: impl FnOnce() -> R) -> R {
    // SAFETY: the names end in a zero. Changing the environment while another thread reads it is the changer's fault.
    let find = |name: &std::ffi::CStr| unsafe { libc::getenv(name.as_ptr()) };
    let lists = [c"OCL_ICD_FILENAMES", c"OPENCL_LAYERS"].map(|name| {
        let value = find(name);
        // SAFETY: a value that is there ends in a zero.
        let text = (!value.is_null()).then(|| unsafe { std::ffi::CStr::from_ptr(value) });
        (name, value, text.map_or(Vec::new(), |text| text.to_bytes().to_vec()))
    });
    let result = start();
    for (_, value, bytes) in lists.into_iter().filter(|&(name, value, _)| find(name) == value) {
        for at in (0..bytes.len()).filter(|&at| bytes[at] == b':') {
            // SAFETY: the variable is where it was, and was that long. A byte that became zero can be written.
            unsafe {
                if *value.add(at) == 0 {
                    *value.add(at) = b':' as libc::c_char;
                }
            }
        }
    }
    result
}

/// Elsewhere, a loader works on a copy.
#[cfg(not(unix))]
pub fn keeping_lists<R>(start: impl FnOnce() -> R) -> R {
    start()
}
