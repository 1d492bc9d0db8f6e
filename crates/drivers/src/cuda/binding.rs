//! The part of `cuda.h` that is used, and the library that provides it.
//!
//! Each symbol is the one that CUDA 10 exports. Later drivers keep those with the same signatures, although their
//! headers map some of the names to newer symbols.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

use sextant_graph::{Error, ErrorKind, Result};

use super::target::Version;
use crate::checks::MEMORY_HELP;
use crate::library::{Library, Raw, Search, call, functions};

pub type Status = c_int;
/// `CUdeviceptr`, which is as wide as a host pointer.
pub type Address = usize;

pub const DEVICE_MAX_THREADS_PER_BLOCK: c_int = 1;
pub const DEVICE_MAX_GRID_DIM_X: c_int = 5;
pub const DEVICE_MAX_SHARED_MEMORY_PER_BLOCK: c_int = 8;
pub const DEVICE_MULTIPROCESSOR_COUNT: c_int = 16;
pub const DEVICE_COMPUTE_CAPABILITY_MAJOR: c_int = 75;
pub const DEVICE_COMPUTE_CAPABILITY_MINOR: c_int = 76;
pub const DEVICE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: c_int = 97;
pub const FUNCTION_MAX_THREADS_PER_BLOCK: c_int = 0;
pub const FUNCTION_SHARED_SIZE_BYTES: c_int = 1;
pub const FUNCTION_MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;
pub const FUNCTION_REQUIRED_CLUSTER_WIDTH: c_int = 11;
pub const FUNCTION_NON_PORTABLE_CLUSTER_SIZE_ALLOWED: c_int = 14;
pub const JIT_ERROR_LOG_BUFFER: c_int = 5;
pub const JIT_ERROR_LOG_BUFFER_SIZE_BYTES: c_int = 6;
pub const STREAM_NON_BLOCKING: c_uint = 1;
/// A stream of the calling thread's own, which the driver makes and destroys.
pub const STREAM_PER_THREAD: Raw = Raw(std::ptr::without_provenance_mut(2));

const ERROR_OUT_OF_MEMORY: Status = 2;
const ERROR_STUB_LIBRARY: Status = 34;
const ERROR_DEVICE_UNAVAILABLE: Status = 46;
const ERROR_NO_DEVICE: Status = 100;
const ERROR_UNSUPPORTED_PTX_VERSION: Status = 222;
const ERROR_ILLEGAL_ADDRESS: Status = 700;
const ERROR_LAUNCH_TIMEOUT: Status = 702;
const ERROR_LAUNCH_FAILED: Status = 719;
const ERROR_SYSTEM_DRIVER_MISMATCH: Status = 803;
const ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE: Status = 804;

pub const NO_DEVICE_HELP: &str = "check that `nvidia-smi` lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide it";

/// The first driver with graphs.
const OLDEST: Version = Version { major: 10, minor: 0 };

/// `CUDA_KERNEL_NODE_PARAMS_v1`.
#[repr(C)]
pub struct KernelNode {
    pub function: Raw,
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub parameters: *mut *mut c_void,
    pub extra: *mut *mut c_void,
}

functions! {
    /// What can be asked before the version is known.
    Probe {
        fn cuDriverGetVersion(version: *mut c_int) -> Status;
    }
}

