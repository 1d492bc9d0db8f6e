//! How a network depends on the samples of a batch: whether its losses are sums or means, and which layers mix samples.

use std::collections::BTreeSet;

use sextant_graph::layers::Op;
use sextant_graph::{Layer, LayerId, Model, Result, Stage, Tensor, TensorId, limits, lower, shape};
use sextant_runtime::{Choice, Settings, Target};

use crate::measures::compares;

#[derive(Clone, Copy, Debug)]
pub enum Growth {
    Sum,
    /// Over the elements of this tensor.
    MeanOver(TensorId),
    /// As this output of a loss or accuracy layer.
    Like(TensorId),
}

/// By tensor; empty for those that the stage lacks.
pub fn tensor_shapes(model: &Model, stage: &Stage, inputs: &[Vec<usize>]) -> Result<Vec<Vec<usize>>> {
    let written = stage.layers.iter().flat_map(|layer| &model.layers[layer.0].outputs);
    let outputs = Vec::from_iter(stage.inputs.iter().chain(written).copied());
    let program = lower(model, &Stage { outputs: outputs.clone(), ..stage.clone() }, inputs)?;
    let mut shapes = vec![Vec::new(); model.tensors.len()];
    outputs
        .iter()
        .zip(&program.outputs)
        .for_each(|(tensor, output)| shapes[tensor.0] = program[output.node].shape.clone());
    Ok(shapes)
}

pub fn writer<'m>(model: &'m Model, stage: &Stage, tensor: TensorId) -> Option<(LayerId, &'m Layer)> {
    stage.layers.iter().map(|&id| (id, &model.layers[id.0])).find(|(_, layer)| layer.outputs.contains(&tensor))
}

/// The axes that differ between two shapes of one tensor.
fn batch_axes(one: &[usize], other: &[usize]) -> Vec<usize> {
    (0..).zip(one.iter().zip(other)).filter(|(_, (one, other))| one != other).map(|(axis, _)| axis).collect()
}

