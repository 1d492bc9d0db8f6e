//! What one rank's losses and metrics count for, so that their sums over the ranks are those of the whole batch.

use std::collections::BTreeSet;

use sextant_graph::layers::Op;
use sextant_graph::{Layer, LayerId, Model, Result, Stage, Tensor, TensorId, TrainingProgram, limits, lower, shape};
use sextant_runtime::{Choice, Settings, Target};

use crate::basis::{Basis, Counted};
use crate::measures::compares;

/// What a rank's value is a mean over.
#[derive(Clone, Debug)]
enum Amount {
    /// Nothing: it is a sum.
    Whole,
    Fixed(f64),
    /// The labels in the input at this position.
    Labels(usize, Counted),
}

/// For each output of a pass at one set of shapes.
#[derive(Clone, Debug, Default)]
pub struct Amounts(Vec<Amount>);

impl Amounts {
    /// This rank's, for these inputs.
    pub fn own(&self, inputs: &[Tensor]) -> Result<Vec<f64>> {
        let own = |amount: &Amount| match amount {
            Amount::Whole => Ok(0.0),
            Amount::Fixed(amount) => Ok(*amount),
            Amount::Labels(input, counted) => Ok(counted.total(inputs[*input].values()?)),
        };
        self.0.iter().map(own).collect()
    }

    /// The factor of each output, given all the ranks' [`Self::own`].
    pub fn factors(&self, rank: usize, all: &[&[f64]]) -> Vec<f32> {
        let factor = |(index, amount): (usize, &Amount)| match (amount, all.iter().map(|one| one[index]).sum::<f64>()) {
            (Amount::Whole, _) => 1.0,
            (_, 0.0) => 0.0,
            (_, total) => (all[rank][index] / total) as f32,
        };
        self.0.iter().enumerate().map(factor).collect()
    }
}

/// How the outputs of a stage depend on the number of samples.
pub struct Scaling {
    /// For each output, whether it is a loss, and for one that is no layer's own loss or accuracy, whether it is a sum.
    outputs: Vec<(bool, Option<bool>)>,
}

/// By tensor; empty for those that the stage lacks.
fn tensor_shapes(model: &Model, stage: &Stage, inputs: &[Vec<usize>]) -> Result<Vec<Vec<usize>>> {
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

fn writer<'m>(model: &'m Model, stage: &Stage, tensor: TensorId) -> Option<(LayerId, &'m Layer)> {
    stage.layers.iter().map(|&id| (id, &model.layers[id.0])).find(|(_, layer)| layer.outputs.contains(&tensor))
}

impl Scaling {
    /// The first `losses` of the stage's outputs count in the loss.
    pub fn new(model: &Model, stage: &Stage, losses: usize, inputs: &[Vec<usize>]) -> Self {
        let output = |(index, &tensor): (usize, &TensorId)| {
            let is_loss = stage.outputs[..losses].contains(&tensor);
            if writer(model, stage, tensor).is_some_and(|(_, layer)| compares(layer) && layer.outputs[0] == tensor) {
                return (is_loss, None);
            }
            let found = is_sum(model, stage, tensor, is_loss, inputs).ok().flatten();
            if found.is_none() && index < losses {
                let name = model.tensor_name(tensor);
                tracing::warn!(
                    "the loss `{name}` is not plainly a sum or a mean over the batch; the ranks' values are averaged"
                );
            }
            (is_loss, Some(found.unwrap_or(false)))
        };
        Self { outputs: stage.outputs.iter().enumerate().map(output).collect() }
    }

