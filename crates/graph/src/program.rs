//! The Program: primitives with concrete shapes, each of which remembers its layer.

use std::fmt;

use crate::primitive::{Parameter, Primitive};
use crate::{Demand, LayerId, TensorId, shape};

/// An index into [`Program::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(pub usize);

/// One primitive and its result.
#[derive(Clone, Debug)]
pub struct Node {
    /// What it computes.
    pub primitive: Primitive,
    /// Earlier nodes.
    pub operands: Vec<NodeId>,
    /// The result's shape.
    pub shape: Vec<usize>,
    /// The layer that it came from; none for an input.
    pub layer: Option<LayerId>,
}

impl Node {
    /// Whether it is a computed result of another layer than `reader`, which must then see it as an `f32`.
    pub fn is_rounded_for(&self, reader: Option<LayerId>) -> bool {
        self.layer != reader && !self.operands.is_empty()
    }
}

/// How much of an output is in use, where that depends on values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// The axis to cut short.
    pub axis: usize,
    /// The index of another output, whose one element is the true extent.
    pub output: usize,
}

/// A result of a program.
#[derive(Clone, Copy, Debug)]
pub struct Output {
    /// Where it is computed.
    pub node: NodeId,
    /// Set if the node's shape is only the most that it can be.
    pub extent: Option<Extent>,
}

/// An input whose values stay on the device from one run to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct State {
    /// Programs that run together share the states that have one name.
    pub name: String,
    /// Which input.
    pub input: usize,
    /// The output, of the same shape, that replaces it once the run has ended.
    pub update: Option<usize>,
}

/// A computation with every shape known.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// In an order in which they can run.
    pub nodes: Vec<Node>,
    /// The inputs' shapes.
    pub inputs: Vec<Vec<usize>>,
    /// Those that were asked for, in order, then the extents that they refer to.
    pub outputs: Vec<Output>,
    /// The node of each tensor of the model that it reads or computes. Several tensors may be one node.
    pub tensors: Vec<(TensorId, NodeId)>,
    /// The inputs that the caller does not give, and the outputs that it does not get.
    pub states: Vec<State>,
    /// Whether a device may pick by indices without checking them. One that is out of range then picks NaN.
    pub trusts_indices: bool,
    /// Whether other sizes of it are likely to follow, so that they should share its kernels.
    pub is_flexible: bool,
    /// The layers that give integers or booleans, which no precision may round.
    pub exact_layers: Vec<LayerId>,
    /// What the host is to check of the inputs.
    pub demands: Vec<Demand>,
}

impl std::ops::Index<NodeId> for Program {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

impl Program {
    /// Every node with its id, in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> {
        self.nodes.iter().enumerate().map(|(index, node)| (NodeId(index), node))
    }

    /// The weights that it reads, with their nodes.
    pub fn parameters(&self) -> impl Iterator<Item = (&Node, &Parameter)> {
        self.nodes.iter().filter_map(|node| match &node.primitive {
            Primitive::Parameter(parameter) => Some((node, parameter)),
            _ => None,
        })
    }

