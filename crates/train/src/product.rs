//! From a network with losses to one for inference, and back to its scores.

use std::collections::BTreeSet;

use sextant_graph::layers::{Op, SoftmaxLoss};
use sextant_graph::{Error, Layer, Model, Result, TensorId};

use crate::measures::{compares, loss_weight};

/// The position of the layer that writes a tensor.
pub fn writer(model: &Model, tensor: TensorId) -> Option<usize> {
    model.layers.iter().position(|layer| layer.outputs.contains(&tensor))
}

/// The inputs of the model that these tensors depend on.
pub fn inputs_of(model: &Model, tensors: &[TensorId]) -> BTreeSet<TensorId> {
    let read = model.stages(tensors).into_iter().flat_map(|stage| stage.inputs).chain(tensors.iter().copied());
    read.filter(|&tensor| model.inputs.iter().any(|input| input.tensor == tensor)).collect()
}

fn is_judge(layer: &Layer) -> bool {
    compares(layer) || layer.training.metric || layer.training.loss_weights.iter().any(|&weight| weight != 0.0)
}

/// What the losses and accuracies read, each with its weight in the loss. The heaviest comes last.
pub fn judged_scores(model: &Model) -> Vec<(TensorId, f32)> {
    let mut scores: Vec<(TensorId, f32)> = Vec::new();
    let has_comparison = model.layers.iter().any(compares);
    for layer in model.layers.iter().filter(|layer| if has_comparison { compares(layer) } else { is_judge(layer) }) {
        // A loss of differences may name its target first.
        let Some(&tensor) = layer.inputs.iter().find(|&&tensor| writer(model, tensor).is_some()) else { continue };
        match scores.iter_mut().find(|(other, _)| *other == tensor) {
            Some((_, weight)) => *weight += loss_weight(layer),
            None => scores.push((tensor, loss_weight(layer))),
        }
    }
    scores.sort_by(|a, b| a.1.total_cmp(&b.1));
    scores
}

/// Whether all that judges the network is a plain cross-entropy or an accuracy, on one input of labels. Those can be
/// left out of a file, because they can be added again.
pub fn is_plain_classifier(model: &Model) -> bool {
    let is_plain = |layer: &Layer| match &layer.op {
        Op::Accuracy(it) => it.axis == 1 && it.ignore_label.is_none(),
        Op::SoftmaxLoss(SoftmaxLoss { axis: 1, ignore_label: None, .. }) => true,
        Op::CrossEntropyLoss(it) => it.axis == 1 && it.ignore_label.is_none() && it.class_weights.is_none(),
        _ => false,
    };
    let judges = || model.layers.iter().filter(|layer| is_judge(layer));
    let labels: BTreeSet<_> = judges().filter_map(|layer| layer.inputs.get(1)).collect();
    judges().all(is_plain) && labels.len() == 1 && labels.iter().all(|&&labels| writer(model, labels).is_none())
}

/// A Caffe training net, with the scores that fed its losses as its outputs. Its batch becomes 1 where it can.
pub fn for_inference(net: &Model, shapes: &[Vec<usize>]) -> Model {
    let mut model = net.clone();
    model.inputs.iter_mut().zip(shapes).for_each(|(input, shape)| input.shape = Some(shape.clone()));
    let scores: Vec<_> = judged_scores(net).into_iter().map(|(tensor, _)| tensor).collect();
    let needed = inputs_of(net, &scores);
    let stays = |&output: &TensorId| {
        let is_judged = writer(net, output).is_some_and(|layer| is_judge(&net.layers[layer]));
        !is_judged && !scores.contains(&output) && inputs_of(net, &[output]).is_subset(&needed)
    };
    if !scores.is_empty() {
        model.outputs = net.outputs.iter().copied().filter(stays).chain(scores.iter().copied()).collect();
    }
    model.layers.iter_mut().filter(|layer| compares(layer)).for_each(|layer| layer.training.metric = true);
    with_single_batch(if is_plain_classifier(net) { pruned(&model) } else { model })
}