functions! {
    /// The driver API.
    Functions {
        fn cuInit(flags: c_uint) -> Status;
        fn cuGetErrorName(status: Status, name: *mut *const c_char) -> Status;
        fn cuGetErrorString(status: Status, text: *mut *const c_char) -> Status;
        fn cuDeviceGetCount(count: *mut c_int) -> Status;
        fn cuDeviceGet(device: *mut c_int, ordinal: c_int) -> Status;
        fn cuDeviceGetName(name: *mut c_char, len: c_int, device: c_int) -> Status;
        fn cuDeviceGetAttribute(value: *mut c_int, attribute: c_int, device: c_int) -> Status;
        fn cuDeviceTotalMem_v2(bytes: *mut usize, device: c_int) -> Status;
        fn cuDevicePrimaryCtxRetain(context: *mut Raw, device: c_int) -> Status;
        fn cuCtxPushCurrent_v2(context: Raw) -> Status;
        fn cuCtxPopCurrent_v2(context: *mut Raw) -> Status;
        fn cuMemAlloc_v2(address: *mut Address, bytes: usize) -> Status;
        fn cuMemFree_v2(address: Address) -> Status;
        fn cuMemcpyHtoDAsync_v2(to: Address, from: *const c_void, bytes: usize, stream: Raw) -> Status;
        fn cuMemcpyDtoHAsync_v2(to: *mut c_void, from: Address, bytes: usize, stream: Raw) -> Status;
        fn cuStreamCreate(stream: *mut Raw, flags: c_uint) -> Status;
        fn cuStreamSynchronize(stream: Raw) -> Status;
        fn cuStreamDestroy_v2(stream: Raw) -> Status;
        fn cuModuleLoadDataEx(
            module: *mut Raw, image: *const c_void, count: c_uint, options: *mut c_int, values: *mut *mut c_void,
        ) -> Status;
        fn cuModuleGetFunction(function: *mut Raw, module: Raw, name: *const c_char) -> Status;
        fn cuModuleUnload(module: Raw) -> Status;
        fn cuFuncGetAttribute(value: *mut c_int, attribute: c_int, function: Raw) -> Status;
        fn cuFuncSetAttribute(function: Raw, attribute: c_int, value: c_int) -> Status;
        fn cuGraphCreate(graph: *mut Raw, flags: c_uint) -> Status;
        fn cuGraphAddKernelNode(
            node: *mut Raw, graph: Raw, dependencies: *const Raw, count: usize, parameters: *const KernelNode,
        ) -> Status;
        fn cuGraphInstantiate(
            executable: *mut Raw, graph: Raw, failed_node: *mut Raw, log: *mut c_char, log_bytes: usize,
        ) -> Status;
        fn cuGraphLaunch(executable: Raw, stream: Raw) -> Status;
        fn cuGraphExecDestroy(executable: Raw) -> Status;
        fn cuGraphDestroy(graph: Raw) -> Status;
    }
}

/// `CUgraphEdgeData`.
#[repr(C)]
pub struct Edge([u8; 8]);

/// From a kernel's signal, or its end, to the launch of one that waits for it by itself.
pub const PROGRAMMATIC: Edge = Edge([1, 0, 1, 0, 0, 0, 0, 0]);

functions! {
    /// From CUDA 12.3 on.
    Edges {
        fn cuGraphAddDependencies_v2(graph: Raw, from: *const Raw, to: *const Raw, edges: *const Edge, count: usize) -> Status;
    }
}

functions! {
    /// For work in a caller's stream.
    Launching {
        fn cuLaunchKernel(
            function: Raw, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
            block_z: c_uint, shared_bytes: c_uint, stream: Raw, parameters: *mut *mut c_void, extra: *mut *mut c_void,
        ) -> Status;
    }
}

functions! {
    /// What tells one GPU from all others.
    Identity {
        fn cuDeviceGetUuid(uuid: *mut [u32; 4], device: c_int) -> Status;
    }
}

/// Capturing lets the thread do anything else meanwhile, as a library may need to.
pub const CAPTURE_RELAXED: c_int = 2;

functions! {
    /// From CUDA 10.1 on.
    Capture {
        fn cuStreamBeginCapture_v2(stream: Raw, mode: c_int) -> Status;
        fn cuStreamEndCapture(stream: Raw, graph: *mut Raw) -> Status;
        fn cuGraphAddChildGraphNode(node: *mut Raw, graph: Raw, dependencies: *const Raw, count: usize, child: Raw) -> Status;
    }
}

