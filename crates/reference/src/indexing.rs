//! The primitives that move or pick elements.

use sextant_graph::folding::check_indices;
use sextant_graph::primitive::Range;
use sextant_graph::{Result, limits, shape};

use crate::array::{Array, for_each_index};

pub fn permute(x: &Array, order: &[usize], shape: &[usize]) -> Result<Array> {
    let mut from = vec![0; shape.len()];
    Array::from_fn(shape, |at| {
        order.iter().zip(at).for_each(|(&axis, &index)| from[axis] = index);
        x.get(&from)
    })
}

pub fn slice(x: &Array, axis: usize, range: Range, shape: &[usize]) -> Result<Array> {
    let mut from = vec![0; shape.len()];
    Array::from_fn(shape, |at| {
        from.copy_from_slice(at);
        from[axis] = range.start + at[axis] * range.step;
        x.get(&from)
    })
}

pub fn concat(parts: &[&Array], axis: usize, shape: &[usize]) -> Result<Array> {
    let mut values = limits::reserved(shape::len(shape))?;
    for outer in 0..shape::len(&shape[..axis]) {
        for part in parts {
            let len = shape::len(&part.shape[axis..]);
            values.extend(&part.values[outer * len..][..len]);
        }
    }
    Ok(Array { shape: shape.to_vec(), values })
}

pub fn scatter_add(x: &Array, indices: &Array, axis: usize, shape: &[usize]) -> Result<Array> {
    check_indices(&indices.values, shape[axis])?;
    let (mut result, mut to) = (Array::filled(shape, 0.0)?, vec![0; shape.len()]);
    for_each_index(&x.shape, |at| {
        to.copy_from_slice(at);
        to[axis] = indices.get(at) as usize;
        let position = result.position(&to);
        result.values[position] += x.get(at);
    });
    Ok(result)
}

pub fn gather(x: &Array, indices: &Array, axis: usize, shape: &[usize]) -> Result<Array> {
    check_indices(&indices.values, x.shape[axis])?;
    let mut from = vec![0; shape.len()];
    Array::from_fn(shape, |at| {
        from.copy_from_slice(at);
        from[axis] = indices.get(at) as usize;
        x.get(&from)
    })
}

pub fn top_k(x: &Array, axis: usize, shape: &[usize]) -> Result<Array> {
    let mut result = Array::filled(shape, 0.0)?;
    let (extent, count, step) = (x.shape[axis], shape[axis], shape::len(&shape[axis + 1..]));
    if result.values.is_empty() {
        return Ok(result);
    }
    let better = |a: &(f64, usize), b: &(f64, usize)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    let mut ranked: Vec<(f64, usize)> = limits::reserved(extent)?;
    for (block, places) in x.values.chunks(extent * step).zip(result.values.chunks_mut(count * step)) {
        for line in 0..step {
            ranked.clear();
            // Adding zero makes -0 and +0 equal.
            ranked.extend((0..extent).map(|index| (block[index * step + line] + 0.0, index)));
            ranked.select_nth_unstable_by(count - 1, better);
            ranked[..count].sort_unstable_by(better);
            for (place, &(_, index)) in ranked[..count].iter().enumerate() {
                places[place * step + line] = index as f64;
            }
        }
    }
    Ok(result)
}
