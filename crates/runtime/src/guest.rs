//! A program that works in another library's memory, and in the order of that library's stream.

use std::sync::{Arc, Mutex};

use sextant_graph::{Error, ErrorKind, Program, Result};
use sextant_plan::{ALIGNMENT, Address, Call, Handle, Lent, Slot, Stream, View};

use crate::Target;
use crate::executable::Executable;

/// Where an input lies.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    /// From this float of the kept memory on.
    Kept(usize),
    /// In memory of its own, which has this place in the list that a run is given.
    Own(usize),
}

/// Where a view starts.
#[derive(Clone)]
enum Place {
    /// In one of a run's memories, at this offset.
    Lent(usize, usize),
    Constant(Address),
}

/// The memories of a run, before those of the inputs.
const KEPT: usize = 0;
const WORK: usize = 1;
const SCRATCH: usize = 2;
const OUTPUT: usize = 3;
const OWN: usize = 4;

/// Checked kernels for a program with one output. It holds no memory of its own but constants, so any number of
/// runs may be under way.
pub struct Guest {
    executable: Executable,
    /// For each view of each step.
    places: Vec<Vec<Place>>,
    /// The floats of the values between the steps, and of the kernels' scratch memory after them.
    lens: [usize; 2],
}

impl Guest {
    /// `sources` has one entry for each input.
    pub fn new(target: &Target, program: &Program, sources: &[Source]) -> Result<Self> {
        let unfit =
            || Error::new(ErrorKind::Unsupported, format!("{} cannot do this in a caller's memory", target.id()));
        let executable = Executable::build(&Arc::default(), target, program, &Mutex::default())?.ok_or_else(unfit)?;
        let plan = &executable.plan;
        let [(output, _)] = plan.outputs.as_slice() else { return Err(unfit()) };
        if plan.steps().count() < plan.tasks.len() || output.offset > 0 {
            return Err(unfit());
        }
        let mut starts = vec![None; plan.slots.len()];
        starts[output.slot.0] = Some((OUTPUT, 0));
        for (input, source) in plan.inputs.iter().zip(sources) {
            starts[input.slot.0] = Some(match *source {
                Source::Kept(offset) => (KEPT, offset),
                Source::Own(index) => (OWN + index, 0),
            });
        }
        let mut lens = vec![0; plan.slots.len()];
        for (view, span) in plan.steps().flat_map(|step| step.views().zip(step.spans())) {
            lens[view.slot.0] = lens[view.slot.0].max(view.offset + span);
        }
        let mut between = 0;
        let mut place = |view: &View| match plan.slots[view.slot.0] {
            Slot::Arena { .. } => {
                let (memory, start) = *starts[view.slot.0].get_or_insert_with(|| {
                    let start = between;
                    between += lens[view.slot.0].next_multiple_of(ALIGNMENT);
                    (WORK, start)
                });
                Place::Lent(memory, start + view.offset)
            }
            _ => Place::Constant(Address { buffer: executable.shared[&view.slot].clone(), offset: view.offset }),
        };
        let places = plan.steps().map(|step| step.views().map(&mut place).collect()).collect();
        let scratch = executable.scratch_len();
        Ok(Self { executable, places, lens: [between, scratch] })
    }

    /// The floats of working memory that a run needs.
    pub fn work_len(&self) -> usize {
        self.lens[0] + self.lens[1]
    }

    /// Starts a run in `stream`. `memory` has the kept inputs in its first `kept` floats, and then the working memory.
    /// Before the run, `copy` is written at its start.
    pub fn start(
        &self,
        memory: Lent,
        kept: usize,
        copy: &[f32],
        own: &[Lent],
        output: Lent,
        stream: Stream,
    ) -> Result<()> {
        let Executable { device, built, .. } = &self.executable;
        let short = || Error::invalid("the working memory is too small");
        let (kept, rest) = memory.split(kept).ok_or_else(short)?;
        let (work, scratch) =
            rest.split(self.lens[0]).filter(|(_, rest)| rest.floats() >= self.lens[1]).ok_or_else(short)?;
        let memories = [kept, work, scratch, output].into_iter().chain(own.iter().copied());
        let buffers = memories.map(|memory| device.adopt(memory)).collect::<Result<Vec<Handle>>>()?;
        let address = |place: &Place| match place {
            Place::Lent(memory, offset) => Address { buffer: buffers[*memory].clone(), offset: *offset },
            Place::Constant(address) => address.clone(),
        };
        let calls = Vec::from_iter(built.iter().zip(&self.places).map(|(built, places)| Call {
            code: built.kernel.code.clone(),
            views: places.iter().map(address).collect(),
            filter: built.filter.clone(),
            scratch: buffers[SCRATCH].clone(),
        }));
        device.enqueue(Some((&address(&Place::Lent(KEPT, 0)), copy)), &calls, stream)
    }
}
