//! What CUDA and OpenCL have in common.

use std::any::Any;
use std::sync::Arc;

use sextant_graph::primitive::Window;
use sextant_graph::{Error, ErrorKind, Result};
use sextant_plan::{Lent, Stream};

/// Memory, a loaded kernel or a recording. It belongs to the driver that made it, and is freed with its last clone.
pub type Handle = Arc<dyn Any + Send + Sync>;

/// The language that a driver compiles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// CUDA C++, for this compute capability times ten: 90 for an H100. It is lower than the device's own where
    /// NVRTC is older than the device.
    Cuda(u32),
    /// OpenCL C 1.1.
    OpenCl,
}

/// NVIDIA's instructions for matrix products that a kernel may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TensorCores {
    /// None that take TF32, f16 and bf16.
    None,
    /// Those of one warp, from compute capability 8.0 on. NVIDIA's OpenCL has them too.
    Warp,
    /// The same on a chip for data centres, where TF32 is several times as fast as `f32`.
    FastWarp,
    /// Also `wgmma`, which only compute capability 9.0 has.
    WarpGroup,
}

impl TensorCores {
    /// Those of a compute capability times ten, without `wgmma`.
    pub(crate) fn of_warps(architecture: u32) -> Self {
        match architecture {
            80 | 90 | 100 => Self::FastWarp,
            80.. => Self::Warp,
            _ => Self::None,
        }
    }
}

/// What a device is and what it allows.
#[derive(Clone, Debug)]
pub struct Properties {
    /// `cuda:0` or `opencl:1`.
    pub id: String,
    /// The product's name.
    pub name: String,
    /// The device, driver, compiler and options with their versions: all that a compiled kernel depends on.
    pub fingerprint: String,
    /// The language of its kernels.
    pub dialect: Dialect,
    /// False for an OpenCL device that runs on the CPU or is simulated.
    pub is_gpu: bool,
    /// Multiprocessors.
    pub compute_units: usize,
    /// The most work-items in a one-dimensional work-group.
    pub max_group_size: usize,
    /// The most local (shared) memory that a work-group can have, in bytes.
    pub local_bytes: usize,
    /// False where local memory is ordinary memory, as on Mali and on CPUs.
    pub fast_local_memory: bool,
    /// What its compiler and the device both have.
    pub tensor_cores: TensorCores,
    /// The most iterations that all the loops of a work-item may make together.
    pub max_iterations: usize,
    /// All its memory, in bytes.
    pub memory_bytes: u64,
    /// The largest single allocation, in bytes.
    pub max_buffer_bytes: u64,
}

/// How a kernel is launched, in one dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Geometry {
    /// Work-groups (blocks). A launch of none does nothing.
    pub groups: usize,
    /// Work-items (threads) in each.
    pub group_size: usize,
    /// Local memory for each. CUDA gives it as dynamic shared memory; an OpenCL kernel declares it itself.
    pub local_bytes: usize,
}

/// A kernel's argument.
#[derive(Clone)]
pub enum Argument {
    /// A pointer to the start of memory from [`Driver::allocate`].
    Memory(Handle),
    /// An `int`.
    Int(i32),
}

/// One launch of a kernel.
#[derive(Clone)]
pub struct Launch {
    /// From [`Driver::load`].
    pub kernel: Handle,
    /// Its work-groups. They need not be as many as it was loaded with.
    pub groups: usize,
    /// The earlier launches that must have ended, the one likely to end last first; None for the one before. A driver may wait for all.
    pub after: Option<Vec<usize>>,
    /// Whether the kernel itself waits for the first of those, so that it may be launched while that still runs.
    pub waits: bool,
    /// In the order of the kernel's parameters.
    pub arguments: Vec<Argument>,
}

/// One of NVIDIA's libraries of kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Vendor {
    Cudnn,
    CublasLt,
}

/// A convolution of row-major floats, with the same padding at both ends. cuBLASLt takes one image and one tap.
#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    /// `[batch, channels, height, width]`.
    pub input: [usize; 4],
    /// `[outputs, channels / groups, rows, columns]`.
    pub filter: [usize; 4],
    /// As the input.
    pub output: [usize; 4],
    /// Along the height, and along the width.
    pub windows: [Window; 2],
}

/// A library's routine, for [`Launch::kernel`]. Its arguments are a memory and an offset for each of the input, the
/// filter, the output and its workspace.
pub struct Routine {
    /// What stands for it in a launch.
    pub kernel: Handle,
    /// In floats.
    pub workspace: usize,
}

fn keeps_to_itself(device: &Properties) -> Error {
    Error::new(ErrorKind::Unsupported, format!("{} cannot work in a caller's memory or stream", device.id))
}

/// One open device. Any thread may call any method at any time, and each but `enqueue` returns once its work is complete.
pub trait Driver: Send + Sync {
    /// What the device is and what it allows.
    fn properties(&self) -> &Properties;

    /// Memory for `len` floats, with any contents. `len` may be 0.
    fn allocate(&self, len: usize) -> Result<Handle>;

    /// Memory that is a caller's.
    fn adopt(&self, _memory: Lent) -> Result<Handle> {
        Err(keeps_to_itself(self.properties()))
    }

    /// Puts a copy to the device, if there is one, and then the launches in a caller's stream, and does not wait.
    fn enqueue(&self, _copy: Option<(&Handle, usize, &[f32])>, _launches: &[Launch], _stream: Stream) -> Result<()> {
        Err(keeps_to_itself(self.properties()))
    }

    /// Copies to the device, from the float at `offset` on.
    fn write(&self, memory: &Handle, offset: usize, values: &[f32]) -> Result<()>;

    /// Copies from the device, from the float at `offset` on.
    fn read(&self, memory: &Handle, offset: usize, values: &mut [f32]) -> Result<()>;

    /// A binary for this device. An error holds the compiler's log.
    fn compile(&self, source: &str) -> Result<Vec<u8>>;

    /// The kernel called `entry` in a binary. If the device cannot launch it with this geometry, the error is of
    /// kind `Limit`.
    fn load(&self, binary: &[u8], entry: &str, geometry: Geometry) -> Result<Handle>;

    /// The name, version and build of a library, if it is installed in a version that is known.
    fn vendor(&self, _vendor: Vendor) -> Option<String> {
        None
    }

    /// That library's routine for a convolution.
    fn routine(&self, vendor: Vendor, _convolution: &Convolution) -> Result<Routine> {
        Err(Error::new(ErrorKind::Unsupported, format!("{} cannot use {vendor:?}", self.properties().id)))
    }

    /// NCCL on this device, if it is one of CUDA's.
    fn nccl(&self) -> Option<Result<crate::Nccl>> {
        None
    }

    /// Launches that run one after another, ready to replay. The recording keeps their kernels and memory alive.
    fn record(&self, launches: &[Launch]) -> Result<Handle>;

    /// Replays a recording `times` times, back to back, and then waits. One thread at a time runs a given recording.
    fn run(&self, recording: &Handle, times: usize) -> Result<()>;
}
