//! Reading images at places that another tensor gives.

use super::products::{matmul, transposed};
use super::site::{Site, extents, require, unsupported};
use super::{Definition, one};
use crate::layers::positions;
use crate::{Result, Value, shape};

pub const ALL: &[Definition] = &[
    one("GridSample", "align_corners mode padding_mode", grid_sample),
    one("AffineGrid", "align_corners", affine_grid).known(&[1]),
];

fn affine_grid<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let size = extents(&s.integers(1)?)?;
    require(size.len() > 2, &[s.input(1)?], "the size of a batch of images")?;
    let (sizes, count) = (&size[2..], size.len() - 2);
    let coordinate = |axis: usize| {
        let (len, places) = (sizes[axis] as f32, positions(s.graph, axis, count + 1, sizes[axis])?);
        let spread = if s.flag("align_corners") {
            places.mul(2.0 / (len - 1.0).max(1.0))?
        } else {
            places.add(0.5)?.mul(2.0 / len)?
        };
        spread.sub(1.0)
    };
    let columns = (0..count)
        .rev()
        .map(coordinate)
        .chain([s.number(1.0)])
        .map(|column| column?.broadcast(&[sizes, &[1]].concat()));
    let points =
        s.graph.concat(&columns.collect::<Result<Vec<_>>>()?, count)?.reshape(&[shape::len(sizes), count + 1])?;
    matmul(points, transposed(s.x()?)?)?.reshape(&[&size[..1], sizes, &[count]].concat())
}

/// Mirrors places into a range.
fn reflected(at: Value<'_>, [low, high]: [f32; 2]) -> Result<Value<'_>> {
    let period = (2.0 * (high - low)).max(f32::MIN_POSITIVE);
    let from_low = at.sub(low)?;
    from_low.sub(from_low.div(period)?.round()?.mul(period)?)?.abs()?.minimum(high - low)?.add(low)
}

/// Along one axis, the pixels that a place reads, and their weights.
fn taps<'g>(s: &Site<'_, 'g>, place: Value<'g>, size: usize) -> Result<Vec<[Value<'g>; 2]>> {
    let (last, padding) = (size as f32 - 1.0, s.choice("padding_mode", &["zeros", "border", "reflection"])?);
    let ends = if s.flag("align_corners") { [0.0, last] } else { [-0.5, last + 0.5] };
    let at = place.add(1.0)?.mul((ends[1] - ends[0]) / 2.0)?.add(ends[0])?;
    let (first, mode) = (at.floor()?, s.choice("mode", &["linear", "bilinear", "nearest", "cubic", "bicubic"])?);
    let t = at.sub(first)?;
    let near = |d: Value<'g>| d.mul(1.25)?.sub(2.25)?.mul(d)?.mul(d)?.add(1.0);
    let far = |d: Value<'g>| d.sub(5.0)?.mul(d)?.add(8.0)?.mul(d)?.sub(4.0)?.mul(-0.75);
    let (first, weights) = match mode {
        "nearest" => (at.round()?, vec![s.number(1.0)?]),
        "linear" | "bilinear" => (first, vec![t.neg()?.add(1.0)?, t]),
        _ => (first.sub(1.0)?, vec![far(t.add(1.0)?)?, near(t)?, near(t.neg()?.add(1.0)?)?, far(t.neg()?.add(2.0)?)?]),
    };
    let tap = |(index, weight): (usize, Value<'g>)| {
        let pixel = first.add(index as f32)?;
        let pixel = if padding == "reflection" { reflected(pixel, ends)?.round()? } else { pixel };
        let inside = pixel.greater(0.0)?.select(pixel.minimum(last)?, 0.0)?;
        Ok([inside, if padding == "zeros" { inside.equal(pixel)?.select(weight, 0.0)? } else { weight }])
    };
    weights.into_iter().enumerate().map(tap).collect()
}

fn grid_sample<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let (x, grid) = (s.images(1)?, s.input(1)?);
    let (from, by, count) = (x.shape(), grid.shape(), x.rank() - 2);
    require(
        by.len() == from.len() && by[count + 1] == count && count <= 3 && !from.contains(&0),
        &[x, grid],
        "a place for each output",
    )?;
    let (pixels, outputs) = (shape::len(&from[2..]), &by[1..=count]);
    if pixels > 1 << f32::MANTISSA_DIGITS {
        return Err(unsupported("an image of more than 2^24 pixels"));
    }
    let mut terms = vec![[s.number(0.0)?, s.number(1.0)?]];
    for (axis, &size) in from[2..].iter().enumerate() {
        let own =
            taps(s, grid.narrow(count + 1, count - 1 - axis, 1)?.reshape(&[by[0], 1, shape::len(outputs)])?, size)?;
        let pairs = terms.iter().flat_map(|outer| own.iter().map(move |inner| (outer, inner)));
        terms = pairs
            .map(|([row, a], [column, b])| Ok([row.mul(size as f32)?.add(*column)?, a.mul(*b)?]))
            .collect::<Result<_>>()?;
    }
    let flat = x.reshape(&[from[0], from[1], pixels])?;
    let sum = terms
        .into_iter()
        .try_fold(s.number(0.0)?, |sum, [pixel, weight]| sum.add(flat.gather(2, pixel)?.mul(weight)?))?;
    sum.reshape(&[&from[..2], outputs].concat())
}
