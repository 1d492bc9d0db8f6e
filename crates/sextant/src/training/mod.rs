//! Training and evaluating.

mod dataset;
mod evaluator;
mod run;
mod schedule;
mod sequences;
mod solver;
mod trainer;

pub use dataset::{Dataset, DatasetOptions};
pub use evaluator::Evaluator;
pub use run::{Outcome, TrainingRun};
pub use schedule::Schedule;
pub use sextant_train::{Ending, Evaluation, Event, History, Metric, Progress};
pub use solver::Solver;
pub use trainer::Trainer;
#[cfg(feature = "cli")]
pub(crate) use trainer::with_weights;