/// None if it is neither a sum nor a mean. This is found by trial: the layers between the output and the nearest tensors
/// that have the batch's axis are given two unlike batches, apart and together.
pub fn of(
    model: &Model,
    stage: &Stage,
    output: TensorId,
    is_loss: bool,
    inputs: &[Vec<usize>],
) -> Result<Option<Growth>> {
    if writer(model, stage, output).is_some_and(|(_, layer)| compares(layer) && layer.outputs[0] == output) {
        return Ok(Some(Growth::Like(output)));
    }
    let doubled =
        |shape: &Vec<usize>| Vec::from_iter((0..).zip(shape).map(|(axis, &extent)| extent << usize::from(axis == 0)));
    let once = tensor_shapes(model, stage, inputs)?;
    let twice = tensor_shapes(model, stage, &Vec::from_iter(inputs.iter().map(doubled)))?;
    let grows = |tensor: &TensorId| once[tensor.0] != twice[tensor.0];
    if grows(&output) {
        return Ok(Some(if is_loss { Growth::Sum } else { Growth::MeanOver(output) }));
    }
    let (mut waiting, mut edge, mut layers) = (vec![output], BTreeSet::new(), BTreeSet::new());
    while let Some(tensor) = waiting.pop() {
        match writer(model, stage, tensor).filter(|_| !grows(&tensor)) {
            Some((id, layer)) if layers.insert(id) => waiting.extend(&layer.inputs),
            Some(_) => {}
            None => _ = edge.insert(tensor),
        }
    }
    let judges = Vec::from_iter(layers.iter().map(|id| &model.layers[id.0]).filter(|layer| compares(layer)));
    let mean = match (&judges[..], edge.iter().copied().find(grows)) {
        ([judge], _) if once[judge.outputs[0].0].is_empty() => Growth::Like(judge.outputs[0]),
        (_, over) => Growth::MeanOver(over.unwrap_or(output)),
    };
    let tail = Stage {
        inputs: Vec::from_iter(edge),
        layers: Vec::from_iter(layers),
        outputs: vec![output],
        ..Stage::default()
    };
    let reference = Target::open(Choice::Reference, &Settings::default())?;
    let total = |shapes: &[Vec<usize>], label: f32, factors: [f32; 2]| -> Result<f64> {
        let filled = |(index, tensor): (usize, &TensorId)| {
            let (shape, axis) = (&shapes[tensor.0], batch_axes(&once[tensor.0], &twice[tensor.0]).first().copied());
            let is_given = stage.inputs.contains(tensor);
            let mut values = limits::filled(shape::len(shape), if is_given { label } else { 0.3 })?;
            if let (Some(axis), false) = (axis, is_given) {
                let run = shape::len(&once[tensor.0][axis..]).max(1);
                for (at, value) in values.iter_mut().enumerate() {
                    *value = (0.3 + 0.17 * index as f32 + 0.05 * (at % run % 3) as f32) * factors[at / run % 2];
                }
            }
            Tensor::new(shape, values)
        };
        let given = tail.inputs.iter().enumerate().map(filled).collect::<Result<Vec<_>>>()?;
        let program = lower(model, &tail, &Vec::from_iter(given.iter().map(|tensor| tensor.shape().to_vec())))?;
        Ok(reference.run_program(&program, &given)?[0].values::<f32>()?.iter().copied().map(f64::from).sum())
    };
    // A trial counts unless it leaves the domain of a layer, or shows nothing.
    let mut verdicts = BTreeSet::new();
    for (label, other) in [(0.0, 1.3), (0.0, -0.6), (1.0, 1.3), (1.0, -0.6)] {
        let trial = [(&once, [1.0; 2]), (&once, [other; 2]), (&twice, [1.0, other])];
        let [Ok(first), Ok(second), Ok(both)] = trial.map(|(shapes, factors)| total(shapes, label, factors)) else {
            continue;
        };
        let (sum, slack) = (first + second, 1e-5 * (first.abs() + second.abs()));
        if (sum + both).is_finite() && sum.abs() > 4.0 * slack {
            verdicts.insert([sum, sum / 2.0].iter().position(|expected| (both - expected).abs() <= slack));
        }
    }
    Ok(match Vec::from_iter(verdicts)[..] {
        [Some(kind)] => Some([Growth::Sum, mean][kind]),
        _ => None,
    })
}

/// The layers, batch norms aside, whose result for one sample depends on others. The shapes are by tensor, for two sizes
/// of batch.
pub fn mixing<'m>(model: &'m Model, whole: &[Vec<usize>], share: &[Vec<usize>]) -> Vec<&'m Layer> {
    let axes = |tensor: &TensorId| batch_axes(&whole[tensor.0], &share[tensor.0]);
    // Those that sum up a batch.
    let mut summaries = BTreeSet::new();
    let mixes = |layer: &&Layer| {
        let reads_summary = layer.inputs.iter().any(|tensor| summaries.contains(tensor));
        let most = layer.inputs.iter().map(|tensor| axes(tensor).len()).max().unwrap_or(0);
        let written = layer.outputs.iter().map(|tensor| axes(tensor).len()).max().unwrap_or(0);
        if written == 0 && (reads_summary || most > 0) && !layer.op.is_one_of(&["Shape", "Size"]) {
            summaries.extend(layer.outputs.iter().copied());
        }
        let along = match &layer.op {
            Op::Softmax(it) => Some(it.axis),
            Op::LogSoftmax(it) => Some(it.axis),
            Op::Slice(it) => Some(it.axis),
            Op::BatchReindex(_) => Some(0),
            _ => None,
        };
        let is_along_batch = along.zip(layer.inputs.first()).is_some_and(|(axis, read)| {
            axes(read).contains(&(axis.rem_euclid(whole[read.0].len().max(1) as isize) as usize))
        });
        is_along_batch || (written > 0 && reads_summary) || written > most.max(1)
    };
    model.layers.iter().filter(mixes).collect()
}
