//! [`Driver`] for OpenCL. A recording is a list of kernel objects whose arguments are already set.

use std::ffi::CString;
use std::ptr::{self, null, null_mut};
use std::sync::{Arc, Mutex, PoisonError};

use sextant_graph::{Error, Result};

use super::binding::*;
use super::context::{Context, Owned};
use super::device::Device;
use super::program::{Built, Compiler};
use crate::library::Raw;
use crate::{Argument, Driver, Geometry, Handle, Launch, Properties, TensorCores, checks};

pub struct OpenCl {
    context: Arc<Context>,
    compiler: Compiler,
    /// In-order queues with no work. Each call borrows one, so threads do not wait for each other, and a program with
    /// one thread keeps to one queue.
    idle_queues: Mutex<Vec<Owned>>,
}

struct Memory {
    buffer: Owned,
    len: usize,
}

struct Kernel {
    program: Owned,
    entry: CString,
    parameters: usize,
    geometry: Geometry,
}

/// A kernel object with its arguments set.
struct Step {
    kernel: Owned,
    work_items: usize,
    group_size: usize,
    /// What an error calls it.
    action: String,
}

struct Recording {
    steps: Vec<Step>,
    context: Arc<Context>,
    /// Setting an argument does not retain its buffer.
    _launches: Vec<Launch>,
}

impl OpenCl {
    pub fn open(index: usize) -> Result<Self> {
        let context = Context::new(Device::get(index)?)?;
        let compiler = Compiler::new(context.clone(), context.device.properties.tensor_cores == TensorCores::WarpGroup);
        Ok(Self { compiler, context, idle_queues: Mutex::default() })
    }

    fn memory<'a>(&self, handle: &'a Handle) -> Result<&'a Memory> {
        checks::own(self.properties(), handle, |memory: &Memory| memory.buffer.belongs_to(&self.context))
    }

    /// Runs `enqueue` on a queue, and waits for that queue even if it failed part of the way.
    fn complete(&self, enqueue: impl FnOnce(Raw) -> Result<()>) -> Result<()> {
        let context = &self.context;
        let idle = || self.idle_queues.lock().unwrap_or_else(PoisonError::into_inner);
        let borrowed = idle().pop();
        // SAFETY: the device is the context's own.
        let create = || unsafe {
            let create = |cl: &Functions, status| (cl.clCreateCommandQueue)(context.raw, context.device.raw, 0, status);
            context.create("clCreateCommandQueue", |cl| cl.clReleaseCommandQueue, create)
        };
        let queue = borrowed.map_or_else(create, Ok)?;
        let enqueued = enqueue(queue.raw);
        // SAFETY: the queue is live.
        enqueued.and(context.call("waiting for the device", |cl| unsafe { (cl.clFinish)(queue.raw) }))?;
        // A queue that failed may be unusable, so only this one is kept.
        idle().push(queue);
        Ok(())
    }

    fn group_info(&self, kernel: &Owned, name: u32) -> Result<usize> {
        // SAFETY: the kernel is live, and `query` passes a buffer of the size that it states.
        let answer = self.context.query("clGetKernelWorkGroupInfo", |cl, size, value, needed| unsafe {
            (cl.clGetKernelWorkGroupInfo)(kernel.raw, self.context.device.raw, name, size, value, needed)
        })?;
        Ok(usize::try_from(number_from(&answer)).unwrap_or(usize::MAX))
    }

    fn step(&self, launch: &Launch) -> Result<Step> {
        let Kernel { program, entry, parameters, geometry } =
            checks::own(self.properties(), &launch.kernel, |kernel: &Kernel| kernel.program.belongs_to(&self.context))?;
        let (name, given) = (entry.to_string_lossy(), launch.arguments.len());
        if given != *parameters {
            let error = Error::invalid(format!("kernel `{name}` takes {parameters} arguments, and was given {given}"));
            return Err(self.context.device.blame(error));
        }
        let kernel = self.compiler.kernel(program, entry)?;
        for (index, argument) in (0..).zip(&launch.arguments) {
            let (size, value) = match argument {
                Argument::Memory(handle) => (size_of::<Raw>(), ptr::from_ref(&self.memory(handle)?.buffer.raw).cast()),
                Argument::Int(value) => (size_of::<i32>(), ptr::from_ref(value).cast()),
            };
            // SAFETY: no other thread has this kernel object yet, and the call copies a value of that size.
            self.context.status(|cl| unsafe { (cl.clSetKernelArg)(kernel.raw, index, size, value) }).map_err(
                |status| self.context.failure(&format!("setting argument {index} of kernel `{name}`"), status, ""),
            )?;
        }
        let (groups, group_size) = (launch.groups, geometry.group_size);
        checks::countable(self.properties(), groups, max_groups(group_size))?;
        Ok(Step { kernel, work_items: groups * group_size, group_size, action: format!("launching kernel `{name}`") })
    }
}

