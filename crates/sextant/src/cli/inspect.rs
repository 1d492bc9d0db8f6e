//! `sextant inspect`.

use std::collections::HashSet;

use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use sextant::internal;
use sextant_graph::types::dimensions_text;
use sextant_graph::{DType, Error, ErrorKind, Layer, LayerId, Model, Program, Result, TensorId, lower, shape};
use sextant_runtime::{Explanation, StepText};

use crate::cli::options::{Globals, ModelOptions, steps_text};
use crate::cli::table::{self, Align, scaled};
use crate::cli::terminal;

#[derive(Args)]
pub struct Inspect {
    #[command(flatten)]
    model: ModelOptions,
    /// How far to compile it
    #[arg(long, default_value = "model")]
    stage: Stage,
}

#[derive(Clone, Copy, ValueEnum)]
enum Stage {
    /// The layers, with their shapes, parameters and arithmetic
    Model,
    /// The primitives that the layers become
    Program,
    /// The device's fused steps, their kernels and their memory
    Plan,
    /// The text of the kernels, on a device that compiles
    Source,
}

impl Inspect {
    pub fn execute(&self, globals: &Globals) -> Result<()> {
        let model = self.model.load_local()?;
        let graph = internal::graph(&model);
        let explain = || internal::target(&globals.open_device()?).explain(graph, &graph.default_shapes()?);
        match self.stage {
            Stage::Model => Summary::new(graph, whole_program(graph)?.as_ref()).print(globals.json),
            Stage::Program => {
                let stage = sextant_graph::Stage { outputs: graph.outputs.clone(), ..graph.whole() };
                print_program(graph, &lower(graph, &stage, &graph.default_shapes()?)?, globals.json);
            }
            Stage::Plan => print_plan(graph, &explain()?, globals.json),
            Stage::Source => print_source(graph, &explain()?, globals.json)?,
        }
        Ok(())
    }
}

/// None for a model from ONNX whose shapes are not stated, or are known only in a run.
fn whole_program(graph: &Model) -> Result<Option<Program>> {
    let is_typed = !graph.declared.is_empty();
    let (error, is_open) = match graph.default_shapes().map(|shapes| lower(graph, &graph.whole(), &shapes)) {
        Ok(Ok(program)) => return Ok(Some(program)),
        Ok(Err(error)) => (error, false),
        Err(error) => (error, true),
    };
    if !is_typed || !is_open && error.kind() != ErrorKind::Unsupported {
        return Err(error);
    }
    terminal::note(format!(
        "shapes are not shown: {}",
        if is_open { "give the inputs' with --shape" } else { error.message() }
    ));
    Ok(None)
}

pub fn layer_names<'a>(graph: &'a Model, layers: &[LayerId]) -> Vec<&'a str> {
    layers.iter().map(|layer| graph.layers[layer.0].name.as_str()).collect()
}

pub fn layers_text(graph: &Model, layers: &[LayerId]) -> String {
    layer_names(graph, layers).join(", ")
}

#[derive(Clone, Copy, Default)]
struct Cost {
    parameters: u64,
    flops: u64,
}

struct Summary<'a> {
    graph: &'a Model,
    /// By tensor; none if they are not known.
    shapes: Vec<&'a [usize]>,
    /// By layer. A shared weight counts where it is first used.
    costs: Vec<Cost>,
    on_host: Vec<LayerId>,
}

