//! Cutting a model where a shape depends on values.

use std::collections::BTreeSet;

use crate::{LayerId, Model, TensorId};

/// Layers that can be lowered together once the shapes of `inputs` are known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stage {
    /// Inputs of the model, or outputs of earlier stages.
    pub inputs: Vec<TensorId>,
    /// In the order that they run.
    pub layers: Vec<LayerId>,
    /// What was asked for, or what later stages read.
    pub outputs: Vec<TensorId>,
}

impl Model {
    /// The whole model as one stage with every tensor an output, for inspection. A shape that depends on values is
    /// taken at its largest.
    pub fn whole(&self) -> Stage {
        Stage {
            inputs: self.inputs.iter().map(|input| input.tensor).collect(),
            layers: (0..self.layers.len()).map(LayerId).collect(),
            outputs: (0..self.tensors.len()).map(TensorId).collect(),
        }
    }

    /// The stages that compute `wanted`, without the layers that it does not need. A wanted input is in none.
    pub fn stages(&self, wanted: &[TensorId]) -> Vec<Stage> {
        let mut needed: BTreeSet<TensorId> = wanted.iter().copied().collect();
        let mut layers = Vec::new();
        for (index, layer) in self.layers.iter().enumerate().rev() {
            if layer.outputs.iter().any(|tensor| needed.contains(tensor)) {
                needed.extend(&layer.inputs);
                layers.push((LayerId(index), layer));
            }
        }

        // For each tensor, the stage that writes it and the first that may read it.
        let mut writer: Vec<Option<usize>> = vec![None; self.tensors.len()];
        let mut readable = vec![0; self.tensors.len()];
        let mut stages: Vec<Stage> = Vec::new();
        for (id, layer) in layers.into_iter().rev() {
            let stage = layer.inputs.iter().map(|tensor| readable[tensor.0]).max().unwrap_or(0);
            stages.resize_with(stages.len().max(stage + 1), Stage::default);
            stages[stage].layers.push(id);
            for &tensor in layer.inputs.iter().filter(|tensor| writer[tensor.0] != Some(stage)) {
                stages[stage].inputs.push(tensor);
                if let Some(earlier) = writer[tensor.0] {
                    stages[earlier].outputs.push(tensor);
                }
            }
            for tensor in &layer.outputs {
                writer[tensor.0] = Some(stage);
                readable[tensor.0] = stage + usize::from(layer.op.as_lower().decides_shape());
            }
        }
        for &tensor in wanted {
            if let Some(stage) = writer[tensor.0] {
                stages[stage].outputs.push(tensor);
            }
        }
        for tensors in stages.iter_mut().flat_map(|stage| [&mut stage.inputs, &mut stage.outputs]) {
            tensors.sort_unstable();
            tensors.dedup();
        }
        stages
    }
}
