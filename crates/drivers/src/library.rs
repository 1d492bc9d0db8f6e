//! Finding and opening shared libraries.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use sextant_graph::{Error, ErrorKind, Result};

use crate::system;

/// An open shared library. It is never unloaded, because drivers leave threads and exit handlers behind. Its functions
/// therefore stay valid for ever.
pub struct Library {
    handle: ManuallyDrop<libloading::Library>,
    /// The file that the loader chose, with links resolved, where the platform tells.
    pub path: PathBuf,
}

impl Library {
    /// Opens a path, or a bare name on the loader's path.
    pub fn open(name: &Path) -> Result<Self, libloading::Error> {
        Ok(Self { handle: ManuallyDrop::new(system::open(name)?), path: name.to_owned() })
    }

    /// Lets the libraries that this one opens see its symbols, as Open MPI's components need to.
    pub fn share_symbols(&self) {
        system::share_symbols(&self.path);
    }

    /// The address of a variable or a function.
    pub fn address(&self, symbol: &str) -> Option<*const c_void> {
        // SAFETY: the address is only looked up, never followed.
        unsafe { self.handle.get::<*const c_void>(symbol.as_bytes()) }.ok().map(|address| *address)
    }

    /// The function called `name`.
    ///
    /// # Safety
    ///
    /// `F` must be a function pointer with its true signature.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        let symbol = unsafe { self.handle.get::<F>(name.as_bytes()) };
        symbol.map(|symbol| *symbol).map_err(|cause| {
            Error::new(ErrorKind::Device, format!("{} lacks the function {name}", self.path.display())).caused_by(cause)
        })
    }

    /// The file's name and size, which tell apart builds that report the same version.
    pub fn build(&self) -> String {
        let size = self.path.metadata().map_or(0, |metadata| metadata.len());
        format!("{} of {size} bytes", self.path.file_name().unwrap_or_default().display())
    }

    /// Sets `path` to the file that holds `symbol`.
    fn locate(&mut self, symbol: &str) {
        if let Some(path) = self.address(symbol).and_then(system::file_at) {
            self.path = path;
        }
    }
}

/// Where to look for one library.
pub struct Search<'a> {
    /// Its name in messages.
    pub title: &'static str,
    /// The environment variable that replaces the search by one file.
    pub variable: &'static str,
    /// Its usual file names, best first.
    pub names: &'static [&'static str],
    /// Where those are tried after the loader's own path.
    pub folders: Vec<PathBuf>,
    /// A function that every version of it has.
    pub symbol: &'static str,
    /// How to get it.
    pub cure: &'a str,
}

impl Search<'_> {
    /// What `accept` makes of the first library that it takes. If it takes none, the error has each of its reasons.
    pub fn find<T>(&self, mut accept: impl FnMut(Library) -> Result<T>) -> Result<T> {
        if cfg!(all(target_env = "musl", target_feature = "crt-static")) {
            let error = Error::new(ErrorKind::Device, format!("a static binary cannot open {}", self.title));
            return Err(error.with_help("use the build for this system's own C library: glibc, or Android's"));
        }
        let chosen = std::env::var_os(self.variable).filter(|value| !value.is_empty()).map(PathBuf::from);
        let mut seen = Vec::new();
        let mut refusals = Vec::new();
        for candidate in chosen.clone().map_or_else(|| self.candidates(), |file| vec![file]) {
            match Library::open(&candidate) {
                Ok(mut library) => {
                    library.locate(self.symbol);
                    if !seen.contains(&library.path) {
                        seen.push(library.path.clone());
                        match accept(library) {
                            Ok(accepted) => return Ok(accepted),
                            Err(refusal) => refusals.push(refusal),
                        }
                    }
                }
                Err(cause) if chosen.is_some() || !is_absent(&candidate, &cause) => {
                    let origin = chosen.as_ref().map_or(String::new(), |_| format!(" (from {})", self.variable));
                    let message = format!("cannot open {} at {}{origin}: {cause}", self.title, candidate.display());
                    refusals.push(Error::new(ErrorKind::Device, message).caused_by(cause));
                }
                Err(_) => {}
            }
        }
        let error = refusals.into_iter().reduce(|first, next| first.prefixed(format_args!("{}; ", next.message())));
        let help = format!("{}; {} names a library that is not on the library path", self.cure, self.variable);
        Err(error.unwrap_or_else(|| self.not_found()).with_help(help))
    }

    fn candidates(&self) -> Vec<PathBuf> {
        let in_folders = self.folders.iter().flat_map(|folder| self.names.iter().map(|name| folder.join(name)));
        self.names.iter().map(PathBuf::from).chain(in_folders.filter(|file| file.exists())).collect()
    }

    fn not_found(&self) -> Error {
        let folders = self.folders.iter().map(|folder| format!(", {}", folder.display())).collect::<String>();
        let (title, names) = (self.title, self.names.join(", "));
        Error::new(ErrorKind::Device, format!("{title} was not found (tried {names} on the library path{folders})"))
    }
}

/// Whether opening failed for lack of the file. A file that is damaged, or lacks a dependency, deserves a mention.
fn is_absent(candidate: &Path, cause: &libloading::Error) -> bool {
    // glibc starts its message with the file at fault, which is the bare name only if no such file was found.
    let names_another_file = cfg!(target_env = "gnu")
        && cfg!(unix)
        && !cause.to_string().starts_with(&format!("{}: cannot open", candidate.display()));
    !(names_another_file || (candidate.is_absolute() && candidate.exists()))
}

/// The text in a buffer that a C function filled.
pub fn text_from(buffer: &[u8]) -> String {
    let end = buffer.iter().position(|&byte| byte == 0).unwrap_or(buffer.len());
    String::from_utf8_lossy(&buffer[..end]).trim().to_owned()
}

/// Declares a table of C functions, each named by its symbol, and `bind`, which looks all of them up.
macro_rules! functions {
    ($(#[$meta:meta])* $table:ident { $(fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty;)* }) => {
        $(#[$meta])*
        #[allow(non_snake_case, reason = "fields are named after their symbols")]
        pub struct $table {
            $(pub $name: unsafe extern "system" fn($($argument: $type),*) -> $result,)*
        }

        impl $table {
            pub fn bind(library: &$crate::library::Library) -> sextant_graph::Result<Self> {
                // SAFETY: each signature is that of the symbol in the vendor's header.
                unsafe { Ok(Self { $($name: library.function(stringify!($name))?,)* }) }
            }
        }
    };
}

/// Calls one of `$caller.functions()`, and has `$caller.check` turn its status into a result.
macro_rules! call {
    ($caller:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $caller.check(stringify!($name), ($caller.functions().$name)($($argument),*))
    };
}

pub(crate) use {call, functions};

/// An object that a driver made: a pointer that only the driver follows.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Raw(pub *mut c_void);

impl Raw {
    pub const NULL: Self = Self(std::ptr::null_mut());
}

// SAFETY: CUDA and OpenCL 1.1 let any thread use their objects. The exceptions (building a graph, setting a kernel's
// arguments) happen before the object is shared.
unsafe impl Send for Raw {}
// SAFETY: as for `Send`.
unsafe impl Sync for Raw {}
