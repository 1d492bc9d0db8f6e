//! Finding where answers part, checking a device, and tuning it.

use std::path::PathBuf;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use sextant::{CompareOptions, ComparedTensor, Comparison, DeviceOptions, Doctor, Tuner, Tuning, Verdict, internal};

use crate::arrays;
use crate::device::{self, Given, chosen};
use crate::errors::{OrRaise, invalid};
use crate::records::{record, records};
use crate::waiting::abandonably;

/// For `Model.compare`'s `against`.
pub fn options(against: Option<&Bound<'_, PyAny>>) -> PyResult<CompareOptions> {
    let options = CompareOptions::new();
    Ok(match against {
        Some(tensors) if arrays::is_mapping(tensors)? => options.against_tensors(arrays::named(tensors)?),
        Some(device) => options.against_device(&chosen(device.py(), against)?),
        None => options,
    })
}

fn worst<'py>(py: Python<'py>, tensor: Option<&ComparedTensor>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let Some(worst) = tensor.and_then(|tensor| tensor.worst.as_ref()) else { return Ok(None) };
    record(py, "WorstElement", (PyTuple::new(py, &worst.index)?, worst.got, worst.expected)).map(Some)
}

pub fn comparison<'py>(py: Python<'py>, found: &Comparison) -> PyResult<Bound<'py, PyAny>> {
    let entry = |one: &ComparedTensor| {
        let verdict = match one.verdict {
            Verdict::Agrees => "agrees",
            Verdict::NearTie => "near_tie",
            Verdict::DeviceDeparts => "device_departs",
            Verdict::OtherDeparts => "other_departs",
            _ => "inherited",
        };
        // PyO3 converts no tuple that is longer than twelve.
        let place = (&one.name, one.partial, one.fused, PyTuple::new(py, &one.shape)?, &one.layers, &one.kernel);
        let finding =
            (verdict, one.error, one.own_error, one.inherited_error, one.tolerance, worst(py, Some(one))?, &one.remark);
        record(py, "ComparedTensor", place.into_pyobject(py)?.add(finding)?)
    };
    let (first, tensors) = (found.first_difference(), found.tensors.iter().map(entry).collect::<PyResult<Vec<_>>>()?);
    let (layers, kernel) = first.map_or((&[][..], &None), |first| (&first.layers, &first.kernel));
    record(
        py,
        "Comparison",
        (first.map(|first| &first.name), layers, kernel, worst(py, first)?, tensors, &found.ignored),
    )
}

/// Holds every variant of every kernel on a device against the reference. A kernel that fails is no error: it is in
/// the diagnosis.
///
/// The device is opened in child processes, so a driver that crashes or hangs is a finding too. `only` keeps to the
/// cases whose names contain it. With `quick`, each step gets only its first variant, and any other is tried once.
#[pyfunction]
#[pyo3(signature = (device=None, *, only="", quick=false))]
pub fn doctor<'py>(py: Python<'py>, device: Option<Given>, only: &str, quick: bool) -> PyResult<Bound<'py, PyAny>> {
    let (name, options) = match device {
        Some(Given::Open(device)) => (Some(device.id().to_owned()), internal::options_of(&device)),
        Some(Given::Name(name)) => (Some(name), DeviceOptions::new()),
        None => (None, DeviceOptions::new()),
    };
    let only = only.to_owned();
    let examined = abandonably(py, move |caller| {
        let doctor = Doctor::open(name.as_deref(), &internal::with_own_worker(options))?;
        let id = internal::doctor_lab(&doctor).description().id.clone();
        doctor.only(&only).quick(quick).progress(move |_, _| caller.end_if_gone()).run().map(|found| (id, found))
    })?;
    let (id, found) = examined.or_raise()?;
    let failures = records(py, "KernelFailure", found.failures(), |one| {
        (one.case, one.step, one.variant, one.reason, one.source)
    })?;
    record(py, "Diagnosis", (id, found.passed(), found.failed(), failures))
}

/// What tuning for `budget` seconds gained, and the device opened anew, since an open one remembers its choices.
pub fn tune(
    py: Python<'_>,
    model: sextant::Model,
    device: &sextant::Device,
    budget: f64,
    output: Option<PathBuf>,
) -> PyResult<(Tuning, sextant::Device)> {
    let budget = Duration::try_from_secs_f64(budget)
        .map_err(|_| invalid(format!("the budget must be a number of seconds, but is {budget}")))?;
    let (id, options) = (device.id().to_owned(), internal::with_own_worker(internal::options_of(device)));
    let tuning = abandonably(py, move |caller| {
        let tuner = Tuner::open(Some(&id), &options)?.budget(budget).progress(move |_, _| caller.end_if_gone());
        output.into_iter().fold(tuner, Tuner::output).run(&model)
    })?;
    Ok((tuning.or_raise()?, device::open(py, Some(device.id().to_owned()), internal::options_of(device))?))
}
