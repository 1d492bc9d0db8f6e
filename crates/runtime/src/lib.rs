//! Internal to Sextant: chooses devices and kernels, and runs models.
//!
//! An [`Instance`] is one model on one [`Target`]. It builds an executable for each set of input shapes that it
//! meets; these share one copy of the weights on the device. This crate knows no file format.

mod arenas;
pub mod cases;
mod check;
mod choice;
pub mod compare;
mod control;
mod demands;
mod doctor;
mod encoding;
mod executable;
mod explain;
mod guest;
mod instance;
mod ledger;
pub mod parallel;
mod peaks;
mod ranks;
mod room;
mod selection;
mod session;
mod specimen;
mod summing;
mod target;
mod timing;
mod trial;
mod tuner;
mod verify;
mod weights;
mod worker;
mod workspace;

pub use choice::Choice;
pub use demands::{refusal, refused_sample};
pub use doctor::{Diagnosis, Finding, Progress, Trial};
pub use explain::{Explanation, StepText};
pub use guest::{Guest, Source};
pub use instance::Instance;
pub use peaks::Peaks;
pub use ranks::Ranks;
pub use session::{Routine, Session};
pub use sextant_drivers::Seat;
pub use specimen::Specimen;
pub use summing::Summing;
pub use target::{Listing, Settings, Target, devices};
pub use timing::{StepTiming, Timing};
pub use tuner::{Change, Timed, Tuning};
pub use worker::{Lab, RemoteCommand, serve};

/// Locks a mutex whose contents stay valid even if a thread panicked while it held them.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