/// Many devices count work-items in 32 bits, whatever the width of their addresses.
fn max_groups(group_size: usize) -> usize {
    u32::MAX as usize / group_size.max(1)
}

impl Driver for OpenCl {
    fn properties(&self) -> &Properties {
        &self.context.device.properties
    }

    fn allocate(&self, len: usize) -> Result<Handle> {
        let context = &self.context;
        let bytes = checks::allocation_bytes(self.properties(), len)?;
        // Otherwise PoCL takes the memory at its first use, and aborts the process if there is none.
        let flags = if self.properties().is_gpu { MEM_READ_WRITE } else { MEM_READ_WRITE | MEM_ALLOC_HOST_PTR };
        // SAFETY: no memory of ours is involved.
        let buffer = unsafe {
            let create = |cl: &Functions, status| (cl.clCreateBuffer)(context.raw, flags, bytes, null_mut(), status);
            context.create(&format!("allocating {bytes} bytes"), |cl| cl.clReleaseMemObject, create)
        }?;
        Ok(Arc::new(Memory { buffer, len }))
    }

    fn write(&self, memory: &Handle, offset: usize, values: &[f32]) -> Result<()> {
        let Memory { buffer, len } = self.memory(memory)?;
        let start = checks::copy_start(self.properties(), offset, values.len(), *len)?;
        if values.is_empty() {
            return Ok(());
        }
        let (bytes, from) = (size_of_val(values), values.as_ptr().cast());
        self.complete(|queue| {
            // SAFETY: both ranges are in bounds, and the call blocks until it has read the values.
            self.context.call("clEnqueueWriteBuffer", |cl| unsafe {
                (cl.clEnqueueWriteBuffer)(queue, buffer.raw, BLOCKING, start, bytes, from, 0, null(), null_mut())
            })
        })
    }

    fn read(&self, memory: &Handle, offset: usize, values: &mut [f32]) -> Result<()> {
        let Memory { buffer, len } = self.memory(memory)?;
        let start = checks::copy_start(self.properties(), offset, values.len(), *len)?;
        if values.is_empty() {
            return Ok(());
        }
        let (bytes, to) = (size_of_val(values), values.as_mut_ptr().cast());
        self.complete(|queue| {
            // SAFETY: both ranges are in bounds, and the call blocks until it has written the values.
            self.context.call("clEnqueueReadBuffer", |cl| unsafe {
                (cl.clEnqueueReadBuffer)(queue, buffer.raw, BLOCKING, start, bytes, to, 0, null(), null_mut())
            })
        })
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        self.compiler.compile(source)
    }

    fn load(&self, binary: &[u8], entry: &str, geometry: Geometry) -> Result<Handle> {
        let device = self.properties();
        let name = checks::c_string(entry)?;
        let Built { kernel, program } = self.compiler.load(binary, &name)?;
        let group_size = match self.group_info(&kernel, KERNEL_WORK_GROUP_SIZE)? {
            // Only a launch can tell then.
            size if Some(size) == self.context.device.quirks.nominal_group_size => device.max_group_size,
            size => size.min(device.max_group_size),
        };
        let groups = max_groups(geometry.group_size);
        let local_bytes = geometry.local_bytes.max(self.group_info(&kernel, KERNEL_LOCAL_MEM_SIZE)?);
        let most = Geometry { groups, group_size, local_bytes: device.local_bytes };
        checks::launchable(device, entry, Geometry { local_bytes, ..geometry }, most)?;
        // SAFETY: the kernel is live, and `query` passes a buffer of the size that it states.
        let parameters = self.context.query("clGetKernelInfo", |cl, size, value, needed| unsafe {
            (cl.clGetKernelInfo)(kernel.raw, KERNEL_NUM_ARGS, size, value, needed)
        })?;
        Ok(Arc::new(Kernel { program, entry: name, parameters: number_from(&parameters) as usize, geometry }))
    }

    fn record(&self, launches: &[Launch]) -> Result<Handle> {
        let mut steps = launches.iter().map(|launch| self.step(launch)).collect::<Result<Vec<_>>>()?;
        steps.retain(|step| step.work_items > 0);
        Ok(Arc::new(Recording { steps, context: self.context.clone(), _launches: launches.to_vec() }))
    }

    fn run(&self, recording: &Handle, times: usize) -> Result<()> {
        let is_ours = |recording: &Recording| Arc::ptr_eq(&recording.context, &self.context);
        let steps = &checks::own(self.properties(), recording, is_ours)?.steps;
        self.complete(|queue| {
            (0..times).flat_map(|_| steps).try_for_each(|Step { kernel, work_items, group_size, action }| {
                // SAFETY: every argument is set, and the recording keeps the buffers alive until the queue is idle.
                self.context.call(action, |cl| unsafe {
                    (cl.clEnqueueNDRangeKernel)(
                        queue,
                        kernel.raw,
                        1,
                        null(),
                        work_items,
                        group_size,
                        0,
                        null(),
                        null_mut(),
                    )
                })
            })
        })
    }
}
