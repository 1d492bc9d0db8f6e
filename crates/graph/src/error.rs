//! The one error type: what failed, where, and what to try. Users get it too, so what only Sextant calls is hidden.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file or a download could not be read or written.
    Io,
    /// A file is damaged, or is not what it should be.
    Format,
    /// A layer, a field or a type is valid elsewhere, but Sextant does not have it.
    Unsupported,
    /// Shapes do not fit together.
    Shape,
    /// A name, a value or an option is wrong, or weights are missing.
    Invalid,
    /// A stated limit is exceeded.
    Limit,
    /// The host or the device has too little memory.
    Memory,
    /// A device, its driver or its compiler is missing or failed.
    Device,
}

/// A file, and a line in it where that is known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The file.
    pub file: PathBuf,
    /// Counts from 1.
    pub line: Option<usize>,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// What failed, where, and what to try. `Display` gives all of it.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    location: Option<Location>,
    help: Option<String>,
    cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error with no location, help or cause.
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), location: None, help: None, cause: None }))
    }

    /// An error of kind [`ErrorKind::Shape`].
    #[doc(hidden)]
    pub fn shape(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Shape, message)
    }

    /// An error of kind [`ErrorKind::Invalid`].
    #[doc(hidden)]
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// A failure to `action` ("read", "write") a file.
    #[doc(hidden)]
    pub fn io(action: &str, file: &Path, cause: std::io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {action} the file: {cause}")).in_file(file).caused_by(cause)
    }

    /// Sets the location, unless there is one already.
    #[doc(hidden)]
    pub fn at(mut self, location: impl Into<Option<Location>>) -> Self {
        self.0.location = self.0.location.take().or(location.into());
        self
    }

    /// Sets the file, unless there is a location already.
    #[doc(hidden)]
    pub fn in_file(self, file: &Path) -> Self {
        self.at(Location { file: file.to_owned(), line: None })
    }

    /// Says what to try, unless that is said already.
    #[doc(hidden)]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help.get_or_insert_with(|| help.into());
        self
    }

    /// Keeps the cause for `source`. The message must already say what a reader needs from it.
    #[doc(hidden)]
    pub fn caused_by(mut self, cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.cause = Some(Arc::new(cause));
        self
    }

    /// Puts `prefix` before the message, as it is.
    #[doc(hidden)]
    pub fn prefixed(mut self, prefix: impl fmt::Display) -> Self {
        self.0.message = format!("{prefix}{}", self.0.message);
        self
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What failed, without the location and the help.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The file and line at fault.
    #[doc(hidden)]
    pub fn location(&self) -> Option<&Location> {
        self.0.location.as_ref()
    }

    /// The file at fault.
    pub fn file(&self) -> Option<&Path> {
        Some(&self.location()?.file)
    }

    /// The line in that file, from 1.
    pub fn line(&self) -> Option<usize> {
        self.location()?.line
    }

    /// What to try.
    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = self.location() {
            write!(f, "{location}: ")?;
        }
        f.write_str(self.message())?;
        self.help().map_or(Ok(()), |help| write!(f, "\nhelp: {help}"))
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
        self.0.cause.as_deref().map(|cause| cause as _)
    }
}
