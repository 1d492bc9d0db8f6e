//! Devices and kernels that are at fault on purpose: each must give the right answer by another route, or one error.

#[path = "../kernels/answers.rs"]
mod answers;
mod extremes;
mod faults;
mod liar;
mod lies;
mod limits;
mod moving;
mod mutations;
mod training;
mod tuning;
