//! What a step's convolution or pooling must give, from the reference.

use sextant_graph::primitive::{Primitive, Reduction};
use sextant_graph::{Result, limits, shape};
use sextant_plan::{Core, Nchw, Source, Step};

use super::filter::Filter;
use super::results::{Results, evaluate, finest, image, largest, size, sum_error};

/// `memory` is what the source's view reaches over. A pooling has no filter.
pub fn results(step: &Step, source: &Source, memory: &[f32], filter: Option<&Filter>, growth: f64) -> Result<Results> {
    let (input, output) = (source.shape, Nchw::of(&step.shape));
    let (primitive, groups) = match &step.core {
        Core::Conv(conv) => (Primitive::Conv { windows: source.windows, groups: conv.groups }, conv.groups),
        Core::Pool(pool) => (Primitive::Pool(pool.reduction, source.windows), input.channels),
        _ => (Primitive::Reshape, 1),
    };
    let is_max = matches!(primitive, Primitive::Pool(Reduction::Max, _));
    let rows = filter.map_or(input.channels, |filter| filter.basis.shape()[0]);
    let (channels, taps) = (input.channels / groups, source.taps());
    let (terms, weight_unit) = (filter.map_or(Ok(taps), Filter::terms)?, filter.map_or(Ok(1.0), Filter::unit)?);

    let (mut values, mut errors) = (limits::reserved(shape::len(&step.shape))?, Vec::new());
    for index in 0..input.batch {
        let pixels = image(&source.view, input, memory, index)?;
        let peaks: Vec<f64> = pixels.values()?.chunks(input.plane()).map(largest).collect();
        let unit = finest(pixels.values()?) * weight_unit;
        // A transform enlarges the pixels themselves.
        let highest = if growth == 1.0 { 0.0 } else { peaks.iter().copied().fold(0.0, f64::max) };
        let error = |magnitude: f64| match magnitude {
            _ if is_max => 0.0,
            _ if growth.powi(3) * highest > f32::MAX.into() => f64::INFINITY,
            _ => sum_error(terms, magnitude, unit, growth),
        };
        let operands: Vec<_> = std::iter::once(pixels).chain(filter.map(|filter| filter.basis.clone())).collect();
        let sums = evaluate(primitive.clone(), &operands, &[1, rows, output.height, output.width])?;
        let Some(filter) = filter else {
            values.extend_from_slice(sums.values()?);
            errors.extend(peaks.iter().map(|peak| error(taps as f64 * peak)));
            continue;
        };
        // At least the sum of the magnitudes of any output's terms.
        let magnitude = |(row, weights): (usize, &[f32])| -> f64 {
            let sizes = weights.chunks(taps).map(|taps| taps.iter().copied().map(size).sum::<f64>());
            sizes.zip(&peaks[row / (rows / groups) * channels..]).map(|(size, peak)| size * peak).sum()
        };
        let magnitudes: Vec<f64> = filter.rows()?.enumerate().map(magnitude).collect();
        filter.mix_into(&mut values, sums.values()?)?;
        errors.extend(filter.mixed_magnitudes(&magnitudes)?.into_iter().map(error));
    }
    Ok(Results::new(step, values, (errors, 2), terms))
}
