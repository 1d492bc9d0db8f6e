//! What every CPU kernel is, and which ones can do a step.

use std::sync::Arc;

use sextant_graph::sequence::Sequence;
use sextant_plan::{Core, Packing, Step, Term};

use crate::band::{self, Band};
use crate::conv::{Direct, Spread, Winograd, spread, winograd};
use crate::crew::Team;
use crate::elementwise::{Columns, Lines, Map, Rows, Turn, lines, turn};
use crate::gradient::{self, DenseGradient, DepthwiseGradient, NarrowGradient, Unpool, WinogradGradient, narrow};
use crate::indexing::Indexed;
use crate::sliding::Sliding;
use crate::store::Fused;
use crate::vector::Vector;
use crate::{ctc, recurrence};

/// The memory of one call. Pointers that the step has no use for are null.
pub struct Memory {
    pub output: *mut f32,
    /// The first and the second of [`Core::reads`].
    pub source: *const f32,
    pub second: *const f32,
    /// All of them.
    pub reads: Vec<*const f32>,
    /// A fixed filter, packed.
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
    Lines,
    Turn,
    Map,
    Rows,
    Pool,
    Band,
    Depthwise,
    Direct,
    Winograd,
    Overlap,
    Spread,
    Narrow,
    Unpool,
    Gather,
    Scatter,
    Recurrence,
    Ctc,
}

impl Method {
    /// Those that can do this step, the best guess first.
    pub fn all_for(step: &Step) -> Vec<Self> {
        let methods: &[Self] = match &step.core {
            Core::Map if lines::applies(step) => &[Self::Lines, Self::Map],
            Core::Map if turn::applies(step) => &[Self::Turn, Self::Map],
            Core::Map => &[Self::Map],
            Core::Sequence(Sequence::Ctc(_), _) => &[Self::Ctc],
            Core::Sequence(..) => &[Self::Recurrence],
            Core::Rows { .. } if lines::applies(step) => &[Self::Lines, Self::Rows],
            Core::Rows { .. } => &[Self::Rows],
            Core::Pool(_) => &[Self::Pool],
            Core::PoolGradient(_) => &[Self::Unpool],
            Core::Gather(_) => &[Self::Gather],
            Core::ScatterAdd(_) => &[Self::Scatter],
            Core::FilterGradient(core) if core.group_channels() == 1 && core.group_outputs() == 1 => {
                &[Self::Depthwise, Self::Direct]
            }
            Core::FilterGradient(core) => {
                let applies = gradient::winograd::applies(core);
                return Self::ranked(&[
                    (Self::Winograd, applies, applies && gradient::winograd::pays(core)),
                    (Self::Narrow, narrow::applies(core), narrow::pays(core)),
                ]);
            }
            Core::Conv(conv) if conv.group_channels() == 1 && conv.group_outputs() == 1 => {
                match (band::applies(conv), band::pays(step)) {
                    (true, true) => &[Self::Band, Self::Depthwise, Self::Direct],
                    (true, false) => &[Self::Depthwise, Self::Band, Self::Direct],
                    (false, _) => &[Self::Depthwise, Self::Direct],
                }
            }
            Core::Conv(conv) => {
                let (plain, overlaps) = (winograd::applies(conv), winograd::can_overlap(step, conv));
                return Self::ranked(&[
                    (Self::Overlap, overlaps, overlaps && winograd::pays(step, conv, true)),
                    (Self::Winograd, plain, plain && winograd::pays(step, conv, false)),
                    (Self::Spread, spread::applies(conv), spread::pays(step, conv)),
                ]);
            }
        };
        methods.to_vec()
    }