impl<'a> Summary<'a> {
    /// `program` has every tensor of the model as an output, in order.
    fn new(graph: &'a Model, program: Option<&'a Program>) -> Self {
        let (mut costs, mut counted) = (vec![Cost::default(); graph.layers.len()], HashSet::new());
        let on_host = graph.host_layers(program);
        let Some(program) = program else {
            for (cost, layer) in costs.iter_mut().zip(&graph.layers) {
                let weights = layer
                    .weight_names
                    .values()
                    .filter(|name| counted.insert(*name))
                    .filter_map(|name| graph.weights.get(name));
                cost.parameters = weights.map(|weight| shape::len(weight.shape()) as u64).sum();
            }
            return Self { graph, shapes: Vec::new(), costs, on_host };
        };
        for (node, layer) in program.nodes.iter().filter_map(|node| Some((node, node.layer?))) {
            costs[layer.0].flops += program.flops(node);
        }
        for (node, _) in program.parameters().filter(|(_, parameter)| counted.insert(&parameter.name)) {
            node.layer.iter().for_each(|layer| costs[layer.0].parameters += shape::len(&node.shape) as u64);
        }
        let outputs = program.outputs.iter().take(graph.tensors.len());
        Self { graph, shapes: outputs.map(|output| program[output.node].shape.as_slice()).collect(), costs, on_host }
    }

    fn print(&self, json: bool) {
        let inputs: Vec<TensorId> = self.graph.inputs.iter().map(|input| input.tensor).collect();
        let layers = self.graph.layers.iter().zip(&self.costs);
        let parameters: u64 = self.costs.iter().map(|cost| cost.parameters).sum();
        let flops: u64 = self.costs.iter().map(|cost| cost.flops).sum();
        let bytes = |elements: u64| elements * size_of::<f32>() as u64;
        let largest = bytes(self.shapes.iter().map(|extents| shape::len(extents) as u64).max().unwrap_or(0));
        if json {
            let entry = |(layer, cost): (&Layer, &Cost)| {
                json!({
                    "name": layer.name,
                    "type": layer.kind,
                    "inputs": self.tensors_json(&layer.inputs),
                    "outputs": self.tensors_json(&layer.outputs),
                    "parameters": cost.parameters,
                    "flops": cost.flops,
                })
            };
            return terminal::json(&json!({
                "name": self.graph.name,
                "inputs": self.tensors_json(&inputs),
                "outputs": self.tensors_json(&self.graph.outputs),
                "layers": layers.map(entry).collect::<Value>(),
                "parameters": parameters,
                "flops": flops,
                "weight_bytes": bytes(parameters),
                "largest_tensor_bytes": largest,
                "host_layers": layer_names(self.graph, &self.on_host),
            }));
        }
        let count = |count: u64| if count == 0 { String::new() } else { scaled(count).trim_end().to_owned() };
        let row = |(layer, cost): (&Layer, &Cost)| {
            let outputs = self.tensors_text(&layer.outputs, Some(&layer.name));
            [layer.name.clone(), layer.kind.clone(), outputs, count(cost.parameters), count(cost.flops)]
        };
        let (left, right) = (Align::Left, Align::Right);
        let columns = [("layer", left), ("type", left), ("output", left), ("parameters", right), ("FLOPs", right)];
        table::print(columns, layers.map(row));
        terminal::result("");
        terminal::result(format!("model:      {} ({} layers)", self.graph.name, self.graph.layers.len()));
        terminal::result(format!("inputs:     {}", self.tensors_text(&inputs, None)));
        terminal::result(format!("outputs:    {}", self.tensors_text(&self.graph.outputs, None)));
        terminal::result(format!("parameters: {parameters}"));
        if !self.shapes.is_empty() {
            terminal::result(format!("arithmetic: {}FLOP a run", scaled(flops)));
            let (weights, largest) = (scaled(bytes(parameters)), scaled(largest));
            terminal::result(format!("memory:     {weights}B of weights; the largest tensor has {largest}B"));
        }
        if !self.on_host.is_empty() {
            terminal::result(format!("on the host: {}", layers_text(self.graph, &self.on_host)));
        }
        if let Some(steps) = &self.graph.preprocessing {
            let channels = self.graph.image_input().and_then(|input| self.graph.image_channels(input));
            terminal::result(format!("images:     {}", steps_text(steps, channels.unwrap_or(3))));
        }
    }

    fn tensors_json(&self, tensors: &[TensorId]) -> Value {
        tensors
            .iter()
            .map(|&id| json!({ "name": self.graph.tensor_name(id), "shape": self.shapes.get(id.0) }))
            .collect()
    }

