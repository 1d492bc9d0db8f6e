//! The drivers against real OpenCL implementations, the real NVRTC, a real GPU where there is one, and stubs.

mod cache;
mod child;
mod contract;
#[cfg(target_os = "linux")]
mod cuda_stub;
mod nvrtc;
mod opencl;
#[cfg(target_os = "linux")]
mod opencl_stub;
#[cfg(target_os = "linux")]
mod stubs;

use sextant_graph::{ErrorKind, Result};

/// Fails unless `result` is an error of this kind whose text holds each of `parts`.
#[track_caller]
fn assert_error<T>(result: Result<T>, kind: ErrorKind, parts: &[&str]) {
    let Err(error) = result else { panic!("no error; expected one with {parts:?}") };
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts {
        assert!(error.to_string().contains(part), "`{part}` is not in: {error}");
    }
}
