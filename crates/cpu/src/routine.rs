//! What every CPU kernel is, and which ones can do a step.

use std::sync::Arc;

use sextant_plan::{Core, Packing, Step};

use crate::conv::{Direct, Winograd, winograd};
use crate::crew::Team;
use crate::elementwise::{Map, Rows};
use crate::sliding::Sliding;
use crate::store::Fused;
use crate::vector::Vector;

/// The memory of one call. Pointers that the step has no use for are null.
pub struct Memory {
    pub output: *mut f32,
    pub source: *const f32,
    pub filter: *const f32,
    pub operands: Vec<*const f32>,
    pub scratch: *mut f32,
}

// SAFETY: the tasks of a routine write separate parts of the output and of the scratch, and only read the rest.
unsafe impl Send for Memory {}
// SAFETY: as for `Send`.
unsafe impl Sync for Memory {}

/// A kernel, set up for one step.
pub trait Routine: Send + Sync {
    /// The floats of scratch memory that it needs.
    fn scratch(&self) -> usize;

    /// How it wants its filter.
    fn packing(&self) -> Option<Arc<dyn Packing>> {
        None
    }

    /// See [`sextant_plan::Kernel::error_growth`].
    fn error_growth(&self) -> f64 {
        1.0
    }

    /// # Safety
    /// The processor has the routine's instruction set. `memory` holds the whole of the step's views, its packed
    /// filter and its scratch. The team has no more threads than the routine was set up for.
    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>);
}

/// The routines that do one step, in order.
pub type Built = Vec<Box<dyn Routine>>;

/// A way to do a step, on any instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Map,
    Rows,
    Pool,
    Depthwise,
    Direct,
    Winograd,
}

impl Method {
    /// Those that can do this step, the best guess first.
    pub fn all_for(step: &Step) -> &'static [Self] {
        match &step.core {
            Core::Map => &[Self::Map],
            Core::Rows { .. } => &[Self::Rows],
            Core::Pool(_) => &[Self::Pool],
            Core::FilterGradient(_) | Core::PoolGradient(_) | Core::Gather(_) | Core::ScatterAdd(_) => &[],
            Core::Conv(conv) if conv.filter.live().is_some() => &[],
            Core::Conv(conv) if conv.group_channels() == 1 && conv.group_outputs() == 1 => {
                &[Self::Depthwise, Self::Direct]
            }
            Core::Conv(conv) if !winograd::applies(conv) => &[Self::Direct],
            Core::Conv(conv) if winograd::pays(step, conv) => &[Self::Winograd, Self::Direct],
            Core::Conv(_) => &[Self::Direct, Self::Winograd],
        }
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// None if the method is not one of [`Method::all_for`] the step.
pub fn build<V: Vector>(step: &Step, method: Method, threads: usize) -> Option<Built> {
    let matched = step.source().map(|_| Fused::recognise(step));
    let fused = matched.flatten().unwrap_or_default();
    let main: Box<dyn Routine> = match (method, &step.core) {
        (Method::Map, Core::Map) => Box::new(Map::<V>::new(step, threads)),
        (Method::Rows, Core::Rows { axes, reduced }) => Box::new(Rows::<V>::new(step, axes, *reduced, threads)),
        (Method::Pool, Core::Pool(pool)) => Box::new(Sliding::<V>::pool(step, pool, fused)),
        (Method::Depthwise, Core::Conv(conv)) => Box::new(Sliding::<V>::depthwise(step, conv, fused)),
        (Method::Direct, Core::Conv(conv)) => Box::new(Direct::<V>::new(step, conv, fused, threads)),
        (Method::Winograd, Core::Conv(conv)) => Box::new(Winograd::<V>::new(step, conv, fused, threads)),
        _ => return None,
    };
    // An expression that the store cannot apply in registers gets a second pass over the output.
    let rest = matches!(matched, Some(None)).then(|| Box::new(Map::<V>::new(step, threads)) as Box<dyn Routine>);
    Some(std::iter::once(main).chain(rest).collect())
}

/// Part `index` of `len` items cut into `parts` that differ by one at most.
#[inline(always)]
pub fn share(len: usize, parts: usize, index: usize) -> std::ops::Range<usize> {
    let (each, longer) = (len / parts, len % parts);
    index * each + index.min(longer)..(index + 1) * each + (index + 1).min(longer)
}
