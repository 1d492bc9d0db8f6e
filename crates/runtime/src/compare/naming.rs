//! Speaking of nodes in the user's names.

use std::collections::{BTreeSet, HashMap};

use sextant_graph::primitive::Primitive;
use sextant_graph::{LayerId, Model, NodeId, Program, TensorId};
use sextant_plan::Plan;

use super::trace::{Held, Origin, Trace};

pub struct Naming<'a> {
    model: &'a Model,
    program: &'a Program,
    plan: Option<&'a Plan>,
    /// The first tensor that each node is, as it stands or reshaped.
    tensors: HashMap<NodeId, TensorId>,
    writers: HashMap<TensorId, LayerId>,
    /// The first task that stores each node.
    tasks: HashMap<NodeId, usize>,
}

impl<'a> Naming<'a> {
    pub fn new(model: &'a Model, trace: &'a Trace) -> Self {
        let (program, plan) = (&trace.prepared.program, trace.executable().map(|built| &built.plan));
        let mut tensors = HashMap::new();
        for &(tensor, mut id) in &program.tensors {
            tensors.entry(id).or_insert(tensor);
            while matches!(program[id].primitive, Primitive::Reshape) {
                id = program[id].operands[0];
                tensors.entry(id).or_insert(tensor);
            }
        }
        let written = |&layer: &LayerId| model.layers[layer.0].outputs.iter().map(move |&tensor| (tensor, layer));
        let stores = plan.iter().flat_map(|plan| plan.stores.iter().enumerate()).rev();
        let tasks = stores.filter_map(|(task, store)| {
            store.as_ref().filter(|store| store.operand.is_none()).map(|store| (store.node, task))
        });
        let (writers, tasks) = (trace.stage.layers.iter().flat_map(written).collect(), tasks.collect());
        Self { model, program, plan, tensors, writers, tasks }
    }

    /// The name of a value, and whether it is only on the way to the tensor of that name.
    pub fn name(&self, held: &Held) -> (String, bool) {
        let (tensor, partial) = match (held.origin, self.tensors.get(&held.node)) {
            (Origin::Given(tensor) | Origin::Run(tensor), _) => (Some(tensor), false),
            (_, Some(&tensor)) => (Some(tensor), held.operand.is_some()),
            (_, None) => {
                let layer = self.program[held.node].layer.map(|layer| &self.model.layers[layer.0]);
                (layer.and_then(|layer| layer.outputs.first().copied()), true)
            }
        };
        (tensor.map_or("", |tensor| self.model.tensor_name(tensor)).to_owned(), partial)
    }

    /// The layers of these nodes, and the one that writes the tensor, which may compute nothing.
    pub fn layers(&self, held: &Held, nodes: &BTreeSet<NodeId>) -> Vec<LayerId> {
        let mut layers: BTreeSet<LayerId> = nodes.iter().filter_map(|&id| self.program[id].layer).collect();
        if let Origin::Given(tensor) | Origin::Run(tensor) = held.origin {
            layers.extend(self.writers.get(&tensor));
        }
        layers.into_iter().collect()
    }

    /// Whether the node lives only inside a step.
    pub fn is_fused(&self, id: NodeId) -> bool {
        use Primitive::{Conv, Map, MatMul, Pool, Reduce};
        let computes = matches!(self.program[id].primitive, Map(_) | Reduce(_) | MatMul | Conv { .. } | Pool(..));
        self.plan.is_some() && computes && !self.tasks.contains_key(&id)
    }

    /// The task that computes a node, if a single one does.
    pub fn task(&self, mut id: NodeId) -> Option<usize> {
        while self.program[id].primitive.is_view() && !self.tasks.contains_key(&id) {
            id = self.program[id].operands[0];
        }
        if !self.is_fused(id) {
            return self.tasks.get(&id).copied();
        }
        let layer = self.program[id].layer?;
        self.plan?.tasks.iter().rposition(|task| task.layers().contains(&layer))
    }
}
