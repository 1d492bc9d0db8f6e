//! The part of `cl.h` that is used, and the library that provides it.

use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

use sextant_graph::Result;

use super::status::{Status, failure};
use crate::library::{Library, Raw, Search, functions};

pub const PLATFORM_VERSION: u32 = 0x0901;
pub const PLATFORM_NAME: u32 = 0x0902;
pub const DEVICE_TYPE: u32 = 0x1000;
pub const DEVICE_VENDOR_ID: u32 = 0x1001;
pub const DEVICE_MAX_COMPUTE_UNITS: u32 = 0x1002;
pub const DEVICE_MAX_WORK_GROUP_SIZE: u32 = 0x1004;
pub const DEVICE_MAX_WORK_ITEM_SIZES: u32 = 0x1005;
pub const DEVICE_MAX_MEM_ALLOC_SIZE: u32 = 0x1010;
pub const DEVICE_GLOBAL_MEM_SIZE: u32 = 0x101F;
pub const DEVICE_LOCAL_MEM_TYPE: u32 = 0x1022;
pub const DEVICE_LOCAL_MEM_SIZE: u32 = 0x1023;
pub const DEVICE_AVAILABLE: u32 = 0x1027;
pub const DEVICE_COMPILER_AVAILABLE: u32 = 0x1028;
pub const DEVICE_COMPUTE_CAPABILITY_MAJOR_NV: u32 = 0x4000;
pub const DEVICE_COMPUTE_CAPABILITY_MINOR_NV: u32 = 0x4001;
pub const DEVICE_NAME: u32 = 0x102B;
pub const DRIVER_VERSION: u32 = 0x102D;
pub const DEVICE_VERSION: u32 = 0x102F;
pub const CONTEXT_PLATFORM: isize = 0x1084;
pub const PROGRAM_BINARY_SIZES: u32 = 0x1165;
pub const PROGRAM_BINARIES: u32 = 0x1166;
pub const PROGRAM_BUILD_LOG: u32 = 0x1183;
pub const KERNEL_NUM_ARGS: u32 = 0x1191;
pub const KERNEL_WORK_GROUP_SIZE: u32 = 0x11B0;
pub const KERNEL_LOCAL_MEM_SIZE: u32 = 0x11B2;
pub const DEVICE_TYPE_CPU: u64 = 1 << 1;
pub const DEVICE_TYPE_GPU: u64 = 1 << 2;
pub const DEVICE_TYPE_ALL: u64 = 0xFFFF_FFFF;
pub const LOCAL_MEM_TYPE_LOCAL: u64 = 1;
pub const MEM_READ_WRITE: u64 = 1;
pub const MEM_ALLOC_HOST_PTR: u64 = 1 << 4;
pub const BLOCKING: u32 = 1;

/// The longest answer to a query that is believed.
const MAX_ANSWER_BYTES: usize = 16 << 20;

const NAMES: &[&str] = if cfg!(windows) {
    &["OpenCL.dll"]
} else if cfg!(target_vendor = "apple") {
    &["/System/Library/Frameworks/OpenCL.framework/OpenCL"]
} else {
    // Phones and boards often have the vendor's library and no loader.
    &["libOpenCL.so.1", "libOpenCL.so", "libOpenCL-pixel.so", "libmali.so", "libGLES_mali.so", "libPVROCL.so"]
};

