//! Operators whose shapes follow from their values.

use std::collections::BTreeMap;

use super::indexing::pick;
use super::site::{Site, axis_of, require};
use super::{Definition, INDEX, INDEXED, many, one};
use crate::{Result, Value, limits, shape};

pub const ALL: &[Definition] = &[
    one("NonZero", "", |s| {
        let (from, found) = (s.x()?.shape(), nonzero(s, 0)?);
        let (strides, len) = (shape::strides(&from), shape::checked_len(&[from.len(), found.len()])?);
        let index = |at: usize| (found[at % found.len()] / strides[at / found.len()] % from[at / found.len()]) as f64;
        s.graph.numbers(&[from.len(), found.len()], &limits::collected((0..len).map(index))?)
    })
    .eager()
    .gives(INDEX),
    one("Compress", "axis", |s| {
        let (x, axis) = along_axis(s)?;
        pick(x, axis, nonzero(s, 1)?.into_iter())
    })
    .eager(),
    many("Unique", "axis sorted", unique).eager().gives(INDEXED),
    one("NonMaxSuppression", "center_point_box", suppress).eager().gives(INDEX),
];

fn nonzero(s: &Site<'_, '_>, position: usize) -> Result<Vec<usize>> {
    Ok(s.numbers(position)?.into_iter().enumerate().filter(|&(_, value)| value != 0.0).map(|(at, _)| at).collect())
}

/// The first input and its axis, or with none stated, that input as a vector.
fn along_axis<'g>(s: &Site<'_, 'g>) -> Result<(Value<'g>, usize)> {
    let x = s.x()?;
    match s.operator.int("axis") {
        Some(axis) => Ok((x, axis_of(axis, x.rank())?)),
        None => Ok((x.reshape(&[shape::len(&x.shape())])?, 0)),
    }
}

fn unique<'g>(s: &Site<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let ((x, axis), values) = (along_axis(s)?, s.numbers(0)?);
    let from = x.shape();
    let (len, inner) = (from[axis], shape::len(&from[axis + 1..]));
    // Bits that sort as the numbers do, with one zero and one NaN.
    let key = |&value: &f64| match (if value.is_nan() { f64::NAN } else { value + 0.0 }).to_bits() as i64 {
        bits @ 0.. => bits,
        bits => bits ^ i64::MAX,
    };
    let mut groups: BTreeMap<Vec<i64>, Vec<usize>> = BTreeMap::new();
    for index in 0..len {
        let runs = (0..shape::len(&from[..axis])).map(|outer| &values[(outer * len + index) * inner..][..inner]);
        groups.entry(runs.flatten().map(key).collect()).or_default().push(index);
    }
    let mut groups = Vec::from_iter(groups.into_values());
    if s.int("sorted", 1) == 0 {
        groups.sort();
    }
    let mut inverse = limits::filled(len, 0)?;
    groups.iter().enumerate().for_each(|(number, group)| group.iter().for_each(|&index| inverse[index] = number));
    let firsts = Vec::from_iter(groups.iter().map(|group| group[0]));
    let list =
        |values: &[usize]| s.graph.numbers(&[values.len()], &Vec::from_iter(values.iter().map(|&value| value as f64)));
    Ok(vec![
        pick(x, axis, firsts.iter().copied())?,
        list(&firsts)?,
        list(&inverse)?,
        list(&Vec::from_iter(groups.iter().map(Vec::len)))?,
    ])
}

/// The least and the most along each of two axes.
type Sides = [[f32; 2]; 2];

fn overlap(a: &Sides, b: &Sides) -> f32 {
    let area = |sides: &Sides| sides.iter().map(|[low, high]| (high - low).max(0.0)).product::<f32>();
    let shared = area(&[0, 1].map(|axis| [a[axis][0].max(b[axis][0]), a[axis][1].min(b[axis][1])]));
    shared / (area(a) + area(b) - shared)
}

fn suppress<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let ([batch, count, corners], [images, classes, scored]) = (s.x()?.extents()?, s.input(1)?.extents()?);
    require(
        corners == 4 && batch == images && count == scored,
        &[s.x()?, s.input(1)?],
        "a score for each class of each box",
    )?;
    let sides = |given: &[f64]| {
        [0, 1].map(|axis| match (given[axis] as f32, given[axis + 2] as f32) {
            (centre, size) if s.flag("center_point_box") => [centre - size / 2.0, centre + size / 2.0],
            (one, other) => [one.min(other), one.max(other)],
        })
    };
    let (boxes, scores) = (limits::collected(s.numbers(0)?.chunks(4).map(sides))?, s.numbers(1)?);
    let (most, limit, least) = (s.scalar(2)?.unwrap_or(0.0) as usize, s.scalar(3)?.unwrap_or(0.0) as f32, s.scalar(4)?);
    let mut rows = Vec::new();
    for (line, scores) in scores.chunks(count.max(1)).enumerate() {
        let (boxes, mut kept) = (&boxes[line / classes * count..], Vec::<usize>::new());
        let mut ranked = Vec::from_iter((0..count).filter(|&index| least.is_none_or(|least| scores[index] > least)));
        ranked.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        for index in ranked {
            if kept.len() < most && !kept.iter().any(|&better| overlap(&boxes[index], &boxes[better]) > limit) {
                kept.push(index);
            }
        }
        rows.extend(
            kept.into_iter().flat_map(|index| [line / classes, line % classes, index]).map(|index| index as f64),
        );
    }
    s.graph.numbers(&[rows.len() / 3, 3], &rows)
}
