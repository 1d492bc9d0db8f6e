//! A classifier's last layer with weights, and how it is replaced.

use sextant_graph::layers::{Flatten, Op};
use sextant_graph::{Error, Filler, Learning, Model, Result, TensorId};

use super::imported;
use crate::product::writer;

const ROLES: [&str; 5] = ["weight", "bias", "running_mean", "running_var", "running_factor"];

/// A fully connected layer or a convolution, with one output for each class.
#[derive(Clone, Debug)]
pub struct Head {
    /// Its position.
    pub layer: usize,
    /// The layers from there to the scores, which keep the classes apart.
    tail: Vec<usize>,
    /// The scores, before any softmax.
    pub logits: TensorId,
    pub classes: usize,
    /// What it counts for in the loss.
    pub weight: f32,
}

impl Head {
    /// The head that gives these scores.
    pub fn find(model: &Model, logits: TensorId, weight: f32) -> Result<Self> {
        let (mut tensor, mut tail) = (logits, Vec::new());
        while let Some(index) = writer(model, tensor) {
            let layer = &model.layers[index];
            let found = |classes| Ok(Self { layer: index, tail: tail.clone(), logits, classes, weight });
            match (&layer.op, &layer.inputs[..]) {
                (Op::Linear(linear), _) => return found(linear.outputs),
                (Op::Conv(conv), _) if conv.groups == 1 => return found(conv.outputs),
                (op, &[input]) if keeps_classes(op) => tensor = input,
                // The second input of these is a shape or a list of axes.
                (op, &[input, _]) if op.is_one_of(&["Reshape", "Squeeze", "ReduceMean"]) => tensor = input,
                (op, _) if op.is_one_of(&["Gemm", "MatMul", "Add", "Conv"]) => {
                    let message = "the model's scores come from here, but a head must be an unscaled product or a \
                                   convolution, with stored weights of f32, f16 or bf16 and at most one bias a class";
                    return Err(layer.blame(Error::invalid(message)));
                }
                _ => {
                    let message = "the model is no classifier: its scores come from here, and not from a fully \
                                   connected layer or a convolution";
                    let error = layer.blame(Error::invalid(message));
                    return Err(error.with_help("to train another kind of network, give it a loss of its own"));
                }
            }
            tail.push(index);
        }
        Err(Error::invalid("the model has no layer with weights before its output"))
    }

    /// Gives it this many outputs, and takes its weights away. Its next ones are small, so that it starts undecided.
    pub fn replace(&mut self, model: &mut Model, classes: usize, is_pretrained: bool) {
        let is_imported = imported::is_imported(model);
        imported::restate_classes(model, self.logits, [self.classes, classes]);
        for &index in self.tail.iter().chain([&self.layer]) {
            let named = std::mem::take(&mut model.layers[index].weight_names).into_values();
            let is_shared =
                |name: &String| model.layers.iter().any(|it| it.weight_names.values().any(|its| its == name));
            let unused: Vec<String> = named.filter(|name| is_imported && !is_shared(name)).collect();
            let layer = &mut model.layers[index];
            for name in ROLES.map(|role| layer.weight_name(role)).into_iter().chain(unused) {
                model.weights.remove(&name);
                model.stated_weights.remove(&name);
            }
            layer.training.frozen = false;
            match &mut layer.op {
                // No definition but the model's own states an imported head's layout, so it gets the usual one.
                Op::Linear(linear) => {
                    (linear.outputs, linear.transposed) = (classes, linear.transposed && !is_imported)
                }
                Op::Conv(conv) => conv.outputs = classes,
                // It may state the old number of classes.
                Op::Reshape(_) => (layer.op, layer.kind) = (Flatten::default().into(), "Flatten".to_owned()),
                _ => imported::flatten_instead(layer),
            }
        }
        if is_pretrained {
            let small = Some(Filler::Gaussian { mean: 0.0, std: 0.01, sparse: None });
            model.layers[self.layer].training.weights =
                [("weight".to_owned(), Learning { filler: small, ..Learning::default() })].into();
        }
        self.classes = classes;
    }

    /// Whether the model has its weights, in the right number.
    pub fn is_trained(&self, model: &Model) -> bool {
        let stored = model.weights.get(&model.layers[self.layer].weight_name("weight"));
        stored.is_some_and(|weight| weight.shape().contains(&self.classes))
    }

    /// Whether a ReLU follows it, as in SqueezeNet and NiN.
    pub fn is_rectified(&self, model: &Model) -> bool {
        self.tail.iter().any(|&index| matches!(model.layers[index].op, Op::Relu(_)))
    }

    /// Has it learn this many times as fast as the rest.
    pub fn hasten(&self, model: &mut Model, factor: f32) {
        for role in ["weight", "bias"] {
            model.layers[self.layer].training.weights.entry(role.to_owned()).or_default().rate_factor = factor;
        }
    }

    /// Whether the layer is between it and the scores.
    pub fn precedes(&self, layer: usize) -> bool {
        self.tail.contains(&layer)
    }
}

fn keeps_classes(op: &Op) -> bool {
    op.is_one_of(&["Identity", "Dropout", "Flatten", "GlobalAveragePool", "AveragePool", "Squeeze", "ReduceMean"])
        || op.is_one_of(&["Cast"])
        || matches!(
            op,
            Op::BatchNorm(_)
                | Op::Bias(_)
                | Op::Dropout(_)
                | Op::Flatten(_)
                | Op::Pool(_)
                | Op::Power(_)
                | Op::Prelu(_)
                | Op::Relu(_)
                | Op::Reshape(_)
                | Op::Scale(_)
                | Op::Split(_)
        )
}
