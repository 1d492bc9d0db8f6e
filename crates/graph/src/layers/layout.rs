//! Layers that move values without changing them.

use serde::{Deserialize, Serialize};

use super::arithmetic::mismatch;
use crate::{Error, Lower, Lowering, Result, Value, shape};

/// Joins its inputs along an axis.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Concat {
    /// Negative ones count from the end.
    pub axis: isize,
}

impl Lower for Concat {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let axis = layer.inputs.first().map_or(Ok(0), |first| first.axis(self.axis))?;
        Ok(vec![layer.graph.concat(&layer.inputs, axis)?])
    }
}

/// Merges a run of axes into one. The default merges all but the batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flatten {
    /// The first axis of the run.
    pub axis: isize,
    /// The last.
    pub end_axis: isize,
}

impl Default for Flatten {
    fn default() -> Self {
        Self { axis: 1, end_axis: -1 }
    }
}

impl Lower for Flatten {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let (extents, first, last) = (x.shape(), x.axis(self.axis)?, x.axis(self.end_axis)?);
        if last < first {
            return Err(Error::shape(format!("its last axis, {last}, comes before its first, {first}")));
        }
        let merged = shape::len(&extents[first..=last]);
        Ok(vec![x.reshape(&[&extents[..first], &[merged], &extents[last + 1..]].concat())?])
    }
}

/// One extent of the result of a [`Reshape`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum NewExtent {
    /// That of the input's axis at the same place.
    Same,
    /// Whatever keeps the number of elements.
    Rest,
    /// This one.
    Fixed(usize),
}

/// Replaces a run of axes by others that hold as many elements.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reshape {
    /// What the run becomes.
    pub extents: Vec<NewExtent>,
    /// Where the run starts; -1 is after the last axis.
    pub axis: isize,
    /// How many axes it has; all that remain if not given.
    pub axes: Option<usize>,
}

impl Lower for Reshape {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let old = x.shape();
        let beyond = || Error::shape(format!("it names axes that a tensor of {} does not have", shape::text(&old)));
        let start = usize::try_from(self.axis).ok().or((old.len() + 1).checked_add_signed(self.axis));
        let (before, rest) = start.and_then(|start| old.split_at_checked(start)).ok_or_else(beyond)?;
        let after = rest.get(self.axes.unwrap_or(rest.len())..).ok_or_else(beyond)?;

        let (mut new, mut inferred) = (before.to_vec(), None);
        for (index, &extent) in self.extents.iter().enumerate() {
            new.push(match extent {
                NewExtent::Same => *rest.get(index).ok_or_else(beyond)?,
                NewExtent::Fixed(extent) => extent,
                NewExtent::Rest if inferred.replace(new.len()).is_none() => 1,
                NewExtent::Rest => return Err(Error::invalid("only one extent can be left open")),
            });
        }
        new.extend(after);
        if let Some(axis) = inferred {
            let (all, known) = (shape::len(&old), shape::checked_len(&new)?);
            if known == 0 || !all.is_multiple_of(known) {
                let whole = shape::text(&old);
                return Err(Error::shape(format!("the {all} values of {whole} do not divide into groups of {known}")));
            }
            new[axis] = all / known;
        }
        Ok(vec![x.reshape(&new)?])
    }
}

/// Reorders the axes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Permute {
    /// The input's axes that come first. The others follow as they were.
    pub order: Vec<usize>,
}

impl Lower for Permute {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let others = (0..x.shape().len()).filter(|axis| !self.order.contains(axis));
        Ok(vec![x.permute(&self.order.iter().copied().chain(others).collect::<Vec<_>>())?])
    }
}

/// Cuts its input along an axis, one piece for each output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slice {
    /// Negative ones count from the end.
    pub axis: isize,
    /// Where each piece but the first starts. With none, the pieces are equal.
    pub points: Vec<usize>,
}

impl Lower for Slice {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let (axis, pieces) = (x.axis(self.axis)?, layer.output_count());
        let extent = x.shape()[axis];
        let unfit = |how: &str| Error::shape(format!("cannot cut axis {axis} of {} {how}", shape::text(&x.shape())));
        if self.points.is_empty() {
            if pieces == 0 || !extent.is_multiple_of(pieces) {
                return Err(unfit(&format!("into {pieces} equal pieces")));
            }
            return (0..pieces).map(|piece| x.narrow(axis, piece * (extent / pieces), extent / pieces)).collect();
        }
        let edges = [&[0], self.points.as_slice(), &[extent]].concat();
        let piece = |pair: &[usize]| match pair[1].checked_sub(pair[0]) {
            Some(len) if pair[1] <= extent => x.narrow(axis, pair[0], len),
            _ => Err(unfit(&format!("from {} to {}", pair[0], pair[1]))),
        };
        edges.windows(2).map(piece).collect()
    }
}

/// Cuts its first input to the extents of its second, from an axis on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Crop {
    /// The first axis that is cut.
    pub axis: isize,
    /// Where the result starts: one for each axis that is cut, or one for all of them.
    pub offsets: Vec<usize>,
}

impl Lower for Crop {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x, like] = layer.take()?;
        let (first, from, to) = (x.axis(self.axis)?, x.shape(), like.shape());
        if from.len() != to.len() {
            return Err(mismatch(layer, 1, "its inputs must have the same number of axes"));
        }
        let (offsets, axes) = (self.offsets.len(), from.len() - first);
        if offsets != 1 && offsets != axes {
            return Err(Error::invalid(format!("it has {offsets} offsets for {axes} axes")));
        }
        let cut = |y: Value<'g>, (axis, &offset): (usize, &usize)| {
            if offset.saturating_add(to[axis]) > from[axis] {
                let rule = format!("the second input must fit in the first at offset {offset} of axis {axis}");
                return Err(mismatch(layer, 1, &rule));
            }
            y.narrow(axis, offset, to[axis])
        };
        Ok(vec![(first..from.len()).zip(self.offsets.iter().cycle()).try_fold(x, cut)?])
    }
}

/// Repeats its whole input along an axis.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tile {
    /// Negative ones count from the end.
    pub axis: isize,
    /// The number of copies.
    pub tiles: usize,
}

impl Lower for Tile {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        if self.tiles == 0 {
            return Err(Error::invalid("it needs at least one tile"));
        }
        let (axis, mut extents) = (x.axis(self.axis)?, x.shape());
        let (outer, inner) = (shape::len(&extents[..axis]), shape::len(&extents[axis..]));
        extents[axis] = extents[axis].saturating_mul(self.tiles);
        shape::checked_len(&extents)?;
        Ok(vec![x.reshape(&[outer, 1, inner])?.broadcast(&[outer, self.tiles, inner])?.reshape(&extents)?])
    }
}
