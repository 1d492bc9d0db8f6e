//! Holding one kernel against the reference, at its real shape, strides, fusion and launch size.
//!
//! Every output is compared. Sums of small integers must be exact, and anything else must lie within a bound that is
//! carried through the step's arithmetic.

mod bounds;
mod filter;
mod gradients;
mod indexing;
mod mixtures;
mod oracle;
mod probes;
mod results;
mod rig;
mod roles;
mod sequence;
mod windows;

use sextant_graph::{Result, shape};
use sextant_plan::{Core, Device, Kernel, Step};

use bounds::Bound;
pub use filter::Filter;
pub use oracle::Inputs;
use oracle::Oracle;
pub use probes::Probe;
use rig::{POISON, Rig, Written};

/// A verdict from an earlier form of the check does not count.
pub const REVISION: u32 = 3;

/// What every compiled kernel must pass before it answers.
pub const FIRST_USE: &[Probe] = &[Probe::Integers, Probe::Opposites, Probe::Fractions];

/// For a step whose outputs are all alike on the probes, as behind a threshold of 100: what [`Probe::Integers`] is
/// multiplied by, in turn, until they differ. Powers of two keep the sums exact.
const ENLARGEMENTS: [f32; 4] = [16.0, 256.0, 4096.0, 65536.0];

/// What a kernel does wrong, as the end of a sentence that begins with its name.
pub type Fault = String;

/// The first fault that the probes find. An error means that the kernel could not be run.
pub fn probe(device: &dyn Device, step: &Step, kernel: &Kernel, probes: &[Probe]) -> Result<Option<Fault>> {
    let (mut rig, mut filter, mut variety) = (Rig::new(device, step, kernel)?, None, Variety::none());
    let walk = if let Core::Sequence(walk, _) = step.core { Some(walk) } else { None };
    for (index, &probe) in probes.iter().enumerate() {
        if walk.is_some_and(|walk| !sequence::is_worthwhile(walk, probe)) {
            continue;
        }
        if !probes[..=index].ends_with(&[Probe::Integers, Probe::Opposites]) {
            filter = probe.filter(step)?;
            if probe == Probe::Fractions && (!kernel.precision.is_full() || step.halves().is_some()) {
                filter = filter.map(Filter::with_exact_shares).transpose()?;
            }
            rig.set_filter(filter.as_ref())?;
        }
        if let Some(fault) = try_on(&rig, step, kernel, &probe.inputs(step, filter.clone())?, &mut variety)? {
            let follows_exact = probe == Probe::Fractions && walk.is_none();
            let hint = if follows_exact { "; whole numbers are right, so it may lack precision" } else { "" };
            return Ok(Some(fault + hint));
        }
    }
    for inputs in probes::peaks(step) {
        if let Some(fault) = try_on(&rig, step, kernel, &inputs?, &mut variety)? {
            return Ok(Some(fault));
        }
    }
    for factor in ENLARGEMENTS {
        if variety.is_seen() || walk.is_some() {
            break;
        }
        let inputs = probes::enlarged(step, factor)?;
        rig.set_filter(inputs.filter.as_ref())?;
        if let Some(fault) = try_on(&rig, step, kernel, &inputs, &mut variety)? {
            return Ok(Some(fault));
        }
    }
    Ok(None)
}

/// As [`probe`], on given inputs.
pub fn replay(device: &dyn Device, step: &Step, kernel: &Kernel, inputs: &Inputs) -> Result<Option<Fault>> {
    let mut rig = Rig::new(device, step, kernel)?;
    rig.set_filter(inputs.filter.as_ref())?;
    try_on(&rig, step, kernel, inputs, &mut Variety::none())
}

/// What is wrong with `output`, which is all that the step's output reaches over after a run on `inputs`.
pub fn judge(step: &Step, kernel: &Kernel, inputs: &Inputs, output: &[f32]) -> Result<Option<Fault>> {
    let mut tally = Tally::default();
    each_output(step, kernel, inputs, |at, bound| tally.take(at, output[at], bound))?;
    Ok(tally.fault(step))
}

