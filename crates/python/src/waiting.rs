//! Long work, during which other threads run and Ctrl-C is obeyed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

const PULSE: Duration = Duration::from_millis(50);
/// As much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

/// Does `work` on a thread of its own. If a signal's handler raises, `stop` is set and the work may end in good order,
/// until a second signal. Work with no such flag is left to end by itself.
pub fn interruptibly<T: Send + 'static>(
    py: Python<'_>,
    stop: Option<&AtomicBool>,
    work: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let (sender, receiver) = channel();
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || drop(sender.send(work())))?;
    py.detach(move || {
        let mut raised = None;
        loop {
            match receiver.recv_timeout(PULSE) {
                Ok(result) => return raised.map_or(Ok(result), Err),
                Err(RecvTimeoutError::Disconnected) => return Err(PyRuntimeError::new_err("Sextant's thread failed")),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if let Err(signal) = Python::attach(|py| py.check_signals()) {
                let Some(stop) = stop.filter(|_| raised.is_none()) else { return Err(signal) };
                stop.store(true, Ordering::SeqCst);
                raised = Some(signal);
            }
        }
    })
}
