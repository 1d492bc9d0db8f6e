//! The cost of moving one distribution onto another.

use serde::{Deserialize, Serialize};

use super::arithmetic::mismatch;
use super::loss::mean_of_all;
use crate::{Error, Init, Lower, Lowering, Result, Value, shape};

/// Keeps the logarithm of an empty bin finite.
const LEAST_MASS: f32 = 1e-30;

/// The mean cost of the plan that Sinkhorn's iteration finds for moving each sample of the first input onto that of
/// the second. Each sample sums to 1. The weight `ground_metric`, which is never learned, holds the cost from each bin
/// of the first to each of the second. The gradient passes through every iteration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WassersteinLoss {
    /// The inverse of the weight of the plan's entropy. A larger one is closer to the true distance, and slower to
    /// converge.
    pub lambda: f32,
    /// How many times both sides are rescaled.
    pub iterations: usize,
}

impl Lower for WassersteinLoss {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        if !(self.lambda > 0.0 && self.lambda.is_finite()) || self.iterations == 0 {
            return Err(Error::invalid("it needs a positive lambda and at least one iteration"));
        }
        let [source, target] = layer.take()?;
        let batch = source.shape()[source.axis(0)?];
        if target.shape().first() != Some(&batch) {
            return Err(mismatch(layer, 1, "its inputs must have the same number of samples"));
        }
        let [rows, columns] = [source, target].map(|x| shape::len(&x.shape()[1..]));
        let metric = layer.statistic("ground_metric", &[rows, columns], Init::Around(1.0))?;

        // All in logarithms, because exp(-lambda * metric) underflows for ordinary metrics. Axes: sample, from, to.
        let kernel = metric.mul(-self.lambda)?.reshape(&[1, rows, columns])?;
        let logarithm = |x: Value<'g>, shape: &[usize]| x.reshape(shape)?.maximum(LEAST_MASS)?.log();
        let (source, target) = (logarithm(source, &[batch, rows, 1])?, logarithm(target, &[batch, 1, columns])?);
        let mut from = layer.graph.full(&[1, rows, 1], 0.0)?;
        let mut to = target.sub(log_sum(kernel, from, 1)?)?;
        for _ in 0..self.iterations {
            from = source.sub(log_sum(kernel, to, 2)?)?;
            to = target.sub(log_sum(kernel, from, 1)?)?;
        }
        let plan = kernel.add(from)?.add(to)?.exp()?;
        Ok(vec![mean_of_all(plan.mul(metric)?.sum(&[1, 2])?)?])
    }
}

/// The logarithm of the sum of `exp(kernel + scaling)` along `axis`. Neither pass stores those terms.
fn log_sum<'g>(kernel: Value<'g>, scaling: Value<'g>, axis: usize) -> Result<Value<'g>> {
    let exponents = kernel.add(scaling)?;
    let largest = exponents.max(&[axis])?;
    let result = exponents.sub(largest)?.exp()?.sum(&[axis])?.log()?.add(largest)?;
    let shares = exponents.again()?.sub(result)?.exp()?.detach()?;
    result.with_gradient_of(exponents.mul(shares)?.sum(&[axis])?)
}
