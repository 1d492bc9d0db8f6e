//! Writing a model as ONNX. Only what its outputs need is written, for inference.

mod draft;
mod formula;
mod layers;
mod recurrent;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufWriter, Write};
use std::path::Path;

use sextant_graph::layers::Op;
use sextant_graph::primitive::Primitive;
use sextant_graph::sequence::{Recurrence, Sequence};
use sextant_graph::types::{self, Dimension};
use sextant_graph::{DType, Error, ErrorKind, Layer, Model, Program, Result, Stage, TensorId, Weight, lower, shape};

use super::metadata;
use crate::whole::{write_values, write_whole};
use draft::{Draft, Message, tensor_head};

/// That of a model with no operators of its own.
const OPSET: u32 = 18;

/// One layer while it is written.
struct Site<'a> {
    model: &'a Model,
    layer: &'a Layer,
    inputs: Vec<&'a str>,
    /// Of every tensor at the usual sizes, unless the model came from ONNX.
    shapes: &'a BTreeMap<TensorId, Vec<usize>>,
}

impl Site<'_> {
    /// Of an input. Only a matrix product asks for it in a model that came from ONNX.
    fn rank(&self, input: usize) -> usize {
        self.shapes.get(&self.layer.inputs[input]).map_or(2, Vec::len)
    }

    /// An axis of the first input, from its start.
    fn axis(&self, axis: isize) -> usize {
        if axis < 0 { self.rank(0).saturating_add_signed(axis) } else { axis.unsigned_abs() }
    }

    fn stored(&self, role: &str) -> Result<&Weight> {
        let name = self.layer.weight_name(role);
        self.model.weights.get(&name).ok_or_else(|| Error::invalid(format!("`{name}` is missing")))
    }

    /// In the type of the layer's result.
    fn weight(&self, draft: &mut Draft, role: &str) -> Result<String> {
        let stored = self.stored(role)?;
        Ok(match self.layer.outputs.first().map_or(DType::F32, |&tensor| self.model.dtype(tensor)) {
            DType::F32 => draft.weight(&self.layer.weight_name(role), stored.clone()),
            dtype => draft.setting(stored.shape(), &types::numbers_of(&stored.load()?)?, dtype),
        })
    }
}

fn operator_version(layer: &Layer) -> Option<u32> {
    if let Op::Operator(operator) = &layer.op {
        Some(operator.version).filter(|_| !layer.inputs.is_empty())
    } else {
        None
    }
}

/// The sizes of its first.
fn recurrence(program: &Program) -> Option<Recurrence> {
    program.nodes.iter().find_map(|node| match node.primitive {
        Primitive::Sequence(Sequence::Recurrence(sizes)) => Some(sizes),
        _ => None,
    })
}

/// The axes of the inputs. One is free if the model lowers with it doubled, alone or with those like it in other inputs.
fn dimensions(model: &Model, stage: &Stage, shapes: &[Vec<usize>]) -> Vec<Vec<Dimension>> {
    let mut all: Vec<Vec<Dimension>> =
        shapes.iter().map(|shape| shape.iter().copied().map(Dimension::Fixed).collect()).collect();
    let usual = lower(model, stage, shapes).ok().as_ref().and_then(recurrence);
    let places =
        Vec::from_iter((0..shapes.len()).flat_map(|input| (0..shapes[input].len()).map(move |axis| (input, axis))));
    for &(input, axis) in places.iter().filter(|(_, axis)| *axis == 0 || usual.is_some()) {
        let alike = places.iter().filter(|&&(other, its)| other != input && shapes[other][its] == shapes[input][axis]);
        let is_batch = |&(other, its): &(usize, usize)| its + 2 == shapes[other].len().max(2);
        let companies = [
            Vec::new(),
            alike.clone().copied().filter(|place| place.1 == 0).collect(),
            alike.copied().filter(is_batch).collect(),
        ];
        // Beyond the first, an axis is free only as a recurrence's batch or frames.
        let named = |company: Vec<(usize, usize)>| {
            let mut larger = shapes.to_vec();
            company.iter().chain([&(input, axis)]).for_each(|&(input, axis)| larger[input][axis] *= 2);
            match (usual, recurrence(&lower(model, stage, &larger).ok()?)) {
                (Some(usual), Some(found)) if found.frames != usual.frames => Some((company, "length")),
                (Some(usual), Some(found)) if found.batch != usual.batch => Some((company, "batch")),
                _ => (axis == 0).then_some((company, "batch")),
            }
        };
        if let (Dimension::Fixed(_), Some((company, name))) = (&all[input][axis], companies.into_iter().find_map(named))
        {
            company
                .iter()
                .chain([&(input, axis)])
                .for_each(|&(input, axis)| all[input][axis] = Dimension::Free(name.to_owned()));
        }
    }
    all
}

fn port(name: &str, dtype: DType, dimensions: Option<&[Dimension]>) -> Message {
    let axis = |shape: Message, dimension: &Dimension| match dimension {
        Dimension::Fixed(extent) => shape.bytes(1, Message::default().integer(1, *extent as i64).0),
        Dimension::Free(name) if name.is_empty() => shape.bytes(1, []),
        Dimension::Free(name) => shape.bytes(1, Message::default().bytes(2, name).0),
    };
    let tensor = Message::default().integer(1, types::code(dtype));
    let tensor =
        dimensions.iter().fold(tensor, |tensor, all| tensor.bytes(2, all.iter().fold(Message::default(), axis).0));
    Message::default().bytes(1, name).bytes(2, Message::default().bytes(1, tensor.0).0)
}

fn tensor_shapes(program: &Program) -> BTreeMap<TensorId, Vec<usize>> {
    program.tensors.iter().map(|&(tensor, node)| (tensor, program[node].shape.clone())).collect()
}

