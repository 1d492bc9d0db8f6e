//! The `sextant` command, inside the interpreter.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use pyo3::prelude::*;

/// Does what the words ask, of which the first is the program's name, and gives the exit status.
#[pyfunction]
pub fn run_command(py: Python<'_>, words: Vec<OsString>) -> u8 {
    py.detach(|| {
        let status = sextant::internal::main(words.into_iter());
        // Only a Rust program does this as it ends. A failure to write has been reported already.
        _ = std::io::stdout().flush();
        status
    })
}

/// Names the words that start the command in another process, and the folders where NVIDIA's wheels may lie.
#[pyfunction]
pub fn set_host(command: Vec<OsString>, packages: Vec<PathBuf>) {
    sextant::internal::set_host(command, packages);
}
