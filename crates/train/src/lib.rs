//! Internal to Sextant: solvers, schedules, the training loop and its checkpoints.
//!
//! A [`Learner`] takes steps on a device. A [`Run`] is the loop around it, the same for every kind of [`Job`]: it takes
//! batches from a [`Source`], and is tested by [`Exam`]s. `jobs` makes a job of a model with losses, of any
//! classifier, or of a Caffe solver. This crate knows no particular device.

mod basis;
mod buckets;
mod exam;
mod feed;
mod growth;
pub mod jobs;
mod keeping;
mod learner;
mod loss_scale;
mod measures;
mod product;
mod programs;
mod record;
mod rules;
mod run;
mod samples;
mod schedule;
pub mod sequences;
#[cfg(feature = "series")]
pub mod series;
mod shares;
mod solver;
mod source;
#[cfg(feature = "speech")]
pub mod speech;

pub use exam::{Exam, Infer, NetExam};
pub use feed::{Feed, Supply};
pub use keeping::{Snapshots, Storage, check_extension};
pub use learner::{Figures, Learner, Memory, Setup, Tick};
pub use record::{Ending, Evaluation, Event, History, Metric, Progress};
pub use rules::{Rules, Slowing};
pub use run::{Course, Job, Run, Summary};
pub use samples::Samples;
pub use schedule::{Plateau, Policy, Schedule};
pub use solver::{Clock, Decay, Learned, Method, Solver, State};
pub use source::{Batch, Fault, Position, Source, Start};
