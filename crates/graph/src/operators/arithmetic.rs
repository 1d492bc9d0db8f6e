//! Functions of several tensors, logic, and casts.

use super::site::{Site, require, unsupported};
use super::{BOOL, Definition, Work, one};
use crate::folding::{offsets, repeating_strides};
use crate::primitive::Function;
use crate::types::{bits, is_float, is_integer, range};
use crate::{DType, Result, Value, shape};

pub const ALL: &[Definition] = &[
    one("Add", "", |s| s.x()?.add(s.input(1)?)),
    one("Sub", "", |s| s.x()?.sub(s.input(1)?)),
    one("Mul", "", |s| s.x()?.mul(s.input(1)?)),
    one("Div", "", |s| whole_if_due(s, s.x()?.div(s.input(1)?)?)),
    one("Pow", "", |s| whole_if_due(s, s.x()?.pow(s.input(1)?)?)).indices(&[1]),
    one("Mod", "fmod", remainder).eager(),
    one("Sum", "", |s| across(s, Function::Add)),
    one("Mean", "", |s| across(s, Function::Add)?.div(s.layer.inputs.len() as f32)),
    one("Max", "", |s| across(s, Function::Max)).moves(),
    one("Min", "", |s| across(s, Function::Min)).moves(),
    one("Equal", "", |s| s.x()?.equal(s.input(1)?)).moves().gives(BOOL),
    one("Greater", "", |s| s.x()?.greater(s.input(1)?)).moves().gives(BOOL),
    one("Less", "", |s| s.x()?.less(s.input(1)?)).moves().gives(BOOL),
    one("GreaterOrEqual", "", |s| at_least(s.x()?, s.input(1)?)).moves().gives(BOOL),
    one("LessOrEqual", "", |s| at_least(s.input(1)?, s.x()?)).moves().gives(BOOL),
    one("Not", "", |s| s.x()?.equal(0.0)),
    one("And", "", |s| s.x()?.minimum(s.input(1)?)),
    one("Or", "", |s| s.x()?.maximum(s.input(1)?)),
    one("Xor", "", |s| s.x()?.sub(s.input(1)?)?.abs()),
    one("Where", "", |s| s.x()?.select(s.input(1)?, s.input(2)?)).moves().gives(|_, inputs, _| *inputs.get(1)?),
    one("BitwiseNot", "", |s| s.x()?.neg()?.sub(1.0)).eager(),
    one("BitwiseAnd", "", |s| bitwise(s, |a, b| a & b)).eager(),
    one("BitwiseOr", "", |s| bitwise(s, |a, b| a | b)).eager(),
    one("BitwiseXor", "", |s| bitwise(s, |a, b| a ^ b)).eager(),
    one("BitShift", "direction", |s| {
        let (width, is_left) = (i128::from(bits(s.dtype(0))), s.choice("direction", &["LEFT", "RIGHT"])? == "LEFT");
        bitwise(s, |value, by| match (is_left, (0..width).contains(&by)) {
            (true, true) => value << by,
            (true, false) => 0,
            (false, is_within) => value >> if is_within { by } else { width },
        })
    })
    .eager(),
    one("Cast", "to saturate round_mode", cast).work(Work::Casts).gives(|operator, _, _| operator.dtype("to", None)),
    one("CastLike", "saturate round_mode", cast).work(Work::Casts).shapes(&[1]).gives(|_, inputs, _| *inputs.get(1)?),
];

fn whole_if_due<'g>(s: &Site<'_, 'g>, y: Value<'g>) -> Result<Value<'g>> {
    if is_integer(s.dtype(0)) { y.trunc() } else { Ok(y) }
}

fn across<'g>(s: &Site<'_, 'g>, function: Function) -> Result<Value<'g>> {
    s.layer.inputs.iter().skip(1).try_fold(s.x()?, |so_far, &next| so_far.map(function, &[next]))
}

fn at_least<'g>(a: Value<'g>, b: Value<'g>) -> Result<Value<'g>> {
    a.greater(b)?.maximum(a.equal(b)?)
}

/// A function of the first two inputs, which are known.
fn pairwise<'g>(s: &Site<'_, 'g>, function: impl Fn(f64, f64) -> f64) -> Result<Value<'g>> {
    let extents = shape::broadcast(&s.x()?.shape(), &s.input(1)?.shape())?;
    shape::checked_len(&extents)?;
    let places =
        |position| offsets(&extents, &repeating_strides(&shape::with_rank(&s.input(position)?.shape(), extents.len())));
    let (a, b) = (s.numbers(0)?, s.numbers(1)?);
    let results = places(0)?.into_iter().zip(places(1)?).map(|(i, j)| function(a[i], b[j]));
    s.graph.numbers(&extents, &crate::limits::collected(results)?)
}

fn remainder<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let follows_divisor = !s.flag("fmod");
    pairwise(s, |a, b| match a % b {
        rest if follows_divisor && rest == 0.0 => 0f64.copysign(b),
        rest if follows_divisor && (rest < 0.0) != (b < 0.0) => rest + b,
        rest => rest,
    })
}

fn bitwise<'g>(s: &Site<'_, 'g>, function: impl Fn(i128, i128) -> i128) -> Result<Value<'g>> {
    let dtype = s.dtype(0);
    require(is_integer(dtype), &[s.x()?], "whole numbers")?;
    let (least, count) = (range(dtype)[0] as i128, 1i128 << bits(dtype));
    // The largest 64-bit numbers are held as one more.
    let whole = |number: f64| (number as i128).min(least + count - 1);
    let result = |a, b| function(whole(a), whole(b)).wrapping_sub(least).rem_euclid(count) + least;
    let is_exact = std::cell::Cell::new(true);
    let y = pairwise(s, |a, b| {
        is_exact.set(is_exact.get() && whole(result(a, b) as f64) == result(a, b));
        result(a, b) as f64
    })?;
    if is_exact.get() { Ok(y) } else { Err(unsupported("a whole number beyond 2^53")) }
}

/// A float beyond the range of a type of whole numbers becomes its nearest end, and NaN becomes 0.
fn cast<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let (x, from) = (s.x()?, s.dtype(0));
    match s.layer.output_type(0) {
        to if to == from => Ok(x),
        DType::Bool => x.select(1.0, 0.0),
        DType::F16 => x.map(Function::Half, &[]),
        DType::Bf16 => x.map(Function::Brain, &[]),
        to if is_integer(to) && is_float(from) => {
            let [least, most] = range(to).map(|end| s.graph.numbers(&[], &[end]));
            x.equal(x)?.select(x.trunc()?.maximum(least?)?.minimum(most?)?, 0.0)
        }
        _ => Ok(x),
    }
}
