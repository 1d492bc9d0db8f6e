//! The public error.

use std::fmt;
use std::path::Path;

use crate::ErrorKind;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What failed, where, and what to try. `Display` gives all of it.
#[derive(Clone)]
pub struct Error(sextant_graph::Error);

impl Error {
    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind()
    }

    /// What failed, without the place and the help.
    pub fn message(&self) -> &str {
        self.0.message()
    }

    /// The file at fault.
    pub fn file(&self) -> Option<&Path> {
        self.0.location().map(|location| location.file.as_path())
    }

    /// The line in that file, from 1.
    pub fn line(&self) -> Option<usize> {
        self.0.location()?.line
    }

    /// What to try.
    pub fn help(&self) -> Option<&str> {
        self.0.help()
    }
}

#[doc(hidden)]
impl From<sextant_graph::Error> for Error {
    fn from(error: sextant_graph::Error) -> Self {
        Self(error)
    }
}

#[doc(hidden)]
impl From<Error> for sextant_graph::Error {
    fn from(error: Error) -> Self {
        error.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

// `unwrap`, and a `main` that returns an error, show this form, so it is as readable as the other.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source()
    }
}
