//! Starting a training run, and evaluating.

use std::path::PathBuf;

use pyo3::prelude::*;
use sextant::{Dataset, Evaluator, Trainer};

use super::arguments::{Arguments, Several, arguments, with};
use super::records::Record;
use super::run::TrainingRun;
use super::settings::made;
use crate::device::chosen;
use crate::errors::OrRaise;
use crate::model::Model;
use crate::waiting::{abandonably, interruptibly};

/// Settings, with the device that their model was put on.
pub type Placed<T> = (T, Option<sextant::Device>);

/// A `Model` as it is now.
pub struct Snapshot(pub sextant::Model, pub Option<sextant::Device>);

arguments! {
    Snapshot: "a Model", |value| Ok(value.cast::<Model>().map(|it| Snapshot(it.get().inner(), it.get().placed()))?);
}

/// The device of a `device=` argument, else the one that the model is on, else the default.
pub fn chosen_or(
    py: Python<'_>,
    device: Option<&Bound<'_, PyAny>>,
    placed: Option<sextant::Device>,
) -> PyResult<sextant::Device> {
    placed.filter(|_| device.is_none()).map_or_else(|| chosen(py, device), Ok)
}

pub fn trainer(given: &Arguments<'_>) -> PyResult<Placed<Trainer>> {
    let of_model =
        |new: fn(&sextant::Model) -> Trainer| given.required("model").map(|Snapshot(model, at)| (new(&model), at));
    let (mut trainer, placed) = match given.callee.as_str() {
        "Trainer" => of_model(Trainer::new)?,
        "Trainer.fine_tune" => of_model(Trainer::fine_tune)?,
        "Trainer.from_solver" => {
            let path: PathBuf = given.required("path")?;
            (interruptibly(given.py(), None, || Trainer::from_solver(path))?.or_raise()?, None)
        }
        _ => return Err(given.unknown()),
    };
    trainer = given.optional::<Dataset>("data")?.iter().fold(trainer, Trainer::data);
    trainer = given.optional::<Dataset>("test_data")?.iter().fold(trainer, Trainer::test_data);
    if let Some(Several(files)) = given.optional::<Several<PathBuf>>("weights")? {
        trainer = files.into_iter().fold(trainer, Trainer::weights);
    }
    trainer = with!(given, trainer, solver, learning_rate, epochs, iterations, batch_size, seed, shuffle, mirror);
    trainer = with!(given, trainer, test_interval, report_interval, checkpoint_interval, early_stopping, keep_best);
    Ok((with!(given, trainer, output: PathBuf, resume, resume_from: PathBuf, snapshots), placed))
}

#[pyfunction]
pub fn start(py: Python<'_>, trainer: &Bound<'_, PyAny>, device: Option<&Bound<'_, PyAny>>) -> PyResult<TrainingRun> {
    let (trainer, placed): Placed<Trainer> = made(trainer)?;
    let is_named = device.is_some() || std::env::var_os("SEXTANT_DEVICE").is_some_and(|name| !name.is_empty());
    let device = match trainer.solver_device().filter(|_| !is_named) {
        Some(name) => chosen(py, Some(name.into_pyobject(py)?.as_any()))?,
        None => chosen_or(py, device, placed)?,
    };
    TrainingRun::start(py, move |stop, _| trainer.stop_flag(stop).start(&device))
}

pub fn evaluator(given: &Arguments<'_>) -> PyResult<Placed<Evaluator>> {
    let Snapshot(model, placed) = given.required("model")?;
    let evaluator = given.optional::<Dataset>("data")?.iter().fold(Evaluator::new(&model), Evaluator::data);
    Ok((with!(given, evaluator, batch_size, batches), placed))
}

#[pyfunction]
pub fn evaluate<'py>(evaluator: &Bound<'py, PyAny>, device: Option<&Bound<'py, PyAny>>) -> PyResult<Bound<'py, PyAny>> {
    let (py, (evaluator, placed)) = (evaluator.py(), made::<Placed<Evaluator>>(evaluator)?);
    let device = chosen_or(py, device, placed)?;
    abandonably(py, move |caller| evaluator.run_with(&device, |_, _| caller.end_if_gone()))?.or_raise()?.record(py)
}

/// Which of the processes that `mpirun` started this is, from 0. Without a launcher it is 0.
///
/// Under `mpirun`, every `Trainer` trains together with those of the other ranks. All get the same model, results and
/// errors, and only rank 0 writes files, so a program needs this only to print once.
#[pyfunction]
pub fn rank() -> usize {
    sextant::rank()
}

/// How many processes `mpirun` started. Without a launcher it is 1.
#[pyfunction]
pub fn ranks() -> usize {
    sextant::ranks()
}
