//! [`Driver`] for CUDA. A recording is a graph with a stream of its own.

use std::collections::HashSet;
use std::ffi::{c_int, c_uint, c_void};
use std::ptr::{self, null, null_mut};
use std::sync::Arc;

use sextant_graph::{Error, Result};
use sextant_plan::{Lent, Stream};

use super::binding::*;
use super::context::{Context, Owned};
use super::device::Device;
use super::nccl::Nccl;
use super::nvrtc::Nvrtc;
use super::target::Target;
use super::vendors::{Foreign, Vendors};
use crate::library::{Raw, call, text_from};
use crate::{Argument, Convolution, Driver, Geometry, Handle, Launch, Properties, Routine, Vendor, checks};

const LOG_BYTES: usize = 4096;

/// The most blocks in a cluster that need not be asked for.
const PORTABLE_CLUSTER: usize = 8;

pub struct Cuda {
    context: Arc<Context>,
    nvrtc: Nvrtc,
    target: Target,
    properties: Properties,
    max_groups: usize,
    vendors: Vendors,
}

pub(super) struct Memory {
    pub address: Owned<Address>,
    pub len: usize,
}

struct Kernel {
    module: Owned<Raw>,
    function: Raw,
    geometry: Geometry,
}

struct Recording {
    executable: Owned<Raw>,
    stream: Owned<Raw>,
    /// Last, so that the kernels and the memory outlive the graph.
    _launches: Vec<Launch>,
}

impl Cuda {
    pub fn open(index: usize) -> Result<Self> {
        let device = Device::get(index)?;
        let (nvrtc, target) = device.compiler().map_err(|error| device.blame(error))?;
        let properties = device.properties(&nvrtc, target)?;
        let max_groups = device.attribute(DEVICE_MAX_GRID_DIM_X)?;
        Ok(Self { context: Context::new(device)?, nvrtc, target, properties, max_groups, vendors: Vendors::default() })
    }

