//! Convolutions whose filters are learned, and the gradients of convolution and pooling.
//!
//! Each gradient is made directly, without its forward pass, so that a case has few steps.

use sextant_graph::primitive::Reduction::{self, Max, Sum};
use sextant_graph::primitive::{Primitive, Window};
use sextant_graph::{Graph, Result, Value};

use super::building::{UNEVEN, another, flat, program, window};
use super::dense::{Convolution, POINT, SAME};
use super::sliding::{Pooled, ROUNDED_UP};
use super::tail::Tail::*;
use super::{Case, Formula, from_formulas};

const FORWARD: &[Convolution] = &[
    ("train conv 3x3", [2, 21, 9, 14], 37, SAME, 1, BiasRelu),
    ("train conv 3x3 deep", [2, 150, 9, 14], 70, SAME, 1, BiasRelu),
    ("train conv in groups", [3, 6, 11, 8], 10, [UNEVEN, window(2, 1, 0)], 2, Bare),
    ("train depthwise", [2, 9, 7, 10], 18, [window(3, 2, 1), window(5, 1, 2)], 9, BiasRelu),
];

/// A stride of `n` makes up to `n` steps along its axis, so the larger ones are along one axis, or depthwise.
const INPUT_GRADIENTS: &[Convolution] = &[
    ("train input gradient 3x3", [2, 35, 13, 10], 19, SAME, 1, MaskedSum),
    ("train input gradient stride 2", [3, 7, 11, 14], 10, [window(3, 2, 1); 2], 1, Masked),
    ("train input gradient 1x1 stride 2", [2, 21, 9, 12], 34, [window(1, 2, 0); 2], 1, MaskedSum),
    ("train input gradient dilated", [1, 6, 11, 8], 15, [UNEVEN, window(2, 1, 3)], 3, Bare),
    ("train input gradient unpadded", [3, 23, 9, 11], 13, [window(5, 1, 0), window(4, 1, 0)], 1, Masked),
    // No window reaches the last two columns.
    ("train input gradient stride 3", [2, 3, 7, 19], 5, [Window::POINT, window(5, 3, 0)], 1, Bare),
    ("train input gradient depthwise", [2, 19, 9, 13], 19, [window(3, 1, 1), window(5, 2, 2)], 19, Masked),
    ("train input gradient stride 4", [3, 5, 26, 7], 5, [window(11, 4, 0), window(2, 1, 0)], 5, Bare),
    ("train input gradient multiplier", [2, 5, 8, 7], 15, [window(2, 1, 1); 2], 5, Bare),
];

const FILTER_GRADIENTS: &[Convolution] = &[
    ("train filter gradient 3x3", [2, 37, 13, 10], 70, SAME, 1, Velocity),
    ("train filter gradient 1x1 stride 2", [3, 70, 9, 12], 21, [window(1, 2, 0); 2], 1, Accumulated),
    ("train filter gradient dilated", [1, 6, 11, 8], 15, [UNEVEN, window(2, 3, 3)], 3, Bare),
    ("train filter gradient 7x7", [2, 3, 17, 14], 11, [window(7, 2, 3); 2], 1, Bare),
    ("train filter gradient 11x11", [2, 1, 21, 26], 7, [window(11, 4, 0); 2], 1, Accumulated),
    ("train filter gradient of one pixel", [1, 13, 1, 1], 5, SAME, 1, Bare),
    ("train filter gradient of long sums", [7, 2, 131, 149], 5, [window(3, 1, 1), window(2, 1, 0)], 1, Bare),
    ("train filter gradient depthwise", [3, 19, 29, 22], 19, [window(3, 2, 1), window(5, 1, 2)], 19, Velocity),
    ("train filter gradient multiplier", [2, 5, 8, 7], 15, [window(2, 1, 1); 2], 5, Bare),
];

const POOL_GRADIENTS: &[Pooled] = &[
    ("train max pool gradient 2x2", [3, 20, 11, 14], Max, [window(2, 2, 0); 2], Bare),
    ("train max pool gradient padded", [2, 19, 13, 10], Max, [window(3, 2, 1); 2], Masked),
    ("train max pool gradient rounded up", [2, 7, 10, 13], Max, [ROUNDED_UP, window(2, 3, 0)], Bare),
    ("train max pool gradient dilated", [1, 35, 9, 7], Max, [window(3, 1, 1), DILATED], MaskedSum),
    ("train max pool gradient 11x12", [2, 5, 17, 26], Max, [window(11, 3, 2), window(12, 7, 0)], Bare),
    ("train sum pool gradient", [3, 18, 10, 14], Sum, [ROUNDED_UP, window(5, 3, 2)], Masked),
    ("train sum pool gradient 13x10", [1, 6, 23, 19], Sum, [window(13, 5, 4), window(10, 7, 0)], Bare),
];

