//! Writing a network in Rust.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use sextant_graph::{Error, TensorId, Term, Weight, lower, lower_for_training};

use crate::layers::Layer;
use crate::sharing::{self, Sharing};
use crate::{Learning, Model, Result};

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
    /// These name layers, which may be added later, so they wait for [`Self::build`].
    sharings: Vec<Sharing>,
    learnings: Vec<(String, Learning)>,
    frozen: Vec<String>,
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
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self { id, graph, mistake: None, sharings: Vec::new(), learnings: Vec::new(), frozen: Vec::new() }
    }

    /// Adds an input. The shape is a default: a run may use any other that the weights fit.
    pub fn input(&mut self, name: &str, shape: &[usize]) -> Node {
        Node { builder: self.id, tensor: self.graph.add_input(name, Some(shape.to_vec())) }
    }

    /// Adds a layer that reads one node, or an array of them. Its result takes its name, and its weights are called
    /// `NAME.weight`, `NAME.bias` and so on.
    pub fn add(&mut self, name: &str, layer: impl Layer, inputs: impl AsRef<[Node]>) -> Node {
        let [result] = self.add_with_results(name, layer, inputs);
        result
    }

    /// As [`Self::add`], for the first few results of a layer that has several. Those after the first are named by
    /// their roles: `let [y, h, c] = net.add_with_results("rnn", Lstm::new(8), x)` makes `rnn`, `rnn.hidden` and
    /// `rnn.cell`.
    pub fn add_with_results<const RESULTS: usize>(
        &mut self,
        name: &str,
        layer: impl Layer,
        inputs: impl AsRef<[Node]>,
    ) -> [Node; RESULTS] {
        let inputs: Vec<TensorId> = inputs.as_ref().iter().filter_map(|&node| self.own(node, name)).collect();
        if let Some((role, tensor)) = layer.stated_weight() {
            match Weight::from_tensor(tensor) {
                Ok(weight) => self.graph.stated_weights.extend([(format!("{name}.{role}"), weight)]),
                Err(error) => self.note(error),
            }
        }
        let roles = layer.further_results();
        let mut results = vec![self.graph.add_layer(name, layer.into_op(inputs.len()), &inputs)];
        for role in roles.iter().take(RESULTS.saturating_sub(1)) {
            results.push(self.graph.add_tensor(&format!("{name}.{role}")));
        }
        if results.len() < RESULTS {
            self.note(Error::invalid(format!("{RESULTS} results are asked of `{name}`, which has {}", results.len())));
        }
        self.graph.layers.last_mut().into_iter().for_each(|layer| layer.outputs.clone_from(&results));
        std::array::from_fn(|index| Node { builder: self.id, tensor: results[index.min(results.len() - 1)] })
    }

    /// Makes a layer's result an output, and renames it.
    pub fn output(&mut self, name: &str, node: Node) {
        let Some(tensor) = self.own(node, name) else { return };
        if self.graph.outputs.contains(&tensor) || self.graph.inputs.iter().any(|input| input.tensor == tensor) {
            let message =
                format!("the output `{name}` is already the input or output `{}`", self.graph.tensor_name(tensor));
            self.note(Error::invalid(message));
        }
        name.clone_into(&mut self.graph.tensors[tensor.0]);
        self.graph.outputs.push(tensor);
    }

    /// Adds the sum of a layer's result, times `weight`, to what training makes smaller. A run of the model computes
    /// only its outputs, so it needs no input that losses and metrics alone read.
    pub fn loss(&mut self, node: Node, weight: f32) {
        if !weight.is_finite() {
            self.note(Error::invalid(format!("the weight of a loss must be finite, not {weight}")));
        }
        if let Some(layer) = self.maker(node, "loss") {
            let old = |index: usize| layer.training.loss_weights.get(index).copied().unwrap_or(0.0);
            let each = layer.outputs.iter().enumerate();
            let weights = each.map(|(index, &tensor)| if tensor == node.tensor { weight } else { old(index) });
            layer.training.loss_weights = weights.collect();
        }
    }

    /// Has training and testing report the mean of a layer's result beside the loss.
    pub fn metric(&mut self, node: Node) {
        match self.maker(node, "metric") {
            Some(layer) if layer.outputs.len() == 1 => layer.training.metric = true,
            Some(layer) => {
                let mistake = Error::invalid(format!("`{}` has several results, so it cannot be a metric", layer.name));
                self.note(mistake.with_help("pass the one that is meant through a `Formula`"));
            }
            None => {}
        }
    }

    /// Has a layer use the weights of another, as the two halves of a Siamese network do. With names such as
    /// `right.weight` and `left.weight`, only that weight is shared. It keeps the owner's name.
    pub fn share(&mut self, user: &str, owner: &str) {
        self.sharings.push(Sharing { user: user.to_owned(), owner: owner.to_owned(), is_reversed: false });
    }

    /// Has a layer apply the `weight` of another in reverse, and keep a bias of its own. It ties a `Linear` to a
    /// `Linear` or an `Embedding`, or a `Deconv` and a `Conv`.
    pub fn tie(&mut self, user: &str, owner: &str) {
        self.sharings.push(Sharing { user: user.to_owned(), owner: owner.to_owned(), is_reversed: true });
    }

    /// See [`Model::set_learning`].
    pub fn set_learning(&mut self, name: &str, learning: Learning) {
        self.learnings.push((name.to_owned(), learning));
    }

    /// See [`Model::freeze`].
    pub fn freeze(&mut self, name: &str) {
        self.frozen.push(name.to_owned());
    }

    /// The model, which has no weights yet. It is an error if a name is used twice, or shapes do not fit together.
    pub fn build(self) -> Result<Model> {
        let Self { mut graph, mistake, sharings, learnings, frozen, .. } = self;
        mistake.map_or(Ok(()), Err)?;
        let layers = graph.layers.iter().map(|layer| &layer.name);
        if let Some(name) = repeated(graph.tensors.iter()).or_else(|| repeated(layers)) {
            return Err(Error::invalid(format!("the name `{name}` is used twice")));
        }
        if graph.outputs.is_empty() {
            return Err(Error::invalid("the network has no output").with_help(format!("call {}", Term::Output)));
        }
        graph.weights = graph.stated_weights.clone();
        let shapes = graph.default_shapes()?;
        lower(&graph, &graph.whole(), &shapes)?;
        sharing::apply(&mut graph, &sharings)?;
        if graph.layers.iter().any(|layer| !layer.training.loss_weights.is_empty()) {
            lower_for_training(&graph, &graph.whole(), &shapes)?;
        }
        let mut model = Model { graph: Arc::new(graph) };
        learnings.into_iter().try_for_each(|(name, learning)| model.set_learning(&name, learning))?;
        frozen.iter().try_for_each(|name| model.freeze(name))?;
        Ok(model)
    }

    /// The layer that computes `node`.
    fn maker(&mut self, node: Node, purpose: &str) -> Option<&mut sextant_graph::Layer> {
        let tensor = self.own(node, purpose)?;
        let Some(index) = self.graph.layers.iter().position(|layer| layer.outputs.contains(&tensor)) else {
            self.note(Error::invalid(format!("the input `{}` cannot be a {purpose}", self.graph.tensor_name(tensor))));
            return None;
        };
        Some(&mut self.graph.layers[index])
    }

    fn note(&mut self, mistake: Error) {
        self.mistake.get_or_insert(mistake);
    }

    fn own(&mut self, node: Node, reader: &str) -> Option<TensorId> {
        if node.builder != self.id {
            self.note(Error::invalid(format!("`{reader}` reads a node of another builder")));
            return None;
        }
        Some(node.tensor)
    }
}

fn repeated<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = HashSet::new();
    names.find(|&name| !seen.insert(name))
}
