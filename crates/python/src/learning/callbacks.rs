//! Training that calls back. The work has a thread of its own, so that Ctrl-C is heard at any moment. Callbacks run on
//! the caller's thread, as plots, notebooks and context variables expect, and the work waits for each.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};

use pyo3::exceptions::{PyRuntimeError, PyTypeError};
use pyo3::prelude::*;

use super::records::Record;
use crate::errors::OrRaise;
use crate::log;
use crate::waiting::{PULSE, STACK_BYTES};

enum Message<T> {
    /// A callback's position and its argument. The work goes on when the sender is dropped.
    Call(usize, Box<dyn Record + Send>, Sender<()>),
    Done(sextant::Result<T>),
}

/// The work's side.
pub struct Relay<T> {
    sender: Sender<Message<T>>,
    is_given: Vec<bool>,
}

impl<T> Relay<T> {
    /// Calls the callback at this position, if it was given.
    pub fn tell(&self, callback: usize, argument: &(impl Record + Clone + Send + 'static)) {
        if self.is_given[callback] {
            let (answer, answered) = channel();
            drop(self.sender.send(Message::Call(callback, Box::new(argument.clone()), answer)));
            let _ = answered.recv();
        }
    }
}

/// Does `work`, which must end soon after `stop` is set. That happens when a callback returns True, or when it or a
/// signal's handler raises. The exception then waits for the work to end, unless there is a further one.
pub fn calling_back<T: Send + 'static>(
    py: Python<'_>,
    stop: &AtomicBool,
    callbacks: &[Option<&Bound<'_, PyAny>>],
    work: impl FnOnce(&Relay<T>) -> sextant::Result<T> + Send + 'static,
) -> PyResult<T> {
    if let Some(wrong) = callbacks.iter().flatten().find(|callback| !callback.is_callable()) {
        return Err(PyTypeError::new_err(format!("a callback must be callable, and {} is not", wrong.repr()?)));
    }
    let (sender, mut receiver) = channel();
    let relay = Relay { sender, is_given: callbacks.iter().map(Option::is_some).collect() };
    let job = move || drop(relay.sender.send(Message::Done(work(&relay))));
    std::thread::Builder::new().name("sextant".into()).stack_size(STACK_BYTES).spawn(job)?;

    let mut raised: Option<PyErr> = None;
    loop {
        let waiting = &mut receiver;
        let message = py.detach(move || waiting.recv_timeout(PULSE));
        let logged = log::flush(py);
        // The work must see `stop` before it goes on, so the answer lives to the end of the turn.
        let (wants_stop, _answer) = match message {
            // A checkpoint that could not be written matters more than why the run was stopped.
            Ok(Message::Done(Err(error))) => return Err(error).or_raise().inspect_err(|it| it.set_cause(py, raised)),
            Ok(Message::Done(Ok(result))) => return raised.map_or(logged, Err).map(|()| result),
            Ok(Message::Call(position, argument, answer)) => {
                let callback = callbacks[position].filter(|_| raised.is_none());
                let call = |callback: &Bound<'_, PyAny>| {
                    Ok(callback.call1((argument.record(py)?,))?.extract::<bool>().unwrap_or(false))
                };
                (callback.map_or(Ok(false), call), Some(answer))
            }
            Err(RecvTimeoutError::Timeout) => (Ok(false), None),
            Err(RecvTimeoutError::Disconnected) => return Err(PyRuntimeError::new_err("Sextant's thread failed")),
        };
        let wants_stop = wants_stop.and_then(|wanted| logged.and_then(|()| py.check_signals()).map(|()| wanted));
        stop.fetch_or(!matches!(wants_stop, Ok(false)), Ordering::SeqCst);
        match wants_stop {
            Err(further) if raised.is_some() => return Err(further),
            Err(first) => raised = Some(first),
            Ok(_) => {}
        }
    }
}
