//! `train`, `test` and `caffe`, as real processes.

mod caffe;
mod commands;
mod files;
#[cfg(target_os = "linux")]
mod memory;
mod published;
mod resuming;
#[cfg(unix)]
mod signals;
