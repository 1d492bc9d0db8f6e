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

// The command line uses the library by its public name, as any program does.
#[cfg(feature = "cli")]
extern crate self as sextant;

mod builder;
#[cfg(feature = "cli")]
mod cli;
#[cfg(feature = "train")]
mod cluster;
mod compare;
pub mod ctc;
mod device;
mod doctor;
mod environment;
pub mod expression;
mod filler;
#[doc(hidden)]
pub mod host;
#[cfg(feature = "download")]
mod hub;
#[cfg(feature = "images")]
mod image;
mod instance;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod internal;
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
pub use filler::{Fan, Filler};
#[cfg(feature = "images")]
pub use image::Image;
pub use instance::Instance;
pub use learning::Learning;
pub use model::{Download, Model};
pub use precision::Precision;
#[cfg(feature = "images")]
pub use preprocessing::Preprocessing;
pub use sextant_graph::{DType, Element, Error, ErrorKind, Result, Tensor};
pub use sextant_runtime::compare::{ComparedTensor, Comparison, Verdict, WorstElement};
#[cfg(feature = "train")]
pub use training::{
    Dataset, DatasetOptions, Ending, Evaluation, Evaluator, Event, History, Metric, Outcome, Progress, Schedule,
    Solver, Trainer, TrainingRun,
};
pub use tuner::{Tuner, Tuning};
#[cfg(feature = "images")]
pub use vision::{Detection, Prediction};
