//! What the gradient of a filter or of a pooling must be, from the reference.

use sextant_graph::primitive::{Primitive, Reduction};
use sextant_graph::{Result, Tensor, limits, shape};
use sextant_plan::{FilterGradient, Nchw, PoolGradient, Step};

use super::filter::Filter;
use super::results::{Results, evaluate, finest, image, largest, size, sum_error};

/// How large the values of one channel are.
#[derive(Clone, Copy, Default)]
struct Norms {
    largest: f64,
    sum: f64,
    squares: f64,
}

impl Norms {
    fn take(&mut self, values: &[f32]) {
        self.largest = self.largest.max(largest(values));
        for size in values.iter().copied().map(size) {
            (self.sum, self.squares) = (self.sum + size, self.squares + size * size);
        }
    }

    /// At least the sum of the magnitudes of any products that use each of `other`'s values and its own once at most.
    fn times(self, other: Self) -> f64 {
        if !(self.largest + other.largest).is_finite() {
            return f64::INFINITY;
        }
        (self.largest * other.sum).min((self.squares * other.squares).sqrt())
    }
}

/// `memory` is what the source's view reaches over.
pub fn of_filter(
    step: &Step,
    core: &FilterGradient,
    memory: &[f32],
    gradient: &Filter,
    growth: f64,
) -> Result<Results> {
    let FilterGradient { source, groups, .. } = core;
    let (rows, output, channels) = (gradient.basis.shape()[0], core.gradient.shape, core.group_channels());
    let shape = [&[rows], &step.shape[1..]].concat();
    let (mut sums, mut unit) = (limits::filled(shape::len(&shape), 0f64)?, f64::INFINITY);
    let mut inputs = limits::filled(source.shape.channels, Norms::default())?;
    for index in 0..output.batch {
        let pixels = image(&source.view, source.shape, memory, index)?;
        inputs
            .iter_mut()
            .zip(pixels.values()?.chunks(source.shape.plane()))
            .for_each(|(norms, plane)| norms.take(plane));
        unit = unit.min(finest(pixels.values()?));
        let mut planes = limits::reserved(rows * output.plane())?;
        gradient.rows()?.for_each(|row| planes.extend_from_slice(&row[index * output.plane()..][..output.plane()]));
        // A sparse gradient leaves out most images.
        if planes.iter().any(|&value| value != 0.0) {
            let operands = [Tensor::new(&[1, rows, output.height, output.width], planes)?, pixels];
            let primitive = Primitive::ConvFilterGradient { windows: source.windows, groups: *groups };
            let part = evaluate(primitive, &operands, &shape)?;
            sums.iter_mut().zip(part.values::<f32>()?).for_each(|(sum, &part)| *sum += f64::from(part));
        }
    }
    let mut values = limits::reserved(shape::len(&step.shape))?;
    gradient.mix_into(&mut values, &limits::collected(sums.into_iter().map(|sum| sum as f32))?)?;

    let mut magnitudes = limits::reserved(rows * channels)?;
    for (row, pixels) in gradient.rows()?.enumerate() {
        let mut norms = Norms::default();
        norms.take(pixels);
        magnitudes
            .extend(inputs[row / (rows / groups) * channels..][..channels].iter().map(|input| input.times(norms)));
    }
    let (terms, unit, mut errors) =
        (gradient.terms()?, unit * gradient.unit()?, gradient.mixed_magnitudes(&magnitudes)?);
    errors.iter_mut().for_each(|magnitude| *magnitude = sum_error(terms, *magnitude, unit, growth));
    Ok(Results::new(step, values, (errors, 2), terms))
}

/// `memory` has each of the step's inputs.
pub fn of_pool(step: &Step, core: &PoolGradient, memory: &[Vec<f32>]) -> Result<Results> {
    let (input, output) = (Nchw::of(&step.shape), core.gradient.shape);
    let reduction = if core.input.is_some() { Reduction::Max } else { Reduction::Sum };
    let terms = core.windows.iter().map(|window| window.span().div_ceil(window.stride)).product();
    let (mut values, mut errors) = (limits::reserved(shape::len(&step.shape))?, Vec::new());
    for index in 0..input.batch {
        let mut operands = vec![image(&core.gradient.view, output, &memory[0], index)?];
        operands.extend(core.input.as_ref().map(|view| image(view, input, &memory[1], index)).transpose()?);
        let shape = Nchw { batch: 1, ..input }.array();
        values.extend_from_slice(
            evaluate(Primitive::PoolGradient(reduction, core.windows), &operands, &shape)?.values()?,
        );

        let pooled = operands.get(1).map(Tensor::values::<f32>).transpose()?;
        for (channel, plane) in operands[0].values()?.chunks(output.plane()).enumerate() {
            // A device that flushes these to zero finds other maxima.
            let has_subnormals =
                |all: &[f32]| all[channel * input.plane()..][..input.plane()].iter().any(|x| x.is_subnormal());
            let error = sum_error(terms, terms as f64 * largest(plane), finest(plane), 1.0);
            errors.push(if pooled.is_some_and(has_subnormals) { f64::INFINITY } else { error });
        }
    }
    Ok(Results::new(step, values, (errors, 2), terms))
}
