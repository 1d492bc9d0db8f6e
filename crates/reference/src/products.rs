//! Matrix products, convolution and pooling.

use std::ops::Range;

use sextant_graph::Result;
use sextant_graph::primitive::{Reduction, Window};

use crate::array::Array;

pub fn matmul(x: &Array, weights: &Array, shape: &[usize]) -> Result<Array> {
    let depth = x.shape[1];
    Array::from_fn(shape, |at| {
        let (row, column) = (&x.values[at[0] * depth..][..depth], &weights.values[at[1] * depth..][..depth]);
        row.iter().zip(column).map(|(a, b)| a * b).sum()
    })
}

/// The outputs whose tap `tap` lies inside an input of this extent.
pub fn outputs_inside(window: Window, tap: usize, input: usize, outputs: usize) -> Range<usize> {
    let reaching =
        |position: usize| position.saturating_sub(tap * window.dilation).div_ceil(window.stride).min(outputs);
    reaching(window.pad_before)..reaching(window.pad_before + input)
}

pub fn source(window: Window, output: usize, tap: usize) -> usize {
    output * window.stride + tap * window.dilation - window.pad_before
}

pub fn conv(x: &Array, filter: &Array, [rows, columns]: [Window; 2], groups: usize, shape: &[usize]) -> Result<Array> {
    let (channels, height, width) = (x.shape[1], x.shape[2], x.shape[3]);
    let (outputs, depth, taps) = (shape[1], filter.shape[1], rows.kernel * columns.kernel);
    let mut result = Array::filled(shape, 0.0)?;
    for (index, plane) in result.values.chunks_mut(shape[2] * shape[3]).enumerate() {
        let (image, output) = (index / outputs, index % outputs);
        let first = image * channels + output / (outputs / groups) * depth;
        for tap in 0..taps {
            let (r, s) = (tap / columns.kernel, tap % columns.kernel);
            let (ys, xs) = (outputs_inside(rows, r, height, shape[2]), outputs_inside(columns, s, width, shape[3]));
            for channel in (0..depth).filter(|_| !xs.is_empty()) {
                let weight = filter.values[(output * depth + channel) * taps + tap];
                let input = &x.values[(first + channel) * height * width..];
                for y in ys.clone() {
                    let from = &input[source(rows, y, r) * width + source(columns, xs.start, s)..];
                    let sums = plane[y * shape[3]..][xs.clone()].iter_mut();
                    // The same loop twice, because the compiler vectorises only the first.
                    if columns.stride == 1 {
                        sums.zip(from).for_each(|(sum, value)| *sum += weight * value);
                    } else {
                        sums.zip(from.iter().step_by(columns.stride)).for_each(|(sum, value)| *sum += weight * value);
                    }
                }
            }
        }
    }
    Ok(result)
}

/// The inputs, within `extent`, that the window of `output` covers.
pub fn covered(window: Window, output: usize, extent: usize) -> impl Iterator<Item = usize> {
    let first = window.pad_before.saturating_sub(output * window.stride).div_ceil(window.dilation);
    (first..window.kernel).map(move |tap| source(window, output, tap)).take_while(move |&input| input < extent)
}

pub fn pool(x: &Array, reduction: Reduction, [rows, columns]: [Window; 2], shape: &[usize]) -> Result<Array> {
    Array::from_fn(shape, |at| {
        let mut result = reduction.identity().into();
        for row in covered(rows, at[2], x.shape[2]) {
            for column in covered(columns, at[3], x.shape[3]) {
                result = crate::combine(reduction, result, x.get(&[at[0], at[1], row, column]));
            }
        }
        result
    })
}
