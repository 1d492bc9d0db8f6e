//! The arguments of a run.

use std::hash::{Hash, Hasher};

use numpy::PyUntypedArray;
use pyo3::prelude::*;
use sextant::{Model, Tensor, internal};
use sextant_graph::types;

use crate::arrays;
use crate::errors::{OrRaise, invalid};

/// A model's inputs by name. Only the names and the shapes are hashed.
pub struct Feed(Vec<(String, Tensor)>);

impl Feed {
    /// From a mapping, or from the array of the only input that the model's outputs need.
    pub fn new(model: &Model, inputs: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (graph, is_named) = (internal::graph(model), arrays::is_mapping(inputs)?);
        let mut given =
            if is_named { arrays::named(inputs)? } else { vec![(only_input(model)?, arrays::tensor(inputs)?)] };
        // Whoever writes `[1, 2]` has chosen no type, so such numbers serve as floats too.
        for (name, tensor) in given.iter_mut().filter(|(_, tensor)| !types::is_float(tensor.dtype())) {
            let declared = graph.declared.get(name).filter(|declared| types::is_float(declared.dtype));
            let value = || if is_named { inputs.get_item(&*name) } else { Ok(inputs.clone()) };
            if let Some(declared) = declared
                && !value()?.is_instance_of::<PyUntypedArray>()
            {
                *tensor = types::converted(tensor, declared.dtype).or_raise()?;
            }
        }
        Ok(Self(given))
    }

    pub fn entries(&self) -> Vec<(&str, Tensor)> {
        self.0.iter().map(|(name, tensor)| (name.as_str(), tensor.clone())).collect()
    }
}

impl Hash for Feed {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.iter().for_each(|(name, tensor)| (name, tensor.shape()).hash(hasher));
    }
}

/// A trained model also has labels for inputs, which only its losses read.
fn only_input(model: &Model) -> PyResult<String> {
    let graph = internal::graph(model);
    if let [only] = &graph.inputs[..] {
        return Ok(graph.tensor_name(only.tensor).to_owned());
    }
    match graph.stage_for(&graph.outputs).inputs[..] {
        [only] => Ok(graph.tensor_name(only).to_owned()),
        _ => Err(invalid(format!("give the inputs as a dict: the model takes {}", inputs_text(model)))),
    }
}

pub fn inputs_text(model: &Model) -> String {
    let names = Vec::from_iter(model.inputs().map(|input| format!("`{input}`")));
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

/// One name, or any iterable of them.
pub struct Names(pub Vec<String>);

impl<'py> FromPyObject<'_, 'py> for Names {
    type Error = PyErr;

    fn extract(names: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if names.is_instance_of::<pyo3::types::PyString>() {
            return Ok(Self(vec![names.extract()?]));
        }
        names.try_iter()?.map(|name| name?.extract()).collect::<PyResult<_>>().map(Self)
    }
}