    /// Each method comes with whether it applies, and whether it is likely to beat the direct one.
    fn ranked(others: &[(Self, bool, bool)]) -> Vec<Self> {
        let those = |pays| others.iter().filter(move |other| other.1 && other.2 == pays).map(|other| other.0);
        those(true).chain([Self::Direct]).chain(those(false)).collect()
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// None if the method is not one of [`Method::all_for`] the step.
pub fn build<V: Vector>(step: &Step, method: Method, threads: usize) -> Option<Built> {
    let has_store = matches!(step.core, Core::Conv(_) | Core::Pool(_) | Core::PoolGradient(_));
    let matched = has_store.then(|| Fused::recognise(step)).flatten();
    let fused = matched.unwrap_or_default();
    // An expression that the store cannot apply in registers follows each task, or else gets a pass of its own.
    let is_bare = step.expression.terms[step.expression.result()] == Term::Core;
    let is_left = step.core.computes() && matched.is_none() && !is_bare;
    let mut rest = is_left.then(|| Lines::<V>::new(step, threads));
    let mut finish = || rest.take_if(|lines| lines.is_some()).flatten();
    let main: Box<dyn Routine> = match (method, &step.core) {
        (Method::Lines, Core::Map | Core::Rows { .. }) => Box::new(Lines::<V>::new(step, threads)?),
        (Method::Turn, Core::Map) => Box::new(Turn::<V>::new(step)?),
        (Method::Band, Core::Conv(conv)) => Box::new(Band::<V>::new(step, conv, fused, finish())),
        (Method::Map, Core::Map) => Box::new(Map::<V>::new(step, threads)),
        (Method::Rows, Core::Rows { axes, reduced }) => match Columns::<V>::new(step, axes, *reduced, threads) {
            Some(columns) => Box::new(columns),
            None => Box::new(Rows::<V>::new(step, axes, *reduced, threads)),
        },
        (Method::Pool, Core::Pool(pool)) => Box::new(Sliding::<V>::pool(step, pool, fused, finish())),
        (Method::Depthwise, Core::Conv(conv)) => Box::new(Sliding::<V>::depthwise(step, conv, fused, finish())),
        (Method::Direct, Core::Conv(conv)) => Box::new(Direct::<V>::new(step, conv, fused, finish(), threads)),
        (Method::Winograd | Method::Overlap, Core::Conv(conv)) => match (conv.source.taps(), method == Method::Overlap)
        {
            (9, overlaps) => Box::new(Winograd::<V, 3, 4>::new(step, conv, fused, overlaps, threads)),
            (_, overlaps) => Box::new(Winograd::<V, 5, 2>::new(step, conv, fused, overlaps, threads)),
        },
        (Method::Winograd, Core::FilterGradient(core)) => match core.source.taps() {
            9 => Box::new(WinogradGradient::<V, 3, 4>::new(step, core, threads)),
            _ => Box::new(WinogradGradient::<V, 5, 2>::new(step, core, threads)),
        },
        (Method::Spread, Core::Conv(conv)) => {
            Box::new(Spread::<V>::new(step, &conv.source, conv.filter.live()?, fused, threads))
        }
        (Method::Direct, Core::FilterGradient(core)) => Box::new(DenseGradient::<V>::new(step, core, threads)),
        (Method::Narrow, Core::FilterGradient(core)) => Box::new(NarrowGradient::<V>::new(step, core, threads)),
        (Method::Depthwise, Core::FilterGradient(core)) => Box::new(DepthwiseGradient::<V>::new(step, core)),
        (Method::Unpool, Core::PoolGradient(core)) => Box::new(Unpool::<V>::new(step, core, fused, threads)),
        (Method::Gather, Core::Gather(by)) => Box::new(Indexed::new(step, by, false)),
        (Method::Scatter, Core::ScatterAdd(by)) => Box::new(Indexed::new(step, by, true)),
        (Method::Recurrence, Core::Sequence(sequence, _)) => recurrence::build::<V>(*sequence, threads)?,
        (Method::Ctc, Core::Sequence(sequence, _)) => ctc::build::<V>(*sequence, threads)?,
        _ => return None,
    };
    let rest = rest.map(|lines| match lines {
        Some(lines) => Box::new(lines) as Box<dyn Routine>,
        None => Box::new(Map::<V>::new(step, threads)),
    });
    Some(std::iter::once(main).chain(rest).collect())
}

/// Part `index` of `len` items cut into `parts` that differ by one at most.
#[inline(always)]
pub fn share(len: usize, parts: usize, index: usize) -> std::ops::Range<usize> {
    let (each, longer) = (len / parts, len % parts);
    index * each + index.min(longer)..(index + 1) * each + (index + 1).min(longer)
}
