//! What a gather or a scatter must give. The reference refuses an index that is out of range, and a kernel may not.

use sextant_graph::{Result, limits, shape};
use sextant_plan::{Indexing, Step, positions};

use super::results::{Results, finest, size, sum_error};

/// For each element of `shape` in row-major order, the place that its index names in a tensor with these strides and
/// this extent along the axis.
fn named<'a>(
    by: &Indexing,
    shape: &[usize],
    indices: &'a [f32],
    (mut strides, extent): (Vec<usize>, usize),
) -> impl ExactSizeIterator<Item = Option<usize>> + use<'a> {
    let stride = std::mem::take(&mut strides[by.axis]);
    let starts = positions(shape, &strides, &(0..shape.len()).collect::<Vec<_>>());
    starts.zip(by.indices.positions(shape)).map(move |(start, at)| {
        let index = f64::from(indices[at]);
        (index >= 0.0 && index < extent as f64 && index.fract() == 0.0).then(|| start + index as usize * stride)
    })
}

pub fn gather(step: &Step, by: &Indexing, values: &[f32], indices: &[f32]) -> Result<Results> {
    let places = named(by, &step.shape, indices, (by.values.strides.clone(), by.extent));
    let picked = limits::collected(places.map(|place| place.map_or(f32::NAN, |at| values[at])))?;
    Ok(Results::new(step, picked, (vec![0.0], 0), 1))
}

pub fn scatter_add(step: &Step, by: &Indexing, values: &[f32], indices: &[f32]) -> Result<Results> {
    let (shape, len) = (by.values_shape(&step.shape), shape::len(&step.shape));
    let values = limits::collected(by.values.positions(&shape).map(|at| values[at]))?;
    let (mut sums, mut errors) = (limits::filled(len, 0f64)?, limits::filled(len, 0f64)?);
    for (place, &value) in named(by, &shape, indices, (shape::strides(&step.shape), step.shape[by.axis])).zip(&values) {
        if let Some(at) = place {
            sums[at] += f64::from(value);
            errors[at] += size(value);
        }
    }
    let unit = finest(&values);
    errors.iter_mut().for_each(|magnitude| *magnitude = sum_error(by.extent, *magnitude, unit, 1.0));
    let sums = limits::collected(sums.into_iter().map(|sum| sum as f32))?;
    Ok(Results::new(step, sums, (errors, step.shape.len()), by.extent))
}
