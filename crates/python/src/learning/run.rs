//! A training run that has started.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use sextant::Event;

use super::callbacks::calling_back;
use super::dataset::borrowed;
use super::records::Record;
use crate::arrays;
use crate::device::Device;
use crate::errors::OrRaise;
use crate::model::Model;
use crate::waiting::{Caller, abandonably, briefly};

/// Holds the run, except while a call has it on [`Loan`]. It is locked only to move the run, so nothing waits on it.
#[derive(Default)]
struct Slot(Mutex<Option<sextant::TrainingRun>>);

impl Slot {
    fn lock(&self) -> MutexGuard<'_, Option<sextant::TrainingRun>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The run, which goes back to its slot when this is dropped, on whatever thread.
struct Loan(Option<sextant::TrainingRun>, Arc<Slot>);

impl Loan {
    fn run(&mut self) -> &mut sextant::TrainingRun {
        self.0.as_mut().expect("a loan has its run until it is dropped")
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        *self.1.lock() = self.0.take();
    }
}

/// A model that is being trained on a device, from a trainer's `start`. `fit` runs the loop, and `step` serves one of
/// your own.
///
/// It takes one call at a time: while one is at work, any other but `stop` raises `RuntimeError`, also in a callback.
#[pyclass(module = "sextant", frozen)]
pub struct TrainingRun {
    slot: Arc<Slot>,
    stop: Arc<AtomicBool>,
}

impl TrainingRun {
    /// `start` is given the run's stop flag.
    pub fn start(
        py: Python<'_>,
        start: impl FnOnce(Arc<AtomicBool>, Caller) -> sextant::Result<sextant::TrainingRun> + Send + 'static,
    ) -> PyResult<Self> {
        let this = Self { slot: Arc::default(), stop: Arc::default() };
        let stop = this.stop.clone();
        let run = abandonably(py, |caller| start(stop, caller))?.or_raise()?;
        *this.slot.lock() = Some(run);
        Ok(this)
    }

    fn lend(&self) -> PyResult<Loan> {
        let busy = || PyRuntimeError::new_err("the run is in use by another call, and takes one at a time");
        Ok(Loan(Some(self.slot.lock().take().ok_or_else(busy)?), self.slot.clone()))
    }

    /// Ctrl-C waits for this work, so that a handler finds the run free, and can save it.
    fn detached<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut sextant::TrainingRun) -> sextant::Result<T> + Send,
    ) -> PyResult<T> {
        let mut loan = self.lend()?;
        briefly(py, move || work(loan.run()))?.or_raise()
    }
}

#[pymethods]
impl TrainingRun {
    /// Trains on the data to the end, and gives the `Outcome`. After a stop, a further call goes on.
    ///
    /// `on_progress` is given each `Progress`, and `on_test` each test's `Evaluation`. If one returns True, the run
    /// saves and ends. If one raises, or on Ctrl-C, it saves and the exception goes on. A loss that is not finite is an
    /// error, which leaves the last checkpoint as it is.
    #[pyo3(signature = (*, on_progress = None, on_test = None))]
    fn fit<'py>(
        &self,
        py: Python<'py>,
        on_progress: Option<&Bound<'py, PyAny>>,
        on_test: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let mut loan = self.lend()?;
        self.stop.store(false, Ordering::SeqCst);
        let ended = calling_back(py, &self.stop, &[on_progress, on_test], move |relay| {
            let outcome = loan.run().fit_with(|event| {
                match event {
                    Event::Progress(progress) => relay.tell(0, progress),
                    Event::Test(test) => relay.tell(1, test),
                    _ => {}
                }
                ControlFlow::Continue(())
            })?;
            Ok((outcome, loan.run().device()))
        })?;
        ended.record(py)
    }

    /// Has the `fit` that is at work, as on another thread, save and end soon. It does not wait for that.
    fn stop(&self) {
        self.stop.store(true, Ordering::SeqCst);
    }

    /// One update on a mapping of inputs, labels among them. If the solver accumulates, the arrays hold all its
    /// batches, one after another.
    ///
    /// Each new set of shapes is planned once, which is slow, so pad batches to a few sizes. Under `mpirun`, each rank
    /// gives its own share of the batch.
    fn step(&self, inputs: &Bound<'_, PyAny>) -> PyResult<()> {
        let named = arrays::named(inputs)?;
        self.detached(inputs.py(), |run| run.step(&borrowed(&named)))
    }

    /// The loss of the last step, or in a run with a data set the mean of the latest; None before the first. It waits
    /// for the device.
    fn loss(&self, py: Python<'_>) -> PyResult<Option<f64>> {
        self.detached(py, sextant::TrainingRun::loss)
    }

    /// A copy of the model as it is now, or at its best where that is kept, on the run's device.
    fn model(&self, py: Python<'_>) -> PyResult<Model> {
        let (model, device) = self.detached(py, |run| Ok((run.model()?, run.device())))?;
        Ok(Model::new(model, Some(device)))
    }

    /// Writes the model as a `.sextant` file, with a checkpoint for a trainer's `resume_from`. Only rank 0 does.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        self.detached(py, |run| run.save(path))
    }

    /// What it runs on.
    #[getter]
    fn device(&self) -> PyResult<Device> {
        Ok(Device(self.lend()?.run().device()))
    }

    /// The updates so far, those before resuming included.
    #[getter]
    fn iteration(&self) -> PyResult<u64> {
        Ok(self.lend()?.run().iteration())
    }

    /// The updates after which `fit` ends.
    #[getter]
    fn iterations(&self) -> PyResult<u64> {
        Ok(self.lend()?.run().iterations())
    }

    /// The samples that one update takes.
    #[getter]
    fn samples_per_iteration(&self) -> PyResult<usize> {
        Ok(self.lend()?.run().samples_per_iteration())
    }

    /// The samples that it trains on, if it has a data set.
    #[getter]
    fn samples_per_epoch(&self) -> PyResult<Option<usize>> {
        Ok(self.lend()?.run().samples_per_epoch())
    }

    /// The reports and tests so far.
    #[getter]
    fn history<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let history = self.lend()?.run().history().clone();
        history.record(py)
    }

    fn __repr__(&self) -> String {
        self.lend().map_or_else(|_| "TrainingRun(in use)".to_owned(), |mut loan| format!("{:?}", loan.run()))
    }
}
