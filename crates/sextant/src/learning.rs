//! Saying how a model's weights start and learn.

use std::collections::BTreeSet;

use sextant_graph::layers::{Op, Operation};
use sextant_graph::{Error, Layer, Model as Graph, lower, nearest};

use crate::{Filler, Model, Result};

/// Settings for [`Model::set_learning`]. What is not set stays as it was.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Learning {
    rate_factor: Option<f32>,
    decay_factor: Option<f32>,
    max_norm: Option<f32>,
    filler: Option<Filler>,
}

impl Learning {
    /// No settings yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// With the solver's learning rate multiplied by this, as by Caffe's `lr_mult`. With 0 a weight stays as it is.
    pub fn rate_factor(self, factor: f32) -> Self {
        Self { rate_factor: Some(factor), ..self }
    }

    /// With the solver's weight decay multiplied by this, as by Caffe's `decay_mult`.
    pub fn decay_factor(self, factor: f32) -> Self {
        Self { decay_factor: Some(factor), ..self }
    }

    /// With the weights of each output scaled down to this length after any step that leaves them longer.
    pub fn max_norm(self, norm: f32) -> Self {
        Self { max_norm: Some(norm), ..self }
    }

    /// With these first values, for a weight that the model does not have when training starts.
    pub fn filler(self, filler: Filler) -> Self {
        Self { filler: Some(filler), ..self }
    }

    fn check(&self) -> Result<(), Error> {
        let numbers = [("rate factor", self.rate_factor), ("decay factor", self.decay_factor)];
        for (what, number) in numbers {
            if let Some(bad) = number.filter(|number| !(0.0..f32::INFINITY).contains(number)) {
                return Err(Error::invalid(format!("the {what} must be finite and not negative, but is {bad}")));
            }
        }
        match self.max_norm {
            Some(bad) if !(bad > 0.0 && bad.is_finite()) => {
                Err(Error::invalid(format!("the max norm must be finite and positive, but is {bad}")))
            }
            _ => Ok(()),
        }
    }
}

impl Model {
    /// The names of the layers, in the order that they run.
    pub fn layers(&self) -> impl Iterator<Item = &str> {
        self.graph.layers.iter().map(|layer| layer.name.as_str())
    }

    /// Has training leave a layer as it is: its weights, wherever they are shared, and its running statistics, which a
    /// batch norm then uses. A name that is no layer's stands for the group of those that start with it and then `.`
    /// or `/`, as `layer1` does for `layer1.0.conv1`.
    pub fn freeze(&mut self, name: &str) -> Result<()> {
        self.set_frozen(name, true)
    }

    /// Undoes [`Self::freeze`] for a layer or a group.
    pub fn unfreeze(&mut self, name: &str) -> Result<()> {
        self.set_frozen(name, false)
    }

    fn set_frozen(&mut self, name: &str, frozen: bool) -> Result<()> {
        let layers = layers_named(&self.graph, name)?;
        let graph = self.graph_mut();
        layers.into_iter().for_each(|index| graph.layers[index].training.frozen = frozen);
        Ok(())
    }

    /// Sets how one weight (`conv1.bias`) learns, or those of a layer or a [group](Self::freeze). A filler or a max
    /// norm reaches a bias only by its own name, and passes over the normalisation layers of a group.
    pub fn set_learning(&mut self, name: &str, learning: Learning) -> Result<()> {
        learning.check().map_err(|error| error.prefixed(format_args!("`{name}`: ")))?;
        let (graph, uses) = (&self.graph, weight_uses(&self.graph));
        let learned = || uses.iter().filter(|one| one.is_learned);
        let mut chosen: Vec<(&WeightUse, bool)> =
            learned().filter(|one| one.is_called(graph, name)).map(|one| (one, true)).collect();
        if chosen.is_empty() {
            let layers = layers_named(graph, name)?;
            let is_main = |one: &WeightUse| {
                let layer = &graph.layers[one.layer];
                let normalizes = matches!(layer.op, Op::BatchNorm(_) | Op::LayerNorm(_) | Op::Scale(_));
                let is_recurrent = matches!(layer.op, Op::Recurrent(_));
                let is_bias = one.role == "bias" || is_recurrent && one.role.starts_with("bias_");
                !is_bias && (layer.name == name || !normalizes)
            };
            chosen = learned().filter(|one| layers.contains(&one.layer)).map(|one| (one, is_main(one))).collect();
        }
        if chosen.is_empty() {
            return Err(Error::invalid(format!("`{name}` has no weights that learn")));
        }

        let graph = self.graph_mut();
        for (named, is_main) in chosen {
            for one in learned().filter(|one| one.name == named.name) {
                let settings = graph.layers[one.layer].training.weights.entry(one.role.clone()).or_default();
                settings.rate_factor = learning.rate_factor.unwrap_or(settings.rate_factor);
                settings.decay_factor = learning.decay_factor.unwrap_or(settings.decay_factor);
                if is_main {
                    settings.max_norm = learning.max_norm.or(settings.max_norm);
                    settings.filler = learning.filler.map(|filler| filler.0).or(settings.filler);
                }
            }
        }
        Ok(())
    }
}

