//! Cutting a model where a shape depends on values, where a type needs the host, and around branches and loops.

use std::collections::{BTreeMap, BTreeSet};

use crate::layers::Op;
use crate::operators::Use;
use crate::{Layer, LayerId, Model, Program, TensorId};

/// What runs a stage. Stages take these in turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Place {
    /// The host, in `f64`. The stage is lowered for each run, with all its inputs known.
    Host,
    /// The device.
    #[default]
    Device,
    /// The runtime. Its one layer is a branch or a loop, whose body has stages of its own.
    Control,
}

const TURNS: [Place; 3] = [Place::Host, Place::Device, Place::Control];

/// What a tensor's values follow from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    /// Constants, and the shapes of what is given. It is lowered again in each stage that reads it.
    Given,
    /// The shapes of computed tensors too. Lowering knows it.
    Shapes,
    Values,
}

/// Layers that can be lowered together once the shapes of `inputs` are known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stage {
    /// Inputs of the model, or outputs of earlier stages.
    pub inputs: Vec<TensorId>,
    /// In the order that they run.
    pub layers: Vec<LayerId>,
    /// What was asked for, or what later stages read.
    pub outputs: Vec<TensorId>,
    /// Those of the inputs whose values lowering needs.
    pub known: Vec<TensorId>,
    /// What runs it.
    pub place: Place,
}

impl Model {
    /// The whole model as one stage with every tensor an output, for inspection. A shape that depends on values is
    /// taken at its largest.
    pub fn whole(&self) -> Stage {
        Stage {
            inputs: self.inputs.iter().map(|input| input.tensor).collect(),
            layers: (0..self.layers.len()).map(LayerId).collect(),
            outputs: (0..self.tensors.len()).map(TensorId).collect(),
            ..Stage::default()
        }
    }

    /// The stages that compute `wanted`, without the layers that it does not need. A wanted input is in none.
    pub fn stages(&self, wanted: &[TensorId]) -> Vec<Stage> {
        self.stages_from(&[], wanted)
    }

    /// All that computes `wanted` as one stage, whose inputs are those of the model's that it needs.
    pub fn stage_for(&self, wanted: &[TensorId]) -> Stage {
        let stages = self.stages(wanted);
        let layers: BTreeSet<LayerId> = stages.iter().flat_map(|stage| &stage.layers).copied().collect();
        let is_read =
            |tensor: &TensorId| wanted.contains(tensor) || stages.iter().any(|one| one.inputs.contains(tensor));
        let inputs = self.inputs.iter().map(|input| input.tensor).filter(is_read).collect();
        Stage { inputs, layers: Vec::from_iter(layers), outputs: wanted.into(), ..Stage::default() }
    }

    /// The layers, those of bodies too, that the host computes or drives in each run, wholly or in part. Without the
    /// model's `program`, the parts are judged by the operators.
    pub fn host_layers(&self, program: Option<&Program>) -> Vec<LayerId> {
        let mut cutter = Cutter::new(self);
        let in_part: Option<BTreeSet<LayerId>> =
            program.map(|program| program.host_nodes().filter_map(|node| node.layer).collect());
        let is_on_host = |&id: &LayerId| {
            cutter.add(id).is_some_and(|place| {
                let is_in_part = || cutter.picks_on_host(&self.layers[id.0]);
                place != Place::Device || in_part.as_ref().map_or_else(is_in_part, |layers| layers.contains(&id))
            })
        };
        // A body is given its arguments, as the model is its inputs.
        let computed = (0..self.layers.len()).filter(|&index| !self.layers[index].op.is_one_of(&["Argument"]));
        computed.map(LayerId).filter(is_on_host).collect()
    }

    /// As [`Self::stages`], where the tensors `given` are inputs too.
    pub fn stages_from(&self, given: &[TensorId], wanted: &[TensorId]) -> Vec<Stage> {
        let mut needed = vec![false; self.tensors.len()];
        let mut layers = Vec::new();
        let need = |needed: &mut [bool], tensors: &[TensorId]| {
            tensors.iter().filter(|tensor| !given.contains(tensor)).for_each(|tensor| needed[tensor.0] = true);
        };
        need(&mut needed, wanted);
        for (index, layer) in self.layers.iter().enumerate().rev() {
            if layer.outputs.iter().any(|tensor| needed[tensor.0]) {
                need(&mut needed, &layer.inputs);
                layers.push(LayerId(index));
            }
        }
        let mut cutter = Cutter::new(self);
        layers.into_iter().rev().for_each(|id| _ = cutter.add(id));
        wanted.iter().for_each(|&tensor| cutter.export(tensor));
        cutter.stages.into_values().map(Draft::finish).collect()
    }
}

/// A stage's turn, and for a branch or a loop, its layer.
type Slot = (usize, Option<LayerId>);

#[derive(Clone, Copy)]
struct Writer {
    layer: LayerId,
    cause: Cause,
    slot: Slot,
    /// The first turn that may read what it writes.
    ready: usize,
}

