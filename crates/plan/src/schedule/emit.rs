//! Writing out the steps, with a copy wherever a tensor does not lie as its user needs.

use std::collections::{BTreeSet, HashMap};

use sextant_graph::primitive::Primitive;
use sextant_graph::{LayerId, Node, NodeId, Program, Result, shape};

use super::constants::{self, Constants};
use super::fusion::{self, Groups};
use super::placement::{self, Placement, Slots, Storage};
use crate::{Core, HostStep, Layout, Step, Store, Task, Term, View};

/// A plan whose temporaries have no addresses yet.
pub struct Draft {
    pub tasks: Vec<Task>,
    pub stores: Vec<Option<Store>>,
    pub slots: Slots,
    pub inputs: Vec<View>,
    pub outputs: Vec<(View, Vec<usize>)>,
}

/// What a copy holds: the operand of `node` at a position, or else `node` itself.
#[derive(Clone, Copy)]
struct Copied {
    node: NodeId,
    operand: Option<usize>,
}

pub struct Emitter<'a> {
    pub program: &'a Program,
    pub constants: &'a Constants,
    layout: Layout,
    /// Copies in the device's layout, by what they were made from and its shape.
    conformed: HashMap<(View, Vec<usize>), View>,
    homes: Vec<Option<View>>,
    orders: Vec<Option<Vec<usize>>>,
    views: HashMap<NodeId, View>,
    /// Constant nodes whose layers a step has already been credited with.
    credited: BTreeSet<NodeId>,
    draft: Draft,
}

pub fn emit(constants: &Constants, groups: &Groups, placement: Placement, layout: Layout) -> Result<Draft> {
    let program = &*constants.program;
    let Placement { mut slots, homes, orders } = placement;
    let inputs = program.inputs.iter().map(|shape| slots.fresh(shape, None)).collect();
    let draft = Draft { tasks: Vec::new(), stores: Vec::new(), slots, inputs, outputs: Vec::new() };
    let (views, conformed, credited) = Default::default();
    let mut emitter = Emitter { program, constants, layout, conformed, homes, orders, views, credited, draft };
    for (id, node) in program.iter().filter(|&(id, _)| !constants.contains(id)) {
        if let Some(view) = emitter.node(id, node, groups.get(&id))? {
            emitter.views.insert(id, view);
        }
    }
    for output in &program.outputs {
        let node = &program[output.node];
        let mut view = emitter.view(output.node)?;
        if constants.contains(output.node) || !view.is_row_major(&node.shape) {
            view = emitter.copied(Copied { node: output.node, operand: None }, view, None);
        }
        emitter.draft.outputs.push((view, node.shape.clone()));
    }
    Ok(emitter.draft)
}

