//! Losses that compare values with values, and how any loss becomes one number.

use serde::{Deserialize, Serialize};

use super::activation::{sigmoid, softplus};
use super::arithmetic::mismatch;
use crate::{Lower, Lowering, Operand, Result, Value, shape};

/// What a sum of losses is divided by. It is never less than 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Averaging {
    /// The number of targets, ignored ones included.
    All,
    /// The number of targets that are not ignored.
    Counted,
    /// The batch size.
    Batch,
    /// Nothing.
    None,
}

/// What a loss aims at, with the batch along axis 0.
pub(super) struct Targets<'g> {
    /// Ignored ones are 0.
    pub values: Value<'g>,
    /// 0 where a target is ignored, else 1.
    pub counted: Value<'g>,
}

impl<'g> Targets<'g> {
    pub fn new(values: Value<'g>, ignored: Option<i32>) -> Result<Self> {
        let Some(ignored) = ignored else {
            return Ok(Self { values, counted: values.graph().full(&values.shape(), 1.0)? });
        };
        let counted = values.equal(ignored as f32)?.select(0.0, 1.0)?;
        Ok(Self { values: counted.select(values, 0.0)?, counted })
    }

    /// One number from a loss for each target.
    pub fn average(&self, losses: Value<'g>, averaging: Averaging) -> Result<Value<'g>> {
        let (losses, extents) = (self.counted.select(losses, 0.0)?, self.values.shape());
        match averaging {
            Averaging::All => total_over(losses, shape::len(&extents).max(1) as f32),
            Averaging::Counted => total_over(losses, flat_sum(self.counted)?.maximum(1.0)?),
            Averaging::Batch => total_over(losses, extents[0].max(1) as f32),
            Averaging::None => flat_sum(losses)?.reshape(&[]),
        }
    }
}

/// The sum of all elements, with one axis.
pub(super) fn flat_sum(x: Value<'_>) -> Result<Value<'_>> {
    x.reshape(&[shape::len(&x.shape())])?.sum(&[0])
}

/// The sum of all elements over `divisor`, with no axes. The axis is dropped last, so that one step does both.
pub(super) fn total_over<'g>(x: Value<'g>, divisor: impl Operand<'g>) -> Result<Value<'g>> {
    flat_sum(x)?.div(divisor)?.reshape(&[])
}

/// The mean of all elements, with no axes. It is 0 for none.
pub(super) fn mean_of_all(x: Value<'_>) -> Result<Value<'_>> {
    total_over(x, shape::len(&x.shape()).max(1) as f32)
}

/// The first two inputs as `[batch, values]`.
fn paired_rows<'g>(layer: &Lowering<'g>, [first, second]: [Value<'g>; 2]) -> Result<[Value<'g>; 2]> {
    let rows = |x: Value<'g>| x.axis(0).map(|_| [x.shape()[0], shape::len(&x.shape()[1..])]);
    let extents = rows(first)?;
    if rows(second)? != extents {
        return Err(mismatch(layer, 1, "its inputs must have as many samples, and values in each"));
    }
    Ok([first.reshape(&extents)?, second.reshape(&extents)?])
}

/// For each sample, the squared distance between two inputs.
fn squared_distances<'g>(layer: &Lowering<'g>, pair: [Value<'g>; 2]) -> Result<Value<'g>> {
    let [first, second] = paired_rows(layer, pair)?;
    let difference = first.sub(second)?;
    difference.mul(difference)?.sum(&[1])
}

fn half_mean(losses: Value<'_>) -> Result<Value<'_>> {
    total_over(losses, 2.0 * losses.shape()[0].max(1) as f32)
}

/// Half the mean squared distance between the samples of two inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EuclideanLoss;

impl Lower for EuclideanLoss {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        Ok(vec![half_mean(squared_distances(layer, layer.take()?)?)?])
    }
}

/// The mean of the squared differences between the values of two inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SquaredErrorLoss;

impl Lower for SquaredErrorLoss {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        mean_error(layer, |error| error.mul(error))
    }
}

/// The mean of the absolute differences between the values of two inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AbsoluteErrorLoss;

impl Lower for AbsoluteErrorLoss {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        mean_error(layer, Value::abs)
    }
}

fn mean_error<'g>(layer: &Lowering<'g>, cost: fn(Value<'g>) -> Result<Value<'g>>) -> Result<Vec<Value<'g>>> {
    let [first, second] = paired_rows(layer, layer.take()?)?;
    // Each pass takes the difference for itself, so that it is not stored.
    let samples = || cost(first.sub(second)?)?.mean(&[1]);
    Ok(vec![mean_of_all(samples()?.with_gradient_of(samples()?)?)?])
}

/// The Kullback-Leibler divergence from the standard normal distribution of one whose means are the first input, and
/// the logarithms of whose variances are the second: summed over each sample, and averaged over the batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GaussianKlLoss;

impl Lower for GaussianKlLoss {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [mean, log_variance] = paired_rows(layer, layer.take()?)?;
        let terms = mean.mul(mean)?.add(log_variance.exp()?)?.sub(log_variance)?.sub(1.0)?;
        Ok(vec![half_mean(terms.sum(&[1])?)?])
    }
}

/// Pulls the samples of two inputs together where a third is not 0, and pushes them apart elsewhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ContrastiveLoss {
    /// Unlike samples cost nothing beyond it.
    pub margin: f32,
    /// Whether unlike samples cost `margin - distance²`, and not `(margin - distance)²`.
    pub squared_margin: bool,
}

impl Lower for ContrastiveLoss {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [first, second, alike] = layer.take()?;
        let squares = squared_distances(layer, [first, second])?;
        if shape::len(&alike.shape()) != squares.shape()[0] {
            return Err(mismatch(layer, 2, "its last input must have one value a sample"));
        }
        let shortfall = |distance: Value<'g>| distance.neg()?.add(self.margin)?.maximum(0.0);
        let apart = match self.squared_margin {
            true => shortfall(squares)?,
            false => shortfall(squares.sqrt()?).and_then(|gap| gap.mul(gap))?,
        };
        Ok(vec![half_mean(alike.reshape(&squares.shape())?.select(squares, apart)?)?])
    }
}

/// Cross-entropy between the sigmoid of the first input and the probabilities in the second, which get no gradient.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SigmoidLoss {
    /// Targets with this value are left out.
    pub ignore_label: Option<i32>,
    /// What the sum is divided by.
    pub averaging: Averaging,
}

impl Lower for SigmoidLoss {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [logits, targets] = paired_rows(layer, layer.take()?)?;
        let targets = Targets::new(targets, self.ignore_label)?;
        let mut losses = softplus(logits)?.sub(logits.mul(targets.values)?)?;
        if layer.is_training() {
            losses = losses.with_gradient_of(logits.mul(sigmoid(logits)?.sub(targets.values)?.detach()?)?)?;
        }
        Ok(vec![targets.average(losses, self.averaging)?])
    }
}