/// The graph without its weights, and those.
fn graph(model: &Model, stage: &Stage) -> Result<(Message, Vec<(String, Weight)>)> {
    let declared = |tensor: TensorId| model.declared.get(model.tensor_name(tensor));
    let (shapes, inputs): (_, Vec<Option<Vec<Dimension>>>) = if stage
        .inputs
        .iter()
        .all(|&tensor| declared(tensor).is_some())
    {
        (BTreeMap::new(), stage.inputs.iter().map(|&tensor| declared(tensor)?.dimensions.clone()).collect())
    } else {
        let own = Model {
            inputs: model.inputs.iter().filter(|one| stage.inputs.contains(&one.tensor)).cloned().collect(),
            ..model.clone()
        };
        let (usual, written) = (own.default_shapes()?, stage.layers.iter().flat_map(|id| &model.layers[id.0].outputs));
        let program =
            lower(model, &Stage { outputs: written.chain(&stage.inputs).copied().collect(), ..stage.clone() }, &usual)?;
        (tensor_shapes(&program), dimensions(model, stage, &usual).into_iter().map(Some).collect())
    };

    // Where layers work in place, the last tensor of a name keeps it, unless an input has it.
    let (mut draft, mut names) = (Draft::default(), BTreeMap::new());
    let written = stage.layers.iter().rev().flat_map(|id| &model.layers[id.0].outputs);
    for &tensor in stage.inputs.iter().chain(&stage.outputs).chain(written) {
        names.entry(tensor).or_insert_with(|| draft.claim(model.tensor_name(tensor)));
    }
    let mut refused = BTreeSet::new();
    for layer in stage.layers.iter().map(|id| &model.layers[id.0]) {
        let site =
            Site { model, layer, inputs: layer.inputs.iter().map(|tensor| &*names[tensor]).collect(), shapes: &shapes };
        let before = draft.nodes.len();
        draft.stem.clone_from(&layer.name);
        match layers::write(&site, &mut draft).map_err(|error| layer.blame(error))? {
            Some(results) if results.len() >= layer.outputs.len() => {
                let is_fresh = draft.nodes.len() > before && layer.outputs.len() == 1;
                results
                    .iter()
                    .zip(&layer.outputs)
                    .for_each(|(result, tensor)| draft.name(result, &names[tensor], is_fresh));
            }
            _ => _ = refused.insert(layer.to_string()),
        }
    }
    if !refused.is_empty() {
        let list = Vec::from_iter(refused).join(", ");
        return Err(Error::new(ErrorKind::Unsupported, format!("these cannot be written as ONNX: {list}")));
    }

    let mut graph = draft.nodes.iter().fold(Message::default(), |graph, node| graph.bytes(1, node.message().0));
    graph = draft
        .settings
        .iter()
        .fold(graph.bytes(2, if model.name.is_empty() { "model" } else { &model.name }), |graph, one| {
            graph.bytes(5, &one.0)
        });
    for (tensor, dimensions) in stage.inputs.iter().zip(&inputs) {
        graph = graph.bytes(11, port(&names[tensor], model.dtype(*tensor), dimensions.as_deref()).0);
    }
    for tensor in &stage.outputs {
        let free = shapes.get(tensor).map(|shape| vec![Dimension::Free(String::new()); shape.len()]);
        let dimensions = free.or_else(|| declared(*tensor)?.dimensions.clone());
        graph = graph.bytes(12, port(&names[tensor], model.dtype(*tensor), dimensions.as_deref()).0);
    }
    Ok((graph, draft.weights))
}

/// Writes the model, whole or not at all.
pub fn write(path: &Path, model: &Model) -> Result<()> {
    let stage = model.stage_for(&model.outputs);
    let versions: BTreeSet<u32> = stage.layers.iter().filter_map(|id| operator_version(&model.layers[id.0])).collect();
    if versions.len() > 1 {
        return Err(Error::new(ErrorKind::Unsupported, "a model that mixes opsets cannot be written as ONNX"));
    }
    let (opset, (graph, weights)) = (versions.first().copied().unwrap_or(OPSET), graph(model, &stage)?);
    let opening = |(name, weight): &(String, Weight)| {
        let size = 4 * shape::len(weight.shape()) as u64;
        let head = tensor_head(name, weight.shape(), DType::F32).opening(9, size);
        ([Message::default().opening(5, head.0.len() as u64 + size).0, head.0].concat(), size)
    };
    let openings = Vec::from_iter(weights.iter().map(opening));
    let size = openings.iter().map(|(bytes, size)| bytes.len() as u64 + size).sum::<u64>() + graph.0.len() as u64;
    if size > i32::MAX as u64 {
        return Err(Error::new(ErrorKind::Limit, "an ONNX file holds 2 GiB at most, and this model has more"));
    }
    // The oldest version of the format that has the opset.
    let format = [(24, 12), (23, 11), (21, 10), (19, 9)]
        .into_iter()
        .find(|(first, _)| opset >= *first)
        .map_or(8, |(_, format)| format);
    let head = Message::default()
        .integer(1, format)
        .bytes(2, "Sextant")
        .bytes(8, Message::default().bytes(1, "").integer(2, opset.into()).0);
    let entry = |head: Message, (key, value): (String, String)| {
        head.bytes(14, Message::default().bytes(1, key).bytes(2, value).0)
    };
    let head = metadata::entries(model)?.into_iter().fold(head, entry).opening(7, size);
    write_whole(path, |file| {
        let mut file = BufWriter::new(file);
        file.write_all(&[head.0, graph.0].concat())?;
        for ((opening, _), (_, weight)) in openings.iter().zip(&weights) {
            file.write_all(opening)?;
            write_values(weight, |bytes| file.write_all(bytes))?;
        }
        file.flush()
    })
}
