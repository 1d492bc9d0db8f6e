//! Writing a network.

use std::sync::{Mutex, PoisonError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::arguments::{Several, arguments, checked};
use super::filler::learning;
use super::layers::AnyLayer;
use crate::errors::OrRaise;
use crate::model::Model;
use crate::waiting::interruptibly;

/// A tensor in the network that a `Builder` is making.
#[pyclass(module = "sextant", frozen)]
pub struct Node {
    node: sextant::Node,
    description: String,
}

#[pymethods]
impl Node {
    fn __repr__(&self) -> String {
        format!("Node({})", self.description)
    }
}

arguments! {
    sextant::Node: "a Node", |value| Ok(value.cast::<Node>()?.get().node);
}

/// Makes a `Model`, layer by layer. Names that are used twice and shapes that do not fit are reported by `build`.
#[pyclass(module = "sextant", frozen)]
pub struct Builder {
    name: String,
    /// None once it is built. No Python code runs while it is locked.
    builder: Mutex<Option<sextant::Builder>>,
}

fn spent() -> PyErr {
    PyRuntimeError::new_err("`build` has been called on this builder; make another")
}

impl Builder {
    fn change<T>(&self, change: impl FnOnce(&mut sextant::Builder) -> T) -> PyResult<T> {
        self.builder.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(change).ok_or_else(spent)
    }

    fn results(
        &self,
        name: &str,
        layer: &Bound<'_, PyAny>,
        inputs: &Bound<'_, PyAny>,
        all: bool,
    ) -> PyResult<Vec<Node>> {
        let (layer, Several(inputs)) = (checked::<AnyLayer>("`layer`", layer)?, checked("`inputs`", inputs)?);
        let nodes = self.change(|builder| layer.add_to(builder, name, &inputs, all))?;
        let described = |(index, node)| match index {
            0 => Node { node, description: name.to_owned() },
            _ => Node { node, description: format!("result {index} of {name}") },
        };
        Ok(nodes.into_iter().enumerate().map(described).collect())
    }
}

#[pymethods]
impl Builder {
    #[new]
    fn new(name: String) -> Self {
        Self { builder: Mutex::new(Some(sextant::Builder::new(&name))), name }
    }

    /// Adds an input. The shape is a default: a run may use any other that the weights fit.
    fn input(&self, name: String, shape: &Bound<'_, PyAny>) -> PyResult<Node> {
        let shape: Vec<usize> = checked("`shape`", shape)?;
        Ok(Node { node: self.change(|builder| builder.input(&name, &shape))?, description: name })
    }

    /// Adds a layer that reads one node, or a list of them. Its result takes its name, and its weights are called
    /// `NAME.weight`, `NAME.bias` and so on.
    fn add(&self, name: &str, layer: &Bound<'_, PyAny>, inputs: &Bound<'_, PyAny>) -> PyResult<Node> {
        Ok(self.results(name, layer, inputs, false)?.remove(0))
    }

    /// As `add`, giving all of a layer's results. Those after the first are named by their roles:
    /// `y, h, c = net.add_with_results("rnn", Lstm(8), x)` makes `rnn`, `rnn.hidden` and `rnn.cell`.
    fn add_with_results<'py>(
        &self,
        name: &str,
        layer: &Bound<'py, PyAny>,
        inputs: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(layer.py(), self.results(name, layer, inputs, true)?)
    }

    /// Makes a layer's result an output, and renames it.
    fn output(&self, name: &str, node: &Node) -> PyResult<()> {
        self.change(|builder| builder.output(name, node.node))
    }

    /// Adds the sum of a layer's result, times `weight`, to what training makes smaller. A run of the model computes
    /// only its outputs, so it needs no input that losses and metrics alone read.
    #[pyo3(signature = (node, weight = 1.0))]
    fn loss(&self, node: &Node, weight: f32) -> PyResult<()> {
        self.change(|builder| builder.loss(node.node, weight))
    }

    /// Has training and testing report the mean of a layer's result beside the loss.
    fn metric(&self, node: &Node) -> PyResult<()> {
        self.change(|builder| builder.metric(node.node))
    }

    /// Has a layer use the weights of another, as the two halves of a Siamese network do. With names such as
    /// `right.weight` and `left.weight`, only that weight is shared. It keeps the owner's name.
    fn share(&self, user: &str, owner: &str) -> PyResult<()> {
        self.change(|builder| builder.share(user, owner))
    }

    /// Has a layer apply the `weight` of another in reverse, and keep a bias of its own. It ties a `Linear` to a
    /// `Linear` or an `Embedding`, or a `Deconv` and a `Conv`.
    fn tie(&self, user: &str, owner: &str) -> PyResult<()> {
        self.change(|builder| builder.tie(user, owner))
    }

    /// As `Model.set_learning`, which has the settings: `rate_factor`, `decay_factor`, `max_norm` and `filler`.
    #[pyo3(signature = (name, **settings))]
    fn set_learning(&self, name: &str, settings: Option<&Bound<'_, PyDict>>) -> PyResult<()> {
        let learning = learning(settings)?;
        self.change(|builder| builder.set_learning(name, learning))
    }

    /// Has training leave a layer or a group of them as it is, as `Model.freeze` does.
    fn freeze(&self, name: &str) -> PyResult<()> {
        self.change(|builder| builder.freeze(name))
    }

    /// The model, which has no weights yet. The builder cannot be used after this.
    fn build(&self, py: Python<'_>) -> PyResult<Model> {
        let builder = self.builder.lock().unwrap_or_else(PoisonError::into_inner).take().ok_or_else(spent)?;
        Ok(Model::new(interruptibly(py, None, || builder.build())?.or_raise()?, None))
    }

    fn __repr__(&self) -> String {
        format!("Builder({})", self.name)
    }
}
