//! Windows and Fourier transforms. A transform is a product with a matrix, so its cost is quadratic in its length.

use std::f64::consts::TAU;

use super::indexing::pick;
use super::products::matmul;
use super::site::{Site, axis_of, extent, require, unsupported};
use super::{Definition, One, one};
use crate::{DType, Result, Value, limits, shape};

const MAX_LENGTH: usize = 4096;

const fn window(name: &'static str, rule: One) -> Definition {
    one(name, "output_datatype periodic alpha beta", rule)
        .eager()
        .gives(|operator, _, _| operator.dtype("output_datatype", Some(DType::F32)))
}

pub const ALL: &[Definition] = &[
    window("HannWindow", |s| cosines(s, [0.5, 0.5, 0.0])),
    window("BlackmanWindow", |s| cosines(s, [0.42, 0.5, 0.08])),
    window("HammingWindow", |s| match s.version {
        ..29 => cosines(s, [25.0 / 46.0, 21.0 / 46.0, 0.0]),
        _ => cosines(s, [s.float("alpha", 0.54), s.float("beta", 0.46), 0.0].map(f64::from)),
    }),
    one("DFT", "axis inverse onesided", dft).known(&[1, 2]).but("more than 4,096 points"),
    one("STFT", "onesided", stft).known(&[1, 3]).but("frames of more than 4,096 points"),
];

fn cosines<'g>(s: &Site<'_, 'g>, [a, b, c]: [f64; 3]) -> Result<Value<'g>> {
    let len = extent(s.needed(0)? as i64)?;
    let step = TAU / (len as f64 - f64::from(s.int("periodic", 1) == 0));
    let value = |index: usize| a - b * (step * index as f64).cos() + c * (2.0 * step * index as f64).cos();
    s.graph.numbers(&[len], &limits::collected((0..len).map(value))?)
}

#[derive(Clone, Copy)]
struct Transform {
    length: usize,
    is_inverse: bool,
    is_one_sided: bool,
}

impl Transform {
    /// Of `[…, points, 1 or 2]`, whose last axis is the real and the imaginary part.
    fn of<'g>(self, x: Value<'g>) -> Result<Value<'g>> {
        let (Self { length, is_inverse, is_one_sided }, from) = (self, x.shape());
        let (outer, parts) = (&from[..from.len() - 2], from[from.len() - 1]);
        require((1..=2).contains(&parts) && length > 0, &[x], "real or complex values")?;
        if length > MAX_LENGTH {
            return Err(unsupported(format_args!("a transform of {length} points")));
        }
        // The inverse of one side is real, and each frequency stands for its mirror image too.
        let is_real = is_inverse && is_one_sided;
        let points = from[from.len() - 2].min(if is_real { length / 2 + 1 } else { length });
        let result = if is_real { [length, 1] } else { [if is_one_sided { length / 2 + 1 } else { length }, 2] };
        let columns = result[0] * result[1];
        let entry = |at: usize| {
            let (point, part, output, output_part) =
                (at / columns / parts, at / columns % parts, at % columns / result[1], at % result[1]);
            let angle = TAU * (point * output % length) as f64 / length as f64 * if is_inverse { 1.0 } else { -1.0 };
            let count = if is_real && point > 0 && 2 * point != length { 2.0 } else { 1.0 };
            let factor = [[angle.cos(), angle.sin()], [-angle.sin(), angle.cos()]][part][output_part];
            (factor * if is_inverse { count / length as f64 } else { 1.0 }) as f32
        };
        let matrix = x
            .graph()
            .constant(&[points * parts, columns], limits::collected((0..points * parts * columns).map(entry))?)?;
        let rows = x.narrow(outer.len(), 0, points)?.reshape(&[shape::len(outer), points * parts])?;
        matmul(rows, matrix)?.reshape(&[outer, &result].concat())
    }
}

fn dft<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let (x, rank) = (s.x()?, s.x()?.rank());
    let axis = axis_of(if s.version < 20 { s.int("axis", 1) } else { s.scalar(2)?.unwrap_or(-2.0) as i64 }, rank)?;
    require(axis + 1 < rank, &[x], "a last axis for the real and imaginary parts")?;
    let (is_inverse, is_one_sided, points) = (s.flag("inverse"), s.flag("onesided"), x.shape()[axis]);
    let usual = if is_inverse && is_one_sided { 2 * points.saturating_sub(1) } else { points };
    let length = s.scalar(1)?.map_or(Ok(usual), |length| extent(length as i64))?;
    let mut order = Vec::from_iter(0..rank);
    order.swap(axis, rank - 2);
    Transform { length, is_inverse, is_one_sided }.of(x.permute(&order)?)?.permute(&order)
}

fn stft<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let x = if s.x()?.rank() == 2 { s.x()?.reshape(&[&s.x()?.shape()[..], &[1]].concat())? } else { s.x()? };
    let ([batch, len, parts], step) = (x.extents()?, extent(s.needed(1)? as i64)?);
    let of_window = s.optional(2).map_or(len, |window| shape::len(&window.shape()));
    let length = s.scalar(3)?.map_or(Ok(of_window), |length| extent(length as i64))?;
    require(step > 0 && (1..=len).contains(&length), &[x], "a signal of at least one frame, and a step")?;
    let frames = (len - length) / step + 1;
    let samples = (0..shape::checked_len(&[frames, length])?).map(|at| at / length * step + at % length);
    let framed = pick(x, 1, samples)?.reshape(&[batch, frames, length, parts])?;
    let framed = s.optional(2).map_or(Ok(framed), |window| framed.mul(window.reshape(&[length, 1])?))?;
    Transform { length, is_inverse: false, is_one_sided: s.int("onesided", 1) != 0 }.of(framed)
}
