//! Training through the public API.

mod caffe;
mod ctc;
mod faults;
mod fine_tuning;
mod fixtures;
mod resuming;
mod sequences;
mod steps;
mod tests;
