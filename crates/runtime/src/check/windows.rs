//! What a step's convolution or pooling must give, from the reference.

use sextant_graph::primitive::{Primitive, Reduction};
use sextant_graph::{Node, Result, Tensor, Weight, limits, shape};
use sextant_plan::{Core, Nchw, Source, Step};

use super::bounds::{Bound, EXACT_UNITS, ROUNDING, TINY, unit};

/// A filter whose output channels are mixtures of a few that each group shares. The reference then convolves with only
/// those few, and still knows every output.
#[derive(Clone)]
pub struct Filter {
    /// `[groups * rank, channels, rows, columns]`.
    pub basis: Tensor,
    /// `[outputs, rank]`.
    pub mix: Tensor,
}

impl Filter {
    /// Any filter: each output is its own basis.
    pub fn whole(filter: Tensor) -> Result<Self> {
        let outputs = filter.shape()[0];
        Ok(Self { basis: filter, mix: Tensor::new(&[outputs, 1], limits::filled(outputs, 1f32)?)? })
    }

    /// The first of the rows of the basis that an output is mixed from.
    fn first_row(&self, output: usize) -> usize {
        let (outputs, rank) = (self.mix.shape()[0], self.mix.shape()[1]);
        output / (outputs / (self.basis.shape()[0] / rank)) * rank
    }

    /// The filter that a kernel gets.
    pub fn weight(&self) -> Result<Weight> {
        let shape = [&self.mix.shape()[..1], &self.basis.shape()[1..]].concat();
        let (filter, depth, rank) = (self.clone(), shape::len(&shape[1..]), self.mix.shape()[1]);
        Weight::from_ranges(&shape, move |mut start, mut values| {
            let (basis, mix) = (filter.basis.values::<f32>()?, filter.mix.values::<f32>()?);
            while !values.is_empty() {
                let (output, term) = (start / depth, start % depth);
                let (part, rest) = values.split_at_mut(values.len().min(depth - term));
                part.fill(0.0);
                for (row, share) in (filter.first_row(output)..).zip(&mix[output * rank..][..rank]) {
                    part.iter_mut().zip(&basis[row * depth + term..]).for_each(|(sum, value)| *sum += share * value);
                }
                (start, values) = (start + part.len(), rest);
            }
            Ok(())
        })
    }
}

/// The results of a convolution or a pooling, in row-major order.
pub struct Windows {
    values: Vec<f32>,
    /// The error allowed in each channel of each image.
    errors: Vec<f64>,
    /// What is allowed besides, as a share of the value, wherever that is not zero.
    relative: f64,
}

/// The largest magnitude, which is infinite if any value is not finite.
fn largest(values: &[f32]) -> f64 {
    let bits = values.iter().map(|value| value.abs().to_bits()).max().unwrap_or(0);
    f32::from_bits(bits.min(f32::INFINITY.to_bits())).into()
}

/// A weight's magnitude. A subnormal one is flushed to zero, so it counts as one whose rounding loses that much.
fn size(weight: f32) -> f64 {
    if weight.is_subnormal() { TINY / ROUNDING } else { weight.abs().into() }
}

fn finest(values: &[f32]) -> f64 {
    values.iter().map(|&value| unit(value.into())).fold(f64::INFINITY, f64::min)
}

impl Windows {
    /// `memory` is what the source's view reaches over. A pooling has no filter.
    pub fn new(step: &Step, source: &Source, memory: &[f32], filter: Option<&Filter>, growth: f64) -> Result<Self> {
        let (input, output) = (source.shape, Nchw::of(&step.shape));
        let (primitive, groups) = match &step.core {
            Core::Conv(conv) => (Primitive::Conv { windows: source.windows, groups: conv.groups }, conv.groups),
            Core::Pool(pool) => (Primitive::Pool(pool.reduction, source.windows), input.channels),
            _ => (Primitive::Reshape, 1),
        };
        let is_max = matches!(primitive, Primitive::Pool(Reduction::Max, _));
        let rows = filter.map_or(input.channels, |filter| filter.basis.shape()[0]);
        let node =
            Node { primitive, operands: Vec::new(), shape: vec![1, rows, output.height, output.width], layer: None };
        let (channels, taps) = (input.channels / groups, source.taps());
        let (mut terms, mut weight_unit) = (taps, 1.0);
        if let Some(Filter { basis, mix }) = filter {
            let used = |row: &[f32]| row.iter().filter(|&&weight| weight != 0.0).count();
            terms = basis.values()?.chunks(channels * taps).map(used).max().unwrap_or(0) * mix.shape()[1];
            weight_unit = finest(basis.values()?) * finest(mix.values()?);
        }
        // Short sums get the worst case. In long ones, roundings grow as a random walk unless the terms have one sign,
        // and then the value is as large as they are, which `relative` covers.
        let chain = (terms as f64).min(32.0 + 2.0 * (terms as f64).sqrt()) + 4.0;

        let (mut values, mut errors) = (limits::reserved(shape::len(&step.shape))?, Vec::new());
        let image_shape = [1, input.channels, input.height, input.width];
        for image in 0..input.batch {
            let start = image * source.strides().batch;
            let pixels = limits::collected(source.view.positions(&image_shape).map(|at| memory[start + at]))?;
            let peaks: Vec<f64> = pixels.chunks(input.plane()).map(largest).collect();
            let exact_below = if growth == 1.0 { EXACT_UNITS * finest(&pixels) * weight_unit } else { 0.0 };
            // A partial sum may overflow though the whole does not, and a transform enlarges the pixels themselves.
            let highest = if growth == 1.0 { 0.0 } else { peaks.iter().copied().fold(0.0, f64::max) };
            let error = |magnitude: f64| match magnitude {
                _ if is_max => 0.0,
                _ if growth.powi(3) * magnitude.max(highest) > f32::MAX.into() => f64::INFINITY,
                _ if magnitude <= exact_below => 0.0,
                _ => growth * chain * ROUNDING * magnitude + 1e-30,
            };
            let mut operands = vec![Tensor::new(&image_shape, pixels)?];
            operands.extend(filter.map(|filter| filter.basis.clone()));
            let sums = sextant_reference::evaluate_node(&node, &operands)?;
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
            let magnitudes: Vec<f64> =
                filter.basis.values()?.chunks(channels * taps).enumerate().map(magnitude).collect();
            for (channel, shares) in filter.mix.values::<f32>()?.chunks(filter.mix.shape()[1]).enumerate() {
                let (plane, mut magnitude) = (values.len(), 0.0);
                values.resize(plane + output.plane(), 0.0);
                for (row, share) in (filter.first_row(channel)..).zip(shares) {
                    let sums = &sums.values::<f32>()?[row * output.plane()..];
                    values[plane..].iter_mut().zip(sums).for_each(|(value, sum)| *value += share * sum);
                    magnitude += f64::from(share.abs()) * magnitudes[row];
                }
                errors.push(error(magnitude));
            }
        }
        Ok(Self { values, errors, relative: terms as f64 / 4.0 * ROUNDING })
    }

    /// The result at a row-major `position`, which lies in this channel of this image, counted over all images.
    #[inline]
    pub fn at(&self, position: usize, plane: usize) -> Bound {
        match (self.values[position], self.errors[plane]) {
            (value, 0.0) => Bound::of(value),
            (value, error) => Bound::new(value.into(), error + self.relative * f64::from(value.abs())),
        }
    }
}
