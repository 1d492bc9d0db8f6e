//! Batch and layer normalisation, which bring values to a mean of 0 and a variance of 1.

use serde::{Deserialize, Serialize};

use super::axes::along;
use super::padding;
use crate::{Error, Init, Lower, Lowering, Result, Value, shape};

/// Whose mean and variance a [`BatchNorm`] uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Statistics {
    /// The batch's in training, and the running ones at inference.
    BatchInTraining,
    /// The running ones, which training leaves as they are.
    Running,
    /// The batch's, even at inference.
    Batch,
}

/// How a [`BatchNorm`]'s running statistics follow the batches' means and unbiased variances.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RunningAverage {
    /// PyTorch's rule: each step moves them part of the way to the batch's.
    Exponential {
        /// That part.
        momentum: f32,
    },
    /// Caffe's rule: a weighted mean of all batches, which owes nothing to the first values. The statistic
    /// `running_factor`, of one element, is the sum of the weights so far. Only training reads it.
    Normalized {
        /// What each step multiplies the weights of earlier batches by.
        decay: f32,
    },
}

/// Brings each channel (axis 1) to a mean of 0 and a variance of 1. Weights: `running_mean` and `running_var`, and if
/// affine, `weight` and `bias`.
///
/// A second input is a length for each sample, along the last axis. What lies past it counts in no statistic, and is 0
/// in the output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BatchNorm {
    /// Added to the variance.
    pub epsilon: f32,
    /// Whether each channel is then scaled and shifted.
    pub affine: bool,
    /// Whose mean and variance are used.
    pub statistics: Statistics,
    /// How training updates the running ones.
    pub average: RunningAverage,
}

impl Default for BatchNorm {
    /// As PyTorch's: affine, with an epsilon of 1e-5 and a momentum of 0.1.
    fn default() -> Self {
        let average = RunningAverage::Exponential { momentum: 0.1 };
        Self { epsilon: 1e-5, affine: true, statistics: Statistics::BatchInTraining, average }
    }
}

impl BatchNorm {
    /// Moves the running statistics towards those of a batch.
    fn track<'g>(&self, layer: &Lowering<'g>, batch: &Spread<'g>) -> Result<()> {
        let (RunningAverage::Exponential { momentum: share } | RunningAverage::Normalized { decay: share }) =
            self.average;
        if !(0.0..=1.0).contains(&share) {
            return Err(Error::invalid(format!("the factor of its running average must be from 0 to 1, not {share}")));
        }
        let rate = match self.average {
            RunningAverage::Exponential { momentum } => layer.graph.full(&[], momentum)?,
            RunningAverage::Normalized { decay } => {
                let factor = layer.statistic("running_factor", &[1], Init::Around(0.0))?.mul(decay)?.add(1.0)?;
                layer.update("running_factor", factor);
                layer.graph.full(&[], 1.0)?.div(factor)?
            }
        };
        let unbiased = batch.variance.mul(batch.count.div(batch.count.sub(1.0)?.maximum(1.0)?)?)?;
        for (role, centre, new) in [("running_mean", 0.0, batch.mean), ("running_var", 1.0, unbiased)] {
            let channels = [shape::len(&new.shape())];
            let old = layer.statistic(role, &channels, Init::Around(centre))?.reshape(&new.shape())?;
            layer.update(role, old.mul(rate.neg()?.add(1.0)?)?.add(new.mul(rate)?)?.reshape(&channels)?);
        }
        Ok(())
    }
}

impl Lower for BatchNorm {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let (x, mask) = match layer.inputs[..] {
            [x, _] if x.shape().len() < 3 => {
                let (name, found) = (layer.input_name(0), shape::text(&x.shape()));
                return Err(Error::shape(format!(
                    "with lengths it takes batch x channels x frames, but `{name}` is {found}"
                )));
            }
            [x, _] => (x, Some(padding::mask(layer, -1)?)),
            _ => (layer.take::<1>()?[0], None),
        };
        let (rank, channels) = (x.shape().len(), x.shape().get(1).copied().unwrap_or(1));
        let others: Vec<usize> = (0..rank).filter(|&axis| axis != 1).collect();
        let laid = along(1, rank, channels);
        let weight = |role, centre| layer.weight(role, &[channels], Init::Around(centre))?.reshape(&laid);
        let statistic = |role, centre| layer.statistic(role, &[channels], Init::Around(centre))?.reshape(&laid);
        let learns = layer.is_training() && !layer.is_frozen();
        let uses_batch = match self.statistics {
            Statistics::BatchInTraining => learns,
            Statistics::Running => false,
            Statistics::Batch => true,
        };
        if uses_batch && layer.is_training() {
            let batch = Spread::new(x, &others, mask)?;
            if learns {
                self.track(layer, &batch)?;
            }
            let affine = if self.affine { Some([weight("weight", 1.0)?, weight("bias", 0.0)?]) } else { None };
            return Ok(vec![batch.standardized(self.epsilon, affine)?]);
        }

