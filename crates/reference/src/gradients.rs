//! The gradients of convolution and pooling.

use sextant_graph::Result;
use sextant_graph::primitive::Window;

use crate::array::{Array, for_each_index};
use crate::products::{covered, outputs_inside, source};

/// Visits each product of a convolution, by its positions in the input, the filter and the output.
fn each_product(
    [input, filter, output]: [&[usize]; 3],
    [rows, columns]: [Window; 2],
    groups: usize,
    mut visit: impl FnMut(usize, usize, usize),
) {
    for image in 0..input[0] {
        let mut weight = 0;
        for_each_index(filter, |at| {
            let (channel, r, s) = (at[0] / (filter[0] / groups) * filter[1] + at[1], at[2], at[3]);
            for y in outputs_inside(rows, r, input[2], output[2]) {
                let from = ((image * input[1] + channel) * input[2] + source(rows, y, r)) * input[3];
                let to = ((image * output[1] + at[0]) * output[2] + y) * output[3];
                for x in outputs_inside(columns, s, input[3], output[3]) {
                    visit(from + source(columns, x, s), weight, to + x);
                }
            }
            weight += 1;
        });
    }
}

pub fn conv_input(dy: &Array, filter: &Array, windows: [Window; 2], groups: usize, shape: &[usize]) -> Result<Array> {
    let mut dx = Array::filled(shape, 0.0)?;
    each_product([shape, &filter.shape, &dy.shape], windows, groups, |input, weight, output| {
        dx.values[input] += dy.values[output] * filter.values[weight];
    });
    Ok(dx)
}

pub fn conv_filter(dy: &Array, x: &Array, windows: [Window; 2], groups: usize, shape: &[usize]) -> Result<Array> {
    let mut dw = Array::filled(shape, 0.0)?;
    each_product([&x.shape, shape, &dy.shape], windows, groups, |input, weight, output| {
        dw.values[weight] += dy.values[output] * x.values[input];
    });
    Ok(dw)
}

/// Of a maximum over `x`, or without that of a sum.
pub fn pool(dy: &Array, x: Option<&Array>, [rows, columns]: [Window; 2], shape: &[usize]) -> Result<Array> {
    let mut dx = Array::filled(shape, 0.0)?;
    for_each_index(&dy.shape, |at| {
        let plane = at[0] * shape[1] + at[1];
        let in_row =
            |row| covered(columns, at[3], shape[3]).map(move |column| (plane * shape[2] + row) * shape[3] + column);
        let window = covered(rows, at[2], shape[2]).flat_map(in_row);
        let mut add = |input: usize| dx.values[input] += dy.get(at);
        match x {
            None => window.for_each(add),
            Some(Array { values, .. }) => {
                let larger = |best: usize, next: usize| if values[next] > values[best] { next } else { best };
                window.filter(|&input| !values[input].is_nan()).reduce(larger).into_iter().for_each(&mut add);
            }
        }
    });
    Ok(dx)
}
