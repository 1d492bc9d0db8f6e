//! The nodes that depend on no input, and their values as weights.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use sextant_graph::primitive::{Parameter, Primitive};
use sextant_graph::{NodeId, Output, Program, Result, Tensor, Weight, limits, types};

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

    /// The value of a constant node. It has the same identity in every plan, so that they share its packed form.
    pub fn weight(&self, id: NodeId) -> Result<Weight> {
        let shape = &self.program[id].shape;
        let base = self.unshaped(id);
        let weight = match &self.program[base].primitive {
            Primitive::Parameter(Parameter { weight: Some(weight), .. }) => return weight.reshape(shape),
            Primitive::Constant(tensor) => Weight::from_tensor(&tensor.reshape(shape)?),
            Primitive::Permute(order) if order == &[1, 0] && self.is_stored(self.program[base].operands[0]) => {
                let (matrix, shape) = (self.weight(self.program[base].operands[0])?, shape.clone());
                Weight::computed(&shape.clone(), move || Tensor::new(&shape, transposed(&matrix.load()?)?))
            }
            _ => {
                let program = self.program.clone();
                Weight::computed(shape, move || {
                    let part = program.pruned(vec![Output { node: id, extent: None }]);
                    Ok(sextant_reference::evaluate(&part, &[], &|_, error| error)?.remove(0))
                })
            }
        };
        Ok(weight?.identified(self.hash(base)?))
    }

    /// The node before any reshapes that lead to this one.
    fn unshaped(&self, mut id: NodeId) -> NodeId {
        while matches!(self.program[id].primitive, Primitive::Reshape) {
            id = self.program[id].operands[0];
        }
        id
    }

    fn is_stored(&self, id: NodeId) -> bool {
        matches!(self.program[self.unshaped(id)].primitive, Primitive::Parameter(Parameter { weight: Some(_), .. }))
    }

    /// Of all that a constant node's value follows from.
    fn hash(&self, id: NodeId) -> Result<u64> {
        let (needed, mut hasher) = (self.program.needed(&[Output { node: id, extent: None }]), DefaultHasher::new());
        for node in needed.iter().map(|&id| &self.program[id]) {
            node.shape.hash(&mut hasher);
            node.operands.iter().for_each(|operand| needed.partition_point(|other| other < operand).hash(&mut hasher));
            match &node.primitive {
                Primitive::Parameter(Parameter { weight: Some(weight), .. }) => (0, weight.id()).hash(&mut hasher),
                Primitive::Constant(tensor) => {
                    types::numbers_of(tensor)?.iter().for_each(|number| number.to_bits().hash(&mut hasher))
                }
                other => format!("{other:?}").hash(&mut hasher),
            }
        }
        Ok(hasher.finish())
    }
}

/// Most of a transformer's weights are stored the other way round, and the reference would take seconds over them.
fn transposed(matrix: &Tensor) -> Result<Vec<f32>> {
    const BAND: usize = 16;
    let (values, rows, columns) = (matrix.values::<f32>()?, matrix.shape()[0], matrix.shape()[1]);
    let mut turned = limits::filled(values.len(), 0.0)?;
    for first in (0..rows).step_by(BAND) {
        for column in 0..columns {
            for row in first..rows.min(first + BAND) {
                turned[column * rows + row] = values[row * columns + column];
            }
        }
    }
    Ok(turned)
}
