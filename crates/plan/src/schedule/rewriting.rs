//! What a pass that makes one program from another gives.

use sextant_graph::{Graph, NodeId, Output, Program, Value};

pub struct Rewritten {
    pub program: Program,
    /// For each of its nodes, the node of the earlier program that has the same elements in the same order, if any has.
    pub origins: Vec<Option<NodeId>>,
}

/// `values` stands in `graph` for each node of `earlier`. Any of `reshaped` does too, in another shape.
pub fn finish(earlier: &Program, graph: &Graph, values: &[Value<'_>], reshaped: &[Option<Value<'_>>]) -> Rewritten {
    let renamed = |output: &Output| Output { node: values[output.node.0].id(), ..*output };
    let (outputs, whole): (Vec<Output>, _) = (earlier.outputs.iter().map(renamed).collect(), graph.finish());
    let mut origins = vec![None; whole.nodes.len()];
    for (index, value) in values.iter().enumerate() {
        for value in reshaped.get(index).into_iter().flatten().chain([value]) {
            origins[value.id().0].get_or_insert(NodeId(index));
        }
    }
    let (program, kept) = whole.into_pruned(outputs);
    let origins = kept.iter().map(|id| origins[id.0]).collect();
    let (states, trusts_indices) = (earlier.states.clone(), earlier.trusts_indices);
    Rewritten { program: Program { states, trusts_indices, ..program }, origins }
}