impl Emitter<'_> {
    /// Emits what the node needs and returns where it lies, unless it lives inside a later step.
    fn node(&mut self, id: NodeId, node: &Node, members: Option<&Vec<NodeId>>) -> Result<Option<View>> {
        let home = self.homes[id.0].take();
        if let (Some(members), Some(home)) = (members, &home) {
            if shape::len(&node.shape) > 0 {
                let steps = self.steps(members, node, home.clone())?;
                self.draft.tasks.extend(steps.into_iter().map(Task::Device));
                self.draft.stores.resize(self.draft.tasks.len() - 1, None);
                self.draft.stores.push(Some(Store { node: id, operand: None, view: home.clone() }));
            }
            return Ok(Some(home.clone()));
        }
        Ok(Some(match (&node.primitive, home) {
            (Primitive::Input(index), _) => self.draft.inputs[*index].clone(),
            (Primitive::Broadcast, _) => self.view(node.operands[0])?,
            (Primitive::Permute(order), _) => self.view(node.operands[0])?.permuted(order),
            (Primitive::Slice(axis, range), _) => self.view(node.operands[0])?.sliced(*axis, *range),
            (Primitive::Reshape, wish) => self.reshape(id, wish)?,
            (Primitive::Concat(axis), Some(home)) => {
                let parts = placement::parts(self.program, node, *axis, &home);
                for (position, (_, part)) in parts.into_iter().enumerate() {
                    self.copy_operand(id, position, part)?;
                }
                home
            }
            _ if fusion::is_fusible(self.program, id) => return Ok(None),
            _ => self.on_host(id)?,
        }))
    }

    /// Where a stored or constant node lies.
    pub fn view(&mut self, id: NodeId) -> Result<View> {
        if let Some(view) = self.views.get(&id) {
            return Ok(view.clone());
        }
        let mut base = id;
        while matches!(self.program[base].primitive, Primitive::Broadcast) {
            base = self.program[base].operands[0];
        }
        let slot = self.draft.slots.add(Storage::Constant(self.constants.weight(base)?));
        let view = View::row_major(slot, &self.program[base].shape);
        self.views.insert(id, view.clone());
        Ok(view)
    }

    fn push(&mut self, task: Task, store: Store) {
        self.draft.tasks.push(task);
        self.draft.stores.push(Some(store));
    }

    fn shape(&self, Copied { node, operand }: Copied) -> Vec<usize> {
        self.program[operand.map_or(node, |position| self.program[node].operands[position])].shape.clone()
    }

    fn copy(&mut self, what: Copied, term: Term, operands: Vec<View>, output: View) {
        let shape = self.shape(what);
        if shape::len(&shape) > 0 {
            let store = Store { node: what.node, operand: what.operand, view: output.clone() };
            let layers = self.program[what.node].layer.into_iter().collect();
            self.push(Task::Device(Step { layers, ..Step::map(shape, vec![term], operands, output) }), store);
        }
    }

    /// Makes `to` hold an operand of the node, unless it already does.
    fn copy_operand(&mut self, node: NodeId, position: usize, to: View) -> Result<()> {
        let (what, id) = (Copied { node, operand: Some(position) }, self.program[node].operands[position]);
        if let Some(number) = constants::number(self.program, id) {
            self.copy(what, Term::Number(number), Vec::new(), to);
        } else if let Some(from) = Some(self.view(id)?).filter(|from| *from != to) {
            self.copy(what, Term::Operand(0), vec![from], to);
        }
        Ok(())
    }

    fn copied(&mut self, what: Copied, from: View, order: Option<&[usize]>) -> View {
        let to = self.draft.slots.fresh(&self.shape(what), order);
        self.copy(what, Term::Operand(0), vec![from], to.clone());
        to
    }

    /// An operand of the node as images or a matrix in the device's layout, with its axes in `order` if that is given.
    pub fn conforming(&mut self, node: NodeId, position: usize, order: Option<&[usize]>) -> Result<View> {
        let id = self.program[node].operands[position];
        let (view, shape) = (self.view(id)?, &self.program[id].shape);
        let unchanged: Vec<usize> = (0..shape.len()).collect();
        let order = order.unwrap_or(&unchanged);
        let key = (view.permuted(order), order.iter().map(|&axis| shape[axis]).collect::<Vec<_>>());
        if placement::is_readable(&key.0, &key.1, self.layout) {
            return Ok(key.0);
        }
        if !self.conformed.contains_key(&key) {
            let wanted: Vec<usize> =
                placement::axis_order(self.layout, shape.len()).iter().map(|&a| order[a]).collect();
            let copy = self.copied(Copied { node, operand: Some(position) }, view, Some(&wanted));
            self.conformed.insert(key.clone(), copy.permuted(order));
        }
        Ok(self.conformed[&key].clone())
    }

    /// An operand of the node, in row-major order and without gaps, as a vector.
    pub fn vector(&mut self, node: NodeId, position: usize) -> Result<View> {
        let id = self.program[node].operands[position];
        let (mut view, shape) = (self.view(id)?, &self.program[id].shape);
        if !view.is_row_major(shape) {
            view = match self.constants.contains(id) {
                true => View::row_major(self.draft.slots.add(Storage::Constant(self.constants.weight(id)?)), shape),
                false => self.copied(Copied { node, operand: Some(position) }, view, None),
            };
        }
        Ok(View { offset: view.offset, ..View::row_major(view.slot, &[shape::len(shape)]) })
    }

    fn reshape(&mut self, id: NodeId, wish: Option<View>) -> Result<View> {
        let node = &self.program[id];
        let (operand, from) = (node.operands[0], &self.program[node.operands[0]].shape);
        if let Some(view) = self.view(operand)?.reshaped(from, &node.shape) {
            return Ok(view);
        }
        let wished = wish.and_then(|wish| Some((wish.reshaped(&node.shape, from)?, wish)));
        let (to, result) = wished.unwrap_or_else(|| {
            let result = self.draft.slots.fresh(&node.shape, self.orders[id.0].as_deref());
            let row_major = |shape| View::row_major(result.slot, shape);
            let to = result.reshaped(&node.shape, from);
            to.map_or_else(|| (row_major(from), row_major(&node.shape)), |to| (to, result.clone()))
        });
        self.copy_operand(id, 0, to)?;
        Ok(result)
    }

    fn on_host(&mut self, id: NodeId) -> Result<View> {
        let (node, mut operands) = (&self.program[id], Vec::new());
        for (position, &operand) in node.operands.iter().enumerate() {
            let (mut view, shape) = (self.view(operand)?, &self.program[operand].shape);
            if !view.is_row_major(shape) {
                view = self.copied(Copied { node: id, operand: Some(position) }, view, None);
            }
            operands.push((view, shape.clone()));
        }
        let output = self.draft.slots.fresh(&node.shape, None);
        let store = Store { node: id, operand: None, view: output.clone() };
        self.push(Task::Host(HostStep { node: node.clone(), operands, output: output.clone() }), store);
        Ok(output)
    }

    /// The one step of a group, or for the gradient of a strided convolution, one for each phase of the stride.
    fn steps(&mut self, members: &[NodeId], root: &Node, output: View) -> Result<Vec<Step>> {
        let layers = self.layers(members);
        let mut step = Step { layers, ..Step::map(root.shape.clone(), Vec::new(), Vec::new(), output) };
        let mut positions: HashMap<NodeId, usize> = HashMap::new();
        let mut core = None;
        for &id in members {
            let node = &self.program[id];
            let mut argument = |operand: &NodeId| match positions.get(operand) {
                Some(&position) => Ok(position),
                None => {
                    let term = self.leaf(*operand, &mut step.operands)?;
                    step.expression.terms.push(term);
                    Ok(*positions.entry(*operand).or_insert(step.expression.result()))
                }
            };
            let term = match node.primitive {
                Primitive::Map(function) => {
                    Term::Apply(function, node.operands.iter().map(argument).collect::<Result<_>>()?)
                }
                Primitive::Reduce(reduction) => {
                    let term = Term::Reduce(reduction, argument(&node.operands[0])?);
                    step.shape = fusion::space(self.program, id).to_vec();
                    let axes = (0..node.shape.len()).filter(|&axis| node.shape[axis] != step.shape[axis]).collect();
                    step.core = Core::Rows { axes, reduced: root.shape != step.shape };
                    term
                }
                _ => {
                    core = Some(id);
                    Term::Core
                }
            };
            step.expression.terms.push(term);
            positions.insert(id, step.expression.result());
        }
        Ok(match core {
            Some(id) => self.with_core(step, id)?,
            None => vec![step],
        })
    }

    fn leaf(&mut self, id: NodeId, operands: &mut Vec<View>) -> Result<Term> {
        if let Some(number) = constants::number(self.program, id) {
            return Ok(Term::Number(number));
        }
        operands.push(self.view(id)?);
        Ok(Term::Operand(operands.len() - 1))
    }

    /// The layers of these nodes, and of the constants that were folded for them.
    fn layers(&mut self, members: &[NodeId]) -> Vec<LayerId> {
        let (mut layers, mut pending) = (BTreeSet::new(), members.to_vec());
        while let Some(id) = pending.pop() {
            layers.extend(self.program[id].layer);
            let folded = |operand: &&NodeId| self.constants.contains(**operand) && self.credited.insert(**operand);
            pending.extend(self.program[id].operands.iter().filter(folded));
        }
        layers.into_iter().collect()
    }
}