/// The positions of the layers of this name, or else of this group.
fn layers_named(graph: &Graph, name: &str) -> Result<Vec<usize>, Error> {
    let matching = |test: &dyn Fn(&str) -> bool| -> Vec<usize> {
        (0..graph.layers.len()).filter(|&index| test(&graph.layers[index].name)).collect()
    };
    let in_group = |layer: &str| layer.strip_prefix(name).is_some_and(|rest| rest.starts_with(['.', '/']));
    [matching(&|layer| layer == name), matching(&in_group)]
        .into_iter()
        .find(|found| !found.is_empty())
        .ok_or_else(|| no_layer(graph, name))
}

pub(crate) fn no_layer(graph: &Graph, name: &str) -> Error {
    let names: Vec<String> = graph.layers.iter().map(|layer| layer.name.clone()).collect();
    let help =
        nearest(name, &names).map_or("it has none".to_owned(), |other| format!("the nearest layer is `{other}`"));
    Error::invalid(format!("the model has no layer `{name}`")).with_help(help)
}

/// One layer's reading of one weight.
pub(crate) struct WeightUse {
    pub layer: usize,
    pub role: String,
    /// Its key among the model's weights.
    pub name: String,
    pub is_learned: bool,
}

impl WeightUse {
    pub fn is_called(&self, graph: &Graph, name: &str) -> bool {
        name == format!("{}.{}", graph.layers[self.layer].name, self.role)
    }
}

/// Only lowering knows which weights a layer reads. For a model that states no shapes, these are all that it might.
pub(crate) fn weight_uses(graph: &Graph) -> Vec<WeightUse> {
    let program = graph.default_shapes().and_then(|shapes| lower(graph, &graph.whole(), &shapes)).ok();
    let read: Option<BTreeSet<(usize, &str, bool)>> = program.as_ref().map(|program| {
        let found = program.parameters().map(|(node, weight)| Some((node.layer?.0, &*weight.name, weight.is_learned)));
        found.flatten().collect()
    });
    let mut uses = Vec::new();
    for (index, layer) in graph.layers.iter().enumerate() {
        for role in possible_roles(layer) {
            let name = layer.weight_name(&role);
            let is_read = |is_learned: &bool| match &read {
                Some(read) => read.contains(&(index, &name, *is_learned)),
                None => *is_learned != role.starts_with("running_"),
            };
            if let Some(is_learned) = [true, false].into_iter().find(is_read) {
                uses.push(WeightUse { layer: index, role, name, is_learned });
            }
        }
    }
    uses
}

fn possible_roles(layer: &Layer) -> BTreeSet<String> {
    match &layer.op {
        Op::Formula(formula) => {
            let roles = formula.terms.iter().filter_map(|term| match &term.operation {
                Operation::Weight { role, .. } => Some(role.clone()),
                _ => None,
            });
            roles.collect()
        }
        Op::Recurrent(stack) => {
            let stems = &["weight_ih", "weight_hh", "bias_ih", "bias_hh"][..if stack.bias { 4 } else { 2 }];
            let suffixes = &["", "_reverse"][..stack.direction.count()];
            // A deeper stack cannot be lowered, and a file may claim any depth.
            let ends = (0..stack.layers.min(1024)).flat_map(|depth| suffixes.iter().map(move |end| (depth, end)));
            ends.flat_map(|(depth, end)| stems.iter().map(move |stem| format!("{stem}_l{depth}{end}"))).collect()
        }
        _ => ["weight", "bias", "running_mean", "running_var"].map(str::to_owned).into(),
    }
}