    fn memory<'a>(&self, handle: &'a Handle) -> Result<&'a Memory> {
        checks::own(&self.properties, handle, |memory: &Memory| memory.address.belongs_to(&self.context))
    }

    /// The address of `count` floats from `offset` on.
    fn span(&self, handle: &Handle, offset: usize, count: usize) -> Result<Address> {
        let memory = self.memory(handle)?;
        Ok(memory.address.raw + checks::copy_start(&self.properties, offset, count, memory.len)?)
    }

    /// Runs `enqueue` in the context, and waits for `stream` even if that failed part of the way.
    fn complete(&self, stream: Raw, enqueue: impl FnOnce() -> Result<()>) -> Result<()> {
        let _current = self.context.enter()?;
        let enqueued = enqueue();
        // SAFETY: the stream is live, and its context is current.
        enqueued.and(unsafe { call!(self.context, cuStreamSynchronize(stream)) })
    }

    /// Like `Context::check`, with the log that the call wrote.
    fn check_with_log(&self, action: &str, status: Status, log: &[u8]) -> Result<()> {
        match text_from(log) {
            log if log.is_empty() => self.context.check(action, status),
            log => self.context.check(&format!("{action} ({log})"), status),
        }
    }

    /// The context must be current.
    fn module(&self, binary: &[u8]) -> Result<Owned<Raw>> {
        let functions = self.context.functions();
        // The driver is given no length. Words keep an ELF image aligned, and the spare one ends PTX with a NUL.
        let mut image = vec![0u64; binary.len().div_ceil(8) + 1];
        let mut log = [0u8; LOG_BYTES];
        let mut options = [JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
        let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut(LOG_BYTES)];
        let mut module = Raw::NULL;
        // SAFETY: the image has room for the binary, each option has its value, and the new module is ours.
        unsafe {
            ptr::copy_nonoverlapping(binary.as_ptr(), image.as_mut_ptr().cast(), binary.len());
            let (image, count) = (image.as_ptr().cast(), options.len() as c_uint);
            let status =
                (functions.cuModuleLoadDataEx)(&mut module, image, count, options.as_mut_ptr(), values.as_mut_ptr());
            self.check_with_log("cuModuleLoadDataEx", status, &log)?;
            Ok(Owned::new(&self.context, module, functions.cuModuleUnload))
        }
    }

    /// The context must be current.
    fn function_attribute(&self, function: Raw, attribute: c_int) -> Result<usize> {
        let mut value = 0;
        // SAFETY: the function's module is loaded, and the call writes one int.
        unsafe { call!(self.context, cuFuncGetAttribute(&mut value, attribute, function)) }?;
        Ok(value.max(0) as usize)
    }

    /// A graph in which each launch waits for those that it names. The context must be current.
    fn chain(&self, launches: &[Launch]) -> Result<Owned<Raw>> {
        let context = &self.context;
        let mut graph = Raw::NULL;
        // SAFETY: it writes one handle, which is ours.
        let graph = unsafe {
            call!(context, cuGraphCreate(&mut graph, 0))?;
            Owned::new(context, graph, context.functions().cuGraphDestroy)
        };
        // For each launch, its node; for one with no work, those that it would have waited for.
        let (mut nodes, mut continued) = (Vec::<Vec<Raw>>::new(), HashSet::new());
        for launch in launches {
            let needs = launch.after.clone().unwrap_or_else(|| Vec::from_iter(nodes.len().checked_sub(1)));
            let mut after = Vec::new();
            for &node in needs.iter().filter_map(|&index| nodes.get(index)).flatten() {
                after.extend((!after.contains(&node)).then_some(node));
            }
            if let Some(routine) = launch.kernel.downcast_ref::<Foreign>() {
                let node =
                    self.vendors.add_node(context, (graph.raw, &after), routine, self.addresses(routine, launch)?)?;
                // It gives no signal.
                continued.insert(node);
                nodes.push(vec![node]);
                continue;
            }
            let (description, _parameters) = self.describe(launch)?;
            if launch.groups == 0 {
                nodes.push(after);
                continue;
            }
            // A kernel's signal serves one follower.
            let is_free = launch.waits && after.first().is_some_and(|node| !continued.contains(node));
            let early = context.device.binding.edges.as_ref().filter(|_| is_free).map(|edges| (edges, after.remove(0)));
            let (count, after) = (after.len(), if after.is_empty() { null() } else { after.as_ptr() });
            let mut node = Raw::NULL;
            // SAFETY: every pointer is live during the call, which copies the parameters' values.
            unsafe { call!(context, cuGraphAddKernelNode(&mut node, graph.raw, after, count, &description)) }?;
            if let Some((edges, before)) = early {
                // SAFETY: both nodes are in the graph, and each list has one entry.
                let status = unsafe { (edges.cuGraphAddDependencies_v2)(graph.raw, &before, &node, &PROGRAMMATIC, 1) };
                context.check("cuGraphAddDependencies_v2", status)?;
                continued.insert(before);
            }
            nodes.push(vec![node]);
        }
        Ok(graph)
    }

    /// A kernel's launch as the driver takes it, and the list of parameters that this points to.
    fn describe(&self, launch: &Launch) -> Result<(KernelNode, Vec<*mut c_void>)> {
        let is_own = |kernel: &Kernel| kernel.module.belongs_to(&self.context);
        let kernel = checks::own(&self.properties, &launch.kernel, is_own)?;
        checks::countable(&self.properties, launch.groups, self.max_groups)?;
        let mut parameters = launch.arguments.iter().map(|a| self.parameter(a)).collect::<Result<Vec<_>>>()?;
        // These were held against the device's limits, which are ints.
        let description = KernelNode {
            function: kernel.function,
            grid: [launch.groups as c_uint, 1, 1],
            block: [kernel.geometry.group_size as c_uint, 1, 1],
            shared_bytes: kernel.geometry.local_bytes as c_uint,
            parameters: if parameters.is_empty() { null_mut() } else { parameters.as_mut_ptr() },
            extra: null_mut(),
        };
        Ok((description, parameters))
    }

    /// Of the tensors of a library's routine.
    fn addresses(&self, routine: &Foreign, launch: &Launch) -> Result<[Address; 4]> {
        let mut addresses = [0; 4];
        for (index, address) in addresses.iter_mut().enumerate() {
            let Some([Argument::Memory(memory), Argument::Int(offset @ 0..)]) =
                launch.arguments.get(2 * index..2 * index + 2)
            else {
                return Err(Error::invalid("a library's routine takes four tensors"));
            };
            *address = self.span(memory, *offset as usize, routine.lens[index])?;
        }
        Ok(addresses)
    }

    /// Where the driver can read an argument's value, for as long as the argument lives.
    fn parameter(&self, argument: &Argument) -> Result<*mut c_void> {
        Ok(match argument {
            Argument::Memory(handle) => ptr::from_ref(&self.memory(handle)?.address.raw).cast_mut().cast(),
            Argument::Int(value) => ptr::from_ref(value).cast_mut().cast(),
        })
    }
}

