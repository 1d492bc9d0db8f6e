//! A CUDA or OpenCL driver as a [`Device`].

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use sextant_drivers::{Argument, Dialect, Driver, Geometry, KernelCache, Launch, TensorCores};
use sextant_graph::limits::MAX_ELEMENTS;
use sextant_graph::{Error, ErrorKind, Result};
use sextant_plan::{Address, Call, Description, Device, Handle, Kernel, Layout, Precision, Step};

use crate::{Prepared, Variant};

/// A kernel that is loaded for as long as a step uses it. The lock is held while it is compiled.
type Loaded = Arc<Mutex<Option<Weak<dyn Any + Send + Sync>>>>;

/// The launches of one variant.
struct Code {
    /// Each with its work-groups.
    kernels: Vec<(Handle, usize)>,
    sizes: Vec<i32>,
    repeats: Option<usize>,
    has_scratch: bool,
}

/// A device behind CUDA or OpenCL.
pub struct Gpu {
    driver: Arc<dyn Driver>,
    cache: KernelCache,
    description: Description,
    loaded: Mutex<HashMap<(String, Geometry), Loaded>>,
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
        Self { driver, cache, description, loaded: Mutex::default() }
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
        let entry = {
            let mut all = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
            let is_live = |entry: &Loaded| {
                entry.try_lock().map_or(true, |kernel| kernel.iter().any(|weak| weak.strong_count() > 0))
            };
            all.retain(|_, entry| Arc::strong_count(entry) > 1 || is_live(entry));
            all.entry((source.to_owned(), Geometry { groups: 0, ..geometry })).or_default().clone()
        };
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
        let kernels = kernels.into_iter().zip(prepared.launches().map(|(_, geometry)| geometry.groups)).collect();
        let Prepared { packing, repeats, scratch, sizes, precision, .. } = prepared;
        let code = Arc::new(Code { kernels, sizes, repeats, has_scratch: scratch > 0 });
        Ok(Kernel { code, packing, scratch, error_growth: 1.0, precision, compiled: compiled.contains(&true) })
    }

    fn record(&self, calls: &[Call]) -> Result<Handle> {
        let (mut launches, waits) =
            (Vec::<Launch>::new(), matches!(self.driver.properties().dialect, Dialect::Cuda(90..)));
        for call in calls {
            let foreign = || Error::new(ErrorKind::Device, "a GPU was handed a kernel that another device made");
            let Code { kernels, sizes, repeats, has_scratch } = call.code.downcast_ref().ok_or_else(foreign)?;
            // `allocate` keeps every offset within an `i32`.
            let view = |view: &Address| [Argument::Memory(view.buffer.clone()), Argument::Int(view.offset as i32)];
            let buffers = call.filter.iter().chain(has_scratch.then_some(&call.scratch)).cloned().map(Argument::Memory);
            let arguments: Vec<Argument> = call
                .views
                .iter()
                .flat_map(view)
                .chain(buffers)
                .chain(sizes.iter().copied().map(Argument::Int))
                .collect();
            launches.extend(kernels.iter().map(|(kernel, groups)| Launch {
                kernel: kernel.clone(),
                groups: *groups,
                waits,
                arguments: arguments.clone(),
            }));
            if let Some((times, last)) = repeats.and_then(|times| Some((times, launches.pop()?))) {
                launches.extend((0..times).map(|number| {
                    let arguments = [&arguments[..], &[Argument::Int(number as i32)]].concat();
                    Launch { kernel: last.kernel.clone(), groups: last.groups, waits, arguments }
                }));
            }
        }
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
