//! Trains and runs neural networks on a CPU, through CUDA or through OpenCL.
//!
//! Load a [`Model`] or make one with a [`Builder`], open a [`Device`], and put the two together as an [`Instance`],
//! which any number of threads may run at once.
//!
//! ```
//! use sextant::{Device, Model, Tensor};
//!
//! let mut model = Model::load("lenet")?;
//! model.randomize_weights(1)?;
//! let instance = model.on(&Device::open("cpu")?);
//!
//! let digits = Tensor::new(&[2, 1, 28, 28], vec![0.5f32; 2 * 28 * 28])?;
//! let outputs = instance.run(&[("image", digits)])?;
//! assert_eq!(outputs["logits"].shape(), [2, 10]);
//! # Ok::<(), sextant::Error>(())
//! ```
//!
//! The library never prints: its warnings are [`tracing`] events.
//!
//! # Features
//!
//! - `images`: `Image`, and `Instance::classify` and `Instance::detect`.
//! - `download`: trained weights for the built-in `resnet18` and `resnet50`.
//! - `train`: `Trainer`, `Evaluator` and `Dataset`, and with them `images`.
//! - `series` and `speech`: the modules of those names, and with them `train`.
//! - `cli` (default): all of those, and the `sextant` binary.

mod builder;
#[cfg(feature = "train")]
mod cluster;
mod compare;
pub mod ctc;
mod device;
mod doctor;
mod environment;
mod error;
pub mod expression;
mod filler;
#[cfg(feature = "download")]
mod hub;
#[cfg(feature = "images")]
mod image;
mod instance;
pub mod layers;
mod learning;
#[cfg(feature = "train")]
mod lines;
mod model;
mod networks;
mod precision;
#[cfg(feature = "images")]
mod preprocessing;
#[cfg(feature = "series")]
pub mod series;
mod sharing;
#[cfg(feature = "speech")]
pub mod speech;
#[cfg(feature = "train")]
mod training;
mod tuner;
#[cfg(feature = "images")]
mod vision;

pub use builder::{Builder, Node};
#[cfg(feature = "train")]
pub use cluster::{rank, ranks};
pub use compare::CompareOptions;
pub use device::{Device, DeviceInfo, DeviceOptions};
pub use doctor::{Diagnosis, Doctor, KernelFailure};
pub use error::{Error, Result};
pub use filler::Filler;
#[cfg(feature = "images")]
pub use image::Image;
pub use instance::Instance;
pub use learning::Learning;
pub use model::{Download, Model};
pub use precision::Precision;
#[cfg(feature = "images")]
pub use preprocessing::Preprocessing;
pub use sextant_graph::{DType, Element, ErrorKind, Fan, Tensor};
pub use sextant_runtime::compare::{ComparedTensor, Comparison, Verdict, WorstElement};
#[cfg(feature = "train")]
pub use training::{
    Dataset, DatasetOptions, Ending, Evaluation, Evaluator, Event, History, Metric, Outcome, Progress, Schedule,
    Solver, Trainer, TrainingRun,
};
pub use tuner::{Tuner, Tuning};
#[cfg(feature = "images")]
pub use vision::{Detection, Prediction};

/// What the `sextant` binary needs from behind the public types. It is no part of the API, and changes without notice.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod internal {
    use crate::{Device, Instance, Model};

    pub fn graph(model: &Model) -> &sextant_graph::Model {
        &model.graph
    }

    /// With the weights of these files, of which later ones prevail.
    pub fn model(graph: &sextant_graph::Model, weights: &[std::path::PathBuf]) -> crate::Result<Model> {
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
        let mut options = std::env::current_exe().into_iter().fold(options, crate::DeviceOptions::worker);
        options.can_work_alone = true;
        options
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
}