functions! {
    /// OpenCL 1.1. Callbacks, their data and events are always null.
    Functions {
        fn clGetPlatformIDs(capacity: u32, platforms: *mut Raw, count: *mut u32) -> Status;
        fn clGetPlatformInfo(platform: Raw, name: u32, size: usize, value: *mut c_void, needed: *mut usize) -> Status;
        fn clGetDeviceIDs(platform: Raw, kind: u64, capacity: u32, devices: *mut Raw, count: *mut u32) -> Status;
        fn clGetDeviceInfo(device: Raw, name: u32, size: usize, value: *mut c_void, needed: *mut usize) -> Status;
        fn clCreateContext(
            properties: *const isize, count: u32, devices: *const Raw, callback: Raw, data: Raw, status: *mut Status,
        ) -> Raw;
        fn clCreateCommandQueue(context: Raw, device: Raw, properties: u64, status: *mut Status) -> Raw;
        fn clCreateBuffer(context: Raw, flags: u64, size: usize, host: *mut c_void, status: *mut Status) -> Raw;
        fn clCreateProgramWithSource(
            context: Raw, count: u32, sources: *const *const c_char, lengths: *const usize, status: *mut Status,
        ) -> Raw;
        fn clCreateProgramWithBinary(
            context: Raw, count: u32, devices: *const Raw, lengths: *const usize, binaries: *const *const u8,
            binary_statuses: *mut Status, status: *mut Status,
        ) -> Raw;
        fn clBuildProgram(
            program: Raw, count: u32, devices: *const Raw, options: *const c_char, callback: Raw, data: Raw,
        ) -> Status;
        fn clGetProgramInfo(program: Raw, name: u32, size: usize, value: *mut c_void, needed: *mut usize) -> Status;
        fn clGetProgramBuildInfo(
            program: Raw, device: Raw, name: u32, size: usize, value: *mut c_void, needed: *mut usize,
        ) -> Status;
        fn clCreateKernel(program: Raw, name: *const c_char, status: *mut Status) -> Raw;
        fn clGetKernelInfo(kernel: Raw, name: u32, size: usize, value: *mut c_void, needed: *mut usize) -> Status;
        fn clGetKernelWorkGroupInfo(
            kernel: Raw, device: Raw, name: u32, size: usize, value: *mut c_void, needed: *mut usize,
        ) -> Status;
        fn clSetKernelArg(kernel: Raw, index: u32, size: usize, value: *const c_void) -> Status;
        fn clEnqueueWriteBuffer(
            queue: Raw, buffer: Raw, blocking: u32, offset: usize, size: usize, from: *const c_void,
            wait_count: u32, wait_for: *const Raw, event: *mut Raw,
        ) -> Status;
        fn clEnqueueReadBuffer(
            queue: Raw, buffer: Raw, blocking: u32, offset: usize, size: usize, to: *mut c_void,
            wait_count: u32, wait_for: *const Raw, event: *mut Raw,
        ) -> Status;
        fn clEnqueueNDRangeKernel(
            queue: Raw, kernel: Raw, dimensions: u32, offset: *const usize, global: *const usize, local: *const usize,
            wait_count: u32, wait_for: *const Raw, event: *mut Raw,
        ) -> Status;
        fn clFinish(queue: Raw) -> Status;
        fn clReleaseKernel(kernel: Raw) -> Status;
        fn clReleaseProgram(program: Raw) -> Status;
        fn clReleaseMemObject(buffer: Raw) -> Status;
        fn clReleaseCommandQueue(queue: Raw) -> Status;
        fn clReleaseContext(context: Raw) -> Status;
    }
}

/// The loader, or a vendor's own library.
pub struct Binding {
    pub functions: Functions,
    pub library: Library,
}

impl Binding {
    /// What `accept` makes of the first complete library that it takes.
    pub fn find<T>(accept: impl Fn(Self) -> Result<T>) -> Result<T> {
        let search = Search {
            title: "OpenCL",
            variable: "SEXTANT_OPENCL_LIBRARY",
            names: NAMES,
            folders: crate::folders::android_vendor(),
            symbol: "clGetPlatformIDs",
            cure: "install the GPU vendor's OpenCL driver and a loader (on Debian, ocl-icd-libopencl1)",
        };
        search.find(|library| accept(Self { functions: Functions::bind(&library)?, library }))
    }

    pub fn check<T>(&self, action: &str, answer: Result<T, Status>) -> Result<T> {
        answer.map_err(|status| failure(action, status, &self.library.path.to_string_lossy(), ""))
    }
}

pub fn succeeded(status: Status) -> Result<(), Status> {
    if status == 0 { Ok(()) } else { Err(status) }
}

/// The answer of a `clGet…Info` function. `ask` passes on its last three arguments.
pub fn query(ask: impl Fn(usize, *mut c_void, *mut usize) -> Status) -> Result<Vec<u8>, Status> {
    let mut size = 0;
    succeeded(ask(0, null_mut(), &mut size))?;
    // Words, because a driver may store a number through the pointer.
    let mut words = vec![0u64; size.min(MAX_ANSWER_BYTES).div_ceil(8)];
    if size > 0 {
        succeeded(ask(size.min(MAX_ANSWER_BYTES), words.as_mut_ptr().cast(), null_mut()))?;
    }
    Ok(words.into_iter().flat_map(u64::to_ne_bytes).take(size).collect())
}

/// The number in an answer of 32 or 64 bits.
pub fn number_from(answer: &[u8]) -> u64 {
    let narrow = || answer.first_chunk().map_or(0, |bytes| u32::from_ne_bytes(*bytes).into());
    answer.first_chunk().map_or_else(narrow, |bytes| u64::from_ne_bytes(*bytes))
}

/// The objects that a `clGet…IDs` function lists. `ask` passes on its last three arguments.
pub fn enumerate(ask: impl Fn(u32, *mut Raw, *mut u32) -> Status) -> Result<Vec<Raw>, Status> {
    let mut count = 0;
    succeeded(ask(0, null_mut(), &mut count))?;
    let mut objects = vec![Raw::NULL; count as usize];
    if count > 0 {
        succeeded(ask(count, objects.as_mut_ptr(), null_mut()))?;
    }
    Ok(objects)
}