/// The driver's library, initialised.
pub struct Binding {
    functions: Functions,
    pub edges: Option<Edges>,
    pub launching: Result<Launching>,
    pub library: Library,
    /// The newest CUDA that the driver supports.
    pub version: Version,
}

impl Binding {
    /// The process's one binding.
    pub fn get() -> Result<&'static Self> {
        static BINDING: OnceLock<Result<Binding>> = OnceLock::new();
        let search = Search {
            title: "NVIDIA's driver",
            variable: "SEXTANT_CUDA_LIBRARY",
            names: if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so.1", "libcuda.so"] },
            folders: crate::folders::nvidia_driver(),
            symbol: "cuDriverGetVersion",
            cure: "if this machine has an NVIDIA GPU, install a current driver (in a container, pass `--gpus all`)",
        };
        BINDING.get_or_init(|| search.find(Self::new)).as_ref().map_err(Error::clone)
    }

    fn new(library: Library) -> Result<Self> {
        let mut number = 0;
        // SAFETY: it writes one int, and may be called before `cuInit`.
        let status = unsafe { (Probe::bind(&library)?.cuDriverGetVersion)(&mut number) };
        let version = Version { major: number / 1000, minor: number % 1000 / 10 };
        if status != 0 || version < OLDEST {
            let fault = match status {
                0 => format!("supports CUDA {version}, and {OLDEST} or later is needed"),
                ERROR_STUB_LIBRARY => "is the toolkit's stub for linking, not a driver".into(),
                _ => format!("does not tell its version (error {status})"),
            };
            return Err(Error::new(ErrorKind::Device, format!("{} {fault}", library.path.display())));
        }
        let (edges, launching) = (Edges::bind(&library).ok(), Launching::bind(&library));
        let binding = Self { functions: Functions::bind(&library)?, edges, launching, library, version };
        // SAFETY: 0 is the only valid flag.
        unsafe { call!(binding, cuInit(0)) }?;
        Ok(binding)
    }

    pub fn functions(&self) -> &Functions {
        &self.functions
    }

    /// The version and the path.
    pub fn title(&self) -> String {
        format!("CUDA {}, {}", self.version, self.library.path.display())
    }

    /// Turns the `status` that `action` returned into a result.
    pub fn check(&self, action: &str, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let [name, text] = [self.functions.cuGetErrorName, self.functions.cuGetErrorString].map(|describe| {
            let mut text = std::ptr::null();
            // SAFETY: it leaves a static C string, or null for a status that it does not know.
            unsafe {
                describe(status, &mut text);
                if text.is_null() { "unknown".into() } else { CStr::from_ptr(text).to_string_lossy() }
            }
        });
        let kind = if status == ERROR_OUT_OF_MEMORY { ErrorKind::Memory } else { ErrorKind::Device };
        let message = format!("{action} failed with {name} ({status}): {text} [{}]", self.title());
        Err(Error::new(kind, message).with_help(help(status)))
    }
}

fn help(status: Status) -> &'static str {
    match status {
        ERROR_OUT_OF_MEMORY => MEMORY_HELP,
        ERROR_STUB_LIBRARY => "this is the toolkit's stub for linking; take its folder off the library path",
        ERROR_DEVICE_UNAVAILABLE => "another process may hold the GPU; see the compute mode in `nvidia-smi`",
        ERROR_NO_DEVICE => NO_DEVICE_HELP,
        ERROR_UNSUPPORTED_PTX_VERSION => "upgrade the driver, or set SEXTANT_NVRTC_LIBRARY to an older NVRTC",
        ERROR_LAUNCH_TIMEOUT => "a GPU that drives a display stops long kernels; try a smaller batch",
        ERROR_ILLEGAL_ADDRESS..=ERROR_LAUNCH_FAILED => {
            "a kernel failed, and CUDA may not recover in this process; start again, or use another device"
        }
        ERROR_SYSTEM_DRIVER_MISMATCH | ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE => {
            "the library does not match the kernel module; restart after a driver upgrade"
        }
        _ => "check that `nvidia-smi` works, or use another device",
    }
}
