//! The reference, guided by what one side really computed.
//!
//! Each value that the side holds is first held against the reference's, which gives its own error, and then takes the
//! reference's place. So no error is counted twice, and every node has a value, stored or not.

use std::collections::HashMap;

use sextant_graph::{NodeId, Result, Tensor};
use sextant_reference::Evaluation;

use super::gap::{Gap, is_same_shape};
use super::gauge::Gauge;
use super::ties;
use super::trace::{Held, Origin};

/// The own error of one held value.
pub struct Finding {
    pub origin: Origin,
    pub gap: Gap,
}

pub struct Side<'a> {
    gauge: &'a Gauge<'a>,
    pub evaluation: Evaluation<'a>,
    held: HashMap<NodeId, Vec<Held>>,
    /// The copies that the next node reads.
    substitutes: Vec<(usize, Tensor)>,
    pub slack: HashMap<NodeId, Tensor>,
    /// Those that are not yet part of a comparison.
    pub findings: HashMap<NodeId, Vec<Finding>>,
}

impl<'a> Side<'a> {
    pub fn new(gauge: &'a Gauge<'a>, inputs: &'a [Tensor], all: Vec<Held>) -> Self {
        let mut held: HashMap<NodeId, Vec<Held>> = HashMap::new();
        all.into_iter().for_each(|one| held.entry(one.node).or_default().push(one));
        let evaluation = Evaluation::new(gauge.program, inputs);
        Self { gauge, evaluation, held, substitutes: Vec::new(), slack: HashMap::new(), findings: HashMap::new() }
    }

    /// Takes the copies that were made for a node, or else its own values.
    pub fn take(&mut self, id: NodeId, copies: bool) -> Vec<Held> {
        let Some(held) = self.held.get_mut(&id) else { return Vec::new() };
        held.extract_if(.., |one| one.operand.is_some() == copies).collect()
    }

    /// Computes the next node, which is `id`.
    pub fn advance(&mut self, id: NodeId) -> Result<()> {
        self.evaluation.advance(&std::mem::take(&mut self.substitutes))?;
        let slack = ties::slack(self.gauge.program, id, &self.evaluation, &self.slack, self.gauge.tolerance)?;
        self.slack.extend(slack.map(|slack| (id, slack)));
        Ok(())
    }

    /// The node whose value a held one should be.
    pub fn subject(&self, held: &Held) -> NodeId {
        held.operand.map_or(held.node, |position| self.gauge.program[held.node].operands[position])
    }

    /// Measures a held value's own error, and goes on from that value.
    pub fn follow(&mut self, held: &Held) -> Result<Gap> {
        let id = self.subject(held);
        let gap = self.gauge.gap(id, &held.value, &self.evaluation.value(id)?, self.slack.get(&id))?;
        let shape = &self.gauge.program[id].shape;
        if let Some(position) = held.operand {
            self.substitutes.push((position, held.value.clone()));
        } else if is_same_shape(held.value.shape(), shape) {
            self.evaluation.overrule(id, &held.value.reshape(shape)?)?;
            self.slack.remove(&id);
        }
        Ok(gap)
    }
}
