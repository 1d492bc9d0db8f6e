//! Measuring two values of one node, each kind of node in its own way.

use std::collections::HashMap;

use sextant_graph::primitive::Primitive;
use sextant_graph::{NodeId, Program, Result, Tensor};

use super::detections;
use super::gap::{Gap, Tolerance};
use super::trace::Trace;
use crate::instance::leading;

pub struct Gauge<'a> {
    pub program: &'a Program,
    pub tolerance: Tolerance,
    /// For a node whose shape is only the most that it can be: an axis, and how much of it is in use.
    in_use: HashMap<NodeId, (usize, usize)>,
}

impl<'a> Gauge<'a> {
    pub fn new(trace: &'a Trace, tolerance: Tolerance) -> Self {
        let program = &trace.prepared.program;
        let in_use = (program.outputs.iter().zip(&trace.outputs))
            .filter_map(|(output, value)| output.extent.map(|by| (output.node, (by.axis, value.shape()[by.axis]))));
        Self { program, tolerance, in_use: in_use.collect() }
    }

    /// Whether the node's shape depends on values.
    pub fn is_cut(&self, id: NodeId) -> bool {
        self.in_use.contains_key(&id)
    }

    /// The node's extents in this run.
    pub fn shape(&self, id: NodeId) -> Vec<usize> {
        let mut shape = self.program[id].shape.clone();
        self.in_use.get(&id).into_iter().for_each(|&(axis, len)| shape[axis] = len);
        shape
    }

    pub fn gap(&self, id: NodeId, got: &Tensor, expected: &Tensor, slack: Option<&Tensor>) -> Result<Gap> {
        let node = &self.program[id];
        if let Primitive::Suppress(rule) = &node.primitive {
            return detections::gap(got, expected, rule, self.tolerance);
        }
        match self.in_use.get(&id) {
            Some(&(axis, len)) if got.shape() != expected.shape() => {
                let cut = |value: &Tensor| {
                    if value.shape() == node.shape { leading(value, axis, len) } else { Ok(value.clone()) }
                };
                Gap::between(&cut(got)?, &cut(expected)?, None, self.tolerance)
            }
            _ => Gap::between(got, expected, slack, self.tolerance),
        }
    }
}