const DILATED: Window = Window { dilation: 2, ..window(2, 1, 1) };

const FORMULAS: &[Formula] = &[
    ("train product", &[13, 52], |x| BiasRelu.apply(x.matmul(x.graph().input(&[29, 52])?)?)),
    ("train product of one row", &[1, 333], |x| x.matmul(x.graph().input(&[10, 333])?)),
    ("train input gradient of a product", &[9, 37], |gradient| {
        Masked.apply(gradient.matmul(gradient.graph().input(&[37, 70])?.permute(&[1, 0])?)?)
    }),
    ("train filter gradient of a product", &[67, 45], |x| {
        let gradient = x.graph().input(&[67, 22])?;
        Velocity.apply(gradient.permute(&[1, 0])?.matmul(x.permute(&[1, 0])?)?)
    }),
    ("train filter gradient of slices", &[2, 9, 12, 15], |x| {
        let gradient = x.graph().input(&[2, 23, 7, 11])?.narrow(1, 3, 17)?;
        let x = x.narrow(1, 1, 6)?.narrow(2, 2, 7)?.narrow(3, 3, 11)?;
        x.graph().push(Primitive::ConvFilterGradient { windows: POINT, groups: 1 }, &[gradient, x], &[17, 6, 1, 1])
    }),
    // Most windows hold only zeros, as behind a ReLU.
    ("train max pool gradient of ties", &[2, 6, 9, 13], |x| pool_gradient(x.greater(1.5)?, Max, SAME)),
    ("train sum pool gradient of a slice", &[3, 11, 5, 8], |gradient| {
        let primitive = Primitive::PoolGradient(Sum, [window(2, 2, 0); 2]);
        let spread = gradient.graph().push(primitive, &[gradient.narrow(1, 2, 7)?.mul(0.25)?], &[3, 7, 10, 17])?;
        spread.add(another(spread)?)
    }),
];

fn pool_gradient(x: Value<'_>, reduction: Reduction, windows: [Window; 2]) -> Result<Value<'_>> {
    let gradient = flat(x.graph(), &x.pool(reduction, windows)?.shape())?;
    let operands = [gradient, x];
    let read = if reduction == Max { &operands[..] } else { &operands[..1] };
    x.graph().push(Primitive::PoolGradient(reduction, windows), read, &x.shape())
}

#[derive(Clone, Copy)]
enum Pass {
    Forward,
    InputGradient,
    FilterGradient,
}

fn convolution(&(name, shape, outputs, windows, groups, tail): &Convolution, pass: Pass) -> Result<Case> {
    let filter_shape = [outputs, shape[1] / groups, windows[0].kernel, windows[1].kernel];
    let output_shape = [shape[0], outputs, windows[0].output(shape[2])?, windows[1].output(shape[3])?];
    let graph = Graph::default();
    let (filter, gradient) = (|| flat(&graph, &filter_shape), || flat(&graph, &output_shape));
    let result = match pass {
        Pass::Forward => graph.input(&shape)?.conv(filter()?, windows, groups),
        Pass::InputGradient => {
            graph.push(Primitive::ConvInputGradient { windows, groups }, &[gradient()?, filter()?], &shape)
        }
        Pass::FilterGradient => {
            let operands = [gradient()?, graph.input(&shape)?];
            graph.push(Primitive::ConvFilterGradient { windows, groups }, &operands, &filter_shape)
        }
    };
    Case::new(name, result.and_then(|result| tail.apply(result)).map(|result| graph.program(&[result])))
}

pub fn cases() -> Result<Vec<Case>> {
    let tables =
        [(FORWARD, Pass::Forward), (INPUT_GRADIENTS, Pass::InputGradient), (FILTER_GRADIENTS, Pass::FilterGradient)];
    let convolutions = tables.into_iter().flat_map(|(table, pass)| table.iter().map(move |row| convolution(row, pass)));
    let pools = POOL_GRADIENTS.iter().map(|&(name, shape, reduction, windows, tail)| {
        Case::new(name, program(&shape, |x| tail.apply(pool_gradient(x, reduction, windows)?)))
    });
    convolutions.chain(pools).chain(from_formulas(FORMULAS)).collect()
}
