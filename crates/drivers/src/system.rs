//! What differs between operating systems: the loader, and the process's own files.

pub use own::*;

#[cfg(unix)]
mod own {
    use std::ffi::{CStr, OsStr, c_void};
    use std::io::{self, Write};
    use std::os::fd::AsFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_LAZY};

    pub fn open(name: &Path) -> Result<libloading::Library, libloading::Error> {
        // SAFETY: opening runs the library's initialisers. It is the system's driver, or one that the user named.
        unsafe { libloading::Library::new(name) }
    }

    /// For a library that is open already, and stays so.
    pub fn share_symbols(path: &Path) {
        // SAFETY: its initialisers have run.
        std::mem::forget(unsafe { Library::open(Some(path), RTLD_LAZY | RTLD_GLOBAL) });
    }

    /// The library that holds an address, with links resolved.
    pub fn file_at(address: *const c_void) -> Option<PathBuf> {
        // SAFETY: `Dl_info` is plain pointers. On success the name is a C string that lives as long as the library.
        let path: PathBuf = unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null())
                .then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())?
        };
        Some(path.canonicalize().unwrap_or(path))
    }

    /// Standard output, for the caller alone. What a driver prints there goes to standard error from now on.
    pub fn take_standard_output() -> Box<dyn Write + Send> {
        let Ok(own) = io::stdout().as_fd().try_clone_to_owned() else { return Box::new(io::stdout()) };
        // SAFETY: both descriptors stay open, and one of them only leads elsewhere.
        unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) };
        Box::new(std::fs::File::from(own))
    }
}

#[cfg(windows)]
mod own {
    use std::ffi::{OsString, c_void};
    use std::io::{self, Write};
    use std::os::windows::ffi::OsStringExt;
    use std::path::{Path, PathBuf};

    use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};

    /// `GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS` and `_UNCHANGED_REFCOUNT`.
    const BY_ADDRESS: u32 = 4 | 2;

    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetModuleHandleExW(flags: u32, address: *const c_void, module: *mut *mut c_void) -> i32;
        fn GetModuleFileNameW(module: *mut c_void, name: *mut u16, capacity: u32) -> u32;
    }

    /// A library in a folder finds what it needs in that folder too.
    pub fn open(name: &Path) -> Result<libloading::Library, libloading::Error> {
        let path = std::path::absolute(name).ok().filter(|_| name.components().count() > 1);
        let flags = if path.is_some() { LOAD_WITH_ALTERED_SEARCH_PATH } else { 0 };
        // SAFETY: opening runs the library's initialisers. It is the system's driver, or one that the user named.
        unsafe { Library::load_with_flags(path.as_deref().unwrap_or(name), flags) }.map(Into::into)
    }

    /// Each DLL names those that it needs.
    pub fn share_symbols(_: &Path) {}

    /// The library that holds an address.
    pub fn file_at(address: *const c_void) -> Option<PathBuf> {
        let (mut module, mut name) = (std::ptr::null_mut(), vec![0u16; 1 << 15]);
        // SAFETY: the first writes one handle, and the second no more than the stated capacity.
        let len = unsafe {
            (GetModuleHandleExW(BY_ADDRESS, address, &mut module) != 0).then_some(())?;
            GetModuleFileNameW(module, name.as_mut_ptr(), name.len() as u32)
        };
        (len > 0).then(|| OsString::from_wide(&name[..len as usize]).into())
    }

    /// Standard output, which a driver may still print on.
    pub fn take_standard_output() -> Box<dyn Write + Send> {
        Box::new(io::stdout())
    }
}
