//! Training through the public API.

mod caffe;
mod faults;
mod fine_tuning;
mod fixtures;
mod resuming;
mod steps;
mod tests;
