//! What cuDNN and cuBLASLt have in common: a version to check, and calls that are captured into a graph.

use std::ffi::c_int;
use std::ops::RangeInclusive;
use std::ptr::null;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use sextant_graph::{Error, ErrorKind, Result};

use super::binding::{Address, CAPTURE_RELAXED, Capture, STREAM_NON_BLOCKING, Status};
use super::context::{Context, Owned};
use super::cublas::CublasLt;
use super::cudnn::Cudnn;
use crate::library::{Library, Raw, Search, call};
use crate::{Convolution, Vendor};

/// Enqueues on a stream, given the addresses of the input, the filter, the output and the workspace.
pub type Enqueue = Box<dyn Fn(Raw, [Address; 4]) -> Result<()> + Send + Sync>;

/// An open library with a handle for one context, which must be current in each call.
pub trait Provider: Send + Sync {
    fn title(&self) -> &str;

    /// With the floats of its workspace.
    fn prepare(self: Arc<Self>, convolution: &Convolution) -> Result<(Enqueue, usize)>;
}

/// A routine as a launch holds it.
pub struct Foreign {
    pub enqueue: Enqueue,
    /// The floats of each of its four tensors.
    pub lens: [usize; 4],
}

/// The libraries of one context. Each is opened when it is first asked for.
#[derive(Default)]
pub struct Vendors {
    opened: [OnceLock<Result<Arc<dyn Provider>>>; 2],
    /// A handle serves one thread at a time.
    turn: Mutex<()>,
}

impl Vendors {
    pub fn get(&self, context: &Context, vendor: Vendor) -> Result<Arc<dyn Provider>> {
        let open = || -> Result<Arc<dyn Provider>> {
            let _current = context.enter()?;
            Ok(match vendor {
                Vendor::Cudnn => Arc::new(Cudnn::open()?),
                Vendor::CublasLt => Arc::new(CublasLt::open()?),
            })
        };
        self.opened[vendor as usize].get_or_init(open).clone()
    }

    pub fn prepare(&self, context: &Context, vendor: Vendor, convolution: &Convolution) -> Result<Foreign> {
        let provider = self.get(context, vendor)?;
        let (_turn, _current) = (self.turn.lock().unwrap_or_else(PoisonError::into_inner), context.enter()?);
        let (enqueue, workspace) = provider.prepare(convolution)?;
        let [input, filter, output] =
            [convolution.input, convolution.filter, convolution.output].map(|shape| shape.iter().product());
        Ok(Foreign { enqueue, lens: [input, filter, output, workspace] })
    }

    /// Adds what the routine enqueues to `graph`, as one node. The context must be current.
    pub fn add_node(
        &self,
        context: &Arc<Context>,
        (graph, after): (Raw, &[Raw]),
        routine: &Foreign,
        addresses: [Address; 4],
    ) -> Result<Raw> {
        let (capture, functions) = (Capture::bind(&context.device.binding.library)?, context.functions());
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut stream, mut child, mut node) = (Raw::NULL, Raw::NULL, Raw::NULL);
        // SAFETY: each call writes one handle, which is ours. A capture is ended whatever became of the routine, and the
        // node gets a copy of the captured graph.
        unsafe {
            call!(context, cuStreamCreate(&mut stream, STREAM_NON_BLOCKING))?;
            let stream = Owned::new(context, stream, functions.cuStreamDestroy_v2);
            context.check("cuStreamBeginCapture_v2", (capture.cuStreamBeginCapture_v2)(stream.raw, CAPTURE_RELAXED))?;
            let enqueued = (routine.enqueue)(stream.raw, addresses);
            let ended = context.check("cuStreamEndCapture", (capture.cuStreamEndCapture)(stream.raw, &mut child));
            let child = ended.map(|()| Owned::new(context, child, functions.cuGraphDestroy));
            let (child, before) = (enqueued.and(child)?, if after.is_empty() { null() } else { after.as_ptr() });
            let status = (capture.cuGraphAddChildGraphNode)(&mut node, graph, before, after.len(), child.raw);
            context.check("cuGraphAddChildGraphNode", status).map(|()| node)
        }
    }
}

/// The first library whose major version is `known`, with its title. `symbol` is its `…GetProperty`.
pub fn find(
    (title, variable, symbol): (&'static str, &'static str, &'static str),
    names: &'static [&'static str],
    known: RangeInclusive<c_int>,
) -> Result<(Library, String)> {
    let folders = crate::folders::cuda_library(title.to_lowercase().trim_end_matches("lt"));
    let search = Search { title, variable, names, folders, symbol, cure: "it is optional" };
    search.find(|library| {
        let mut version = [0; 3];
        for (kind, number) in (0..).zip(&mut version) {
            // SAFETY: both libraries give this function that signature, and it writes one int.
            unsafe {
                library.function::<unsafe extern "system" fn(c_int, *mut c_int) -> Status>(symbol)?(kind, number)
            };
        }
        let title = format!("{title} {}.{}.{}, {}", version[0], version[1], version[2], library.build());
        match known.contains(&version[0]) {
            true => Ok((library, title)),
            false => Err(Error::new(ErrorKind::Unsupported, format!("{title} is not a known version"))),
        }
    })
}

pub fn check(title: &str, action: &str, status: Status) -> Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(Error::new(ErrorKind::Device, format!("{action} failed with status {status} [{title}]"))),
    }
}

/// A library's description of something, destroyed on drop.
pub struct Descriptor {
    pub raw: Raw,
    destroy: unsafe extern "system" fn(Raw) -> Status,
}

impl Descriptor {
    /// # Safety
    ///
    /// `destroy` must free what `create` writes when that succeeds.
    pub unsafe fn new(
        create: impl FnOnce(*mut Raw) -> Result<()>,
        destroy: unsafe extern "system" fn(Raw) -> Status,
    ) -> Result<Self> {
        let mut raw = Raw::NULL;
        create(&mut raw).map(|()| Self { raw, destroy })
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: `new` was promised this.
        unsafe { (self.destroy)(self.raw) };
    }
}
