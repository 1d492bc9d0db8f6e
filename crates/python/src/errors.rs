//! The library's errors as exceptions. The classes are in `_errors.py`.

use std::error::Error as _;

use pyo3::PyErrArguments;
use pyo3::prelude::*;

pyo3::import_exception!(sextant._errors, Error);

/// Turns the library's error into an exception with its whole message.
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<sextant::Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| Error::new_err(Raised(error.into())))
    }
}

/// The exception for a wrong name, value or option.
pub fn invalid(message: impl Into<String>) -> PyErr {
    Error::new_err(Raised(sextant::Error::invalid(message)))
}

/// It becomes an object only once it is raised, so any thread may make one.
struct Raised(sextant::Error);

impl PyErrArguments for Raised {
    fn arguments(self, py: Python<'_>) -> Py<PyAny> {
        let Self(error) = self;
        let errno = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>()?.raw_os_error());
        let (kind, file) = (format!("{:?}", error.kind()).to_lowercase(), error.file().map(|file| file.as_os_str()));
        let fields = (error.to_string(), kind, error.message(), file, error.line(), error.help(), errno);
        match py.import("sextant._errors").and_then(|errors| errors.call_method1("of_kind", fields)) {
            Ok(exception) => exception.unbind(),
            Err(_) => error.to_string().arguments(py),
        }
    }
}
