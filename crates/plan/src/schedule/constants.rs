//! The nodes that depend on no input, and their values as weights.

use std::sync::Arc;

use sextant_graph::primitive::{Parameter, Primitive};
use sextant_graph::{NodeId, Output, Program, Result, Weight};

/// For each node, whether it depends on no input.
pub fn find(program: &Program) -> Vec<bool> {
    let mut constant: Vec<bool> = Vec::with_capacity(program.nodes.len());
    for node in &program.nodes {
        let is_input = matches!(node.primitive, Primitive::Input(_));
        constant.push(!is_input && node.operands.iter().all(|operand| constant[operand.0]));
    }
    constant
}

/// The node's value, if it is one number written in the program, however reshaped or repeated.
pub fn number(program: &Program, mut id: NodeId) -> Option<f32> {
    while program[id].primitive.is_view() {
        id = program[id].operands[0];
    }
    match &program[id].primitive {
        Primitive::Constant(tensor) if tensor.len() == 1 => tensor.values().ok().map(|values| values[0]),
        _ => None,
    }
}

/// A program that knows which of its nodes are constant.
pub struct Constants {
    pub program: Arc<Program>,
    constant: Vec<bool>,
}

impl Constants {
    pub fn new(program: Program) -> Self {
        Self { constant: find(&program), program: Arc::new(program) }
    }

    pub fn contains(&self, id: NodeId) -> bool {
        self.constant[id.0]
    }

    /// The value of a constant node. A stored weight keeps its identity, so that plans can share its packed form.
    pub fn weight(&self, id: NodeId) -> Result<Weight> {
        let shape = &self.program[id].shape;
        let mut base = &self.program[id];
        while matches!(base.primitive, Primitive::Reshape) {
            base = &self.program[base.operands[0]];
        }
        match &base.primitive {
            Primitive::Parameter(Parameter { weight: Some(weight), .. }) => weight.reshape(shape),
            Primitive::Constant(tensor) => Weight::from_tensor(&tensor.reshape(shape)?),
            _ => {
                let program = self.program.clone();
                Weight::computed(shape, move || {
                    let part = program.pruned(vec![Output { node: id, extent: None }]);
                    Ok(sextant_reference::evaluate(&part, &[], &|_, error| error)?.remove(0))
                })
            }
        }
    }
}
