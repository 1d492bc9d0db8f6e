//! Internal to Sextant: solvers and their schedules.
//!
//! A [`Solver`] adds the primitives of one update to a graph. A [`Schedule`] gives the rate or the momentum that is fed
//! to it at each iteration. This crate knows no particular device.

mod buckets;
mod learner;
mod programs;
mod schedule;
mod solver;

pub use learner::{Figures, Learner, Memory, Setup, Tick};
pub use schedule::{Plateau, Policy, Schedule};
pub use solver::{Clock, Decay, Learned, Method, Solver, State};
