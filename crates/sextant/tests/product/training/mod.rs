//! `train`, `test` and `caffe`, as real processes.

mod caffe;
mod commands;
mod files;
#[cfg(target_os = "linux")]
mod memory;
mod published;
#[cfg(target_os = "linux")]
mod ranks;
mod resuming;
#[cfg(unix)]
mod signals;
