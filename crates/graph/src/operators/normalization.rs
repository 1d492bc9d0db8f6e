//! Normalisations.

use super::site::{Site, axes_of, require, unsupported};
use super::{Definition, many, one};
use crate::layers::{along, taps};
use crate::primitive::Window;
use crate::{DType, Result, Value, shape};

pub const ALL: &[Definition] = &[
    many("BatchNormalization", "epsilon momentum spatial training_mode", batch).but("further outputs before opset 14"),
    one("InstanceNormalization", "epsilon", |s| {
        let x = s.images(0)?;
        scaled(s, standardized(s, x, &Vec::from_iter(2..x.rank()))?[0])
    }),
    one("GroupNormalization", "epsilon num_groups stash_type", |s| {
        let (x, groups) = (s.images(0)?, s.count("num_groups")?);
        let from = x.shape();
        let y = standardized(s, x.reshape(&[from[0], groups, shape::len(&from[1..]) / groups])?, &[2])?[0];
        // Before opset 21, a group has one scale.
        if s.version < 21 { scaled(s, y)?.reshape(&from) } else { scaled(s, y.reshape(&from)?) }
    }),
    many("LayerNormalization", "axis epsilon stash_type", |s| {
        let [y, mean, inverse] = standardized(s, s.x()?, &Vec::from_iter(s.axis(-1)?..s.x()?.rank()))?;
        let y = y.mul(s.input(1)?)?;
        Ok(vec![s.optional(2).map_or(Ok(y), |bias| y.add(bias))?, mean, inverse])
    })
    .gives(
        |operator, inputs, output| {
            if output == 0 { *inputs.first()? } else { operator.dtype("stash_type", Some(DType::F32)) }
        },
    ),
    one("RMSNormalization", "axis epsilon stash_type", |s| {
        let power = s.x()?.mul(s.x()?)?.mean(&Vec::from_iter(s.axis(-1)?..s.x()?.rank()))?;
        s.x()?.mul(power.add(s.float("epsilon", 1e-5))?.sqrt()?.recip()?)?.mul(s.input(1)?)
    })
    .gives(|_, inputs, _| *inputs.get(1)?),
    one("MeanVarianceNormalization", "axes epsilon", |s| {
        let axes = axes_of(s.operator.ints("axes").unwrap_or(&[0, 2, 3]), s.x()?.rank())?;
        let centred = s.x()?.sub(s.x()?.mean(&axes)?)?;
        centred.div(centred.mul(centred)?.mean(&axes)?.sqrt()?.add(s.float("epsilon", 1e-9))?)
    }),
    one("LpNormalization", "axis p", |s| {
        let (x, axis) = (s.x()?, s.axis(-1)?);
        let norm = match s.int("p", 2) {
            1 => x.abs()?.sum(&[axis])?,
            2 => x.mul(x)?.sum(&[axis])?.sqrt()?,
            p => return Err(unsupported(format_args!("`p` = {p}"))),
        };
        norm.select(x.div(norm)?, 0.0)
    }),
    one("LRN", "alpha beta bias size", |s| {
        let (x, size) = (s.images(0)?, s.count("size")?);
        let window = Window { kernel: size, pad_before: (size - 1) / 2, pad_after: size / 2, ..Window::POINT };
        let terms = taps(x.mul(x)?, 1, window, 0.0)?;
        let sum = terms[1..].iter().try_fold(terms[0], |sum, &term| sum.add(term))?;
        x.mul(sum.mul(s.float("alpha", 1e-4) / size as f32)?.add(s.float("bias", 1.0))?.pow(-s.float("beta", 0.75))?)
    }),
];

/// The values at a mean of 0 and a variance of 1, their mean, and one over their deviation.
fn standardized<'g>(s: &Site<'_, 'g>, x: Value<'g>, axes: &[usize]) -> Result<[Value<'g>; 3]> {
    let mean = x.mean(axes)?;
    let centred = x.sub(mean)?;
    let inverse = centred.mul(centred)?.mean(axes)?.add(s.float("epsilon", 1e-5))?.sqrt()?.recip()?;
    Ok([centred.mul(inverse)?, mean, inverse])
}

/// An input with a value for each channel of `x`, or for each element of a sample.
fn by_channel<'g>(s: &Site<'_, 'g>, position: usize, x: Value<'g>) -> Result<Value<'g>> {
    let (values, from) = (s.input(position)?, x.shape());
    require(values.shape() == [from[1]] || values.shape() == from[1..], &[x, values], "a value for each channel")?;
    if values.rank() == 1 { values.reshape(&along(1, from.len(), from[1])) } else { Ok(values) }
}

fn scaled<'g>(s: &Site<'_, 'g>, y: Value<'g>) -> Result<Value<'g>> {
    y.mul(by_channel(s, 1, y)?)?.add(by_channel(s, 2, y)?)
}

fn batch<'g>(s: &Site<'_, 'g>) -> Result<Vec<Value<'g>>> {
    let x = s.images(0)?;
    let stored = [by_channel(s, 3, x)?.detach()?, by_channel(s, 4, x)?.detach()?];
    let normalized = |[mean, variance]: [Value<'g>; 2]| {
        scaled(s, x.sub(mean)?.mul(variance.add(s.float("epsilon", 1e-5))?.sqrt()?.recip()?)?)
    };
    if !s.flag("training_mode") {
        return if s.layer.output_count() > 1 {
            Err(unsupported("its form for training before opset 14"))
        } else {
            Ok(vec![normalized(stored)?])
        };
    }
    let (others, momentum) = (Vec::from_iter((0..x.rank()).filter(|&axis| axis != 1)), s.float("momentum", 0.9));
    let mean = x.mean(&others)?;
    let own = [mean, x.sub(mean)?.mul(x.sub(mean)?)?.mean(&others)?];
    let running =
        |index: usize| stored[index].mul(momentum)?.add(own[index].mul(1.0 - momentum)?)?.reshape(&[x.shape()[1]]);
    Ok(vec![normalized(own)?, running(0)?, running(1)?])
}
