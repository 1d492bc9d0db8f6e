//! Writing a network in Rust.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use sextant_graph::{Error, TensorId, lower};

use crate::layers::Layer;
use crate::{Model, Result};

/// Makes a [`Model`], layer by layer. Mistakes are reported by [`Builder::build`].
///
/// ```
/// use sextant::Builder;
/// use sextant::layers::{Add, Conv, Relu};
///
/// let mut net = Builder::new("residual");
/// let image = net.input("image", &[1, 8, 32, 32]);
/// let x = net.add("conv", Conv::new(8, 3).pad(1), image);
/// let x = net.add("sum", Add::new(), [x, image]);
/// let x = net.add("relu", Relu::new(), x);
/// net.output("features", x);
/// let model = net.build()?;
/// # Ok::<(), sextant::Error>(())
/// ```
#[derive(Debug)]
pub struct Builder {
    id: usize,
    graph: sextant_graph::Model,
    mistake: Option<Error>,
}

/// A tensor in the network that a [`Builder`] is making.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    builder: usize,
    tensor: TensorId,
}

impl AsRef<[Node]> for Node {
    fn as_ref(&self) -> &[Node] {
        std::slice::from_ref(self)
    }
}

impl Builder {
    /// An empty network of this name.
    pub fn new(name: &str) -> Self {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
        let graph = sextant_graph::Model { name: name.to_owned(), ..Default::default() };
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), graph, mistake: None }
    }

    /// Adds an input. The shape is a default: a run may use any other that the weights fit.
    pub fn input(&mut self, name: &str, shape: &[usize]) -> Node {
        Node { builder: self.id, tensor: self.graph.add_input(name, Some(shape.to_vec())) }
    }

    /// Adds a layer that reads one node, or an array of them. Its result takes its name, and its weights are called
    /// `NAME.weight`, `NAME.bias` and so on.
    pub fn add(&mut self, name: &str, layer: impl Layer, inputs: impl AsRef<[Node]>) -> Node {
        let inputs: Vec<TensorId> = inputs.as_ref().iter().filter_map(|&node| self.own(node, name)).collect();
        Node { builder: self.id, tensor: self.graph.add_layer(name, layer.into_op(), &inputs) }
    }

    /// Makes a layer's result an output, and renames it.
    pub fn output(&mut self, name: &str, node: Node) {
        let Some(tensor) = self.own(node, name) else { return };
        if self.graph.outputs.contains(&tensor) || self.graph.inputs.iter().any(|input| input.tensor == tensor) {
            let message =
                format!("the output `{name}` is already the input or output `{}`", self.graph.tensor_name(tensor));
            self.mistake.get_or_insert(Error::invalid(message));
        }
        name.clone_into(&mut self.graph.tensors[tensor.0]);
        self.graph.outputs.push(tensor);
    }

    /// The model, which has no weights yet. It is an error if a name is used twice, or shapes do not fit together.
    pub fn build(self) -> Result<Model> {
        let Self { graph, mistake, .. } = self;
        mistake.map_or(Ok(()), Err)?;
        let layers = graph.layers.iter().map(|layer| &layer.name);
        if let Some(name) = repeated(graph.tensors.iter()).or_else(|| repeated(layers)) {
            return Err(Error::invalid(format!("the name `{name}` is used twice")).into());
        }
        if graph.outputs.is_empty() {
            return Err(Error::invalid("the network has no output").with_help("call `Builder::output`").into());
        }
        lower(&graph, &graph.whole(), &graph.default_shapes()?)?;
        Ok(Model { graph: Arc::new(graph) })
    }

    fn own(&mut self, node: Node, reader: &str) -> Option<TensorId> {
        if node.builder != self.id {
            self.mistake.get_or_insert_with(|| Error::invalid(format!("`{reader}` reads a node of another builder")));
            return None;
        }
        Some(node.tensor)
    }
}

fn repeated<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = HashSet::new();
    names.find(|&name| !seen.insert(name))
}
