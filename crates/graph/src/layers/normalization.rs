//! Layers that divide values by a measure of their neighbours.

use serde::{Deserialize, Serialize};

use super::Pool;
use super::activation::channel_factor;
use super::axes::{taps, total};
use crate::primitive::Window;
use crate::{Error, Lower, Lowering, Result, Value};

/// Local response normalisation: `x / (k + alpha * mean(x²)) ^ beta`. Neighbours beyond the ends count as 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lrn {
    /// The extent of the neighbourhood.
    pub size: usize,
    /// The weight of the mean square.
    pub alpha: f32,
    /// The exponent.
    pub beta: f32,
    /// The offset.
    pub k: f32,
    /// Whether the neighbours are a square in the same channel, and not the same place in nearby channels.
    pub within_channel: bool,
}

impl Lrn {
    /// Across `size` channels, with AlexNet's constants as Caffe has them: alpha 1e-4, beta 0.75 and k 1.
    pub fn new(size: usize) -> Self {
        Self { size, alpha: 1e-4, beta: 0.75, k: 1.0, within_channel: false }
    }
}

impl Lower for Lrn {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let Some(others) = self.size.checked_sub(1) else { return Err(Error::invalid("its size must be at least 1")) };
        let window = Window { kernel: self.size, pad_before: others / 2, pad_after: self.size / 2, ..Window::POINT };
        let squares = x.mul(x)?;
        let energy = if self.within_channel {
            Pool { windows: Some([window; 2]), ..Pool::global_average() }.apply(squares)?.mul(self.alpha)?
        } else {
            total(&taps(squares, x.axis(1)?, window, 0.0)?)?.mul(self.alpha / self.size as f32)?
        };
        Ok(vec![x.mul(energy.add(self.k)?.pow(-self.beta)?)?])
    }
}

/// Brings each channel of each sample to a mean of 0, and optionally a deviation of 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MeanVarianceNorm {
    /// Whether values are divided by their deviation.
    pub normalize_variance: bool,
    /// Whether a sample's channels are taken together.
    pub across_channels: bool,
    /// Added to the deviation, not to the variance.
    pub epsilon: f32,
}

impl Lower for MeanVarianceNorm {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let axes: Vec<usize> = (if self.across_channels { 1 } else { 2 }..x.shape().len()).collect();
        let centred = x.sub(x.mean(&axes)?)?;
        if !self.normalize_variance {
            return Ok(vec![centred]);
        }
        Ok(vec![centred.div(centred.mul(centred)?.mean(&axes)?.sqrt()?.add(self.epsilon)?)?])
    }
}

/// Divides by the Euclidean length across channels, then scales each channel by the weight `weight`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct L2Norm {
    /// Whether the length is that of the whole sample, and not of one place.
    pub across_spatial: bool,
    /// Whether one factor serves all channels.
    pub shared: bool,
    /// Added to the squared length.
    pub epsilon: f32,
}

impl Lower for L2Norm {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [x] = layer.take()?;
        let axes: Vec<usize> = (x.axis(1)?..if self.across_spatial { x.shape().len() } else { 2 }).collect();
        let length = x.mul(x)?.sum(&axes)?.add(self.epsilon)?.sqrt()?;
        Ok(vec![x.div(length)?.mul(channel_factor(layer, x, self.shared, 1.0)?)?])
    }
}
