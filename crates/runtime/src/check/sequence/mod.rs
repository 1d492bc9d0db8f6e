//! Probes and bounds for the steps that walk along time.
//!
//! Nothing here is exact but the zeros past a sample's length. So the probes differ from those of other steps:
//!
//! | Probe | Lengths | A recurrence's weights |
//! |---|---|---|
//! | `Integers` | all full | of rank 1, none small |
//! | `Opposites` | falling to 0 | the same |
//! | `Fractions` | of every kind | of rank 1, with so few terms in a sum that lost precision shows |
//! | `Unrestricted` | of every kind, and some that are no lengths | each its own |

mod ctc;
mod labels;
mod near;
mod products;
mod recurrence;
mod states;

use sextant_graph::sequence::{Part, Sequence, real_frames};
use sextant_graph::{Result, shape};

use super::bounds::Bound;
use super::oracle::Inputs;
use super::probes::Probe;

/// With more floats than this, a probe takes long enough to be felt, and nearly every kind of value occurs in it.
const LARGE: usize = 1 << 20;
/// With more than this, it takes a second merely to move them.
const HUGE: usize = 1 << 25;

/// Shown an output's position and its bound, it returns what the kernel wrote there.
pub trait Visit: FnMut(usize, Bound) -> f32 {}

impl<V: FnMut(usize, Bound) -> f32> Visit for V {}

/// Whether the probe would show enough that the others do not.
pub fn is_worthwhile(sequence: Sequence, probe: Probe) -> bool {
    let floats: usize = sequence.operands().iter().map(|(_, shape)| shape::len(shape)).sum();
    match (probe, sequence) {
        (Probe::Opposites, _) => floats <= LARGE,
        // Most samples of so wide a batch are full in any probe.
        (Probe::Integers, Sequence::Ctc(sizes)) => floats <= HUGE || sizes.batch < 2 * labels::KINDS.len(),
        _ => true,
    }
}

/// The step's inputs, the same each time.
pub fn inputs(sequence: Sequence, probe: Probe) -> Result<Inputs> {
    match sequence {
        Sequence::Ctc(sizes) => labels::inputs(sizes, probe),
        Sequence::Recurrence(sizes) | Sequence::RecurrenceGradient(sizes) => states::inputs(sequence, sizes, probe),
    }
}

/// Shows `visit` each output once, for a kernel with this [`sextant_plan::Kernel::error_growth`].
pub fn outputs(sequence: Sequence, inputs: &Inputs, growth: f64, visit: impl Visit) -> Result<()> {
    match sequence {
        Sequence::Ctc(sizes) => ctc::outputs(sizes, &inputs.memory, growth, visit),
        Sequence::Recurrence(sizes) | Sequence::RecurrenceGradient(sizes) => {
            recurrence::outputs(sequence, sizes, inputs, growth, visit)
        }
    }
}

/// The result that a position of the vector lies in, and the index there.
pub fn locate(sequence: Sequence, mut at: usize) -> Option<(Part, Vec<usize>)> {
    for (part, shape) in sequence.results() {
        if at < shape::len(&shape) {
            let index = shape.iter().zip(shape::strides(&shape)).map(|(extent, stride)| at / stride.max(1) % extent);
            return Some((part, index.collect()));
        }
        at -= shape::len(&shape);
    }
    None
}

/// Fills the frames past each sample's length with what shows in any result that it reaches. `values` is
/// `[any, frames, batch, width]`.
fn spoil_padding(values: &mut [f32], lengths: &[f32], frames: usize, width: usize) {
    for (index, row) in values.chunks_mut(width).enumerate() {
        let (frame, sample) = (index / lengths.len() % frames, index % lengths.len());
        if frame >= real_frames(lengths[sample], frames) {
            row.fill([f32::NAN, f32::INFINITY, f32::NAN, f32::NEG_INFINITY][(frame + sample) % 4]);
        }
    }
}

/// Lengths that fall evenly from nearly all the frames to none, so that whole groups of samples end early.
fn falling_length(frames: usize, batch: usize, sample: usize) -> f32 {
    frames as f32 * (1.0 - (sample as f32 + 0.5) / (0.8 * batch as f32)).max(0.0)
}
