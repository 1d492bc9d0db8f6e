//! NCCL, which sums over the GPUs of several processes without the host.

use std::ffi::{CStr, c_char, c_int};
use std::sync::Arc;

use sextant_graph::{Error, ErrorKind, Result};

use super::binding::{Address, Identity, STREAM_NON_BLOCKING, Status};
use super::context::{Context, Owned};
use super::driver::Memory;
use crate::library::{Raw, Search, call, functions};
use crate::{Handle, folders};

pub const VARIABLE: &str = "SEXTANT_NCCL_LIBRARY";
const FLOAT32: c_int = 7;
const SUM: c_int = 0;

/// What one rank makes and all are given, so that they find each other.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Ticket(pub [u8; 128]);

functions! {
    /// NCCL 2.3 and later.
    Functions {
        fn ncclGetVersion(version: *mut c_int) -> Status;
        fn ncclGetErrorString(status: Status) -> *const c_char;
        fn ncclGetUniqueId(ticket: *mut Ticket) -> Status;
        fn ncclCommInitRank(group: *mut Raw, ranks: c_int, ticket: Ticket, rank: c_int) -> Status;
        fn ncclCommAbort(group: Raw) -> Status;
        fn ncclAllReduce(
            from: Address, to: Address, count: usize, kind: c_int, operation: c_int, group: Raw, stream: Raw,
        ) -> Status;
    }
}

/// The library, with its version and path.
pub fn find() -> Result<(Functions, String)> {
    let (names, folders) = (&["libnccl.so.2"], folders::cuda_library("nccl"));
    let search =
        Search { title: "NCCL", variable: VARIABLE, names, folders, symbol: "ncclGetVersion", cure: "it is optional" };
    search.find(|library| {
        let (functions, mut code) = (Functions::bind(&library)?, 0);
        // SAFETY: it writes one int.
        unsafe { (functions.ncclGetVersion)(&mut code) };
        // From 2.9 on, the minor version has two digits.
        let unit = if code < 10_000 { 1000 } else { 10_000 };
        let title = format!("NCCL {}.{}.{}, {}", code / unit, code % unit / 100, code % 100, library.path.display());
        match code / unit {
            2 => Ok((functions, title)),
            _ => Err(Error::new(ErrorKind::Unsupported, format!("{title} is not a known version"))),
        }
    })
}

/// NCCL on one GPU.
pub struct Nccl {
    functions: Functions,
    title: String,
    context: Arc<Context>,
    group: Option<Owned<Raw>>,
    stream: Owned<Raw>,
}

impl Nccl {
    pub(super) fn open(context: &Arc<Context>) -> Result<Self> {
        let ((functions, title), _current, mut stream) = (find()?, context.enter()?, Raw::NULL);
        // SAFETY: it writes one handle, which is ours.
        let stream = unsafe {
            call!(context, cuStreamCreate(&mut stream, STREAM_NON_BLOCKING))?;
            Owned::new(context, stream, context.functions().cuStreamDestroy_v2)
        };
        Ok(Self { functions, title, context: context.clone(), stream, group: None })
    }

    /// The library's version and path.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// The GPU's UUID. NCCL takes no two ranks on one GPU.
    pub fn gpu(&self) -> Result<[u32; 4]> {
        let (device, mut uuid) = (&self.context.device, [0; 4]);
        // SAFETY: it writes 16 bytes.
        let status = unsafe { (Identity::bind(&device.binding.library)?.cuDeviceGetUuid)(&mut uuid, device.raw) };
        self.context.check("cuDeviceGetUuid", status).map(|()| uuid)
    }

    /// For one rank to make.
    pub fn ticket(&self) -> Result<Ticket> {
        let (_current, mut ticket) = (self.context.enter()?, Ticket([0; 128]));
        // SAFETY: it writes one ticket.
        unsafe { call!(self, ncclGetUniqueId(&mut ticket)) }.map(|()| ticket)
    }

    /// Waits for all ranks to do the same.
    pub fn connect(&mut self, ticket: Ticket, rank: usize, ranks: usize) -> Result<()> {
        let (_current, mut group) = (self.context.enter()?, Raw::NULL);
        // SAFETY: it writes one handle, which is ours. Aborting frees it without waiting for ranks that may be dead.
        self.group = Some(unsafe {
            call!(self, ncclCommInitRank(&mut group, ranks as c_int, ticket, rank as c_int))?;
            Owned::new(&self.context, group, self.functions.ncclCommAbort)
        });
        Ok(())
    }

    /// Replaces the first `len` floats of the memory by their sums over the ranks, and waits for that.
    pub fn sum(&mut self, memory: &Handle, len: usize) -> Result<()> {
        let fits = |memory: &&Memory| memory.address.belongs_to(&self.context) && len <= memory.len;
        let (Some(memory), Some(group)) = (memory.downcast_ref().filter(fits), &self.group) else {
            return Err(Error::invalid("NCCL is not connected, or was handed memory that is not its GPU's"));
        };
        let (_current, at, stream) = (self.context.enter()?, memory.address.raw, self.stream.raw);
        // SAFETY: the floats lie in the memory, which stays borrowed until the stream is idle.
        unsafe {
            let enqueued = call!(self, ncclAllReduce(at, at, len, FLOAT32, SUM, group.raw, stream));
            enqueued.and(call!(self.context, cuStreamSynchronize(stream)))
        }
    }

    fn functions(&self) -> &Functions {
        &self.functions
    }

    fn check(&self, action: &str, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it returns a static C string for any status.
        let text = unsafe { CStr::from_ptr((self.functions.ncclGetErrorString)(status)) }.to_string_lossy();
        Err(Error::new(ErrorKind::Device, format!("{action} failed with status {status}: {text} [{}]", self.title))
            .with_help(format!("NCCL_DEBUG=WARN tells more, and {VARIABLE}=none leaves the sums to MPI")))
    }
}
