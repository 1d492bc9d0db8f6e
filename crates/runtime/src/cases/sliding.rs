//! Depthwise convolutions and poolings.

use sextant_graph::Result;
use sextant_graph::layers::{Deconv, Lrn, Pool, Pooling, Rounding};
use sextant_graph::primitive::Reduction::{self, Max, Sum};
use sextant_graph::primitive::Window;

use super::building::{UNEVEN, conv, layer, program, window};
use super::dense::{Convolution, SAME, convolution};
use super::tail::Tail::{self, *};
use super::{Case, Formula, from_formulas};

pub const ROUNDED_UP: Window = Window { pad_after: 1, ..window(3, 2, 0) };

const DEPTHWISE: &[Convolution] = &[
    ("depthwise 3x3 residual", [2, 19, 9, 13], 19, SAME, 19, NormResidual),
    ("depthwise 3x3 stride 2", [3, 32, 10, 15], 32, [window(3, 2, 1); 2], 32, Clamp),
    ("depthwise dilated", [1, 70, 12, 11], 70, [window(5, 2, 2), UNEVEN], 70, Leaky),
    ("depthwise 5x5 stride 2", [1, 21, 6, 43], 21, [window(5, 2, 2); 2], 21, Swish),
    ("depthwise 2x7", [2, 35, 4, 29], 35, [window(2, 1, 1), window(7, 1, 3)], 35, NormResidual),
    ("depthwise with a multiplier", [2, 5, 8, 7], 15, [window(2, 1, 1); 2], 5, BiasRelu),
    ("depthwise 12x12", [1, 3, 14, 17], 3, [window(12, 3, 5); 2], 3, Bare),
    ("depthwise on one column", [2, 9, 23, 1], 9, [window(7, 1, 3), Window::POINT], 9, Swish),
    ("depthwise on large planes", [7, 45, 50, 44], 45, SAME, 45, BiasRelu),
];

/// A name, the input's shape, the reduction, the windows and what follows.
pub type Pooled = (&'static str, [usize; 4], Reduction, [Window; 2], Tail);

const POOLS: &[Pooled] = &[
    ("max pool 2x2", [3, 16, 10, 12], Max, [window(2, 2, 0); 2], Bare),
    ("max pool rounded up", [2, 21, 10, 13], Max, [ROUNDED_UP, window(3, 2, 0)], Bare),
    ("max pool dilated", [1, 67, 9, 7], Max, [window(3, 1, 1), Window { dilation: 2, ..window(2, 1, 1) }], Leaky),
    ("max pool of one pixel", [2, 7, 1, 1], Max, SAME, Bare),
    ("max pool with gaps", [2, 9, 11, 14], Max, [window(1, 2, 0), window(2, 3, 0)], BiasRelu),
    ("max pool 11x12", [2, 3, 17, 26], Max, [window(11, 3, 2), window(12, 5, 0)], Bare),
    ("max pool on large planes", [7, 50, 45, 38], Max, SAME, Bare),
    ("max pool of a batch above 65535", [65_539, 1, 2, 3], Max, [window(2, 1, 0); 2], Bare),
    ("sum pool 2x5", [3, 5, 11, 14], Sum, [window(2, 2, 0), window(5, 3, 2)], Clamp),
    ("sum pool 13x10", [1, 6, 23, 19], Sum, [window(13, 5, 4), window(10, 7, 0)], Swish),
];

const FORMULAS: &[Formula] = &[
    ("depthwise of a channel slice", &[2, 27, 6, 9], |x| conv(x.narrow(1, 5, 18)?, 18, SAME, 18)),
    ("max pool of negative values", &[2, 5, 7, 6], |x| x.sub(3.0)?.pool(Max, [window(3, 2, 1); 2])),
    ("max pool into a padded tensor", &[3, 10, 9, 13], |x| x.pool(Max, [window(3, 2, 0); 2])?.pad(3, [1, 2], 0.0)),
    ("sum pool of a crop", &[2, 6, 13, 16], |x| x.narrow(2, 2, 9)?.narrow(3, 1, 14)?.pool(Sum, SAME)),
];

fn layers() -> [Result<Case>; 4] {
    let average = |count_padding, rounding| Pool {
        pooling: Pooling::Average { count_padding },
        windows: Some([window(3, 2, 1), window(5, 3, 2)]),
        rounding,
    };
    let upsampling = Deconv { outputs: 3, windows: vec![window(4, 2, 1)], groups: 3, bias: false, axis: 1 };
    let lrn = Lrn { alpha: 0.7, within_channel: true, ..Lrn::new(3) };
    [
        Case::new("average pool counting padding", layer(&[2, 7, 10, 14], average(true, Rounding::Up))),
        Case::new("average pool without padding", layer(&[3, 18, 9, 11], average(false, Rounding::Down))),
        Case::new("depthwise deconvolution", layer(&[2, 3, 7, 5], upsampling)),
        Case::new("LRN within channels", layer(&[2, 5, 9, 11], lrn)),
    ]
}

pub fn cases() -> Result<Vec<Case>> {
    let pools = POOLS.iter().map(|&(name, shape, reduction, windows, tail)| {
        Case::new(name, program(&shape, |x| tail.apply(x.pool(reduction, windows)?)))
    });
    DEPTHWISE.iter().map(convolution).chain(pools).chain(layers()).chain(from_formulas(FORMULAS)).collect()
}
