//! The values of nodes that depend on no input, for the layers whose shapes follow from them.

use std::collections::{BTreeMap, BTreeSet};

use crate::primitive::{Primitive, Reduction};
use crate::types::{numbers_of, tensor_of};
use crate::{DType, Graph, Node, NodeId, Result, Value, limits, shape};

/// For each index of `extents` in row-major order, its product with `strides`.
pub fn offsets(extents: &[usize], strides: &[usize]) -> Result<Vec<usize>> {
    let mut all = limits::reserved(shape::len(extents))?;
    all.extend((shape::len(extents) > 0).then_some(0));
    for (&extent, &stride) in extents.iter().zip(strides).rev() {
        let inner = all.len();
        for at in inner..inner * extent {
            all.push(all[at - inner] + stride);
        }
    }
    Ok(all)
}

/// Row-major strides that are 0 along axes of extent 1.
pub fn repeating_strides(extents: &[usize]) -> Vec<usize> {
    shape::strides(extents)
        .into_iter()
        .zip(extents)
        .map(|(stride, &extent)| if extent == 1 { 0 } else { stride })
        .collect()
}

/// Rounds each to the nearest `f32`.
pub fn round_to_single(numbers: &mut [f64]) {
    numbers.iter_mut().for_each(|number| *number = f64::from(*number as f32));
}

fn is_foldable(primitive: &Primitive) -> bool {
    use Primitive::*;
    match primitive {
        Parameter(parameter) => parameter.weight.is_some(),
        _ => primitive.is_view() || matches!(primitive, Constant(_) | Map(_) | Reduce(_) | Concat(_) | Gather(_)),
    }
}

impl Graph {
    /// Known numbers, held as `f32` if that loses nothing.
    pub fn numbers(&self, shape: &[usize], numbers: &[f64]) -> Result<Value<'_>> {
        let is_single = numbers.iter().all(|&number| f64::from(number as f32) == number || number.is_nan());
        let tensor = tensor_of(shape, numbers, if is_single { DType::F32 } else { DType::F64 })?;
        self.push(Primitive::Constant(tensor), &[], shape)
    }
}

impl Value<'_> {
    /// Its elements in `f64`, unless it depends on an input or on a product.
    ///
    /// What one layer hands to another is rounded to `f32`, or a `Floor` could land on the other side of a whole number.
    /// That spares the wider types, because their layers have left constants.
    pub fn folded(self) -> Result<Option<Vec<f64>>> {
        let (mut nodes, mut pending) = (BTreeMap::new(), vec![(self.id(), self.graph().layer())]);
        let mut handed_on = BTreeSet::new();
        while let Some((id, reader)) = pending.pop() {
            if let std::collections::btree_map::Entry::Vacant(entry) = nodes.entry(id) {
                let node = entry.insert(self.graph().value(id).node());
                if !is_foldable(&node.primitive) {
                    return Ok(None);
                }
                pending.extend(node.operands.iter().map(|&operand| (operand, node.layer)));
            }
            handed_on.extend(nodes[&id].is_rounded_for(reader).then_some(id));
        }
        let mut values: BTreeMap<NodeId, Vec<f64>> = BTreeMap::new();
        for (&id, node) in &nodes {
            let operands: Vec<_> = node.operands.iter().map(|id| (&values[id][..], &nodes[id].shape[..])).collect();
            let mut numbers = compute(node, &operands)?;
            if handed_on.contains(&id) {
                round_to_single(&mut numbers);
            }
            values.insert(id, numbers);
        }
        Ok(values.remove(&self.id()))
    }
}

fn compute(node: &Node, operands: &[(&[f64], &[usize])]) -> Result<Vec<f64>> {
    let (extents, (x, from)) = (&node.shape, operands.first().copied().unwrap_or_default());
    let picked =
        |start: usize, strides: &[usize]| limits::collected(offsets(extents, strides)?.iter().map(|at| x[start + at]));
    let spread = |from: &[usize]| offsets(extents, &repeating_strides(from));
    match &node.primitive {
        Primitive::Constant(tensor) => numbers_of(tensor),
        Primitive::Parameter(parameter) => {
            parameter.weight.iter().try_fold(Vec::new(), |_, weight| numbers_of(&weight.load()?))
        }
        Primitive::Map(function) => {
            let places = operands.iter().map(|(_, from)| spread(from)).collect::<Result<Vec<_>>>()?;
            let result = |at: usize| function.apply(|index| operands[index].0[places[index][at]]);
            limits::collected((0..shape::len(extents)).map(result))
        }
        Primitive::Reduce(reduction) => {
            let mut totals = limits::filled(shape::len(extents), f64::from(reduction.identity()))?;
            for (to, &term) in offsets(from, &repeating_strides(extents))?.into_iter().zip(x) {
                totals[to] = if *reduction == Reduction::Sum { totals[to] + term } else { totals[to].max(term) };
            }
            Ok(totals)
        }
        Primitive::Broadcast => picked(0, &repeating_strides(from)),
        Primitive::Permute(order) => {
            picked(0, &order.iter().map(|&axis| shape::len(&from[axis + 1..])).collect::<Vec<_>>())
        }
        Primitive::Slice(axis, range) => {
            let mut strides = shape::strides(from);
            let start = range.start * strides[*axis];
            strides[*axis] *= range.step;
            picked(start, &strides)
        }
        Primitive::Concat(axis) => {
            let mut joined = limits::reserved(shape::len(extents))?;
            for outer in 0..shape::len(&extents[..*axis]) {
                for (part, from) in operands {
                    let len = shape::len(&from[*axis..]);
                    joined.extend_from_slice(&part[outer * len..][..len]);
                }
            }
            Ok(joined)
        }
        Primitive::Gather(axis) => gather(operands[0], operands[1], *axis, extents),
        _ => limits::collected(x.iter().copied()),
    }
}

/// [`Primitive::Gather`] of row-major values by row-major indices, each with its shape.
pub fn gather<T: Copy + Into<f64>>(
    (values, from): (&[T], &[usize]),
    (indices, by): (&[T], &[usize]),
    axis: usize,
    extents: &[usize],
) -> Result<Vec<T>> {
    check_indices(indices, from[axis])?;
    // The last axes, along which the indices repeat, are copied as one run.
    let outer =
        (axis + 1..=extents.len()).find(|&start| shape::len(&by[start..]) == 1 && from[start..] == extents[start..]);
    let (outer, mut strides) = (outer.unwrap_or(extents.len()), repeating_strides(from));
    let (step, run) = (std::mem::take(&mut strides[axis]), shape::len(&extents[outer..]));
    let (starts, places) = (offsets(&extents[..outer], &strides)?, offsets(&extents[..outer], &repeating_strides(by))?);
    let mut picked = limits::reserved(shape::len(extents))?;
    for (start, place) in starts.into_iter().zip(places).filter(|_| run > 0) {
        picked.extend_from_slice(&values[start + indices[place].into() as usize * step..][..run]);
    }
    Ok(picked)
}

/// Refuses the first that is no index of an axis with this extent.
pub fn check_indices<T: Copy + Into<f64>>(indices: &[T], extent: usize) -> Result<()> {
    match indices
        .iter()
        .map(|&index| index.into())
        .find(|&i: &f64| !(i >= 0.0 && i < extent as f64 && i.fract() == 0.0))
    {
        Some(index) => {
            Err(crate::Error::invalid(format!("the index {index} is not a whole number from 0 to below {extent}")))
        }
        None => Ok(()),
    }
}
