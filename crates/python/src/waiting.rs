//! Work during which other threads run and Ctrl-C is obeyed.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::log;

pub const PULSE: Duration = Duration::from_millis(50);
/// As much as a main thread has.
pub const STACK_BYTES: usize = 8 << 20;
/// A user hardly notices this wait, and it is a thousand times what starting a thread takes.
const MOMENT: Duration = Duration::from_millis(200);
const MAX_KNOWN_JOBS: usize = 1024;

/// Does `work`, which is short, on this thread.
pub fn briefly<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    let result = py.detach(work);
    log::flush(py).map(|()| result)
}

/// Does `work` on a thread of its own. If a signal's handler raises, `stop` is set and the work may end in good order,
/// until a second signal. Work with no such flag is left to end by itself.
pub fn interruptibly<T: Send + 'static>(
    py: Python<'_>,
    stop: Option<&AtomicBool>,
    work: impl FnOnce() -> T + Send + 'static,
) -> PyResult<T> {
    let (sender, mut receiver) = channel();
    let answer = move || drop(sender.send(catch_unwind(AssertUnwindSafe(work))));
    std::thread::Builder::new().name("sextant".into()).stack_size(STACK_BYTES).spawn(answer)?;
    let mut raised = None;
    loop {
        let waiting = &mut receiver;
        match py.detach(move || waiting.recv_timeout(PULSE)) {
            Ok(ended) => {
                log::flush(py)?;
                // PyO3 raises a panic as an exception.
                return raised.map_or_else(|| Ok(ended.unwrap_or_else(|panic| resume_unwind(panic))), Err);
            }
            Err(RecvTimeoutError::Disconnected) => return Err(PyRuntimeError::new_err("Sextant's thread failed")),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if let Err(signal) = py.check_signals().and_then(|()| log::flush(py)) {
            let Some(stop) = stop.filter(|_| raised.is_none()) else { return Err(signal) };
            stop.store(true, Ordering::SeqCst);
            raised = Some(signal);
        }
    }
}

/// Whether anyone still waits for some work.
#[derive(Clone, Default)]
pub struct Caller(Arc<AtomicBool>);

impl Caller {
    /// Unwinds if the caller has left. The library's callbacks of progress have no other way to end their work.
    pub fn end_if_gone(&self) {
        if self.0.load(Ordering::Relaxed) {
            resume_unwind(Box::new(()));
        }
    }
}

/// As [`interruptibly`], for work that should not go on once nobody waits for it.
pub fn abandonably<T: Send + 'static>(py: Python<'_>, work: impl FnOnce(Caller) -> T + Send + 'static) -> PyResult<T> {
    let caller = Caller::default();
    let is_gone = caller.0.clone();
    interruptibly(py, None, move || work(caller)).inspect_err(|_| is_gone.store(true, Ordering::Relaxed))
}

/// The jobs that were over in a moment when they were last done, and so need no thread of their own.
#[derive(Default)]
pub struct Pace(Mutex<HashSet<u64>>);

/// What the time of some work depends on, as a hash.
#[derive(Clone, Copy)]
pub struct Job(u64);

impl Job {
    pub fn of(sizes: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        sizes.hash(&mut hasher);
        Self(hasher.finish())
    }
}

impl Pace {
    /// Does `work` [`briefly`] if that job was short the last time, and else [`interruptibly`].
    pub fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        Job(job): Job,
        work: impl FnOnce() -> sextant::Result<T> + Send + 'static,
    ) -> PyResult<sextant::Result<T>> {
        let timed = move || {
            let start = Instant::now();
            (work(), start.elapsed() < MOMENT)
        };
        let was_short = self.short().contains(&job);
        let (result, is_short) = if was_short { briefly(py, timed) } else { interruptibly(py, None, timed) }?;
        if result.is_ok() && is_short != was_short {
            let mut short = self.short();
            if short.len() >= MAX_KNOWN_JOBS {
                short.clear();
            }
            _ = if is_short { short.insert(job) } else { short.remove(&job) };
        }
        Ok(result)
    }

    fn short(&self) -> MutexGuard<'_, HashSet<u64>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
