//! Reductions, with what is fused around them, over each way that rows can lie in memory.

use sextant_graph::Result;
use sextant_graph::primitive::Reduction;

use super::building::{another, per_channel, softmax, weight, window};
use super::{Case, Formula, from_formulas};

const FORMULAS: &[Formula] = &[
    ("softmax of one row", &[1, 1000], |x| softmax(x, &[1])),
    ("softmax of long rows", &[3, 1237], |x| softmax(x.mul(9.0)?, &[1])),
    ("softmax of short rows", &[601, 3], |x| softmax(x, &[1])),
    ("softmax of large values", &[5, 43], |x| softmax(x.add(200.0)?, &[1])),
    ("softmax across planes", &[2, 21, 9, 13], |x| softmax(x, &[1])),
    ("softmax of a slice", &[7, 90], |x| softmax(x.narrow(1, 13, 67)?, &[1])),
    ("softmax of a batch above 65535", &[65_551, 5], |x| softmax(x, &[1])),
    ("log of a softmax", &[11, 29], |x| {
        let shifted = x.sub(x.max(&[1])?)?;
        shifted.sub(shifted.exp()?.sum(&[1])?.log()?)
    }),
    ("mean of planes", &[2, 45, 7, 9], |x| x.mean(&[2, 3])),
    ("mean of pooled planes", &[3, 22, 9, 11], |x| x.pool(Reduction::Max, [window(2, 1, 0); 2])?.mean(&[2, 3])),
    ("standardise over separate axes", &[3, 5, 11, 7], |x| {
        let centred = x.sub(x.mean(&[0, 2])?)?;
        centred.div(centred.pow(2.0)?.mean(&[0, 2])?.sqrt()?)
    }),
    ("layer norm", &[3, 7, 96], |x| {
        let centred = x.sub(x.mean(&[2])?)?;
        let deviation = centred.mul(centred)?.mean(&[2])?.add(1e-5)?.sqrt()?;
        centred.div(deviation)?.mul(weight(x.graph(), &[96], 1.0, 0.5)?)
    }),
    ("L2 norm across channels", &[2, 35, 5, 6], |x| {
        x.div(x.mul(x)?.sum(&[1])?.add(1e-10)?.sqrt()?)?.mul(per_channel(x, 1.0)?)
    }),
    ("squared distance", &[9, 130], |x| x.sub(another(x)?)?.pow(2.0)?.sum(&[1])),
    ("largest of all", &[19, 23], |x| x.max(&[0, 1])),
    ("largest of negative columns", &[70, 33], |x| x.sub(3.0)?.max(&[0])),
    ("sums into a concatenation", &[5, 14, 3], |x| x.graph().concat(&[x.sum(&[1])?, x.max(&[1])?], 2)),
    ("sum of empty rows", &[7, 1], |x| x.add(x.graph().input(&[7, 0])?.sum(&[1])?)),
    ("sum of a long row", &[600_011], |x| x.abs()?.sum(&[0])),
    ("sum of long columns", &[30_011, 13], |x| x.abs()?.sum(&[0])),
];

pub fn cases() -> Result<Vec<Case>> {
    from_formulas(FORMULAS).collect()
}