fn with_single_batch(model: Model) -> Model {
    let mut single = model.clone();
    single.inputs.iter_mut().filter_map(|input| input.shape.as_mut()?.first_mut()).for_each(|batch| *batch = 1);
    let fits = single.default_shapes().and_then(|shapes| sextant_graph::lower(&single, &single.whole(), &shapes));
    if fits.is_ok() { single } else { model }
}

/// Only what the outputs need.
pub fn pruned(model: &Model) -> Model {
    let layers: BTreeSet<_> = model.stages(&model.outputs).into_iter().flat_map(|stage| stage.layers).collect();
    let (inputs, mut kept) = (inputs_of(model, &model.outputs), model.clone());
    kept.inputs.retain(|input| inputs.contains(&input.tensor));
    kept.layers = layers.into_iter().map(|id| model.layers[id.0].clone()).collect();
    let mut tensors: Vec<_> = kept.layers.iter().flat_map(|layer| layer.outputs.clone()).chain(inputs).collect();
    tensors.sort_unstable();
    kept.tensors = tensors.iter().map(|&tensor| model.tensor_name(tensor).to_owned()).collect();
    let of_layers = kept.layers.iter_mut().flat_map(|layer| layer.inputs.iter_mut().chain(&mut layer.outputs));
    for tensor in of_layers.chain(kept.inputs.iter_mut().map(|input| &mut input.tensor)).chain(&mut kept.outputs) {
        *tensor = TensorId(tensors.partition_point(|other| other < tensor));
    }
    kept
}

/// The scores behind an output: what its softmax reads, if it comes from one.
fn before_softmax(model: &Model, output: TensorId) -> Option<TensorId> {
    let mut tensor = output;
    loop {
        let layer = &model.layers[writer(model, tensor)?];
        tensor = *layer.inputs.first()?;
        match layer.op {
            Op::Softmax(_) | Op::LogSoftmax(_) => return Some(tensor),
            ref op if op.is_one_of(&["Softmax", "LogSoftmax"]) => return Some(tensor),
            ref op if op.is_one_of(&["Identity", "Cast", "Flatten", "Reshape", "Squeeze"]) => {}
            Op::ArgMax(_) => return before_softmax(model, tensor).or(Some(tensor)),
            Op::Dropout(_) | Op::Flatten(_) | Op::Reshape(_) | Op::Split(_) => {}
            _ => return None,
        }
    }
}

/// Of a network with no loss, the scores behind each output. The main one is last: as in `classify`, that is the last
/// softmax, else the last output.
pub fn logits(model: &Model) -> Result<Vec<TensorId>> {
    let mut found: Vec<_> = model.outputs.iter().map(|&output| (output, before_softmax(model, output))).collect();
    found.sort_by_key(|(_, behind)| behind.is_some());
    let mut logits: Vec<_> = found.into_iter().map(|(output, behind)| behind.unwrap_or(output)).collect();
    let main = logits.pop().ok_or_else(|| Error::invalid("the model has no output"))?;
    logits.retain(|&other| other != main);
    Ok(logits.into_iter().chain([main]).collect())
}

/// States the shapes of the samples that the weights are made for. The batch size stays as it is.
pub fn state_shapes(product: &mut Model, shapes: &[Vec<usize>]) {
    for (input, shape) in product.inputs.iter_mut().zip(shapes) {
        let batch = input.shape.as_ref().and_then(|stated| stated.first()).copied().unwrap_or(1);
        input.shape = Some([&[batch], &shape[1..]].concat());
    }
}

/// Names a classifier's classes. Outputs that the data has no class for get empty names.
pub fn name_classes(product: &mut Model, names: &[String], classes: Option<usize>) {
    product.labels = names.to_vec();
    product.labels.resize(classes.unwrap_or(0).max(names.len()), String::new());
}
