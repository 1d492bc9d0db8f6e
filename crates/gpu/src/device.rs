//! A CUDA or OpenCL driver as a [`Device`].

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};
use std::time::{Duration, Instant};

use sextant_drivers::{Argument, Dialect, Driver, Geometry, KernelCache, Launch, TensorCores};
use sextant_graph::limits::MAX_ELEMENTS;
use sextant_graph::{Error, ErrorKind, Result};
use sextant_plan::{Address, Call, Core, Description, Device, Handle, Kernel, Layout, Precision, Step};

use crate::order::{self, Access};
use crate::{Prepared, Variant};

/// A kernel that is loaded for as long as a step uses it. The lock is held while it is compiled.
type Loaded = Arc<Mutex<Option<Weak<dyn Any + Send + Sync>>>>;

/// The floats of scratch memory that one step, and all the steps of a recording, may have to themselves. Steps that share
/// it cannot run side by side.
const OWN_SCRATCH: [usize; 2] = [1 << 20, 1 << 23];

/// The launches of one variant.
struct Code {
    /// Each with its work-groups.
    kernels: Vec<(Handle, usize)>,
    sizes: Vec<i32>,
    repeats: Option<usize>,
    scratch: usize,
    /// Of each view.
    spans: Vec<usize>,
    /// The only view that the first launch reads, if that packs a filter.
    packed: Option<usize>,
}

/// A device behind CUDA or OpenCL.
pub struct Gpu {
    driver: Arc<dyn Driver>,
    cache: KernelCache,
    description: Description,
    loaded: RwLock<HashMap<(String, Geometry), Loaded>>,
}

impl Gpu {
    /// Compiled kernels are kept in `cache`.
    pub fn new(driver: Arc<dyn Driver>, cache: KernelCache) -> Self {
        let properties = driver.properties();
        let description = Description {
            id: properties.id.clone(),
            name: properties.name.clone(),
            fingerprint: properties.fingerprint.clone(),
            layout: Layout::ChannelsFirst,
            precision: Precision::F32,
            // Kernels index a buffer with 32-bit integers.
            max_buffer_len: (properties.max_buffer_bytes / 4).min(MAX_ELEMENTS as u64) as usize,
            memory_bytes: properties.memory_bytes,
        };
        Self { driver, cache, description, loaded: RwLock::default() }
    }

    /// Lets products round their factors, if the device has tensor cores to gain by it.
    #[must_use]
    pub fn with_precision(mut self, precision: Precision) -> Self {
        if self.driver.properties().tensor_cores > TensorCores::None {
            self.description.precision = precision;
        }
        self
    }

    fn named(&self, step: &Step, variant: &str) -> Option<Variant> {
        Variant::all(step, self.driver.properties()).into_iter().find(|one| one.to_string() == variant)
    }

    fn prepare(&self, step: &Step, variant: &str) -> Option<Prepared> {
        self.named(step, variant)?.prepare(step, self.driver.properties())
    }

    /// The kernel, and whether it had to be compiled. Steps of one shape, or of one class, share it.
    fn load(&self, source: &str, geometry: Geometry) -> Result<(Handle, bool)> {
        let key = (source.to_owned(), Geometry { groups: 0, ..geometry });
        let known = self.loaded.read().unwrap_or_else(PoisonError::into_inner).get(&key).cloned();
        let entry = known.unwrap_or_else(|| {
            let mut all = self.loaded.write().unwrap_or_else(PoisonError::into_inner);
            let is_live = |entry: &Loaded| {
                entry.try_lock().map_or(true, |kernel| kernel.iter().any(|weak| weak.strong_count() > 0))
            };
            all.retain(|_, entry| Arc::strong_count(entry) > 1 || is_live(entry));
            all.entry(key).or_default().clone()
        });
        let mut entry = entry.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(kernel) = entry.as_ref().and_then(Weak::upgrade) {
            return Ok((kernel, false));
        }
        let (kernel, compiled) = self.cache.load(&*self.driver, source, Prepared::ENTRY, geometry)?;
        *entry = Some(Arc::downgrade(&kernel));
        Ok((kernel, compiled))
    }
}

impl Device for Gpu {
    fn describe(&self) -> &Description {
        &self.description
    }

    fn allocate(&self, len: usize) -> Result<Handle> {
        let Description { id, max_buffer_len, .. } = &self.description;
        if len > *max_buffer_len {
            let message = format!("{id} cannot hold {len} floats in one buffer; its limit is {max_buffer_len}");
            return Err(Error::new(ErrorKind::Memory, message));
        }
        self.driver.allocate(len)
    }

    fn write(&self, to: &Address, values: &[f32]) -> Result<()> {
        self.driver.write(&to.buffer, to.offset, values)
    }

    fn read(&self, from: &Address, values: &mut [f32]) -> Result<()> {
        self.driver.read(&from.buffer, from.offset, values)
    }

