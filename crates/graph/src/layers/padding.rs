//! Batches whose samples have lengths of their own.

use serde::{Deserialize, Serialize};

use super::axes::{along, positions};
use crate::{Condition, Error, Lower, Lowering, Result, Value, shape};

/// The input at this position as one number a sample.
pub(super) fn per_sample<'g>(layer: &Lowering<'g>, index: usize, batch: usize) -> Result<Value<'g>> {
    let given = layer.inputs[index];
    if shape::len(&given.shape()) != batch {
        let (name, found) = (layer.input_name(index), shape::text(&given.shape()));
        return Err(Error::shape(format!("it needs a length for each of {batch} samples, but `{name}` is {found}")));
    }
    given.reshape(&[batch])?.detach()
}

/// As [`per_sample`], for lengths that must fit in `frames`.
pub(super) fn lengths_of<'g>(layer: &Lowering<'g>, index: usize, batch: usize, frames: usize) -> Result<Value<'g>> {
    let lengths = per_sample(layer, index, batch)?;
    layer.demand(Condition::Lengths(frames), &[lengths]);
    Ok(lengths)
}

/// 1 for each of `frames` along `axis` that is below its length, else 0.
pub(super) fn is_real(lengths: Value<'_>, axis: usize, frames: usize) -> Result<Value<'_>> {
    lengths.greater(positions(lengths.graph(), axis, lengths.shape().len(), frames)?)
}

/// [`is_real`] for the first input, whose samples lie along its first axis, by the lengths in the second.
pub(super) fn mask<'g>(layer: &Lowering<'g>, axis: isize) -> Result<Value<'g>> {
    let [x, _] = layer.take()?;
    let (extents, axis) = (x.shape(), x.axis(axis)?);
    if axis == 0 {
        let (name, found) = (layer.input_name(0), shape::text(&extents));
        return Err(Error::shape(format!(
            "the frames of `{name}` ({found}) cannot lie along its first axis, which is the batch"
        )));
    }
    let lengths = lengths_of(layer, 1, extents[0], extents[axis])?;
    is_real(lengths.reshape(&along(0, extents.len(), extents[0]))?, axis, extents[axis])
}

/// Zeroes what lies past each sample's length, so that a convolution sees the same there in any batch. Inputs: the
/// values, with the batch first, and the lengths.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mask {
    /// The frames lie along it.
    pub axis: isize,
}

impl Lower for Mask {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        Ok(vec![mask(layer, self.axis)?.select(layer.inputs[0], 0.0)?])
    }
}
