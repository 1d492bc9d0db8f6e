//! Turning errors and panics into a status and a message.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use sextant::ErrorKind;
use sextant::host::Interface;

use crate::ownership::c_string;

/// SEXTANT_OK, or the broad cause of a failure. Later versions may add causes.
pub type sextant_status = i32;

/// Success.
pub const SEXTANT_OK: sextant_status = 0;
/// A file or a download could not be read or written.
pub const SEXTANT_ERROR_IO: sextant_status = 1;
/// A file is damaged, or is not what it should be.
pub const SEXTANT_ERROR_FORMAT: sextant_status = 2;
/// A layer, a field or a type is valid elsewhere, but Sextant does not have it.
pub const SEXTANT_ERROR_UNSUPPORTED: sextant_status = 3;
/// Shapes do not fit together.
pub const SEXTANT_ERROR_SHAPE: sextant_status = 4;
/// An argument, a name or a value is wrong, or weights are missing.
pub const SEXTANT_ERROR_INVALID: sextant_status = 5;
/// A stated limit is exceeded.
pub const SEXTANT_ERROR_LIMIT: sextant_status = 6;
/// The host or the device has too little memory.
pub const SEXTANT_ERROR_MEMORY: sextant_status = 7;
/// A device, its driver or its compiler is missing or failed.
pub const SEXTANT_ERROR_DEVICE: sextant_status = 8;
/// A bug in Sextant. Free the objects that the call was given.
pub const SEXTANT_ERROR_INTERNAL: sextant_status = 9;

pub(crate) type Result<T> = std::result::Result<T, Failure>;

pub(crate) struct Failure {
    status: sextant_status,
    message: String,
}

impl Failure {
    pub fn new(status: sextant_status, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(SEXTANT_ERROR_INVALID, message)
    }
}

impl From<sextant::Error> for Failure {
    fn from(error: sextant::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Io => SEXTANT_ERROR_IO,
            ErrorKind::Format => SEXTANT_ERROR_FORMAT,
            ErrorKind::Unsupported => SEXTANT_ERROR_UNSUPPORTED,
            ErrorKind::Shape => SEXTANT_ERROR_SHAPE,
            ErrorKind::Invalid => SEXTANT_ERROR_INVALID,
            ErrorKind::Limit => SEXTANT_ERROR_LIMIT,
            ErrorKind::Memory => SEXTANT_ERROR_MEMORY,
            ErrorKind::Device => SEXTANT_ERROR_DEVICE,
            _ => SEXTANT_ERROR_INTERNAL,
        };
        Self::new(status, error.to_string())
    }
}

// A C program may call from a destructor, when these are gone, so they are reached with `try_with`.
thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
    static LAST_PANIC: Cell<String> = Cell::default();
}

/// Does the work of one call from C.
pub(crate) fn guard(work: impl FnOnce() -> Result<()>) -> sextant_status {
    static FIRST: Once = Once::new();
    FIRST.call_once(|| {
        Interface::C.adopt();
        // The library has a private copy of Rust's runtime, so other Rust code in the process keeps its own hook.
        panic::set_hook(Box::new(|info| _ = LAST_PANIC.try_with(|last| last.set(info.to_string()))));
    });
    let outcome = panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        let cause = LAST_PANIC.try_with(Cell::take).unwrap_or_default();
        Err(Failure::new(SEXTANT_ERROR_INTERNAL, format!("a bug in Sextant: {cause}")))
    });
    let Err(Failure { status, message }) = outcome else { return SEXTANT_OK };
    _ = LAST_ERROR.try_with(|last| last.replace(c_string(&message)));
    status
}

/// Why this thread's latest failed call failed: the file and line if there are any, the cause, and on a line of its own
/// what to try. It is empty before any failure, and never NULL. The text lasts until the thread fails again or ends.
#[unsafe(no_mangle)]
pub extern "C" fn sextant_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only the hook knows the place, so the one that prints has been replaced.
    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        let status = guard(|| panic!("one\0two"));
        let message = LAST_ERROR.take().into_string().unwrap();
        drop(panic::take_hook());
        assert_eq!(status, SEXTANT_ERROR_INTERNAL);
        assert!(message.contains("error.rs") && message.ends_with("one\u{fffd}two"), "{message}");
    }
}