/// Shows `visit` each output's distance from the first, and its bound. It returns what the kernel wrote there.
fn each_output(step: &Step, kernel: &Kernel, inputs: &Inputs, mut visit: impl sequence::Visit) -> Result<()> {
    match step.core {
        Core::Sequence(walk, _) => sequence::outputs(walk, inputs, kernel.error_growth, visit),
        _ => Oracle::new(step, inputs, kernel).map(|all| all.outputs(|at, bound| _ = visit(at, bound))),
    }
}

/// About the bytes that [`probe`] holds at once, on the host and on the device together.
pub fn bytes_needed(step: &Step) -> u64 {
    let filter = step.fixed_filter().map_or(0, |filter| shape::len(filter.shape()));
    4 * (3 * step.spans().map(|span| span as u64).sum::<u64>() + filter as u64)
}

fn try_on(
    rig: &Rig<'_>,
    step: &Step,
    kernel: &Kernel,
    inputs: &Inputs,
    variety: &mut Variety,
) -> Result<Option<Fault>> {
    let Written { mut floats, start } = rig.launch(&inputs.memory)?;
    let mut tally = Tally::default();
    // Each output is poisoned again once it is judged, so whatever is then left was written out of bounds.
    let poison = f32::from_bits(POISON);
    let take = |at, bound| {
        variety.take(bound);
        tally.take(at, std::mem::replace(&mut floats[start + at], poison), bound)
    };
    each_output(step, kernel, inputs, take)?;
    if let Some(fault) = tally.fault(step) {
        return Ok(Some(fault));
    }
    if let Some(at) = floats.iter().position(|float| float.to_bits() != POISON) {
        let distance = at as i64 - start as i64;
        return Ok(Some(format!("writes out of bounds, {distance} floats from the start of its output")));
    }
    Ok(rig.trespass(&inputs.memory)?.map(|place| format!("writes out of bounds, {place}")))
}

/// The numbers that would have been right for every output so far.
struct Variety {
    lowest: f64,
    highest: f64,
}

impl Variety {
    fn none() -> Self {
        Self { lowest: f64::NEG_INFINITY, highest: f64::INFINITY }
    }

    #[inline]
    fn take(&mut self, Bound { value, error }: Bound) {
        if !self.is_seen() {
            (self.lowest, self.highest) = (self.lowest.max(value - error), self.highest.min(value + error));
        }
    }

    /// Whether there are none, so that a kernel which ignores its input has failed.
    fn is_seen(&self) -> bool {
        self.lowest > self.highest
    }
}

#[derive(Default)]
struct Tally {
    outputs: usize,
    unwritten: usize,
    wrong: usize,
    /// The first that is either: its distance from the first output, its value, and the right one.
    first: Option<(usize, f32, f64)>,
}

impl Tally {
    /// Returns `found`.
    #[inline]
    fn take(&mut self, at: usize, found: f32, bound: Bound) -> f32 {
        self.outputs += 1;
        let is_unwritten = found.to_bits() == POISON;
        if is_unwritten || !bound.allows(found) {
            *(if is_unwritten { &mut self.unwritten } else { &mut self.wrong }) += 1;
            self.first.get_or_insert((at, found, bound.value));
        }
        found
    }

    fn fault(&self, step: &Step) -> Option<Fault> {
        let (Self { outputs, unwritten, wrong, .. }, (at, found, right)) = (self, self.first?);
        let place = place(step, at);
        Some(match found.to_bits() {
            POISON => format!("leaves {unwritten} of {outputs} outputs unwritten, the first at {place}"),
            _ => {
                let (bad, right) = (wrong + unwritten, right as f32);
                format!("gets {bad} of {outputs} outputs wrong, such as {found} for {right} at {place}")
            }
        })
    }
}

/// The index of the output that lies this far from the first, after its result's name if the step has several.
fn place(step: &Step, mut at: usize) -> String {
    if let Core::Sequence(walk, _) = step.core
        && let Some((part, index)) = sequence::locate(walk, at)
    {
        return format!("{}{index:?}", part.name());
    }
    let (strides, mut index) = (&step.output.strides, vec![0; step.shape.len()]);
    for axis in step.output.axis_order().into_iter().filter(|&axis| strides[axis] > 0) {
        (index[axis], at) = (at / strides[axis], at % strides[axis]);
    }
    format!("{index:?}")
}