impl Driver for Cuda {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn allocate(&self, len: usize) -> Result<Handle> {
        let context = &self.context;
        let bytes = checks::allocation_bytes(&self.properties, len)?;
        let _current = context.enter()?;
        let mut address = 0;
        // SAFETY: it writes one address, which is ours.
        let address = unsafe {
            let status = (context.functions().cuMemAlloc_v2)(&mut address, bytes);
            context.check(&format!("allocating {bytes} bytes"), status)?;
            Owned::new(context, address, context.functions().cuMemFree_v2)
        };
        Ok(Arc::new(Memory { address, len }))
    }

    fn adopt(&self, memory: Lent) -> Result<Handle> {
        extern "system" fn keep(_: Address) -> Status {
            0
        }
        // SAFETY: the lender vouches for the address, and nothing frees it.
        let address = unsafe { Owned::new(&self.context, memory.address(), keep) };
        Ok(Arc::new(Memory { address, len: memory.floats() }))
    }

    fn enqueue(&self, copy: Option<(&Handle, usize, &[f32])>, launches: &[Launch], stream: Stream) -> Result<()> {
        let (context, stream) = (&self.context, Raw(ptr::with_exposed_provenance_mut(stream.handle())));
        let launching = context.device.binding.launching.as_ref().map_err(Error::clone)?;
        let _current = context.enter()?;
        if let Some((memory, offset, values)) = copy.filter(|(.., values)| !values.is_empty()) {
            let to = self.span(memory, offset, values.len())?;
            // SAFETY: both ranges are in bounds, and the call has staged pageable memory by the time that it returns.
            unsafe { call!(context, cuMemcpyHtoDAsync_v2(to, values.as_ptr().cast(), size_of_val(values), stream)) }?;
        }
        for launch in launches.iter().filter(|launch| launch.groups > 0) {
            let (KernelNode { function, grid, block, shared_bytes, parameters, extra }, _list) =
                self.describe(launch)?;
            // SAFETY: the call copies the parameters, the lender vouches for the stream, and to unload a module or to
            // free memory waits for the work that uses it.
            let status = unsafe {
                (launching.cuLaunchKernel)(
                    function,
                    grid[0],
                    1,
                    1,
                    block[0],
                    1,
                    1,
                    shared_bytes,
                    stream,
                    parameters,
                    extra,
                )
            };
            context.check("cuLaunchKernel", status)?;
        }
        Ok(())
    }

    fn write(&self, memory: &Handle, offset: usize, values: &[f32]) -> Result<()> {
        let to = self.span(memory, offset, values.len())?;
        if values.is_empty() {
            return Ok(());
        }
        // Even the blocking copy returns as soon as pageable memory is staged, and a recording's stream would not wait
        // for the rest. So the copy goes to a stream, which is waited for.
        let (from, bytes) = (values.as_ptr().cast(), size_of_val(values));
        // SAFETY: both ranges are in bounds, and stay borrowed until the copy is complete.
        self.complete(STREAM_PER_THREAD, || unsafe {
            call!(self.context, cuMemcpyHtoDAsync_v2(to, from, bytes, STREAM_PER_THREAD))
        })
    }

    fn read(&self, memory: &Handle, offset: usize, values: &mut [f32]) -> Result<()> {
        let from = self.span(memory, offset, values.len())?;
        if values.is_empty() {
            return Ok(());
        }
        let (bytes, to) = (size_of_val(values), values.as_mut_ptr().cast());
        // SAFETY: both ranges are in bounds, and stay borrowed until the copy is complete.
        self.complete(STREAM_PER_THREAD, || unsafe {
            call!(self.context, cuMemcpyDtoHAsync_v2(to, from, bytes, STREAM_PER_THREAD))
        })
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        self.nvrtc.compile_to(source, self.target).map_err(|error| self.context.device.blame(error))
    }

