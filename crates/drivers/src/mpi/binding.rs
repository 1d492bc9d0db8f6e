//! The part of `mpi.h` that is used, for Open MPI and for MPICH and its kin.

use std::ffi::{c_char, c_int, c_void};

use sextant_graph::{Error, ErrorKind, Result};

use super::seat::Family;
use crate::folders;
use crate::library::{Library, Search, functions, text_from};

pub type Status = c_int;

/// An address or an `int`. Every supported system is little-endian, and passes an `int` in a whole register or slot,
/// so one signature serves both. One that is written to must start as 0.
pub type Handle = usize;

pub const VARIABLE: &str = "SEXTANT_MPI_LIBRARY";
pub const THREAD_SERIALIZED: c_int = 2;
/// More than any MPI's `MPI_MAX_LIBRARY_VERSION_STRING` and `MPI_MAX_ERROR_STRING`.
const TEXT_BYTES: usize = 1 << 14;

functions! {
    /// MPI 3.0.
    Functions {
        fn MPI_Get_library_version(text: *mut c_char, len: *mut c_int) -> Status;
        fn MPI_Error_string(status: Status, text: *mut c_char, len: *mut c_int) -> Status;
        fn MPI_Initialized(flag: *mut c_int) -> Status;
        fn MPI_Finalized(flag: *mut c_int) -> Status;
        fn MPI_Init_thread(count: *mut c_int, arguments: *mut c_void, wanted: c_int, given: *mut c_int) -> Status;
        fn MPI_Query_thread(given: *mut c_int) -> Status;
        fn MPI_Finalize() -> Status;
        fn MPI_Comm_dup(group: Handle, copy: *mut Handle) -> Status;
        fn MPI_Comm_set_errhandler(group: Handle, handler: Handle) -> Status;
        fn MPI_Comm_rank(group: Handle, rank: *mut c_int) -> Status;
        fn MPI_Comm_size(group: Handle, size: *mut c_int) -> Status;
        fn MPI_Bcast(values: *mut c_void, count: c_int, kind: Handle, root: c_int, group: Handle) -> Status;
        fn MPI_Allreduce(
            from: *const c_void, to: *mut c_void, count: c_int, kind: Handle, operation: Handle, group: Handle,
        ) -> Status;
        fn MPI_Iallgather(
            own: *const c_void, count: c_int, kind: Handle, all: *mut c_void, each: c_int, all_kind: Handle,
            group: Handle, request: *mut Handle,
        ) -> Status;
        fn MPI_Test(request: *mut Handle, is_done: *mut c_int, status: *mut [u64; 8]) -> Status;
    }
}

/// What the header defines.
pub struct Constants {
    pub world: Handle,
    pub float: Handle,
    pub double: Handle,
    pub byte: Handle,
    pub sum: Handle,
    pub errors_return: Handle,
    pub in_place: usize,
}

const MPICH: Constants = Constants {
    world: 0x4400_0000,
    float: 0x4c00_040a,
    double: 0x4c00_080b,
    byte: 0x4c00_010d,
    sum: 0x5800_0003,
    errors_return: 0x5400_0001,
    in_place: usize::MAX,
};

/// What the versions of the libraries with MPICH's interface say.
const MPICH_KIN: [&str; 4] = ["MPICH", "Intel(R) MPI", "Microsoft MPI", "MVAPICH"];

fn open_mpi(library: &Library) -> Option<Constants> {
    let at = |name: &str| Some(library.address(&format!("ompi_mpi_{name}"))?.expose_provenance());
    Some(Constants {
        world: at("comm_world")?,
        float: at("float")?,
        double: at("double")?,
        byte: at("byte")?,
        sum: at("op_sum")?,
        errors_return: at("errors_return")?,
        in_place: 1,
    })
}

/// An open library, which need not be started.
pub struct Binding {
    functions: Functions,
    pub constants: Constants,
    pub library: Library,
    /// Its name, version and path.
    pub title: String,
}

impl Binding {
    /// The first library that is found, with those of this family first.
    pub fn find(family: Family) -> Result<Self> {
        let names: &[&str] = match family {
            _ if cfg!(windows) => &["msmpi.dll", "impi.dll"],
            Family::OpenMpi if cfg!(target_vendor = "apple") => &["libmpi.40.dylib"],
            Family::Mpich if cfg!(target_vendor = "apple") => &["libmpi.12.dylib"],
            Family::OpenMpi => &["libmpi.so.40", "libmpi.so.20", "libmpi.so.12", "libmpich.so.12", "libmpi.so"],
            Family::Mpich => &["libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12", "libmpi.so.40", "libmpi.so"],
        };
        let cure = "install the library of the MPI that starts the job (on Debian, libopenmpi3 or libmpich12)";
        let folders = folders::mpi_library();
        Search { title: "MPI", variable: VARIABLE, names, folders, symbol: "MPI_Init_thread", cure }.find(Self::new)
    }

    fn new(library: Library) -> Result<Self> {
        let (functions, mut text, mut len) = (Functions::bind(&library)?, vec![0u8; TEXT_BYTES], 0);
        // SAFETY: the buffer is long enough, and this may be called before MPI is started.
        unsafe { (functions.MPI_Get_library_version)(text.as_mut_ptr().cast(), &mut len) };
        let text = text_from(&text);
        let version = Vec::from_iter(text.split([',', '\n']).next().unwrap_or_default().split_whitespace()).join(" ");
        let title = format!("{}, {}", version.replace("Version: ", ""), library.path.display());
        let constants = open_mpi(&library).or(MPICH_KIN.iter().any(|name| text.contains(name)).then_some(MPICH));
        let unknown = || Error::new(ErrorKind::Device, format!("{title} has neither Open MPI's interface nor MPICH's"));
        Ok(Self { functions, constants: constants.ok_or_else(unknown)?, library, title })
    }

    pub fn functions(&self) -> &Functions {
        &self.functions
    }

    pub fn check(&self, action: &str, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let (mut text, mut len) = (vec![0u8; TEXT_BYTES], 0);
        // SAFETY: the buffer is long enough.
        unsafe { (self.functions.MPI_Error_string)(status, text.as_mut_ptr().cast(), &mut len) };
        Err(Error::new(ErrorKind::Io, format!("{action} failed: {} [{}]", text_from(&text), self.title))
            .with_help("another rank may have died, or the network failed; resume from the last checkpoint"))
    }
}