    /// For the pass over inputs of these shapes.
    pub fn amounts(
        &self,
        model: &Model,
        stage: &Stage,
        forward: &TrainingProgram,
        inputs: &[Vec<usize>],
    ) -> Result<Amounts> {
        let shapes = tensor_shapes(model, stage, inputs)?;
        let rows = |shape: Option<&Vec<usize>>| {
            Amount::Fixed(shape.and_then(|it| it.first()).map_or(1.0, |&rows| rows as f64))
        };
        let amount = |(&tensor, &(is_loss, is_sum)): (&TensorId, &(bool, Option<bool>))| {
            let (Some((id, layer)), None) = (writer(model, stage, tensor), is_sum) else {
                return if is_sum == Some(true) { Amount::Whole } else { rows(inputs.first()) };
            };
            let targets = layer.inputs.get(1).map(|targets| &shapes[targets.0]);
            let each = Amount::Fixed(targets.map_or(1, |targets| shape::len(targets)) as f64);
            match Basis::of(layer, tensor, is_loss, &shapes) {
                Basis::Sum => Amount::Whole,
                Basis::Samples if matches!(layer.op, Op::CtcLoss(_)) => rows(targets),
                Basis::Samples => each,
                Basis::Labels(counted) => {
                    let viewed =
                        forward.class_inputs.iter().find(|reading| reading.layer == id).map(|reading| reading.input);
                    let input = viewed.or(stage.inputs.iter().position(|&input| input == counted.labels));
                    if input.is_none() && is_loss {
                        tracing::warn!(
                            "{layer} has labels that layers compute, so each rank's mean counts by all its samples"
                        );
                    }
                    input.map_or(each, |input| Amount::Labels(input, counted))
                }
            }
        };
        Ok(Amounts(stage.outputs.iter().zip(&self.outputs).map(amount).collect()))
    }
}

/// Whether the output doubles with the batch, or stays as it is; none if it does neither. This is found by trial: the
/// layers between it and the nearest tensors that have the batch's axis are given samples that are all alike.
fn is_sum(
    model: &Model,
    stage: &Stage,
    output: TensorId,
    is_loss: bool,
    inputs: &[Vec<usize>],
) -> Result<Option<bool>> {
    let doubled =
        |shape: &Vec<usize>| Vec::from_iter((0..).zip(shape).map(|(axis, &extent)| extent << usize::from(axis == 0)));
    let once = tensor_shapes(model, stage, inputs)?;
    let twice = tensor_shapes(model, stage, &Vec::from_iter(inputs.iter().map(doubled)))?;
    if once[output.0] != twice[output.0] {
        return Ok(Some(is_loss));
    }
    let (mut waiting, mut edge, mut layers) = (vec![output], BTreeSet::new(), BTreeSet::new());
    while let Some(tensor) = waiting.pop() {
        match writer(model, stage, tensor).filter(|_| once[tensor.0] == twice[tensor.0]) {
            Some((id, layer)) if layers.insert(id) => waiting.extend(&layer.inputs),
            Some(_) => {}
            None => _ = edge.insert(tensor),
        }
    }
    let tail = Stage {
        inputs: Vec::from_iter(edge),
        layers: Vec::from_iter(layers),
        outputs: vec![output],
        ..Stage::default()
    };
    let reference = Target::open(Choice::Reference, &Settings::default())?;
    let total = |shapes: &[Vec<usize>], label: f32| -> Result<f64> {
        let filled = |(index, tensor): (usize, &TensorId)| {
            let value = if stage.inputs.contains(tensor) { label } else { 0.3 + 0.17 * index as f32 };
            Tensor::new(&shapes[tensor.0], limits::filled(shape::len(&shapes[tensor.0]), value)?)
        };
        let given = tail.inputs.iter().enumerate().map(filled).collect::<Result<Vec<_>>>()?;
        let program = lower(model, &tail, &Vec::from_iter(given.iter().map(|tensor| tensor.shape().to_vec())))?;
        Ok(reference.run_program(&program, &given)?[0].values::<f32>()?.iter().copied().map(f64::from).sum())
    };
    for label in [0.0, 1.0] {
        let growth = total(&twice, label).and_then(|larger| Ok(larger / total(&once, label)?));
        if let Some(growth) = growth.ok().filter(|growth| growth.is_finite()) {
            return Ok([(1.0, false), (2.0, true)]
                .into_iter()
                .find(|(it, _)| (growth - it).abs() < 1e-4)
                .map(|(_, is_sum)| is_sum));
        }
    }
    Ok(None)
}
