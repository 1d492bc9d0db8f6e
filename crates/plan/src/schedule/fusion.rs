//! Deciding which nodes one step computes.
//!
//! A group has one root, which is stored. Any other member is used only inside the group, so it lives in registers.
//! A group holds one core (a convolution, say), or any number of reductions over the same axes, or neither.

use std::collections::BTreeMap;

use sextant_graph::primitive::Primitive;
use sextant_graph::{NodeId, Program};

use super::constants::Constants;
use super::cores::is_core;

/// With at most three operands each, this keeps a kernel's arguments within the 1,024 bytes of OpenCL 1.1.
const MAX_MEMBERS: usize = 24;

/// The members of each group in program order, by root.
pub type Groups = BTreeMap<NodeId, Vec<NodeId>>;

#[derive(Clone, Copy, PartialEq)]
enum Users {
    None,
    Group(NodeId),
    Several,
}

/// Whether it is computed inside a step. What is not, and is no view, runs on the host.
pub fn is_fusible(program: &Program, id: NodeId) -> bool {
    is_core(program, id) || matches!(program[id].primitive, Primitive::Map(_) | Primitive::Reduce(_))
}

/// Grouping shows which nodes must be stored. What follows one of those is free to join any step, as the mask of a
/// ReLU joins the gradient's convolution, so the nodes are then grouped again.
pub fn fuse(constants: &Constants) -> Groups {
    let (_, users) = group(constants, &vec![Users::None; constants.program.nodes.len()]);
    let (_, users) = group(constants, &users);
    group(constants, &users).0
}

fn group(constants: &Constants, earlier: &[Users]) -> (Groups, Vec<Users>) {
    let program = &*constants.program;
    let anchors = anchors(constants, earlier);
    let mut users = vec![Users::None; program.nodes.len()];
    program.outputs.iter().for_each(|output| users[output.node.0] = Users::Several);

    let mut groups = Groups::new();
    for (id, node) in program.iter().rev().filter(|&(id, _)| !constants.contains(id)) {
        let in_expression = matches!(node.primitive, Primitive::Map(_) | Primitive::Reduce(_));
        let mut user = Users::Several;
        if is_fusible(program, id) {
            let root = match users[id.0] {
                Users::Group(root) if groups[&root].len() < MAX_MEMBERS && fits(program, &anchors, id, root) => root,
                _ => id,
            };
            groups.entry(root).or_default().insert(0, id);
            if in_expression {
                user = Users::Group(root);
            }
        }
        for operand in &node.operands {
            let known = &mut users[operand.0];
            *known = if *known == Users::None || *known == user { user } else { Users::Several };
        }
    }
    (groups, users)
}

/// For each node, the latest core or reduction that it could be fused onto.
fn anchors(constants: &Constants, users: &[Users]) -> Vec<Option<NodeId>> {
    let program = &*constants.program;
    let mut anchors: Vec<Option<NodeId>> = Vec::with_capacity(program.nodes.len());
    for (id, node) in program.iter() {
        let reaches = |anchor: &NodeId| program[*anchor].shape == node.shape || space(program, *anchor) == node.shape;
        anchors.push(match &node.primitive {
            _ if constants.contains(id) => None,
            Primitive::Map(_) => {
                let unstored = node.operands.iter().filter(|operand| users[operand.0] != Users::Several);
                let is_open = |anchor: &NodeId| !matches!(program[*anchor].primitive, Primitive::Sequence(_));
                unstored.filter_map(|operand| anchors[operand.0]).filter(reaches).filter(is_open).max()
            }
            primitive => (is_core(program, id) || matches!(primitive, Primitive::Reduce(_))).then_some(id),
        });
    }
    anchors
}

/// The elements that a step must visit to compute this node.
pub fn space(program: &Program, id: NodeId) -> &[usize] {
    match program[id].primitive {
        Primitive::Reduce(_) => &program[program[id].operands[0]].shape,
        _ => &program[id].shape,
    }
}

/// Whether a node that only this group uses may join it.
fn fits(program: &Program, anchors: &[Option<NodeId>], id: NodeId, root: NodeId) -> bool {
    let is_reduction = |id: NodeId| matches!(program[id].primitive, Primitive::Reduce(_));
    match (anchors[id.0], anchors[root.0]) {
        // A smaller node would be computed again for each element that it is broadcast to.
        (None, theirs) => program[id].shape == space(program, theirs.unwrap_or(root)),
        (Some(ours), Some(theirs)) if is_reduction(ours) && is_reduction(theirs) => {
            program[ours].shape == program[theirs].shape && space(program, ours) == space(program, theirs)
        }
        (ours, theirs) => ours == theirs,
    }
}
