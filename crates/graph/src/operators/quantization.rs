//! Quantised tensors. Their whole numbers are held as floats, so they are right but no faster.

use super::convolution::{ATTRIBUTES, biased, convolve};
use super::products::matmul;
use super::site::{Site, axis_of, extent, spliced};
use super::{Definition, Work, many, one};
use crate::layers::along;
use crate::types::range;
use crate::{DType, Result, Value, shape};

pub const ALL: &[Definition] = &[
    one("QuantizeLinear", "axis block_size output_dtype precision saturate", |s| {
        let zero = s.optional(2).map(|_| spread(s, 2)).transpose()?;
        quantized(s.x()?.div(spread(s, 1)?)?, zero, s.layer.output_type(0))
    })
    .work(Work::Quantizes)
    .gives(|operator, inputs, _| inputs.get(2).copied().flatten().or(operator.dtype("output_dtype", Some(DType::U8)))),
    one("DequantizeLinear", "axis block_size output_dtype", |s| {
        s.optional(2).map_or(s.x(), |_| s.x()?.sub(spread(s, 2)?))?.mul(spread(s, 1)?)
    })
    .work(Work::Quantizes)
    .gives(|operator, inputs, _| operator.dtype("output_dtype", *inputs.get(1)?)),
    many("DynamicQuantizeLinear", "", |s| {
        let (x, all) = (s.x()?, Vec::from_iter(0..s.x()?.rank()));
        let [above, below] = [x, x.neg()?].map(|side| side.max(&all)?.maximum(0.0)?.reshape(&[]));
        let (below, width) = (below?, above?);
        let width = width.add(below)?;
        let scale = width.select(width.div(255.0)?, 1.0)?;
        let zero = quantized(below.div(scale)?, None, DType::U8)?;
        Ok(vec![quantized(x.div(scale)?, Some(zero), DType::U8)?, scale, zero])
    })
    .work(Work::Quantizes)
    .gives(|_, _, output| Some(if output == 1 { DType::F32 } else { DType::U8 })),
    one("MatMulInteger", "", |s| matmul(centred(s, 0, 2, -2)?, centred(s, 1, 3, -1)?))
        .work(Work::Quantizes)
        .gives(|_, _, _| Some(DType::I32)),
    one("ConvInteger", ATTRIBUTES, |s| convolve(s, centred(s, 0, 2, 1)?, centred(s, 1, 3, 0)?))
        .work(Work::Quantizes)
        .gives(|_, _, _| Some(DType::I32)),
    one("QLinearMatMul", "", |s| {
        let sums = matmul(centred(s, 0, 2, -2)?, centred(s, 3, 5, -1)?)?;
        requantized(s, sums, laid(s.input(1)?, sums, -2)?.mul(laid(s.input(4)?, sums, -1)?)?)
    })
    .work(Work::Quantizes)
    .gives(|_, inputs, _| *inputs.get(7)?),
    one("QLinearConv", ATTRIBUTES, |s| {
        let sums = biased(convolve(s, centred(s, 0, 2, 1)?, centred(s, 3, 5, 0)?)?, s.optional(8))?;
        requantized(s, sums, s.input(1)?.mul(laid(s.input(4)?, sums, 1)?)?)
    })
    .work(Work::Quantizes)
    .gives(|_, inputs, _| *inputs.get(7)?),
];

fn quantized<'g>(scaled: Value<'g>, zero: Option<Value<'g>>, dtype: DType) -> Result<Value<'g>> {
    let ([least, most], whole) = (range(dtype), scaled.round()?);
    zero.map_or(Ok(whole), |zero| whole.add(zero))?.maximum(least as f32)?.minimum(most as f32)
}

fn requantized<'g>(s: &Site<'_, 'g>, sums: Value<'g>, scale: Value<'g>) -> Result<Value<'g>> {
    quantized(sums.mul(scale.div(s.input(6)?)?)?, Some(s.input(7)?), s.layer.output_type(0))
}

/// One number, a vector that lies along an axis of `x`, or a tensor that already does.
fn laid<'g>(values: Value<'g>, x: Value<'g>, axis: i64) -> Result<Value<'g>> {
    match values.shape()[..] {
        _ if shape::len(&values.shape()) == 1 => values.reshape(&[]),
        [len] => values.reshape(&along(axis_of(axis, x.rank())?, x.rank(), len)),
        _ => Ok(values),
    }
}

/// An input less its zero point.
fn centred<'g>(s: &Site<'_, 'g>, position: usize, zero: usize, axis: i64) -> Result<Value<'g>> {
    let x = s.input(position)?;
    s.optional(zero).map_or(Ok(x), |zero| x.sub(laid(zero, x, axis)?))
}

/// A scale or a zero point, which is for the whole first input, for each index of an axis, or for each block of that.
fn spread<'g>(s: &Site<'_, 'g>, position: usize) -> Result<Value<'g>> {
    let (x, values, block) = (s.x()?, s.input(position)?, extent(s.int("block_size", 0))?);
    if block == 0 || values.rank() != x.rank() {
        return laid(values, x, s.int("axis", 1));
    }
    let (axis, from) = (s.axis(1)?, values.shape());
    let repeated = values.reshape(&spliced(&from, axis, &[from[axis], 1]))?.broadcast(&spliced(
        &from,
        axis,
        &[from[axis], block],
    ))?;
    repeated.reshape(&spliced(&from, axis, &[from[axis] * block]))?.narrow(axis, 0, x.shape()[axis])
}
