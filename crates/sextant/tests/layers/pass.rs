//! One forward and backward pass through a model, with no solver.

use std::collections::BTreeMap;

use sextant::layers::Layer;
use sextant::{Builder, Device, Model, Node, Tensor, internal};
use sextant_graph::primitive::Primitive;
use sextant_graph::{Graph, Program, Stage, lower, lower_for_training};

pub type Tensors = BTreeMap<String, Tensor>;

pub fn tensor(shape: &[usize], values: &[f32]) -> Tensor {
    Tensor::new(shape, values.to_vec()).unwrap()
}

pub fn named<const N: usize>(tensors: [(&str, Tensor); N]) -> Tensors {
    tensors.map(|(name, tensor)| (name.to_owned(), tensor)).into()
}

pub fn values(tensor: &Tensor) -> &[f32] {
    tensor.values().unwrap()
}

/// A network whose inputs are those of `given` that are called `0`, `1` and so on, and whose output is `y`.
pub fn network(given: &Tensors, write: impl FnOnce(&mut Builder, &[Node]) -> Node) -> sextant::Result<Model> {
    let mut net = Builder::new("test");
    let inputs = given.iter().filter(|(name, _)| name.parse::<usize>().is_ok());
    let inputs: Vec<Node> = inputs.map(|(name, tensor)| net.input(name, tensor.shape())).collect();
    let y = write(&mut net, &inputs);
    net.output("y", y);
    net.build()
}

/// The same, of one layer.
pub fn alone(given: &Tensors, layer: impl Layer) -> Model {
    network(given, |net, inputs| net.add("y", layer, inputs)).unwrap()
}

/// A program that takes its weights as inputs, as a training step does, with the names of its inputs and outputs.
pub struct Pass {
    pub program: Program,
    inputs: Vec<String>,
    outputs: Vec<String>,
}

impl Pass {
    /// It gives `y`.
    pub fn inference(model: &sextant_graph::Model) -> Self {
        let program = lower(model, &stage(model), &model.default_shapes().unwrap()).unwrap();
        Self::new(model, program, &[], vec!["y".to_owned()])
    }

    /// It also takes `key` and `probe`, and gives each `updated/NAME` and `gradient/NAME`, of the sum of `y * probe`.
    pub fn training(model: &sextant_graph::Model) -> Self {
        let forward = lower_for_training(model, &stage(model), &model.default_shapes().unwrap()).unwrap();
        let updated = forward.statistics.iter().map(|name| format!("updated/{name}"));
        let names = ["y".to_owned()].into_iter().chain(updated).collect();
        let Self { program, mut inputs, mut outputs } = Self::new(model, forward.program, &["key"], names);

        let graph = Graph::from(program.clone());
        let mut results: Vec<_> = program.outputs.iter().map(|output| graph.value(output.node)).collect();
        let weighted = results[0].mul(graph.input(&results[0].shape()).unwrap()).unwrap();
        let readers = program.iter().filter_map(|(id, node)| match node.primitive {
            Primitive::Input(index) => Some((format!("gradient/{}", inputs[index]), graph.value(id))),
            _ => None,
        });
        let (names, variables): (Vec<_>, Vec<_>) = readers.unzip();
        for (name, gradient) in names.into_iter().zip(weighted.gradients(&variables).unwrap()) {
            let Some(gradient) = gradient else { continue };
            match outputs.iter().position(|other| *other == name) {
                Some(shared) => results[shared] = results[shared].add(gradient).unwrap(),
                None => {
                    outputs.push(name);
                    results.push(gradient);
                }
            }
        }
        inputs.push("probe".to_owned());
        Self { program: graph.program(&results), inputs, outputs }
    }

    fn new(model: &sextant_graph::Model, mut program: Program, more: &[&str], outputs: Vec<String>) -> Self {
        let own = model.inputs.iter().map(|input| model.tensor_name(input.tensor));
        let mut inputs: Vec<String> = own.chain(more.iter().copied()).map(str::to_owned).collect();
        for node in &mut program.nodes {
            if let Primitive::Parameter(parameter) = &node.primitive
                && parameter.weight.is_none()
            {
                inputs.push(parameter.name.clone());
                program.inputs.push(node.shape.clone());
                node.primitive = Primitive::Input(inputs.len() - 1);
            }
        }
        Self { program, inputs, outputs }
    }

    /// An input that is not given is all ones.
    pub fn run(&self, device: &Device, given: &Tensors) -> Tensors {
        let input = |(name, shape): (&String, &Vec<usize>)| {
            given.get(name).cloned().unwrap_or_else(|| tensor(shape, &vec![1.0; shape.iter().product()]))
        };
        let inputs: Vec<Tensor> = self.inputs.iter().zip(&self.program.inputs).map(input).collect();
        self.outputs
            .iter()
            .cloned()
            .zip(internal::target(device).run_program(&self.program, &inputs).unwrap())
            .collect()
    }
}

fn stage(model: &sextant_graph::Model) -> Stage {
    Stage { outputs: vec![model.find_tensor("y").unwrap()], ..model.whole() }
}

/// A training pass on the CPU.
pub fn train(model: &Model, given: &Tensors) -> Tensors {
    Pass::training(internal::graph(model)).run(&Device::open("cpu").unwrap(), given)
}
