//! What the command line, the Python package and the tests need from behind the public types. It is no part of the
//! API, and changes without notice.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

pub use sextant_plan::{Lent, Stream};

pub use crate::cli::{check_usage, command, main};
pub use crate::ctc::lent::{Labels, LentBatch, LentLoss, LentRequest, Reduction};
use crate::{Device, Instance, Model};

static OWN_COMMAND: OnceLock<Vec<OsString>> = OnceLock::new();

/// For a library inside an interpreter: the words that start the `sextant` command, and the folders of its packages,
/// where NVIDIA's wheels may lie. The first call holds.
pub fn set_host(command: Vec<OsString>, packages: Vec<PathBuf>) {
    OWN_COMMAND.get_or_init(|| command);
    sextant_drivers::set_package_folders(packages);
}

pub fn graph(model: &Model) -> &sextant_graph::Model {
    &model.graph
}

/// With the weights of these files, of which later ones prevail.
pub fn model(graph: &sextant_graph::Model, weights: &[PathBuf]) -> crate::Result<Model> {
    Ok(Model { graph: crate::training::with_weights(graph, weights)?.into() })
}

pub fn trainer(solver: sextant_formats::caffe::solver::Solver) -> crate::Trainer {
    crate::Trainer::from_solver_file(solver)
}

/// For a net with its data layers, and the weights of `model`.
pub fn evaluator(model: &Model, net: sextant_formats::caffe::Net) -> crate::Evaluator {
    let mut evaluator = crate::Evaluator::new(model);
    evaluator.scoring.net = Some(net);
    evaluator
}

pub fn settings(options: &crate::DeviceOptions) -> crate::Result<sextant_runtime::Settings> {
    options.settings()
}

/// With this program as the worker, unless it cannot be started.
pub fn with_own_worker(options: crate::DeviceOptions) -> crate::DeviceOptions {
    let own = OWN_COMMAND.get().cloned().or_else(|| Some(vec![std::env::current_exe().ok()?.into()]));
    options.worker_if_possible(own)
}

/// What opens a device as this one was opened.
pub fn options_of(device: &Device) -> crate::DeviceOptions {
    let settings = &device.0.settings;
    let options =
        crate::DeviceOptions::new().precision(crate::Precision::of(settings.precision)).verify(settings.verify);
    let options = settings.threads.into_iter().fold(options, crate::DeviceOptions::threads);
    settings.remote.iter().fold(options, |options, remote| options.remote(&remote.command))
}

/// The characters, without the blank.
pub fn characters(alphabet: &crate::ctc::Alphabet) -> String {
    alphabet.0.characters().iter().flatten().collect()
}

pub fn target(device: &Device) -> &sextant_runtime::Target {
    &device.0
}

pub fn diagnosis(diagnosis: &crate::Diagnosis) -> &sextant_runtime::Diagnosis {
    &diagnosis.found
}

pub fn doctor_lab(doctor: &crate::Doctor) -> &sextant_runtime::Lab {
    &doctor.lab
}

pub fn tuner_lab(tuner: &crate::Tuner) -> &sextant_runtime::Lab {
    &tuner.lab
}

pub fn tuning(tuning: &crate::Tuning) -> &sextant_runtime::Tuning {
    &tuning.0
}

pub fn runtime(instance: &Instance) -> &sextant_runtime::Instance {
    &instance.runtime
}
