//! Resizing, an axis at a time: each output is a weighted sum of a few inputs, which lowering works out.

use super::indexing::pick;
use super::site::{Site, axes_of, extent, require, spliced};
use super::{Definition, one};
use crate::layers::along;
use crate::types::is_integer;
use crate::{Result, Value, limits, shape};

const ATTRIBUTES: &str = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside \
                          extrapolation_value keep_aspect_ratio_policy mode nearest_mode";

const MAPPINGS: [&str; 7] = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
];

pub const ALL: &[Definition] = &[
    one("Resize", ATTRIBUTES, resize).moves().known(&[1, 2, 3]),
    one("Upsample", "mode scales", resize).moves().known(&[1]),
];

/// One resized axis.
#[derive(Clone, Copy)]
struct Axis {
    axis: usize,
    input: usize,
    output: usize,
    scale: f64,
    /// The part of the input that is taken, as shares of it.
    crop: [f64; 2],
}

fn is_old(s: &Site<'_, '_>) -> bool {
    s.version < 11 || s.operator.name == "Upsample"
}

fn mapping(s: &Site<'_, '_>) -> Result<&'static str> {
    if is_old(s) { Ok("asymmetric") } else { s.choice("coordinate_transformation_mode", &MAPPINGS) }
}

fn axes(s: &Site<'_, '_>) -> Result<Vec<Axis>> {
    let from = s.x()?.shape();
    let axes = s.operator.ints("axes").map_or(Ok((0..from.len()).collect()), |axes| axes_of(axes, from.len()))?;
    let given = |position| s.optional(position).map_or(Ok(Vec::new()), |_| s.numbers(position));
    let stated = s.floats("scales").map(|scales| scales.iter().copied().map(f64::from).collect());
    let (mut scales, sizes) = (stated.map_or_else(|| given(if is_old(s) { 1 } else { 2 }), Ok)?, given(3)?);
    let crops = if mapping(s)? == "tf_crop_and_resize" { given(1)? } else { Vec::new() };
    let policy = s.choice("keep_aspect_ratio_policy", &["stretch", "not_larger", "not_smaller"])?;
    if !sizes.is_empty() {
        scales = sizes.iter().zip(&axes).map(|(size, &axis)| size / from[axis].max(1) as f64).collect();
        let common = scales.iter().copied().reduce(if policy == "not_larger" { f64::min } else { f64::max });
        scales.iter_mut().filter(|_| policy != "stretch").for_each(|scale| *scale = common.unwrap_or(1.0));
    }
    require(
        scales.len() == axes.len() && scales.iter().all(|&scale| scale >= 0.0),
        &[s.x()?],
        "a size or a scale for each axis",
    )?;
    let axis = |(index, &axis): (usize, &usize)| {
        let (input, scale) = (from[axis], scales[index]);
        let crop = [crops.get(index).copied().unwrap_or(0.0), crops.get(axes.len() + index).copied().unwrap_or(1.0)];
        // The product is rounded as a scale is, so that a third of 9 is 3.
        let output = if sizes.is_empty() { f64::from(input as f32 * scale as f32) } else { input as f64 * scale + 0.5 };
        Ok(Axis { axis, input, output: extent(output as i64)?, scale, crop })
    };
    axes.iter().enumerate().map(axis).collect()
}

impl Axis {
    /// Where an output lies in the input.
    fn source(&self, mapping: &str, output: usize) -> f64 {
        let Self { scale, crop: [start, end], .. } = *self;
        let (at, input, len) = (output as f64, self.input as f64, self.output as f64);
        match mapping {
            "asymmetric" => at / scale,
            "tf_half_pixel_for_nn" => (at + 0.5) / scale,
            "align_corners" | "pytorch_half_pixel" if self.output == 1 => 0.0,
            "align_corners" => at * (input - 1.0) / (len - 1.0),
            "tf_crop_and_resize" if self.output == 1 => (start + end) / 2.0 * (input - 1.0),
            "tf_crop_and_resize" => (start + at * (end - start) / (len - 1.0)) * (input - 1.0),
            "half_pixel_symmetric" => input / 2.0 * (1.0 - len / (input * scale)) + (at + 0.5) / scale - 0.5,
            _ => (at + 0.5) / scale - 0.5,
        }
    }

    fn clamped(&self, at: f64) -> usize {
        (at as usize).min(self.input - 1)
    }
}

/// The weight of a cubic convolution at a distance.
fn cubic(distance: f64, a: f64) -> f64 {
    match distance {
        ..=1.0 => ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0,
        ..2.0 => ((distance - 5.0) * distance + 8.0) * distance * a - 4.0 * a,
        _ => 0.0,
    }
}