    fn load(&self, binary: &[u8], entry: &str, geometry: Geometry) -> Result<Handle> {
        let context = &self.context;
        let name = checks::c_string(entry)?;
        let _current = context.enter()?;
        let module = self.module(binary)?;
        let mut function = Raw::NULL;
        // SAFETY: the module is loaded, and the name ends in NUL.
        let status = unsafe { (context.functions().cuModuleGetFunction)(&mut function, module.raw, name.as_ptr()) };
        context.check(&format!("finding kernel `{entry}`"), status)?;
        let static_bytes = self.function_attribute(function, FUNCTION_SHARED_SIZE_BYTES)?;
        let most = Geometry {
            groups: self.max_groups,
            group_size: self.function_attribute(function, FUNCTION_MAX_THREADS_PER_BLOCK)?,
            local_bytes: self.properties.local_bytes.saturating_sub(static_bytes),
        };
        checks::launchable(&self.properties, entry, geometry, most)?;
        if static_bytes + geometry.local_bytes > context.device.attribute(DEVICE_MAX_SHARED_MEMORY_PER_BLOCK)? {
            let bytes = geometry.local_bytes as c_int;
            // SAFETY: the function's module is loaded, and nothing else uses it yet.
            unsafe { call!(context, cuFuncSetAttribute(function, FUNCTION_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes)) }?;
        }
        // A driver from before clusters does not know the attribute.
        if self
            .function_attribute(function, FUNCTION_REQUIRED_CLUSTER_WIDTH)
            .is_ok_and(|width| width > PORTABLE_CLUSTER)
        {
            // SAFETY: as above.
            unsafe { call!(context, cuFuncSetAttribute(function, FUNCTION_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)) }?;
        }
        Ok(Arc::new(Kernel { module, function, geometry }))
    }

    fn vendor(&self, vendor: Vendor) -> Option<String> {
        let found = self.vendors.get(&self.context, vendor).inspect_err(|error| tracing::debug!("{}", error.message()));
        found.ok().map(|library| library.title().to_owned())
    }

    fn routine(&self, vendor: Vendor, convolution: &Convolution) -> Result<Routine> {
        let routine = self.vendors.prepare(&self.context, vendor, convolution)?;
        Ok(Routine { workspace: routine.lens[3], kernel: Arc::new(routine) })
    }

    fn nccl(&self) -> Option<Result<Nccl>> {
        Some(Nccl::open(&self.context))
    }

    fn record(&self, launches: &[Launch]) -> Result<Handle> {
        let (context, functions) = (&self.context, self.context.functions());
        let _current = context.enter()?;
        let graph = self.chain(launches)?;
        let (mut executable, mut stream, mut failed_node) = (Raw::NULL, Raw::NULL, Raw::NULL);
        let mut log = [0u8; LOG_BYTES];
        // SAFETY: the log has the stated size. Both new objects are ours, and neither needs the graph afterwards.
        unsafe {
            let text = log.as_mut_ptr().cast();
            let status = (functions.cuGraphInstantiate)(&mut executable, graph.raw, &mut failed_node, text, LOG_BYTES);
            self.check_with_log("cuGraphInstantiate", status, &log)?;
            let executable = Owned::new(context, executable, functions.cuGraphExecDestroy);
            call!(context, cuStreamCreate(&mut stream, STREAM_NON_BLOCKING))?;
            let stream = Owned::new(context, stream, functions.cuStreamDestroy_v2);
            Ok(Arc::new(Recording { executable, stream, _launches: launches.to_vec() }))
        }
    }

    fn run(&self, recording: &Handle, times: usize) -> Result<()> {
        let context = &self.context;
        let Recording { executable, stream, .. } =
            checks::own(&self.properties, recording, |recording: &Recording| recording.stream.belongs_to(context))?;
        // SAFETY: the recording keeps all that the graph uses alive until the stream is idle again.
        let launch = |_| unsafe { call!(context, cuGraphLaunch(executable.raw, stream.raw)) };
        self.complete(stream.raw, || (0..times).try_for_each(launch))
    }
}