#[derive(Default)]
struct Draft {
    inputs: BTreeSet<TensorId>,
    layers: BTreeSet<LayerId>,
    outputs: BTreeSet<TensorId>,
    known: BTreeSet<TensorId>,
    place: Place,
}

impl Draft {
    fn finish(self) -> Stage {
        let known = if self.place == Place::Host { &self.inputs } else { &self.known }.iter().copied().collect();
        let (inputs, outputs) = (Vec::from_iter(self.inputs), Vec::from_iter(self.outputs));
        Stage { inputs, layers: Vec::from_iter(self.layers), outputs, known, place: self.place }
    }
}

struct Cutter<'m> {
    model: &'m Model,
    /// By tensor; none for one that is given.
    writers: Vec<Option<Writer>>,
    stages: BTreeMap<Slot, Draft>,
}

fn uses(layer: &Layer) -> impl Iterator<Item = (TensorId, Use)> {
    layer.inputs.iter().enumerate().map(|(index, &tensor)| match &layer.op {
        Op::Operator(operator) => (tensor, operator.use_of(index, layer.inputs.len())),
        _ => (tensor, Use::Values),
    })
}

impl<'m> Cutter<'m> {
    fn new(model: &'m Model) -> Self {
        Self { model, writers: vec![None; model.tensors.len()], stages: BTreeMap::new() }
    }

    fn draft(&mut self, slot: Slot) -> &mut Draft {
        self.stages.entry(slot).or_insert_with(|| Draft { place: TURNS[slot.0 % TURNS.len()], ..Draft::default() })
    }

    /// Gives what runs the layer, or none if lowering works it out.
    fn add(&mut self, id: LayerId) -> Option<Place> {
        let layer = &self.model.layers[id.0];
        let (place, mut cause) = match &layer.op {
            Op::Operator(operator) => match operator.place(self.model, layer) {
                Place::Control => (Place::Control, Cause::Values),
                place => (place, Cause::Given),
            },
            _ => (Place::Device, Cause::Values),
        };
        let mut turn = 0;
        for (tensor, how) in uses(layer) {
            let (own, ready) = match (self.writers[tensor.0], how) {
                (None, Use::Shape) => (Cause::Given, 0),
                (None, _) => (Cause::Values, 0),
                (Some(writer), Use::Shape) => (writer.cause.min(Cause::Shapes), writer.ready),
                (Some(writer @ Writer { cause: Cause::Values, .. }), Use::Known) => (writer.cause, writer.slot.0 + 1),
                (Some(writer), _) => (writer.cause, writer.ready),
            };
            (cause, turn) = (cause.max(own), turn.max(ready));
        }
        let suits = |found: Place| if cause == Cause::Values { found == place } else { found != Place::Control };
        while !suits(TURNS[turn % TURNS.len()]) {
            turn += 1;
        }
        let slot = (turn, (place == Place::Control).then_some(id));
        if cause != Cause::Given {
            self.include(id, slot);
        }
        let ready = turn + usize::from(place == Place::Control || layer.op.as_lower().decides_shape());
        layer.outputs.iter().for_each(|tensor| self.writers[tensor.0] = Some(Writer { layer: id, cause, slot, ready }));
        (cause == Cause::Values).then_some(place)
    }

    /// Whether a layer that was added ranks, scatters, or gathers by indices that lowering does not settle.
    fn picks_on_host(&self, layer: &Layer) -> bool {
        let varies = |tensor: &TensorId| self.writers[tensor.0].is_none_or(|writer| writer.cause == Cause::Values);
        layer.op.is_one_of(&["Scatter", "ScatterElements", "ScatterND", "TensorScatter"])
            || layer.op.is_one_of(&["TopK", "GridSample", "ReverseSequence"])
            || layer.op.is_one_of(&["Gather", "GatherElements", "GatherND"]) && layer.inputs.get(1).is_some_and(varies)
    }

    /// Puts a layer in a stage, with what it reads.
    fn include(&mut self, id: LayerId, slot: Slot) {
        let mut pending = vec![id];
        while let Some(id) = pending.pop() {
            if !self.draft(slot).layers.insert(id) {
                continue;
            }
            for (tensor, how) in uses(&self.model.layers[id.0]) {
                match self.writers[tensor.0] {
                    Some(Writer { cause: Cause::Given, .. }) if how == Use::Captured => {}
                    Some(Writer { cause: Cause::Given, layer, .. }) if slot.1.is_none() => pending.push(layer),
                    Some(writer) if writer.slot == slot => {}
                    writer => {
                        self.export(tensor);
                        let draft = self.draft(slot);
                        draft.inputs.insert(tensor);
                        if how == Use::Known || writer.is_some_and(|writer| writer.cause == Cause::Shapes) {
                            draft.known.insert(tensor);
                        }
                    }
                }
            }
        }
    }

    /// Makes a tensor an output of the stage that writes it.
    fn export(&mut self, tensor: TensorId) {
        let Some(Writer { layer, cause, slot, .. }) = self.writers[tensor.0] else { return };
        if cause == Cause::Given {
            self.include(layer, slot);
        }
        self.draft(slot).outputs.insert(tensor);
    }
}
