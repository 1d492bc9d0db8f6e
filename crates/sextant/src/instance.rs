//! Running a model.

use std::collections::BTreeMap;
use std::fmt;

use sextant_graph::{Error, TensorId};

use crate::{Device, Model, Result, Tensor};

/// A model on a device. Share it among threads by reference or in an `Arc`: they use one copy of the weights.
///
/// The first run with each set of input shapes plans, builds and checks kernels, and is slower than the rest.
pub struct Instance {
    model: Model,
    device: Device,
    pub(crate) runtime: sextant_runtime::Instance,
}

impl Instance {
    pub(crate) fn new(model: Model, device: Device) -> Self {
        let device = Device(device.0.fork());
        Self { runtime: sextant_runtime::Instance::new(model.graph.clone(), device.0.clone()), model, device }
    }

    /// What it runs.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// What it runs on. With `auto`, that changes if a run finds that the device cannot run this model.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Computes the model's outputs, by name. The inputs set the shapes, and are converted to the model's types.
    pub fn run(&self, inputs: &[(&str, Tensor)]) -> Result<BTreeMap<String, Tensor>> {
        self.compute(inputs, &self.model.graph.outputs)
    }

    /// Computes the named tensors, inner ones too, and only what they depend on. As in Caffe, a name stands for the
    /// value after every layer that works on it in place.
    pub fn run_for(&self, inputs: &[(&str, Tensor)], tensors: &[&str]) -> Result<BTreeMap<String, Tensor>> {
        let wanted: Result<Vec<_>, _> = tensors.iter().map(|name| self.model.graph.find_tensor(name)).collect();
        self.compute(inputs, &wanted?)
    }

    fn compute(&self, inputs: &[(&str, Tensor)], wanted: &[TensorId]) -> Result<BTreeMap<String, Tensor>> {
        let names = wanted.iter().map(|&id| self.model.graph.tensor_name(id).to_owned());
        Ok(names.zip(self.runtime.run(&self.given(inputs)?, wanted)?).collect())
    }

    /// The inputs by their ids.
    pub(crate) fn given(&self, inputs: &[(&str, Tensor)]) -> Result<Vec<(TensorId, Tensor)>> {
        let graph = &self.model.graph;
        let mut given: Vec<(TensorId, Tensor)> = Vec::new();
        for (name, tensor) in inputs {
            let id = graph.inputs[self.model.input_index(name)?].tensor;
            if given.iter().any(|(other, _)| *other == id) {
                return Err(Error::invalid(format!("the input `{name}` is given twice")));
            }
            given.push((id, tensor.clone()));
        }
        Ok(given)
    }
}

impl fmt::Debug for Instance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Instance({} on {})", self.model.name(), self.device.id())
    }
}
