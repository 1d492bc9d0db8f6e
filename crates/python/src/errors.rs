//! The library's errors as exceptions.

use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(sextant, Error, PyException, "What failed, where, and what to try.");

/// Turns the library's error into an exception with its whole message.
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<sextant::Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| Error::new_err(error.into().to_string()))
    }
}
