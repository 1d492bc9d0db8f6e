//! What one rank's losses and metrics count for, so that their sums over the ranks are those of the whole batch.

use sextant_graph::layers::Op;
use sextant_graph::{Model, Result, Stage, Tensor, TensorId, TrainingProgram, shape};

use crate::basis::{Basis, Counted};
use crate::growth::{self, Growth, tensor_shapes, writer};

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
    /// For each output, with whether it is a loss.
    outputs: Vec<(bool, Option<Growth>)>,
}

impl Scaling {
    /// The first `losses` of the stage's outputs count in the loss.
    pub fn new(model: &Model, stage: &Stage, losses: usize, inputs: &[Vec<usize>]) -> Self {
        let output = |(index, &tensor): (usize, &TensorId)| {
            let is_loss = stage.outputs[..losses].contains(&tensor);
            let found = growth::of(model, stage, tensor, is_loss, inputs).ok().flatten();
            if found.is_none() && index < losses {
                let name = model.tensor_name(tensor);
                tracing::warn!(
                    "the loss `{name}` is not plainly a sum or a mean over the batch; the ranks' values are averaged"
                );
            }
            (is_loss, found)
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
        let amount = |&(is_loss, growth): &(bool, Option<Growth>)| {
            let tensor = match growth {
                Some(Growth::Sum) => return Amount::Whole,
                Some(Growth::MeanOver(tensor)) => return Amount::Fixed(shape::len(&shapes[tensor.0]) as f64),
                Some(Growth::Like(tensor)) => tensor,
                None => return rows(inputs.first()),
            };
            let Some((id, layer)) = writer(model, stage, tensor) else { return rows(inputs.first()) };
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
        Ok(Amounts(self.outputs.iter().map(amount).collect()))
    }
}
