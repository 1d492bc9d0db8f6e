//! Building programs, and the form in which they are stored.
//!
//! What `compile` returns is the source, a NUL, and the driver's binary, which may be empty. A driver that gives no
//! binary, or does not take its own back, therefore costs a build from source and nothing worse.

use std::collections::VecDeque;
use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sextant_graph::{Error, ErrorKind, Result};

use super::binding::*;
use super::context::{Context, Owned};
use crate::checks::c_string;
use crate::library::{Raw, text_from};

/// No fast math, and no doubles from a literal. Warnings are off because some compilers print them.
pub const OPTIONS: &CStr = c"-cl-std=CL1.1 -cl-single-precision-constant -w";

/// In the text of a kernel that needs compute capability 9.0's own instructions.
const WARP_GROUPS: &str = "wgmma.";

const MAX_WAITING: usize = 256;
const MAX_BINARY_BYTES: u64 = 256 << 20;

pub struct Compiler {
    context: Arc<Context>,
    has_warp_groups: bool,
    /// Programs that were compiled and not yet loaded, by source, so that loading them needs no second build.
    waiting: Mutex<VecDeque<(CString, Owned)>>,
}

/// A built program, and a kernel object made from it.
pub struct Built {
    pub kernel: Owned,
    pub program: Owned,
}

/// NVIDIA's binaries are PTX. Its compiler cannot be given the target that `wgmma` needs, but takes a binary that names
/// it. So a kernel has those instructions in comments, which are opened here. Its source is not kept, being no use.
fn retargeted(binary: &[u8]) -> String {
    let text = String::from_utf8_lossy(binary).replace("/*sm_90a", "").replace("sm_90a*/", "");
    text.replacen(".target sm_90", ".target sm_90a", 1)
}

impl Compiler {
    pub fn new(context: Arc<Context>, has_warp_groups: bool) -> Self {
        Self { context, has_warp_groups, waiting: Mutex::default() }
    }

    pub fn compile(&self, source: &str) -> Result<Vec<u8>> {
        let source = c_string(source)?;
        let program = self.build_source(&source)?;
        if self.has_warp_groups && source.to_string_lossy().contains(WARP_GROUPS) {
            let binary =
                self.binary_of(&program).ok_or_else(|| Error::new(ErrorKind::Device, "the driver gives no binary"))?;
            return Ok([&[0], retargeted(&binary).as_bytes()].concat());
        }
        let stored = [source.as_bytes_with_nul(), &self.binary_of(&program).unwrap_or_default()].concat();
        let mut waiting = self.waiting();
        waiting.truncate(MAX_WAITING - 1);
        waiting.push_front((source, program));
        Ok(stored)
    }

    /// The program in what `compile` returned, with its kernel called `entry`.
    pub fn load(&self, stored: &[u8], entry: &CStr) -> Result<Built> {
        let source = CStr::from_bytes_until_nul(stored)
            .map_err(|_| self.context.device.blame(Error::invalid("this is no compiled OpenCL kernel")))?;
        let binary = &stored[source.count_bytes() + 1..];
        let with_kernel = |program| Ok(Built { kernel: self.kernel(&program, entry)?, program });
        if let Some(program) = self.take_waiting(source) {
            return with_kernel(program);
        }
        if !binary.is_empty() {
            match self.build_binary(binary).and_then(with_kernel) {
                Ok(built) => return Ok(built),
                Err(error) if source.is_empty() => return Err(error),
                Err(error) => tracing::debug!("building a kernel from its source again: {error}"),
            }
        }
        with_kernel(self.build_source(source)?)
    }

    /// A new kernel object, with no arguments set.
    pub fn kernel(&self, program: &Owned, entry: &CStr) -> Result<Owned> {
        let action = format!("finding kernel `{}`", entry.to_string_lossy());
        // SAFETY: the program is built, and the name ends in NUL.
        unsafe {
            self.context.create(
                &action,
                |cl| cl.clReleaseKernel,
                |cl, status| (cl.clCreateKernel)(program.raw, entry.as_ptr(), status),
            )
        }
    }

    fn waiting(&self) -> MutexGuard<'_, VecDeque<(CString, Owned)>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_waiting(&self, source: &CStr) -> Option<Owned> {
        let mut waiting = self.waiting();
        let index = waiting.iter().position(|(text, _)| **text == *source)?;
        waiting.remove(index).map(|(_, program)| program)
    }

    fn build_source(&self, source: &CStr) -> Result<Owned> {
        let context = &self.context;
        // SAFETY: there is one string, and it ends in NUL.
        self.build(unsafe {
            let create = |cl: &Functions, status| {
                (cl.clCreateProgramWithSource)(context.raw, 1, &source.as_ptr(), null(), status)
            };
            context.create("clCreateProgramWithSource", |cl| cl.clReleaseProgram, create)
        }?)
    }

    fn build_binary(&self, binary: &[u8]) -> Result<Owned> {
        let (context, device) = (&self.context, &self.context.device.raw);
        // Its own allocation, because drivers read headers in place and may count on their alignment.
        let binary = binary.to_vec();
        // SAFETY: there is one device, with one binary of the stated length.
        self.build(unsafe {
            let create = |cl: &Functions, status| {
                (cl.clCreateProgramWithBinary)(
                    context.raw,
                    1,
                    device,
                    &binary.len(),
                    &binary.as_ptr(),
                    null_mut(),
                    status,
                )
            };
            context.create("clCreateProgramWithBinary", |cl| cl.clReleaseProgram, create)
        }?)
    }

    fn build(&self, program: Owned) -> Result<Owned> {
        let (context, device) = (&self.context, self.context.device.raw);
        // SAFETY: the program is live, there is one device, and the options end in NUL.
        let built = context.status(|cl| unsafe {
            (cl.clBuildProgram)(program.raw, 1, &device, OPTIONS.as_ptr(), Raw::NULL, Raw::NULL)
        });
        if let Err(status) = built {
            // SAFETY: the program is live, and `query` passes a buffer of the size that it states.
            let log = context.query("clGetProgramBuildInfo", |cl, size, value, needed| unsafe {
                (cl.clGetProgramBuildInfo)(program.raw, device, PROGRAM_BUILD_LOG, size, value, needed)
            });
            return Err(context.failure("compiling a kernel", status, &text_from(&log.unwrap_or_default())));
        }
        Ok(program)
    }

    fn binary_of(&self, program: &Owned) -> Option<Vec<u8>> {
        let mut size = 0usize;
        // SAFETY: the program has one device, so the answer is one size.
        let get_size = |cl: &Functions| unsafe {
            (cl.clGetProgramInfo)(
                program.raw,
                PROGRAM_BINARY_SIZES,
                size_of::<usize>(),
                (&raw mut size).cast(),
                null_mut(),
            )
        };
        self.context.status(get_size).ok().filter(|()| (1..=MAX_BINARY_BYTES).contains(&(size as u64)))?;
        let mut binary = vec![0u8; size];
        let mut start = binary.as_mut_ptr();
        // SAFETY: the driver reads one pointer, and writes the size that it just reported there.
        let get_binary = |cl: &Functions| unsafe {
            (cl.clGetProgramInfo)(
                program.raw,
                PROGRAM_BINARIES,
                size_of::<*mut u8>(),
                (&raw mut start).cast(),
                null_mut(),
            )
        };
        self.context.status(get_binary).ok().map(|()| binary)
    }
}
