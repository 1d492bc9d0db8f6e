//! Losses and measures of scores (the first input) against the index of the right class (the second).

use serde::{Deserialize, Serialize};

use super::arithmetic::mismatch;
use super::axes::positions;
use super::loss::{Averaging, Targets, grand_total};
use super::softmax::softmax;
use crate::{Error, Init, Lower, Lowering, Result, Value, shape};

/// Keeps the logarithm of a probability finite.
const LEAST_PROBABILITY: f32 = 1e-20;

/// Scores as `[outer, classes, inner]`, with labels as `[outer, 1, inner]`.
struct Labelled<'g> {
    scores: Value<'g>,
    classes: usize,
    targets: Targets<'g>,
}

impl<'g> Labelled<'g> {
    fn new(layer: &Lowering<'g>, [scores, labels]: [Value<'g>; 2], axis: isize, ignored: Option<i32>) -> Result<Self> {
        let (extents, axis) = (scores.shape(), scores.axis(axis)?);
        let (outer, classes, inner) = (shape::len(&extents[..axis]), extents[axis], shape::len(&extents[axis + 1..]));
        if shape::len(&labels.shape()) != outer * inner {
            return Err(mismatch(layer, 1, &format!("it needs {} labels", outer * inner)));
        }
        let targets = Targets::new(labels.reshape(&[outer, 1, inner])?, ignored)?;
        Ok(Self { scores: scores.reshape(&[outer, classes, inner])?, classes, targets })
    }

    /// For layers that take everything after the batch axis as the classes.
    fn flat(layer: &Lowering<'g>) -> Result<Self> {
        let [scores, labels] = layer.take()?;
        let extents = scores.shape();
        let rows = scores.reshape(&[extents[scores.axis(0)?], shape::len(&extents[1..])])?;
        Self::new(layer, [rows, labels], 1, None)
    }

    /// The labelled class's entry of something shaped like the scores. A label that is no class fails the run.
    fn pick(&self, x: Value<'g>) -> Result<Value<'g>> {
        x.gather(1, self.targets.values)
    }

    /// The index of each class, along axis 1.
    fn indices(&self) -> Result<Value<'g>> {
        positions(self.scores.graph(), 1, 3, self.classes)
    }

    /// The loss, and the probabilities too if the layer has an output for them.
    fn outputs(layer: &Lowering<'g>, loss: Value<'g>, probabilities: Value<'g>) -> Result<Vec<Value<'g>>> {
        let mut outputs = vec![loss];
        if layer.output_count() == 2 {
            outputs.push(probabilities.reshape(&layer.inputs[0].shape())?);
        }
        Ok(outputs)
    }
}

/// The share of labels that are among the best classes; a tie counts against the label. A second output, if there
/// is one, gets that share for each class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accuracy {
    /// How many classes count as the best.
    pub top_k: usize,
    /// The axis of the classes.
    pub axis: isize,
    /// Samples with this label are left out.
    pub ignore_label: Option<i32>,
}

impl Lower for Accuracy {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let data = Labelled::new(layer, layer.take()?, self.axis, self.ignore_label)?;
        if self.top_k == 0 || self.top_k > data.classes {
            return Err(Error::shape(format!("cannot take the best {} of {} classes", self.top_k, data.classes)));
        }
        let worse = data.pick(data.scores)?.greater(data.scores)?.sum(&[1])?;
        let right = worse.greater((data.classes - self.top_k) as f32 - 0.5)?;
        let mut outputs = vec![data.targets.average(right, Averaging::Counted)?];
        if layer.output_count() == 2 {
            let members = data.targets.values.equal(data.indices()?)?.mul(data.targets.counted)?;
            let shares = members.mul(right)?.sum(&[0, 2])?.div(members.sum(&[0, 2])?.maximum(1.0)?)?;
            outputs.push(shares.reshape(&[data.classes])?);
        }
        Ok(outputs)
    }
}

/// Cross-entropy after a softmax. A second output, if there is one, gets the probabilities.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SoftmaxLoss {
    /// The axis of the classes.
    pub axis: isize,
    /// Samples with this label are left out.
    pub ignore_label: Option<i32>,
    /// What the sum is divided by.
    pub averaging: Averaging,
}

impl Lower for SoftmaxLoss {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let data = Labelled::new(layer, layer.take()?, self.axis, self.ignore_label)?;
        let probabilities = softmax(data.scores, 1)?;
        let losses = data.pick(probabilities)?.maximum(f32::MIN_POSITIVE)?.log()?.neg()?;
        Labelled::outputs(layer, data.targets.average(losses, self.averaging)?, probabilities)
    }
}

/// A [`SoftmaxLoss`] in which the label picks a row of weights for all the classes' losses. That matrix is a third
/// input, or else the weight `weight`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InfogainLoss {
    /// The axis of the classes.
    pub axis: isize,
    /// Samples with this label are left out.
    pub ignore_label: Option<i32>,
    /// What the sum is divided by.
    pub averaging: Averaging,
}

impl Lower for InfogainLoss {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let (pair, given) = match layer.inputs[..] {
            [scores, labels, matrix] => ([scores, labels], Some(matrix)),
            _ => (layer.take()?, None),
        };
        let data = Labelled::new(layer, pair, self.axis, self.ignore_label)?;
        let square = [data.classes; 2];
        let matrix =
            given.map_or_else(|| layer.weight("weight", &square, Init::Around(0.0)), |m| m.reshape(&square))?;
        let rows =
            matrix.permute(&[1, 0])?.reshape(&[1, data.classes, data.classes])?.gather(2, data.targets.values)?;
        let probabilities = softmax(data.scores, 1)?;
        let losses = rows.mul(probabilities.maximum(LEAST_PROBABILITY)?.log()?)?.sum(&[1])?.neg()?;
        Labelled::outputs(layer, data.targets.average(losses, self.averaging)?, probabilities)
    }
}

/// The mean cross-entropy of scores that are probabilities already.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogisticLoss;

impl Lower for LogisticLoss {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let data = Labelled::flat(layer)?;
        let losses = data.pick(data.scores)?.maximum(LEAST_PROBABILITY)?.log()?.neg()?;
        Ok(vec![data.targets.average(losses, Averaging::Batch)?])
    }
}

/// How far the right class's score is below 1 and each other's above -1, summed and divided by the batch size.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HingeLoss {
    /// Whether each term is squared.
    pub squared: bool,
}

impl Lower for HingeLoss {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let data = Labelled::flat(layer)?;
        let is_right = data.pick(data.indices()?)?.equal(data.indices()?)?;
        let gaps = is_right.select(data.scores.neg()?, data.scores)?.add(1.0)?.maximum(0.0)?;
        let terms = if self.squared { gaps.mul(gaps)? } else { gaps };
        Ok(vec![grand_total(terms)?.div(terms.shape()[0].max(1) as f32)?])
    }
}
