//! Dense convolutions and matrix products.

use sextant_graph::layers::Deconv;
use sextant_graph::primitive::{Reduction, Window};
use sextant_graph::{Result, Value};

use super::building::{UNEVEN, another, conv, layer, product, program, window};
use super::tail::Tail::{self, *};
use super::{Case, Formula, from_formulas};

pub const POINT: [Window; 2] = [Window::POINT; 2];
pub const SAME: [Window; 2] = [window(3, 1, 1); 2];

/// A name, the input's shape, the outputs, the windows, the groups and what follows.
pub type Convolution = (&'static str, [usize; 4], usize, [Window; 2], usize, Tail);

const CONVOLUTIONS: &[Convolution] = &[
    ("conv 3x3", [2, 5, 9, 7], 19, SAME, 1, BiasRelu),
    ("conv 1x1 in vectors", [2, 23, 6, 10], 21, POINT, 1, NormResidual),
    ("conv 1x1 in scalars", [3, 37, 5, 7], 11, POINT, 1, Leaky),
    ("conv dilated", [1, 6, 11, 8], 13, [UNEVEN, window(2, 1, 0)], 1, Swish),
    ("conv 1x5 in groups", [2, 6, 7, 9], 15, [Window::POINT, window(5, 2, 2)], 3, Clamp),
    ("conv 7x7 stride 2", [1, 3, 17, 14], 9, [window(7, 2, 3); 2], 1, BiasRelu),
    ("conv 11x11 stride 4", [1, 2, 21, 19], 7, [window(11, 4, 0); 2], 1, Bare),
    ("conv 1x1 padded", [1, 9, 5, 4], 3, [window(1, 2, 1); 2], 1, Bare),
    ("conv in narrow groups", [1, 12, 5, 6], 9, SAME, 3, Swish),
    ("conv of one pixel to one output", [3, 13, 1, 1], 1, SAME, 1, BiasRelu),
    ("conv of one channel", [2, 1, 13, 10], 11, [window(5, 1, 0); 2], 1, BiasRelu),
    ("conv 3x3 residual", [3, 67, 13, 18], 83, SAME, 1, NormResidual),
    ("conv 3x3 deep", [1, 150, 14, 11], 203, [window(3, 1, 0); 2], 1, Leaky),
    ("conv 3x3 on large planes", [2, 17, 61, 47], 40, [window(3, 1, 2); 2], 1, BiasRelu),
    ("conv 1x1 deep", [3, 531, 12, 9], 277, POINT, 1, BiasRelu),
    ("conv 1x1 stride 2", [2, 130, 15, 17], 70, [window(1, 2, 0); 2], 1, Clamp),
    ("conv 5x5 in groups", [2, 48, 19, 16], 100, [window(5, 1, 2); 2], 2, BiasRelu),
    ("conv of a batch above 65535", [65_543, 2, 1, 5], 3, [Window::POINT, window(3, 1, 1)], 1, Bare),
    ("conv of an empty batch", [0, 3, 5, 7], 11, SAME, 1, BiasRelu),
];

const FORMULAS: &[Formula] = &[
    ("conv into a concatenation", &[2, 7, 6, 10], |x| {
        let pooled = x.pool(Reduction::Max, SAME)?;
        x.graph().concat(&[pooled, BiasRelu.apply(conv(x, 13, SAME, 1)?)?], 1)
    }),
    ("conv 1x1 of a channel slice", &[3, 29, 4, 5], |x| conv(x.narrow(1, 7, 17)?, 10, POINT, 1)?.mul(0.5)),
    ("conv of a crop", &[2, 5, 12, 15], |x| conv(x.narrow(2, 1, 9)?.narrow(3, 3, 11)?, 14, SAME, 1)),
    ("product of one row in vectors", &[1, 1100], |x| BiasRelu.apply(product(x, 37)?)),
    ("product of one row in scalars", &[1, 333], |x| Swish.apply(product(x, 10)?)),
    ("product residual", &[8, 77], |x| NormResidual.apply(product(x, 29)?)),
    ("product of many rows", &[137, 52], |x| Clamp.apply(product(x, 70)?)),
    ("product deep", &[3, 2500], |x| Leaky.apply(product(x, 131)?)),
    ("product of flattened images", &[2, 11, 7, 9], |x| {
        let pooled = x.pool(Reduction::Max, [window(3, 2, 0); 2])?;
        product(pooled.reshape(&[2, 11 * 3 * 4])?, 23)
    }),
    ("product of depth 1", &[37, 1], |x| {
        let y = product(x, 19)?;
        y.mul(another(y)?)
    }),
    ("dot product in full precision", &[1, 1024], full_precision),
];

/// Each output is 1024.5 whatever the input. TF32 has 10 bits of fraction, so it gives 1024 or 1025.
fn full_precision(x: Value<'_>) -> Result<Value<'_>> {
    let weights = x.graph().constant(&[5, 1024], vec![1.0 + 1.0 / 2048.0; 5 * 1024])?;
    x.equal(x)?.matmul(weights)
}

pub fn convolution(&(name, shape, outputs, windows, groups, tail): &Convolution) -> Result<Case> {
    Case::new(name, program(&shape, |x| tail.apply(conv(x, outputs, windows, groups)?)))
}

pub fn cases() -> Result<Vec<Case>> {
    let deconv = Deconv { outputs: 6, windows: vec![window(4, 2, 1), window(5, 3, 1)], groups: 1, bias: true, axis: 1 };
    let deconv = Case::new("deconvolution", layer(&[2, 9, 5, 7], deconv));
    CONVOLUTIONS.iter().map(convolution).chain([deconv]).chain(from_formulas(FORMULAS)).collect()
}