    /// For each node, whether it depends on an input.
    pub fn varying(&self) -> Vec<bool> {
        let mut varies: Vec<bool> = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            varies.push(matches!(node.primitive, Primitive::Input(_)) || node.operands.iter().any(|id| varies[id.0]));
        }
        varies
    }

    /// The nodes that a device leaves to the host in each run.
    pub fn host_nodes(&self) -> impl Iterator<Item = &Node> {
        let needs_host = |node: &&Node| match node.primitive {
            Primitive::TopK(_) | Primitive::Suppress(_) => true,
            Primitive::Gather(_) if matches!(self[node.operands[1]].primitive, Primitive::Constant(_)) => false,
            Primitive::Gather(_) | Primitive::ScatterAdd(_) => !self.trusts_indices,
            _ => false,
        };
        self.nodes.iter().zip(self.varying()).filter_map(|(node, varies)| varies.then_some(node)).filter(needs_host)
    }

    /// The arithmetic in a node: two operations for a multiply-add, one for any other.
    pub fn flops(&self, node: &Node) -> u64 {
        let results = shape::len(&node.shape) as u64;
        let operand = |index: usize| self[node.operands[index]].shape.as_slice();
        match &node.primitive {
            Primitive::Conv { .. } | Primitive::MatMul => 2 * results * shape::len(&operand(1)[1..]) as u64,
            Primitive::ConvInputGradient { .. } => {
                2 * shape::len(operand(0)) as u64 * shape::len(&operand(1)[1..]) as u64
            }
            Primitive::ConvFilterGradient { .. } => {
                2 * shape::len(operand(0)) as u64 * shape::len(&node.shape[1..]) as u64
            }
            Primitive::PoolGradient(_, [rows, columns]) => {
                let taps = rows.kernel.min(node.shape[2]) as u64 * columns.kernel.min(node.shape[3]) as u64;
                shape::len(operand(0)) as u64 * taps
            }
            Primitive::Pool(_, [rows, columns]) => {
                results * rows.kernel.min(operand(0)[2]) as u64 * columns.kernel.min(operand(0)[3]) as u64
            }
            Primitive::Sequence(sequence) => sequence.flops(),
            Primitive::Map(_) => results,
            Primitive::Reduce(_) | Primitive::ScatterAdd(_) => shape::len(operand(0)) as u64,
            _ => 0,
        }
    }

    /// The nodes that these outputs depend on, in order. They are the nodes of [`Self::pruned`].
    pub fn needed(&self, outputs: &[Output]) -> Vec<NodeId> {
        let mut needed = vec![false; outputs.iter().map(|output| output.node.0 + 1).max().unwrap_or(0)];
        let (mut pending, mut found) = (Vec::from_iter(outputs.iter().map(|output| output.node)), Vec::new());
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut needed[id.0], true) {
                pending.extend(&self[id].operands);
                found.push(id);
            }
        }
        found.sort_unstable();
        found
    }

    /// The part that computes these outputs. It has no states and no demands.
    pub fn pruned(&self, outputs: Vec<Output>) -> Self {
        let kept = self.needed(&outputs);
        self.part(&kept, kept.iter().map(|&id| self[id].clone()).collect(), outputs)
    }

    /// As [`Self::pruned`], without copying the nodes. It also gives the ids that they had.
    pub fn into_pruned(mut self, outputs: Vec<Output>) -> (Self, Vec<NodeId>) {
        let (kept, mut nodes, mut index) = (self.needed(&outputs), std::mem::take(&mut self.nodes), 0..);
        let mut wanted = kept.iter().map(|id| id.0).peekable();
        nodes.retain(|_| index.next().and_then(|index| wanted.next_if_eq(&index)).is_some());
        (self.part(&kept, nodes, outputs), kept)
    }

    fn part(&self, kept: &[NodeId], mut nodes: Vec<Node>, mut outputs: Vec<Output>) -> Self {
        let renumber = |id: &mut NodeId| *id = NodeId(kept.partition_point(|other| other < id));
        nodes.iter_mut().flat_map(|node| &mut node.operands).for_each(renumber);
        outputs.iter_mut().map(|output| &mut output.node).for_each(renumber);
        let if_kept = |&(tensor, id): &(TensorId, NodeId)| Some((tensor, NodeId(kept.binary_search(&id).ok()?)));
        let tensors = self.tensors.iter().filter_map(if_kept).collect();
        Self {
            nodes,
            inputs: self.inputs.clone(),
            outputs,
            tensors,
            states: Vec::new(),
            trusts_indices: self.trusts_indices,
            is_flexible: self.is_flexible,
            exact_layers: self.exact_layers.clone(),
            demands: Vec::new(),
        }
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let windows = |[rows, columns]: &[crate::primitive::Window; 2]| {
            format!(
                "{}x{} stride {}x{} dilation {}x{} pad {}+{}x{}+{}",
                rows.kernel,
                columns.kernel,
                rows.stride,
                columns.stride,
                rows.dilation,
                columns.dilation,
                rows.pad_before,
                rows.pad_after,
                columns.pad_before,
                columns.pad_after
            )
        };
        write!(f, "[{}] ", shape::text(&self.shape))?;
        match &self.primitive {
            Primitive::Parameter(parameter) => write!(f, "Parameter({})", parameter.name)?,
            Primitive::Constant(tensor) => match tensor.values::<f32>() {
                Ok([value]) => write!(f, "Constant({value})")?,
                _ => f.write_str("Constant")?,
            },
            Primitive::Map(function) => write!(f, "{function:?}")?,
            Primitive::Conv { windows: both, groups } => write!(f, "Conv({} groups {groups})", windows(both))?,
            Primitive::Pool(reduction, both) => write!(f, "Pool({reduction:?} {})", windows(both))?,
            Primitive::Suppress(_) => f.write_str("Suppress")?,
            Primitive::Sequence(sequence) => write!(f, "Sequence({sequence})")?,
            other => write!(f, "{other:?}")?,
        }
        self.operands.iter().try_for_each(|operand| write!(f, " %{}", operand.0))
    }
}
