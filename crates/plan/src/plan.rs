//! The Plan: steps in order, and the memory that they use.

use sextant_graph::{LayerId, Node, NodeId, Weight};

use crate::{Step, View};

/// A stretch of memory.
#[derive(Clone, Debug)]
pub enum Slot {
    /// Part of the arena, which other slots use before and after it.
    Arena {
        /// An index into [`Plan::blocks`].
        block: usize,
        /// In floats.
        offset: usize,
    },
    /// Values that every run shares.
    Constant(Weight),
    /// The row-major values of the program's state with this name.
    State {
        /// See [`sextant_graph::State::name`].
        name: String,
        /// In floats.
        len: usize,
    },
}

/// A primitive that the host computes. Its views are row-major.
#[derive(Clone, Debug)]
pub struct HostStep {
    /// What to compute.
    pub node: Node,
    /// Each with its shape.
    pub operands: Vec<(View, Vec<usize>)>,
    /// Where the result goes.
    pub output: View,
}

/// A step for the device or for the host.
#[derive(Clone, Debug)]
#[allow(missing_docs, clippy::large_enum_variant)]
pub enum Task {
    Device(Step),
    Host(HostStep),
}

impl Task {
    /// The step, unless it runs on the host.
    pub fn on_device(&self) -> Option<&Step> {
        match self {
            Self::Device(step) => Some(step),
            Self::Host(_) => None,
        }
    }

    /// The layers whose work it does.
    pub fn layers(&self) -> &[LayerId] {
        match self {
            Self::Device(step) => &step.layers,
            Self::Host(step) => step.node.layer.as_slice(),
        }
    }
}

/// What a task leaves in memory, in the terms of the program as it was before scheduling.
#[derive(Clone, Debug)]
pub struct Store {
    /// The node whose value it is.
    pub node: NodeId,
    /// Set if it is instead a copy of the node's operand at this position, made for that node alone.
    pub operand: Option<usize>,
    /// Strided over the value's own shape.
    pub view: View,
}

/// A program, scheduled for one kind of device.
#[derive(Clone, Debug)]
pub struct Plan {
    /// In the order that they run.
    pub tasks: Vec<Task>,
    /// For each task. None where it stores a value that only a rewrite of the program has.
    pub stores: Vec<Option<Store>>,
    /// What the views refer to.
    pub slots: Vec<Slot>,
    /// The lengths, in floats, of the buffers that make up the arena.
    pub blocks: Vec<usize>,
    /// Those that are no state. Row-major, and left as they are by a run.
    pub inputs: Vec<View>,
    /// Those that update no state. Row-major and in the arena, each with its shape.
    pub outputs: Vec<(View, Vec<usize>)>,
}

impl Plan {
    /// The steps that run on the device.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.tasks.iter().filter_map(Task::on_device)
    }

    /// The memory that each concurrent run needs.
    pub fn arena_bytes(&self) -> u64 {
        self.blocks.iter().map(|&len| 4 * len as u64).sum()
    }
}
