//! What a batch's loss or metric is a mean over, which says how those of several batches, or shares of one, combine.

use sextant_graph::layers::{Averaging, CtcTotal, Op};
use sextant_graph::{Layer, TensorId, shape};

/// The labels in a tensor that are not ignored, each with its class's weight.
#[derive(Clone, Debug)]
pub struct Counted {
    pub labels: TensorId,
    pub ignored: Option<i32>,
    pub weights: Option<Vec<f32>>,
}

impl Counted {
    pub fn classes<'l>(&self, labels: &'l [f32]) -> impl Iterator<Item = usize> + use<'l> {
        let ignored = self.ignored;
        labels
            .iter()
            .filter(move |&&label| ignored.is_none_or(|ignored| ignored as f32 != label))
            .map(|&label| label as usize)
    }

    pub fn total(&self, labels: &[f32]) -> f64 {
        let weight = |class| self.weights.as_ref().and_then(|it| it.get(class)).map_or(1.0, |&it| f64::from(it));
        self.classes(labels).map(weight).sum()
    }
}

#[derive(Clone, Debug)]
pub enum Basis {
    Samples,
    Labels(Counted),
    /// It is a sum, and the result is that of a whole batch.
    Sum,
}

impl Basis {
    /// Of one of the layer's outputs. `shapes` are by tensor.
    pub fn of(layer: &Layer, output: TensorId, is_loss: bool, shapes: &[Vec<usize>]) -> Self {
        let len = |tensor: TensorId| shape::len(&shapes[tensor.0]);
        let (averaging, ignored, weights) = match &layer.op {
            _ if is_loss && !shapes[output.0].is_empty() => return Self::Sum,
            Op::CtcLoss(it) if it.total == CtcTotal::Sum => return Self::Sum,
            Op::Accuracy(it) => (Averaging::Counted, it.ignore_label, None),
            Op::SoftmaxLoss(it) => (it.averaging, it.ignore_label, None),
            Op::InfogainLoss(it) => (it.averaging, it.ignore_label, None),
            Op::SigmoidLoss(it) => (it.averaging, it.ignore_label, None),
            Op::LikelihoodLoss(it) => (Averaging::Counted, it.ignore_label, it.class_weights.clone()),
            Op::CrossEntropyLoss(it) if len(layer.inputs[0]) != len(layer.inputs[1]) => {
                (Averaging::Counted, it.ignore_label, it.class_weights.clone())
            }
            _ => return Self::Samples,
        };
        match averaging {
            Averaging::Counted if ignored.is_some() || weights.is_some() => {
                Self::Labels(Counted { labels: layer.inputs[1], ignored, weights })
            }
            Averaging::None => Self::Sum,
            _ => Self::Samples,
        }
    }
}