fn nearest<'g>(s: &Site<'_, 'g>, x: Value<'g>, own: Axis, sources: &[f64]) -> Result<Value<'g>> {
    let mode = match is_old(s) {
        true => {
            if own.scale < 1.0 {
                "ceil"
            } else {
                "floor"
            }
        }
        false => s.choice("nearest_mode", &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])?,
    };
    // A place that is whole or halfway but for the rounding of a scale counts as such.
    let rounded = |&at: &f64| match (mode, f64::from(at as f32)) {
        ("floor", at) => own.clamped(at.floor()),
        ("ceil", at) => own.clamped(at.ceil()),
        ("round_prefer_ceil", at) => own.clamped((at + 0.5).floor()),
        (_, at) => own.clamped((at - 0.5).ceil()),
    };
    let (from, repeats) = (x.shape(), own.output / own.input);
    if repeats * own.input == own.output
        && sources.iter().map(rounded).enumerate().all(|(at, source)| source == at / repeats)
    {
        let copies = x.reshape(&spliced(&from, own.axis, &[own.input, 1]))?.broadcast(&spliced(
            &from,
            own.axis,
            &[own.input, repeats],
        ))?;
        return copies.reshape(&spliced(&from, own.axis, &[own.output]));
    }
    pick(x, own.axis, sources.iter().map(rounded))
}

fn interpolated<'g>(s: &Site<'_, 'g>, x: Value<'g>, own: Axis, sources: &[f64], is_cubic: bool) -> Result<Value<'g>> {
    let (squeeze, a) =
        (if s.flag("antialias") { own.scale.min(1.0) } else { 1.0 }, s.float("cubic_coeff_a", -0.75).into());
    let radius = extent((if is_cubic { 2.0 } else { 1.0 } / squeeze).ceil() as i64)?;
    shape::checked_len(&[2, radius, own.output])?;
    let place = |at: f64, tap: usize| at.floor() + (tap + 1) as f64 - radius as f64;
    let weight = |at: f64, tap: usize| match (place(at, tap) - at).abs() * squeeze {
        _ if s.flag("exclude_outside") && !(0.0..own.input as f64).contains(&place(at, tap)) => 0.0,
        distance if is_cubic => cubic(distance, a),
        distance => (1.0 - distance).max(0.0),
    };
    let totals = limits::collected(sources.iter().map(|&at| (0..2 * radius).map(|tap| weight(at, tap)).sum::<f64>()))?;
    let term = |tap: usize| {
        let weights = limits::collected(sources.iter().zip(&totals).map(|(&at, total)| weight(at, tap) / total))?;
        let taken = pick(x, own.axis, sources.iter().map(|&at| own.clamped(place(at, tap))))?;
        taken.mul(s.graph.numbers(&along(own.axis, x.rank(), own.output), &weights)?)
    };
    (1..2 * radius).try_fold(term(0)?, |sum, tap| sum.add(term(tap)?))
}

fn resize<'g>(s: &Site<'_, 'g>) -> Result<Value<'g>> {
    let (mode, mapping) = (s.choice("mode", &["nearest", "linear", "bilinear", "cubic"])?, mapping(s)?);
    let (mut y, mut is_outside) = (s.x()?, None);
    for own in axes(s)?.into_iter().filter(|own| own.input != own.output || own.scale != 1.0 || own.crop != [0.0, 1.0])
    {
        require(own.input > 0 && own.output > 0, &[y], "sizes above 0")?;
        shape::checked_len(&spliced(&y.shape(), own.axis, &[own.output]))?;
        let sources = limits::collected((0..own.output).map(|output| own.source(mapping, output)))?;
        y = if mode == "nearest" {
            nearest(s, y, own, &sources)?
        } else {
            interpolated(s, y, own, &sources, mode == "cubic")?
        };
        if mapping == "tf_crop_and_resize" {
            let marks = sources.iter().map(|&at| f32::from(!(0.0..=(own.input - 1) as f32).contains(&(at as f32))));
            let marks = s.graph.constant(&along(own.axis, y.rank(), own.output), limits::collected(marks)?)?;
            is_outside = Some(is_outside.map_or(Ok(marks), |others| marks.maximum(others))?);
        }
    }
    let y =
        is_outside.map_or(Ok(y), |is_outside: Value<'g>| is_outside.select(s.float("extrapolation_value", 0.0), y))?;
    if is_integer(s.dtype(0)) && mode != "nearest" { y.round() } else { Ok(y) }
}
