//! Tensors that are stored, or follow from shapes.

use super::site::{Site, extent, extents, require};
use super::{Attribute, Definition, INDEX, one};
use crate::layers::positions;
use crate::{DType, Error, Init, Result, Value, limits, shape};

pub const ALL: &[Definition] = &[
    one("Constant", "value dtype", stored).moves().gives(|operator, _, _| operator.dtype("dtype", None)),
    one("Weight", "shape dtype learned", weight).moves().gives(|operator, _, _| operator.dtype("dtype", None)),
    one("ConstantOfShape", "value dtype", |s| {
        let value = if s.operator.attributes.contains_key("value") { stored(s)?.reshape(&[])? } else { s.number(0.0)? };
        value.broadcast(&extents(&s.integers(0)?)?)
    })
    .moves()
    .known(&[0])
    .gives(|operator, _, _| operator.dtype("dtype", Some(DType::F32))),
    one("Shape", "start end", |s| {
        let all: Vec<f64> = s.x()?.shape().into_iter().map(|extent| extent as f64).collect();
        let rank = all.len() as i64;
        let place = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
        let part = all.get(place(s.int("start", 0))..place(s.int("end", rank))).unwrap_or_default();
        s.graph.numbers(&[part.len()], part)
    })
    .shapes(&[0])
    .gives(INDEX),
    one("Size", "", |s| s.graph.numbers(&[], &[shape::len(&s.x()?.shape()) as f64])).shapes(&[0]).gives(INDEX),
    one("Range", "stash_type", |s| {
        let (start, limit, step) = (s.needed(0)?, s.needed(1)?, s.needed(2)?);
        let len = extent(((limit - start) / step).ceil().max(0.0) as i64)?;
        s.graph.numbers(&[len], &limits::collected((0..len).map(|index| start + index as f64 * step))?)
    })
    .eager(),
    one("EyeLike", "dtype k", |s| {
        require(s.x()?.rank() == 2, &[s.x()?], "a matrix")?;
        diagonals(s, &s.x()?.shape())?.equal(s.int("k", 0) as f32)
    })
    .shapes(&[0])
    .gives(|operator, inputs, _| operator.dtype("dtype", *inputs.first()?)),
];

/// For the last two of these axes, each element's column less its row.
pub fn diagonals<'g>(s: &Site<'_, 'g>, extents: &[usize]) -> Result<Value<'g>> {
    let &[.., rows, columns] = extents else { return Err(Error::shape("it needs at least two axes")) };
    positions(s.graph, 1, 2, columns)?.sub(positions(s.graph, 0, 2, rows)?)
}

fn stored<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    match s.operator.attributes.get("value") {
        Some(Attribute::Array(extents, numbers)) => s.graph.numbers(extents, numbers),
        _ => Err(Error::invalid("it has no value")),
    }
}

fn weight<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let extents = extents(s.operator.ints("shape").unwrap_or_default())?;
    let init = match extents[..] {
        [] | [_] => Init::Around(1.0),
        [rows, _] => Init::FanIn(rows),
        [_, ref rest @ ..] => Init::FanIn(shape::len(rest)),
    };
    if s.flag("learned") {
        s.layer.weight("weight", &extents, init)
    } else {
        s.layer.statistic("weight", &extents, init)
    }
}
