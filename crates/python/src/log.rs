//! The library's events as records of Python's logger `sextant`.
//!
//! An event may be raised on any thread and under any lock, so it never waits for the interpreter. It is queued, and
//! the thread that called passes it on.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use tracing::Level;

static QUEUE: Mutex<Vec<(Level, String)>> = Mutex::new(Vec::new());
static IS_PENDING: AtomicBool = AtomicBool::new(false);

pub fn install() {
    sextant::host::send_events_to(|level, text| {
        QUEUE.lock().unwrap_or_else(PoisonError::into_inner).push((level, text));
        IS_PENDING.store(true, Ordering::Release);
    });
}

/// Logs the events so far.
#[pyfunction(name = "flush_log")]
pub fn flush(py: Python<'_>) -> PyResult<()> {
    if !IS_PENDING.swap(false, Ordering::Acquire) {
        return Ok(());
    }
    let events = std::mem::take(&mut *QUEUE.lock().unwrap_or_else(PoisonError::into_inner));
    let logger = py.import("logging")?.call_method1("getLogger", ("sextant",))?;
    events.into_iter().try_for_each(|(level, text)| {
        let method = match level {
            Level::ERROR | Level::WARN => "warning",
            Level::INFO => "info",
            _ => "debug",
        };
        logger.call_method1(method, (text,)).map(drop)
    })
}
