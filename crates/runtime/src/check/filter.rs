//! The factor of a step's products that differs from one output channel to the next.

use std::slice::Chunks;

use sextant_graph::{Result, Tensor, Weight, limits, shape};
use sextant_plan::{Core, Positions, Precision, Step, View};

use super::results::finest;

/// A filter whose output channels are mixtures of a few that each group shares. The reference then convolves with only
/// those few, and still knows every output.
///
/// For the gradient of a filter, the output's gradient plays this part, as `[outputs, batch, height, width]`.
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

    /// With each share rounded down to a power of two, so that a weight is rounded as its basis is.
    pub fn with_exact_shares(self) -> Result<Self> {
        let shares = self.mix.values::<f32>()?.iter().map(|share| f32::from_bits(share.to_bits() & 0xff80_0000));
        Ok(Self { mix: Tensor::new(self.mix.shape(), shares.collect())?, ..self })
    }

    /// With its basis rounded, which rounds every weight if the shares are exact.
    pub fn rounded(&self, precision: Precision) -> Result<Self> {
        let basis = limits::collected(self.basis.values::<f32>()?.iter().map(|&value| precision.round(value)))?;
        Ok(Self { basis: Tensor::new(self.basis.shape(), basis)?, mix: self.mix.clone() })
    }

    /// The first of the rows of the basis that an output is mixed from.
    fn first_row(&self, output: usize) -> usize {
        let (outputs, rank) = (self.mix.shape()[0], self.mix.shape()[1]);
        output / (outputs / (self.basis.shape()[0] / rank)) * rank
    }

    /// The most terms other than 0 in one output's sum.
    pub fn terms(&self) -> Result<usize> {
        let used = |row: &[f32]| row.iter().filter(|&&weight| weight != 0.0).count();
        Ok(self.rows()?.map(used).max().unwrap_or(0) * self.mix.shape()[1])
    }

    /// A power of two that divides every weight.
    pub fn unit(&self) -> Result<f64> {
        Ok(finest(self.basis.values()?) * finest(self.mix.values()?))
    }

    /// Of the basis.
    pub fn rows(&self) -> Result<Chunks<'_, f32>> {
        Ok(self.basis.values()?.chunks(shape::len(&self.basis.shape()[1..])))
    }

    /// Appends what each output makes of `parts`, which has as many values for each row of the basis.
    pub fn mix_into(&self, mixed: &mut Vec<f32>, parts: &[f32]) -> Result<()> {
        self.combine(mixed, parts, |sum, share, part| sum + share * part)
    }

    /// As [`Self::mix_into`], of magnitudes.
    pub fn mixed_magnitudes(&self, parts: &[f64]) -> Result<Vec<f64>> {
        let mut mixed = limits::reserved(parts.len() / self.basis.shape()[0] * self.mix.shape()[0])?;
        self.combine(&mut mixed, parts, |sum, share, part| sum + f64::from(share.abs()) * part).map(|()| mixed)
    }

    fn combine<T: Copy + Default>(&self, mixed: &mut Vec<T>, parts: &[T], add: impl Fn(T, f32, T) -> T) -> Result<()> {
        let len = parts.len() / self.basis.shape()[0];
        for (output, shares) in self.mix.values::<f32>()?.chunks(self.mix.shape()[1]).enumerate() {
            let start = mixed.len();
            mixed.resize(start + len, T::default());
            for (row, &share) in (self.first_row(output)..).zip(shares) {
                mixed[start..]
                    .iter_mut()
                    .zip(&parts[row * len..])
                    .for_each(|(sum, &part)| *sum = add(*sum, share, part));
            }
        }
        Ok(())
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

/// The shape of a step's [`Filter`], and where it lies.
pub struct Form {
    /// The outputs first.
    pub shape: [usize; 4],
    pub groups: usize,
    /// Unless it is fixed: its view, as the step's second input, and the shape that this is strided over.
    place: Option<(View, Vec<usize>)>,
    /// The length of the runs that lie last first.
    reversed: usize,
}

impl Form {
    pub fn of(step: &Step) -> Option<Self> {
        match &step.core {
            Core::Conv(conv) => {
                let (live, shape) = (conv.filter.live(), conv.filter.shape().try_into().ok()?);
                let place = live.map(|live| (live.view.clone(), conv.grouped_shape().to_vec()));
                let reversed = if live.is_some_and(|live| live.flipped) { conv.source.taps() } else { 1 };
                Some(Self { shape, groups: conv.groups, place, reversed })
            }
            Core::FilterGradient(core) => {
                let (mut view, mut shape) = (core.gradient.view.clone(), core.gradient.shape.array());
                view.strides.swap(0, 1);
                shape.swap(0, 1);
                Some(Self { shape, groups: core.groups, place: Some((view, shape.to_vec())), reversed: 1 })
            }
            _ => None,
        }
    }

    /// The terms of one sum.
    pub fn depth(&self) -> usize {
        shape::len(&self.shape[1..])
    }

    /// Whether one float in memory is several of its elements, so that it cannot hold every filter.
    pub fn repeats(&self) -> bool {
        let is_repeated = |(&extent, &stride): (&usize, &usize)| extent > 1 && stride == 0;
        self.place.as_ref().is_some_and(|(view, shape)| shape.iter().zip(&view.strides).any(is_repeated))
    }

    fn positions(&self) -> Positions {
        self.place
            .as_ref()
            .map_or_else(|| sextant_plan::positions(&[], &[], &[]), |(view, shape)| view.positions(shape))
    }

    /// The filter that lies in the step's second input.
    pub fn read(&self, memory: &[f32]) -> Result<Filter> {
        let mut weights = limits::collected(self.positions().map(|at| memory[at]))?;
        weights.chunks_mut(self.reversed).for_each(<[f32]>::reverse);
        Filter::whole(Tensor::new(&self.shape, weights)?)
    }

    /// Puts a filter in the step's second input.
    pub fn write(&self, filter: &Filter, memory: &mut [f32]) -> Result<()> {
        let (read, mut positions) = (filter.weight()?.reader()?, self.positions());
        let mut weights = limits::filled(self.depth(), 0.0)?;
        for output in 0..self.shape[0] {
            read(output * weights.len(), &mut weights)?;
            if self.reversed > 1 {
                weights.chunks_mut(self.reversed).for_each(<[f32]>::reverse);
            }
            weights.iter().zip(&mut positions).for_each(|(&weight, at)| memory[at] = weight);
        }
        Ok(())
    }
}
