//! Element-wise work and copies.

use sextant_graph::Result;
use sextant_graph::layers::{BatchNorm, Elu, Lrn, Sigmoid, Softplus};
use sextant_graph::primitive::{Function, Range};

use super::building::{another, layer, per_channel};
use super::{Case, Formula, from_formulas};

/// Each function nearly alone, so that a report names the one that a driver gets wrong.
const FUNCTIONS: &[Formula] = &[
    ("negate and absolute value", &[5, 27], |x| x.abs()?.neg()),
    ("exponential", &[3, 44], |x| x.mul(3.0)?.exp()),
    ("logarithm", &[7, 31], |x| x.abs()?.add(0.01)?.log()),
    ("square root", &[9, 20], |x| x.abs()?.sqrt()),
    ("tanh", &[11, 23], |x| x.tanh()),
    // A tanh made of exponentials gives infinity over infinity here.
    ("tanh of large values", &[6, 14], |x| x.mul(100.0)?.tanh()),
    ("rounding", &[5, 33], |x| x.mul(8.0)?.round()),
    ("error function", &[3, 61], |x| x.mul(2.0)?.erf()),
    ("sine, cosine and arc tangent", &[7, 22], |x| x.mul(4.0)?.sin()?.add(x.cos()?)?.add(x.atan()?)),
    ("rounding to 16 bits", &[9, 26], |x| x.map(Function::Half, &[])?.add(another(x)?.map(Function::Brain, &[])?)),
    ("add and subtract", &[3, 5, 17], |x| x.add(another(x)?)?.sub(another(x)?)),
    ("multiply and divide", &[2, 7, 12], |x| x.mul(another(x)?)?.div(another(x)?.abs()?.add(0.5)?)),
    ("maximum and minimum", &[13, 10], |x| x.maximum(another(x)?)?.minimum(another(x)?)),
    ("power", &[7, 301], |x| x.abs()?.add(0.1)?.pow(another(x)?)),
    ("power of negative values", &[5, 19], |x| x.pow(3.0)),
    ("comparisons", &[13, 9], |x| x.equal(x.maximum(0.0)?)?.select(x.minimum(1.0)?, x.greater(-1.0)?)),
    ("not a number", &[37], |x| x.log()?.maximum(0.0)?.minimum(0.5)),
];

const LAYOUTS: &[Formula] = &[
    ("map of one element", &[1], |x| x.mul(3.0)?.add(1.0)),
    ("map of many elements", &[3, 100_003], |x| x.mul(0.5)?.maximum(0.0)),
    ("map in vectors", &[3, 5, 12], |x| x.mul(per_channel(x, 1.0)?)?.add(x.graph().input(&[3, 1, 12])?)?.tanh()),
    ("map of a misaligned slice", &[5, 24], |x| x.narrow(1, 3, 16)?.mul(2.0)),
    ("map of a column and a row", &[17, 1], |x| x.mul(x.graph().input(&[1, 28])?)),
    ("map over six axes", &[2, 3, 4, 5, 6, 7], |x| x.add(x.graph().input(&[2, 1, 4, 1, 6, 1])?)),
    ("map of many inputs", &[3, 26], |x| (0..12).try_fold(x, |sum, _| sum.add(another(x)?))),
    ("transpose of a matrix", &[67, 45], |x| x.permute(&[1, 0])),
    ("transpose of colours", &[2, 3, 53], |x| x.permute(&[0, 2, 1])),
    ("transpose of four axes", &[3, 5, 7, 11], |x| x.permute(&[2, 0, 3, 1])),
    ("channel shuffle", &[2, 15, 4, 7], |x| x.reshape(&[2, 3, 5, 28])?.permute(&[0, 2, 1, 3])),
    ("slice with a step", &[3, 20, 7], |x| x.slice(1, Range { start: 2, len: 6, step: 3 })),
    ("broadcast", &[3, 1, 5], |x| x.broadcast(&[2, 3, 7, 5])),
    ("padding", &[2, 3, 5], |x| x.pad(1, [2, 1], 0.5)?.narrow(2, 1, 3)),
    ("concatenation in vectors", &[3, 5, 8], |x| x.graph().concat(&[x.neg()?, x.graph().input(&[3, 2, 8])?], 1)),
    ("concatenation with an empty tensor", &[3, 7], |x| {
        x.graph().concat(&[x.graph().input(&[3, 0])?.exp()?, x.abs()?], 1)
    }),
    ("steps around the host", &[5, 9], |x| x.exp()?.gather(1, x.top_k(1, 3)?)?.add(1.0)),
];

fn layers() -> [Result<Case>; 5] {
    [
        Case::new("sigmoid", layer(&[3, 50], Sigmoid)),
        Case::new("softplus", layer(&[7, 18], Softplus)),
        Case::new("ELU", layer(&[5, 21], Elu { alpha: 0.8 })),
        Case::new("batch norm", layer(&[2, 13, 5, 7], BatchNorm::default())),
        // With the usual alpha of 1e-4, a wrong sum would hardly show.
        Case::new("LRN across channels", layer(&[2, 11, 6, 7], Lrn { alpha: 0.7, ..Lrn::new(5) })),
    ]
}

pub fn cases() -> Result<Vec<Case>> {
    from_formulas(FUNCTIONS).chain(layers()).chain(from_formulas(LAYOUTS)).collect()
}
