//! A CUDA or OpenCL driver as a [`Device`].

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, RwLock, Weak};
use std::time::{Duration, Instant};

use sextant_drivers::{Argument, Dialect, Driver, Geometry, KernelCache, Launch, Routine, TensorCores};
use sextant_graph::limits::MAX_ELEMENTS;
use sextant_graph::{Error, ErrorKind, Result};
use sextant_plan::{Address, Call, Description, Device, Handle, Kernel, Layout, Lent, Precision, Step, Stream};

use crate::libraries::Delegation;
use crate::order::{self, Access};
use crate::{Prepared, Variant, peak, wide};

/// A kernel that is loaded for as long as a step uses it. The lock is held while it is compiled.
type Loaded = Arc<Mutex<Option<Weak<dyn Any + Send + Sync>>>>;

/// The launches of one variant.
struct Code {
    /// A library's, which comes first, and where its workspace starts in the scratch memory.
    routine: Option<(Handle, usize)>,
    /// Each with its work-groups.
    kernels: Vec<(Handle, usize)>,
    sizes: Vec<i32>,
    repeats: Option<usize>,
    scratch: usize,
    /// Of each view, with its elements to a float.
    spans: Vec<(usize, usize)>,
    packs_first: bool,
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
            storage: Precision::F32,
            widens: false,
            // Kernels index a buffer with 32-bit integers.
            max_buffer_len: (properties.max_buffer_bytes / 4).min(MAX_ELEMENTS as u64) as usize,
            memory_bytes: properties.memory_bytes,
        };
        Self { driver, cache, description, loaded: RwLock::default() }
    }

    /// Lets products round their factors where there are tensor cores, and holds images in 16 bits where that gains.
    #[must_use]
    pub fn with_precision(mut self, precision: Precision) -> Self {
        let (properties, description) = (self.driver.properties(), &mut self.description);
        if precision.is_half() && properties.dialect == Dialect::OpenCl {
            description.storage = precision;
        }
        description.widens = precision.is_half() && wide::is_possible(properties);
        if description.storage.is_half() || description.widens {
            description.max_buffer_len = description.max_buffer_len.min(MAX_ELEMENTS / 2);
        }
        if properties.tensor_cores > TensorCores::None || description.storage.is_half() {
            description.precision = precision;
        }
        self
    }

    fn named(&self, step: &Step, variant: &str) -> Option<Variant> {
        Variant::all(step, self.driver.properties()).into_iter().find(|one| one.to_string() == variant)
    }

    fn prepare(&self, step: &Step, variant: &str) -> Option<Prepared> {
        match Delegation::named(step, variant, &*self.driver) {
            Some(delegation) => Some(delegation.prepare(step, &*self.driver)),
            None => self.named(step, variant)?.prepare(step, self.driver.properties()),
        }
    }

    /// With branches, each names those that it must wait for. Without, it follows the one before.
    fn launches(&self, calls: &[Call], has_branches: bool) -> Result<Vec<Launch>> {
        let waits = matches!(self.driver.properties().dialect, Dialect::Cuda(90..));
        let (mut launches, mut accesses) = (Vec::new(), Vec::new());
        for call in calls {
            let foreign = || Error::new(ErrorKind::Device, "a GPU was handed a kernel that another device made");
            let code: &Code = call.code.downcast_ref().ok_or_else(foreign)?;
            let scratch = (code.scratch > 0).then(|| call.scratch.clone());
            // `allocate` keeps every offset within an `i32`.
            let view = |view: &Address| [Argument::Memory(view.buffer.clone()), Argument::Int(view.offset as i32)];
            let buffers = call.filter.iter().chain(&scratch).cloned().map(Argument::Memory);
            let sizes = code.sizes.iter().copied().map(Argument::Int);
            let arguments = Vec::from_iter(call.views.iter().flat_map(view).chain(buffers).chain(sizes));
            let touch = |(at, (view, &(span, each))): (usize, (&Address, &(usize, usize)))| {
                Access::new(&view.buffer, view.offset / each, (view.offset % each + span).div_ceil(each), at == 0)
            };
            let views = call.views.iter().zip(&code.spans).enumerate().map(touch);
            let all = views.chain(scratch.iter().map(|all| Access::new(all, 0, usize::MAX, true)));
            let touched = has_branches.then(|| Vec::from_iter(all));
            if let Some(((kernel, workspace_at), filter)) = code.routine.clone().zip(call.filter.clone()) {
                let at = |buffer: &Handle, offset| Address { buffer: buffer.clone(), offset };
                let tensors =
                    [call.views[1].clone(), at(&filter, 0), at(&call.scratch, 0), at(&call.scratch, workspace_at)];
                let arguments = tensors.iter().flat_map(view).collect();
                launches.push(Launch { kernel, groups: 1, after: None, waits: false, arguments });
                accesses.extend(touched.clone());
            }
            for (index, (kernel, groups)) in code.kernels.iter().enumerate() {
                let repeats = code.repeats.filter(|_| index + 1 == code.kernels.len());
                for number in 0..repeats.unwrap_or(1) {
                    let arguments =
                        arguments.iter().cloned().chain(repeats.map(|_| Argument::Int(number as i32))).collect();
                    launches.push(Launch { kernel: kernel.clone(), groups: *groups, after: None, waits, arguments });
                    accesses.extend(touched.as_deref().map(|touched| match touched {
                        [_output, _source, filter, .., scratch] if code.packs_first && index == 0 => {
                            vec![filter.clone(), scratch.clone()]
                        }
                        _ => touched.to_vec(),
                    }));
                }
            }
        }
        launches.iter_mut().zip(order::needs(&accesses)).for_each(|(launch, needs)| launch.after = Some(needs));
        Ok(launches)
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

    fn adopt(&self, memory: Lent) -> Result<Handle> {
        self.driver.adopt(memory)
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

    fn optional_variants(&self, step: &Step) -> Vec<String> {
        Delegation::names(step, &*self.driver)
    }

    fn source(&self, step: &Step, variant: &str) -> Option<String> {
        self.prepare(step, variant).map(|prepared| prepared.launches().map(|(source, _)| source).collect())
    }

    fn build(&self, step: &Step, variant: &str) -> Result<Kernel> {
        let unknown = || Error::invalid(format!("{} has no variant {variant} for `{step}`", self.description.id));
        let (prepared, routine) = match Delegation::named(step, variant, &*self.driver) {
            Some(delegation) => {
                let Routine { kernel, workspace } = self.driver.routine(delegation.vendor, &delegation.convolution)?;
                let prepared = delegation.prepare(step, &*self.driver);
                (
                    Prepared { scratch: prepared.scratch + workspace, ..prepared },
                    Some((kernel, delegation.workspace_at)),
                )
            }
            None => {
                let (own, properties) = (self.named(step, variant).ok_or_else(unknown)?, self.driver.properties());
                own.check_loops(step, properties)?;
                (own.prepare(step, properties).ok_or_else(unknown)?, None)
            }
        };
        let loaded = prepared.launches().map(|(source, geometry)| self.load(source, geometry));
        let (kernels, compiled): (Vec<Handle>, Vec<bool>) = loaded.collect::<Result<_>>()?;
        let kernels = kernels.into_iter().zip(prepared.launches().map(|(_, geometry)| geometry.groups)).collect();
        let Prepared { packing, repeats, scratch, sizes, precision, packs_first, .. } = prepared;
        let spans = step.spans().zip(step.views().map(|view| view.format.per_float())).collect();
        let code = Arc::new(Code { routine, kernels, sizes, repeats, scratch, spans, packs_first });
        Ok(Kernel { code, packing, scratch, error_growth: 1.0, precision, compiled: compiled.contains(&true) })
    }

    fn record(&self, calls: &[Call]) -> Result<Handle> {
        let has_branches = matches!(self.driver.properties().dialect, Dialect::Cuda(_));
        self.driver.record(&self.launches(calls, has_branches)?)
    }

    fn enqueue(&self, copy: Option<(&Address, &[f32])>, calls: &[Call], stream: Stream) -> Result<()> {
        let copy = copy.map(|(to, values)| (&to.buffer, to.offset, values));
        self.driver.enqueue(copy, &self.launches(calls, false)?, stream)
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

    fn peak_rate(&self) -> Result<Option<f64>> {
        peak::rate(&*self.driver, &self.cache, self.description.precision).map(Some)
    }
}