        let (centred, variance) = if uses_batch {
            let count = counted(x, &others, mask)?;
            let centred = masked(mask, x.sub(masked(mask, x)?.sum(&others)?.div(count)?)?)?;
            (centred, centred.mul(centred)?.sum(&others)?.div(count)?)
        } else {
            // The scale's gradient would multiply the padding by zero, and NaN would survive that.
            let centred = masked(mask.filter(|_| learns), x.sub(statistic("running_mean", 0.0)?)?)?;
            (centred, statistic("running_var", 1.0)?)
        };
        let deviation = variance.add(self.epsilon)?.sqrt()?;
        let y = match self.affine {
            true => centred.mul(weight("weight", 1.0)?.div(deviation)?)?.add(weight("bias", 0.0)?)?,
            false => centred.mul(layer.graph.full(&[], 1.0)?.div(deviation)?)?,
        };
        Ok(vec![masked(mask, y)?])
    }
}

/// Brings the values along the last axes to a mean of 0 and a variance of 1. Weights, if affine: `weight` and `bias`,
/// shaped like those axes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LayerNorm {
    /// This axis and those after it are taken together.
    pub axis: isize,
    /// Added to the variance.
    pub epsilon: f32,
    /// Whether each value is then scaled and shifted.
    pub affine: bool,
}

impl Lower for LayerNorm {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let (extents, first) = (x.shape(), x.axis(self.axis)?);
        let axes: Vec<usize> = (first..extents.len()).collect();
        let y = Spread::new(x, &axes, None)?.standardized(self.epsilon, None)?;
        let weight = |role, centre| layer.weight(role, &extents[first..], Init::Around(centre));
        Ok(vec![if self.affine { y.mul(weight("weight", 1.0)?)?.add(weight("bias", 0.0)?)? } else { y }])
    }
}

fn masked<'g>(mask: Option<Value<'g>>, x: Value<'g>) -> Result<Value<'g>> {
    mask.map_or(Ok(x), |mask| mask.select(x, 0.0))
}

/// How many values of `x` a mean over `axes` is of, as one number.
fn counted<'g>(x: Value<'g>, axes: &[usize], mask: Option<Value<'g>>) -> Result<Value<'g>> {
    let all = axes.iter().map(|&axis| x.shape()[axis]).product::<usize>();
    match mask {
        None => x.graph().full(&[], all as f32),
        Some(mask) => mask.sum(axes)?.mul((all / shape::len(&mask.shape()).max(1)) as f32)?.maximum(1.0),
    }
}

/// The mean and the variance of `x` over some axes. No gradient passes through either.
struct Spread<'g> {
    x: Value<'g>,
    axes: Vec<usize>,
    /// How many values each mean is of.
    count: Value<'g>,
    /// 0 where a value does not count.
    mask: Option<Value<'g>>,
    mean: Value<'g>,
    variance: Value<'g>,
}

impl<'g> Spread<'g> {
    fn new(x: Value<'g>, axes: &[usize], mask: Option<Value<'g>>) -> Result<Self> {
        let (fixed, count) = (x.detach()?, counted(x, axes, mask)?);
        let mean = masked(mask, fixed)?.sum(axes)?.div(count)?;
        let centred = masked(mask, fixed.sub(mean)?)?;
        let variance = centred.mul(centred)?.sum(axes)?.div(count)?;
        Ok(Self { x, axes: axes.to_vec(), count, mask, mean, variance })
    }

    /// `x` at a mean of 0 and a variance of 1, then under a scale and a shift that are shaped like the mean.
    ///
    /// The backward pass is two sums, of the gradient and of its product with the centred values, and one element-wise
    /// pass. It needs no large tensor but `x`.
    fn standardized(&self, epsilon: f32, affine: Option<[Value<'g>; 2]>) -> Result<Value<'g>> {
        let Self { x, ref axes, count, mask, mean, variance } = *self;
        // Each reader has a node of its own, so that none is stored.
        let centred = || masked(mask, x.detach()?.sub(mean)?);
        let inverse = x.graph().full(&[], 1.0)?.div(variance.add(epsilon)?.sqrt()?)?;
        let scale = || affine.map_or(Ok(inverse), |[weight, _]| weight.detach()?.mul(inverse));
        let mut y = centred()?.mul(scale()?)?;

        // These have the gradients, but not the values, of the scale and of the shift that undoes the mean.
        let share = match mask {
            None => x.graph().full(&[], -1.0 / axes.iter().map(|&axis| x.shape()[axis]).product::<usize>() as f32)?,
            Some(_) => x.graph().full(&[], -1.0)?.div(count)?,
        };
        let slope = || scale()?.mul(share);
        let mut scale_change = x.mul(centred()?)?.sum(axes)?.mul(slope()?.mul(inverse)?.mul(inverse)?)?;
        let mut shift_change = masked(mask, x)?.sum(axes)?.mul(slope()?)?;
        if let Some([weight, bias]) = affine {
            y = y.add(bias)?;
            (scale_change, shift_change) = (scale_change.add(weight.mul(inverse)?)?, shift_change.add(bias)?);
        }
        masked(mask, y.with_gradient_of(x.mul(scale()?)?.add(centred()?.mul(scale_change)?)?.add(shift_change)?)?)
    }
}
