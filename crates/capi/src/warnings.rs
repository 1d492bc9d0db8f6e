//! Passing the library's warnings to C.

use std::ffi::{c_char, c_void};
use std::sync::{Mutex, PoisonError};

use tracing::Level;

use crate::ownership::c_string;

/// Hears a warning, whose text lasts until it returns. It may be called on any thread, but on one at a time. It must
/// return, and must call nothing of this library.
pub type sextant_warning_callback = Option<unsafe extern "C" fn(message: *const c_char, context: *mut c_void)>;

struct Listener {
    callback: sextant_warning_callback,
    context: *mut c_void,
}

// SAFETY: the header says that the callback may get its context on any thread.
unsafe impl Send for Listener {}

static LISTENER: Mutex<Listener> = Mutex::new(Listener { callback: None, context: std::ptr::null_mut() });

/// Sends the warnings of the whole process to `callback`, with `context`, which the library keeps and never reads. With
/// NULL, as at first, they are dropped. Once this returns, the former callback is neither running nor called again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sextant_set_warning_callback(callback: sextant_warning_callback, context: *mut c_void) {
    *LISTENER.lock().unwrap_or_else(PoisonError::into_inner) = Listener { callback, context };
    sextant::host::send_events_to(forward);
}

fn forward(level: Level, text: String) {
    if level > Level::WARN {
        return;
    }
    let listener = LISTENER.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(callback) = listener.callback {
        // SAFETY: the callback is valid until it is replaced, which the lock prevents.
        unsafe { callback(c_string(&text).as_ptr(), listener.context) };
    }
}
