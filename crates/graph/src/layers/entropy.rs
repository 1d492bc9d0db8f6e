//! Losses that are a cross-entropy between scores (the first input) and labels (the second).

use serde::{Deserialize, Serialize};

use super::labels::{Labelled, around};
use super::loss::{Averaging, flat_sum, mean_of_all};
use super::softmax::{log_softmax, softmax};
use crate::{Error, Graph, Init, Lower, Lowering, Result, Value};

/// Keeps the logarithm of a probability finite.
const LEAST_PROBABILITY: f32 = 1e-20;

/// Minus the logarithm of the probability that a softmax gives each label. The gradient is one step, which computes
/// the softmax again.
fn surprises<'g>(data: &Labelled<'g>) -> Result<Value<'g>> {
    let slopes = softmax(data.scores, 1)?.sub(data.one_hot()?)?.detach()?;
    data.pick(log_softmax(data.scores, 1)?)?.neg()?.with_gradient_of(data.scores.mul(slopes)?.sum(&[1])?)
}

/// As [`surprises`], summed over the classes (axis 1) under `targets`.
fn cross_entropies<'g>(scores: Value<'g>, targets: Value<'g>) -> Result<Value<'g>> {
    let logarithms = || log_softmax(scores.detach()?, 1);
    let slopes = softmax(scores, 1)?.mul(targets.sum(&[1])?)?.sub(targets)?.detach()?;
    let surrogate = scores.mul(slopes)?.sub(targets.mul(logarithms()?)?)?.sum(&[1])?;
    // A class that is masked by a score of minus infinity costs nothing unless it is a target.
    targets.select(targets.mul(logarithms()?)?, 0.0)?.sum(&[1])?.neg()?.with_gradient_of(surrogate)
}

/// The loss, and the probabilities too if the layer has an output for them.
fn outputs<'g>(layer: &Lowering<'g>, loss: Value<'g>, probabilities: Value<'g>) -> Result<Vec<Value<'g>>> {
    let mut outputs = vec![loss];
    if layer.output_count() == 2 {
        outputs.push(probabilities.reshape(&layer.inputs[0].shape())?);
    }
    Ok(outputs)
}

/// Cross-entropy after a softmax, as Caffe has it. A second output, if there is one, gets the probabilities.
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
        let losses = match layer.is_training() {
            true => surprises(&data)?,
            false => data.pick(probabilities)?.maximum(f32::MIN_POSITIVE)?.log()?.neg()?,
        };
        outputs(layer, data.average(losses, self.averaging)?, probabilities)
    }
}

/// A [`SoftmaxLoss`] in which the label picks a row of weights for all the classes' losses. That matrix, which is
/// never learned, is a third input or else the weight `weight`.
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
        let ([outer, classes, inner], square) = (data.scores.extents()?, [data.classes; 2]);
        let matrix =
            given.map_or_else(|| layer.statistic("weight", &square, Init::Around(0.0)), |m| m.reshape(&square))?;
        let probabilities = softmax(data.scores, 1)?;
        let losses = if layer.is_training() {
            let chosen = data.one_hot()?.permute(&[0, 2, 1])?.reshape(&[outer * inner, classes])?;
            let rows = chosen.matmul(matrix.detach()?.permute(&[1, 0])?)?;
            cross_entropies(data.scores, rows.reshape(&[outer, inner, classes])?.permute(&[0, 2, 1])?)?
        } else {
            let rows = matrix.permute(&[1, 0])?.reshape(&[1, classes, classes])?.gather(2, data.targets.values)?;
            rows.mul(probabilities.maximum(LEAST_PROBABILITY)?.log()?)?.sum(&[1])?.neg()?
        };
        outputs(layer, data.average(losses, self.averaging)?, probabilities)
    }
}

/// The mean cross-entropy of scores that are probabilities already.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogisticLoss;

impl Lower for LogisticLoss {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let data = Labelled::flat(layer)?;
        let picked = data.pick(data.scores)?;
        let mut bounded = picked.maximum(LEAST_PROBABILITY)?;
        if layer.is_training() {
            bounded = bounded.with_gradient_of(picked)?;
        }
        Ok(vec![data.average(bounded.log()?.neg()?, Averaging::Batch)?])
    }
}

/// Cross-entropy after a softmax, as PyTorch has it. Labels of the scores' own shape are probabilities, and the loss is
/// then the plain mean; otherwise it is the mean under the labels' class weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CrossEntropyLoss {
    /// The axis of the classes.
    pub axis: isize,
    /// Samples with this class index are left out.
    pub ignore_label: Option<i32>,
    /// What each class counts for.
    pub class_weights: Option<Vec<f32>>,
}

impl Lower for CrossEntropyLoss {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let [scores, labels] = layer.take()?;
        let classes = scores.shape()[scores.axis(self.axis)?];
        let weights = class_weights(layer.graph, self.class_weights.as_deref(), classes)?;
        if labels.shape() != scores.shape() || classes == 1 {
            let data = Labelled::new(layer, [scores, labels], self.axis, self.ignore_label)?;
            return Ok(vec![weighted_mean(&data, surprises(&data)?, weights)?]);
        }
        if self.ignore_label.is_some() {
            let name = layer.input_name(1);
            return Err(Error::invalid(format!("it cannot ignore a label, because `{name}` holds probabilities")));
        }
        let labels = around(labels, self.axis)?;
        let targets = weights.map_or(Ok(labels), |weights| labels.mul(weights))?;
        Ok(vec![mean_of_all(cross_entropies(around(scores, self.axis)?, targets)?)?])
    }
}

/// Minus the labelled class's score, which is the logarithm of a probability: the mean under the class weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LikelihoodLoss {
    /// The axis of the classes.
    pub axis: isize,
    /// Samples with this label are left out.
    pub ignore_label: Option<i32>,
    /// What each class counts for.
    pub class_weights: Option<Vec<f32>>,
}

impl Lower for LikelihoodLoss {
    fn lower<'g>(&self, layer: &Lowering<'g>) -> Result<Vec<Value<'g>>> {
        let data = Labelled::new(layer, layer.take()?, self.axis, self.ignore_label)?;
        let weights = class_weights(layer.graph, self.class_weights.as_deref(), data.classes)?;
        Ok(vec![weighted_mean(&data, data.pick(data.scores)?.neg()?, weights)?])
    }
}

/// The checked weights, along axis 1 of three.
fn class_weights<'g>(graph: &'g Graph, weights: Option<&[f32]>, classes: usize) -> Result<Option<Value<'g>>> {
    let Some(weights) = weights else { return Ok(None) };
    if weights.len() != classes {
        return Err(Error::shape(format!("it has {} class weights for {classes} classes", weights.len())));
    }
    if let Some(bad) = weights.iter().find(|weight| !(0.0..f32::INFINITY).contains(*weight)) {
        return Err(Error::invalid(format!("a class weight must be finite and not negative, but one is {bad}")));
    }
    graph.constant(&[1, classes, 1], weights.to_vec()).map(Some)
}

/// It is 0 where nothing counts, so that a batch of ignored labels does not end training.
fn weighted_mean<'g>(data: &Labelled<'g>, losses: Value<'g>, weights: Option<Value<'g>>) -> Result<Value<'g>> {
    let Some(weights) = weights else { return data.average(losses, Averaging::Counted) };
    let each = data.pick(weights)?;
    let total = flat_sum(each.mul(data.targets.counted)?)?;
    data.average(losses.mul(each)?, Averaging::None)?.div(total.select(total, 1.0)?.reshape(&[])?)
}
