//! The Model: named layers and their weights, with no size baked in.

use std::collections::BTreeMap;
use std::fmt;

use crate::layers::Op;
use crate::preprocessing::Preprocessing;
use crate::types::{Declared, Dimension, dimensions_text};
use crate::{Error, Location, Result, Term, Training, Weight};

/// An index into [`Model::tensors`]. Each tensor is written once, by an input or a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TensorId(pub usize);

/// An index into [`Model::layers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LayerId(pub usize);

/// A tensor that the caller supplies.
#[derive(Clone, Debug)]
pub struct Input {
    /// Which tensor.
    pub tensor: TensorId,
    /// The shape to use when none is given, if the model states one.
    pub shape: Option<Vec<usize>>,
}

/// One named operation.
#[derive(Clone, Debug)]
pub struct Layer {
    /// As the user wrote it.
    pub name: String,
    /// The type as the user knows it (`InnerProduct`), for messages only.
    pub kind: String,
    /// What it computes.
    pub op: Op,
    /// Written by inputs or by earlier layers.
    pub inputs: Vec<TensorId>,
    /// Written by this layer alone.
    pub outputs: Vec<TensorId>,
    /// The names, by role, of those weights that are not called `LAYER.ROLE`.
    pub weight_names: BTreeMap<String, String>,
    /// What only training reads.
    pub training: Training,
    /// Where it is defined.
    pub origin: Option<Location>,
}

impl Layer {
    /// The key in [`Model::weights`] of the weight with this role: `weight`, `bias`, `running_mean` and so on.
    pub fn weight_name(&self, role: &str) -> String {
        self.weight_names.get(role).cloned().unwrap_or_else(|| format!("{}.{role}", self.name))
    }

    /// The error with this layer's name and origin.
    pub fn blame(&self, error: Error) -> Error {
        error.prefixed(format_args!("{self}: ")).at(self.origin.clone())
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "layer `{}` ({})", self.name, self.kind)
    }
}

/// A network as users build, load and save it.
#[derive(Clone, Debug, Default)]
pub struct Model {
    /// For display.
    pub name: String,
    /// The tensors' names. A layer that works in place makes a new tensor of the same name.
    pub tensors: Vec<String>,
    /// What the caller supplies.
    pub inputs: Vec<Input>,
    /// In an order in which they can run.
    pub layers: Vec<Layer>,
    /// What a run gives unless it asks for other tensors.
    pub outputs: Vec<TensorId>,
    /// By name. Those that are absent are an error only when the model runs.
    pub weights: BTreeMap<String, Weight>,
    /// Those that the definition itself gives. They hold wherever a weights file has none of that name.
    pub stated_weights: BTreeMap<String, Weight>,
    /// The layers of the weights file that no layer here took, to suggest when weights are missing.
    pub unclaimed: Vec<String>,
    /// How images are prepared, if the model knows.
    pub preprocessing: Option<Preprocessing>,
    /// The names of the classes, or none.
    pub labels: Vec<String>,
    /// What a task needs besides the network, as JSON under the task's name. Only that task reads it.
    pub metadata: BTreeMap<String, String>,
    /// By name, the tensors that are not `f32`, and the inputs that take only their own type and rank.
    pub declared: BTreeMap<String, Declared>,
}

impl Model {
    /// Adds a tensor, which an input or a layer must then write.
    pub fn add_tensor(&mut self, name: &str) -> TensorId {
        self.tensors.push(name.to_owned());
        TensorId(self.tensors.len() - 1)
    }

    /// Adds an input.
    pub fn add_input(&mut self, name: &str, shape: Option<Vec<usize>>) -> TensorId {
        let tensor = self.add_tensor(name);
        self.inputs.push(Input { tensor, shape });
        tensor
    }

    /// Adds a layer with one output, which takes the layer's name.
    pub fn add_layer(&mut self, name: &str, op: impl Into<Op>, inputs: &[TensorId]) -> TensorId {
        let (op, output) = (op.into(), self.add_tensor(name));
        self.layers.push(Layer {
            name: name.to_owned(),
            kind: op.name().to_owned(),
            op,
            inputs: inputs.to_vec(),
            outputs: vec![output],
            weight_names: BTreeMap::new(),
            training: Training::default(),
            origin: None,
        });
        output
    }

    /// The name of a tensor.
    pub fn tensor_name(&self, tensor: TensorId) -> &str {
        &self.tensors[tensor.0]
    }

    /// The last tensor of this name: its value after every layer that works on it in place.
    pub fn find_tensor(&self, name: &str) -> Result<TensorId> {
        self.tensors.iter().rposition(|tensor| tensor == name).map(TensorId).ok_or_else(|| {
            let error = Error::invalid(format!("the model has no tensor `{name}`"));
            match nearest(name, &self.tensors) {
                Some(other) => error.with_help(format!("the nearest name is `{other}`")),
                None => error,
            }
        })
    }

    /// The shapes that the model states for its inputs.
    pub fn default_shapes(&self) -> Result<Vec<Vec<usize>>> {
        let stated = |input: &Input| {
            let name = self.tensor_name(input.tensor);
            input.shape.clone().ok_or_else(|| {
                Error::shape(format!("the model does not state the shape of its input `{name}`"))
                    .with_help(self.shape_help(name))
            })
        };
        self.inputs.iter().map(stated).collect()
    }

    fn shape_help(&self, input: &str) -> String {
        let Some(axes) = self.declared.get(input).and_then(|declared| declared.dimensions.as_ref()) else {
            return format!("give one, such as {}", Term::InputShape(input, &[1, 3, 224, 224]));
        };
        let extent = |(axis, dimension): (usize, &Dimension)| match (dimension, axis, axes.len()) {
            (Dimension::Fixed(extent), ..) => *extent,
            (_, 0, _) => 1,
            (_, 1, 4) => 3,
            (.., 4) => 224,
            _ => 64,
        };
        let example = Vec::from_iter(axes.iter().enumerate().map(extent));
        format!("it is {}; give one, such as {}", dimensions_text(axes), Term::InputShape(input, &example))
    }

    /// The error for a weight that `layer` needs and the model lacks.
    pub fn missing_weight(&self, layer: LayerId, weight: &str) -> Error {
        let layer = &self.layers[layer.0];
        let help = match nearest(&layer.name, &self.unclaimed) {
            Some(other) => {
                format!("weights are matched by layer name; the nearest unused name in the file is `{other}`")
            }
            None if self.weights.is_empty() => {
                format!("give a weights file with {}{}", Term::Weights, Term::OrRandomWeights)
            }
            None => "weights are matched by layer name; check that the weights file belongs to this network".into(),
        };
        layer.blame(Error::invalid(format!("there are no weights for it (`{weight}` is missing)")).with_help(help))
    }
}

/// The one of `names` that is most like `name`.
pub fn nearest<'a>(name: &str, names: &'a [String]) -> Option<&'a String> {
    // The distance takes quadratic time, so only the start of an absurdly long name is compared.
    let start = |text: &str| text.chars().take(100).collect::<String>();
    let name = start(name);
    names.iter().min_by_key(|other| strsim::levenshtein(&name, &start(other)))
}