    fn variants(&self, step: &Step) -> Vec<String> {
        Variant::all(step, self.driver.properties()).iter().map(Variant::to_string).collect()
    }

    fn source(&self, step: &Step, variant: &str) -> Option<String> {
        self.prepare(step, variant).map(|prepared| prepared.launches().map(|(source, _)| source).collect())
    }

    fn build(&self, step: &Step, variant: &str) -> Result<Kernel> {
        let unknown = || Error::invalid(format!("{} has no variant {variant} for `{step}`", self.description.id));
        let (own, properties) = (self.named(step, variant).ok_or_else(unknown)?, self.driver.properties());
        own.check_loops(step, properties)?;
        let prepared = own.prepare(step, properties).ok_or_else(unknown)?;
        let loaded = prepared.launches().map(|(source, geometry)| self.load(source, geometry));
        let (kernels, compiled): (Vec<Handle>, Vec<bool>) = loaded.collect::<Result<_>>()?;
        let packed = match &step.core {
            Core::Conv(conv) if kernels.len() == 2 => {
                conv.filter.live().and_then(|live| step.views().position(|view| std::ptr::eq(view, &live.view)))
            }
            _ => None,
        };
        let kernels = kernels.into_iter().zip(prepared.launches().map(|(_, geometry)| geometry.groups)).collect();
        let Prepared { packing, repeats, scratch, sizes, precision, .. } = prepared;
        let code = Arc::new(Code { kernels, sizes, repeats, scratch, spans: step.spans().collect(), packed });
        Ok(Kernel { code, packing, scratch, error_growth: 1.0, precision, compiled: compiled.contains(&true) })
    }

    fn record(&self, calls: &[Call]) -> Result<Handle> {
        let dialect = self.driver.properties().dialect;
        let (has_branches, waits) = (matches!(dialect, Dialect::Cuda(_)), matches!(dialect, Dialect::Cuda(90..)));
        let mut room = if has_branches && calls.len() > 1 { OWN_SCRATCH[1] } else { 0 };
        let (mut launches, mut accesses) = (Vec::new(), Vec::new());
        for call in calls {
            let foreign = || Error::new(ErrorKind::Device, "a GPU was handed a kernel that another device made");
            let code: &Code = call.code.downcast_ref().ok_or_else(foreign)?;
            let scratch = match code.scratch {
                0 => None,
                len if len > room.min(OWN_SCRATCH[0]) => Some(call.scratch.clone()),
                len => {
                    room -= len;
                    Some(self.driver.allocate(len)?)
                }
            };
            // `allocate` keeps every offset within an `i32`.
            let view = |view: &Address| [Argument::Memory(view.buffer.clone()), Argument::Int(view.offset as i32)];
            let buffers = call.filter.iter().chain(&scratch).cloned().map(Argument::Memory);
            let sizes = code.sizes.iter().copied().map(Argument::Int);
            let arguments = Vec::from_iter(call.views.iter().flat_map(view).chain(buffers).chain(sizes));
            for (index, (kernel, groups)) in code.kernels.iter().enumerate() {
                let only = code.packed.filter(|_| index == 0);
                let views = call.views.iter().zip(&code.spans).enumerate();
                let views = views.filter(|(at, _)| only.is_none_or(|only| only == *at));
                let views = views.map(|(at, (view, &span))| Access::new(&view.buffer, view.offset, span, at == 0));
                let touched =
                    Vec::from_iter(views.chain(scratch.iter().map(|all| Access::new(all, 0, usize::MAX, true))));
                let repeats = code.repeats.filter(|_| index + 1 == code.kernels.len());
                for number in 0..repeats.unwrap_or(1) {
                    let arguments =
                        arguments.iter().cloned().chain(repeats.map(|_| Argument::Int(number as i32))).collect();
                    launches.push(Launch { kernel: kernel.clone(), groups: *groups, after: None, waits, arguments });
                    accesses.extend(has_branches.then(|| touched.clone()));
                }
            }
        }
        launches.iter_mut().zip(order::needs(&accesses)).for_each(|(launch, needs)| launch.after = Some(needs));
        self.driver.record(&launches)
    }

    fn run(&self, recording: &Handle, times: usize) -> Result<()> {
        self.driver.run(recording, times)
    }

    /// One launch is too short to time from the host, so each call is repeated in a chain, which warms the caches.
    fn time(&self, calls: &[Call]) -> Result<Vec<Duration>> {
        const CHAIN: u32 = 10;
        let time = |call: &Call| {
            let recording = self.record(&vec![call.clone(); CHAIN as usize])?;
            let timed = |times: u32| {
                let start = Instant::now();
                self.run(&recording, times as usize).map(|()| start.elapsed() / (times * CHAIN))
            };
            let once = timed(1)?;
            let times = (100_000 / once.as_nanos().max(1)).clamp(1, 20) as u32;
            Ok(timed(times)?.min(timed(times)?))
        };
        calls.iter().map(time).collect()
    }
}