    /// With its type, unless that is `f32`.
    fn shape_text(&self, id: TensorId) -> String {
        let stated = || self.graph.declared.get(self.graph.tensor_name(id))?.dimensions.as_deref().map(dimensions_text);
        let extents =
            self.shapes.get(id.0).map(|extents| shape::text(extents)).or_else(stated).unwrap_or("?".to_owned());
        match self.graph.dtype(id) {
            DType::F32 => extents,
            dtype => format!("{extents} {dtype}"),
        }
    }

    /// Names and shapes, leaving out the name that is `obvious`.
    fn tensors_text(&self, tensors: &[TensorId], obvious: Option<&str>) -> String {
        let text = |&id: &TensorId| match (self.graph.tensor_name(id), self.shape_text(id)) {
            (name, extents) if Some(name) == obvious => extents,
            (name, extents) => format!("{extents} `{name}`"),
        };
        tensors.iter().map(text).collect::<Vec<_>>().join(", ")
    }
}

fn print_program(graph: &Model, program: &Program, json: bool) {
    let nodes =
        program.iter().map(|(id, node)| (id, node, node.layer.map(|layer| graph.layers[layer.0].name.as_str())));
    let outputs =
        graph.outputs.iter().zip(&program.outputs).map(|(&id, output)| (graph.tensor_name(id), output.node.0));
    if json {
        let nodes =
            nodes.map(|(_, node, layer)| json!({ "text": node.to_string(), "shape": node.shape, "layer": layer }));
        let outputs = outputs.map(|(name, node)| json!({ "name": name, "node": node }));
        return terminal::json(&json!({ "nodes": nodes.collect::<Value>(), "outputs": outputs.collect::<Value>() }));
    }
    let rows = nodes.map(|(id, node, layer)| [layer.unwrap_or_default().to_owned(), format!("%{} = {node}", id.0)]);
    table::print([("layer", Align::Left), ("primitive", Align::Left)], rows);
    outputs.for_each(|(name, node)| terminal::result(format!("output `{name}` = %{node}")));
}

fn print_plan(graph: &Model, plan: &Explanation, json: bool) {
    if json {
        let entry = |step: &StepText| {
            let layers = layer_names(graph, &step.layers);
            json!({ "layers": layers, "text": step.description, "variant": step.variant, "on_host": step.on_host })
        };
        let steps: Value = plan.steps.iter().map(entry).collect();
        return terminal::json(&json!({ "steps": steps, "arena_bytes": plan.arena_bytes }));
    }
    let row = |step: &StepText| [layers_text(graph, &step.layers), step.variant.clone(), step.description.clone()];
    table::print([("layers", Align::Left), ("kernel", Align::Left), ("step", Align::Left)], plan.steps.iter().map(row));
    let (steps, on_host) = (plan.steps.len(), plan.steps.iter().filter(|step| step.on_host).count());
    terminal::result("");
    terminal::result(format!(
        "{steps} steps, {on_host} of them on the host; {}B for each run",
        scaled(plan.arena_bytes)
    ));
}

fn print_source(graph: &Model, plan: &Explanation, json: bool) -> Result<()> {
    let kernels: Vec<_> = plan.steps.iter().filter_map(|step| Some((step, step.source.as_ref()?))).collect();
    if kernels.is_empty() {
        return Err(Error::new(ErrorKind::Unsupported, "this device generates no kernel source for the model")
            .with_help("use --device cuda or --device opencl, or --stage plan for the names of the CPU's kernels"));
    }
    if json {
        let entry = |(step, source): (&StepText, &String)| json!({ "layers": layer_names(graph, &step.layers), "variant": step.variant, "source": source });
        terminal::json(&kernels.into_iter().map(entry).collect());
        return Ok(());
    }
    for (step, source) in kernels {
        terminal::result(format!("// {}: {}", layers_text(graph, &step.layers), step.variant));
        source.lines().chain([""]).for_each(|line| terminal::result(line.replace('\t', "    ")));
    }
    Ok(())
}
