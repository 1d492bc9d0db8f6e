//! Finding a network's losses and metrics, and adding those that a classifier lacks.

use sextant_graph::layers::{Accuracy, Averaging, Op, SoftmaxLoss};
use sextant_graph::{Layer, Model, Result, TensorId, lower, shape};

use crate::{Feed, Metric};

/// A tensor whose mean is reported.
#[derive(Clone, Debug)]
pub struct Measure {
    pub name: String,
    pub tensor: TensorId,
    pub layer: usize,
    pub loss_weight: f32,
    /// If it is an accuracy, how many classes count as the best.
    pub top_k: Option<usize>,
}

/// For a loss or an accuracy that compares scores with a class: the axis of the classes, and the ignored label.
pub fn classing(op: &Op) -> Option<(isize, Option<i32>)> {
    match op {
        Op::Accuracy(it) => Some((it.axis, it.ignore_label)),
        Op::CrossEntropyLoss(it) => Some((it.axis, it.ignore_label)),
        Op::InfogainLoss(it) => Some((it.axis, it.ignore_label)),
        Op::LikelihoodLoss(it) => Some((it.axis, it.ignore_label)),
        Op::SoftmaxLoss(it) => Some((it.axis, it.ignore_label)),
        Op::HingeLoss(_) | Op::LogisticLoss(_) | Op::MarginLoss(_) => Some((1, None)),
        _ => None,
    }
}

/// What the layer's first output counts for in the loss.
pub fn loss_weight(layer: &Layer) -> f32 {
    layer.training.loss_weights.first().copied().unwrap_or(0.0)
}

/// Whether the layer is a loss or an accuracy by its type, whatever it counts for.
pub fn compares(layer: &Layer) -> bool {
    matches!(layer.op, Op::Accuracy(_)) || layer.op.name().ends_with("Loss")
}

/// Whether anything counts in the loss.
pub fn has_loss(model: &Model) -> bool {
    model.layers.iter().flat_map(|layer| &layer.training.loss_weights).any(|&weight| weight != 0.0)
}

/// Whether the network has a loss or an accuracy, as one for training does.
pub fn is_judged(model: &Model) -> bool {
    model.layers.iter().any(compares) || has_loss(model)
}

/// The losses and metrics, in the order of their layers.
pub fn measures(model: &Model) -> Vec<Measure> {
    let mut found = Vec::new();
    for (index, layer) in model.layers.iter().enumerate() {
        for (position, &tensor) in layer.outputs.iter().enumerate() {
            let loss_weight = layer.training.loss_weights.get(position).copied().unwrap_or(0.0);
            let top_k = if let Op::Accuracy(accuracy) = &layer.op { Some(accuracy.top_k) } else { None };
            let is_shown = layer.training.metric || compares(layer) && model.outputs.contains(&tensor);
            if loss_weight != 0.0 || position == 0 && is_shown {
                let name = model.tensor_name(tensor).to_owned();
                found.push(Measure { name, tensor, layer: index, loss_weight, top_k });
            }
        }
    }
    found
}

/// The shape of every tensor, by its id.
pub fn tensor_shapes(model: &Model, inputs: &[Vec<usize>]) -> Result<Vec<Vec<usize>>> {
    let program = lower(model, &model.whole(), inputs)?;
    Ok(program.outputs[..model.tensors.len()].iter().map(|output| program[output.node].shape.clone()).collect())
}

/// `name`, lengthened until no tensor or layer has it.
pub fn unused_name(model: &Model, name: &str) -> String {
    let mut name = name.to_owned();
    while model.tensors.contains(&name) || model.layers.iter().any(|layer| layer.name == name) {
        name.push('_');
    }
    name
}

fn add_measure(model: &mut Model, name: &str, op: impl Into<Op>, inputs: &[TensorId], loss_weight: f32) {
    model.add_layer(&unused_name(model, name), op, inputs);
    if let Some(layer) = model.layers.last_mut() {
        (layer.training.metric, layer.training.loss_weights) = (true, vec![loss_weight]);
    }
}

/// Adds an input of labels, and the cross-entropy of each of `logits` with its weight. The last is the main one.
pub fn add_losses(model: &mut Model, logits: &[(TensorId, f32)]) {
    let batch = model.inputs.first().and_then(|input| input.shape.as_ref()?.first().copied());
    let label = model.add_input(&unused_name(model, "label"), Some(vec![batch.unwrap_or(1)]));
    for (index, &(scores, weight)) in logits.iter().enumerate() {
        let name = if index + 1 == logits.len() { "loss".to_owned() } else { format!("auxiliary_loss{}", index + 1) };
        let loss = SoftmaxLoss { axis: 1, ignore_label: None, averaging: Averaging::Counted };
        add_measure(model, &name, loss, &[scores, label], weight);
    }
}

/// Measures each of these top-k accuracies on the scores of the heaviest loss, unless the network does, or its labels
/// are no classes, or there are too few.
pub fn add_accuracies(model: &mut Model, inputs: &[Vec<usize>], tops: &[usize]) -> Result<()> {
    let classed = model.layers.iter().filter_map(|layer| Some((layer, classing(&layer.op)?)));
    let Some((main, (axis, ignore_label))) = classed.max_by(|a, b| loss_weight(a.0).total_cmp(&loss_weight(b.0)))
    else {
        return Ok(());
    };
    let (shapes, present) = (tensor_shapes(model, inputs)?, measures(model));
    let pair = [main.inputs[0], main.inputs[1]];
    let [scores, labels] = pair.map(|tensor| &shapes[tensor.0]);
    let classes = scores.get(axis.rem_euclid(scores.len().max(1) as isize) as usize).copied().unwrap_or(1);
    let is_classed = shape::len(labels).saturating_mul(classes) == shape::len(scores);
    for &top_k in tops.iter().filter(|&&top_k| is_classed && top_k < classes) {
        if present.iter().all(|measure| measure.top_k != Some(top_k)) {
            let name = if top_k == 1 { "accuracy".to_owned() } else { format!("top{top_k}") };
            add_measure(model, &name, Accuracy { top_k, axis, ignore_label }, &pair, 0.0);
        }
    }
    Ok(())
}

/// Caffe shows every output of a net. This marks those that are one number.
pub fn show_outputs(model: &mut Model, feed: &Feed) -> Result<()> {
    let shapes = feed.tensor_shapes(model)?;
    for layer in &mut model.layers {
        let is_shown = |tensor: &TensorId| model.outputs.contains(tensor) && shapes[tensor.0].is_empty();
        layer.training.metric |= layer.outputs.first().is_some_and(is_shown);
    }
    Ok(())
}

/// Of values that go with `measures`, the last top-k accuracy: auxiliary heads come before the main one.
pub fn accuracy(measures: &[Measure], values: &[f64], top_k: usize) -> Option<f64> {
    measures.iter().zip(values).rfind(|(measure, _)| measure.top_k == Some(top_k)).map(|(_, &value)| value)
}

impl Measure {
    /// With its value.
    pub fn metric(&self, value: f64) -> Metric {
        Metric { name: self.name.clone(), value, loss_weight: self.loss_weight.into() }
    }
}
