//! Whether a model gives each sample the same result in any batch. The samples are followed through its primitives, and
//! what cannot be followed counts as mixing them.

use sextant_graph::primitive::{Primitive, Window};
use sextant_graph::sequence::{Part, Sequence};
use sextant_graph::types::{is_float, is_integer};
use sextant_graph::{Graph, Layer, Model, Node, NodeId, Program, shape};

use crate::measures;

/// Where the samples lie in a node: index `i` along `axis` belongs to sample `i / run % batch`.
#[derive(Clone, Copy, PartialEq)]
struct Samples {
    axis: usize,
    run: usize,
}

/// The programs are the whole model at two batch sizes. `batch` is that of `many`, and at least 2.
pub fn keeps_samples_apart(model: &Model, few: &Program, many: &Program, batch: usize) -> bool {
    let mut tracer = Tracer { program: many, graph: many.clone().into(), batch, places: Vec::new() };
    let is_measure = |layer: &Layer| layer.training.metric || measures::compares(layer);
    for (node, varies) in many.nodes.iter().zip(many.varying()) {
        let is_followed = varies && !node.layer.is_some_and(|layer| is_measure(&model.layers[layer.0]));
        match is_followed.then(|| tracer.follow(node)) {
            Some(None) => return false,
            place => tracer.places.push(place.flatten()),
        }
    }

    // A size gets into the arithmetic as a float, and must not be the batch's.
    let smaller = Graph::from(few.clone());
    let distinct = |graph: &Graph, id: NodeId| {
        let mut numbers = graph.value(id).folded().ok()??;
        numbers.sort_by(f64::total_cmp);
        numbers.dedup();
        Some(numbers)
    };
    let casts = model.layers.iter().filter(|layer| layer.op.is_one_of(&["Cast", "CastLike"]));
    casts
        .filter_map(|layer| layer.inputs.first().zip(layer.outputs.first()))
        .filter(|&(&x, &y)| is_integer(model.dtype(x)) && is_float(model.dtype(y)))
        .all(|(_, y)| distinct(&smaller, few.outputs[y.0].node) == distinct(&tracer.graph, many.outputs[y.0].node))
}

struct Tracer<'p> {
    program: &'p Program,
    /// The same nodes, for the values of constants.
    graph: Graph,
    batch: usize,
    /// By node; none for a constant.
    places: Vec<Option<Samples>>,
}

impl Tracer<'_> {
    /// None if the node mixes the samples.
    fn follow(&self, node: &Node) -> Option<Samples> {
        let place = |position: usize| self.places[node.operands[position].0];
        let operand = |position: usize| &self.program[node.operands[position]];
        let agreed = || {
            let first = node.operands.iter().find_map(|id| self.places[id.0])?;
            node.operands.iter().all(|&id| self.agrees(id, first)).then_some(first)
        };
        let is_unmoved = |windows: &[Window; 2], at: &Samples| at.axis < 2 || windows[at.axis - 2] == Window::POINT;
        match &node.primitive {
            Primitive::Input(_) => (node.shape.first() == Some(&self.batch)).then_some(Samples { axis: 0, run: 1 }),
            Primitive::Map(_) => agreed(),
            Primitive::Broadcast | Primitive::Detach => place(0),
            Primitive::Reduce(_) => place(0).filter(|at| node.shape[at.axis] > 1),
            Primitive::Reshape => {
                let at = place(0)?;
                self.spaced(&node.shape, at.run * shape::len(&operand(0).shape[at.axis + 1..]))
            }
            Primitive::Permute(order) => {
                let at = place(0)?;
                Some(Samples { axis: order.iter().position(|&axis| axis == at.axis)?, ..at })
            }
            Primitive::Slice(axis, range) => match &operand(0).primitive {
                Primitive::Sequence(sequence) => {
                    let is_taken = |(part, _): &(Part, _)| sequence.offset(*part) == Some(range.start);
                    let (_, extents) = sequence.results().into_iter().find(is_taken)?;
                    self.spaced(&node.shape, place(0)?.run * shape::len(extents.get(2..)?))
                }
                _ => place(0).filter(|at| at.axis != *axis),
            },
            Primitive::Gather(axis) if place(0).is_none() && place(1)?.axis == *axis => place(1),
            Primitive::Concat(axis) | Primitive::Gather(axis) | Primitive::ScatterAdd(axis) | Primitive::TopK(axis) => {
                agreed().filter(|at| at.axis != *axis)
            }
            Primitive::MatMul => match (place(0), place(1)) {
                (Some(rows @ Samples { axis: 0, .. }), None) => Some(rows),
                (None, Some(Samples { axis: 0, run })) => Some(Samples { axis: 1, run }),
                _ => None,
            },
            Primitive::Pool(_, windows) => place(0).filter(|at| is_unmoved(windows, at)),
            Primitive::Conv { windows, groups } => {
                let (inputs, outputs) = (operand(1).shape[1], node.shape[1] / groups);
                // A product of two batches of matrices has whole groups for each sample.
                let own_groups = match (place(0), place(1)) {
                    (Some(Samples { axis: 1, run }), _) if run.checked_rem(inputs)? == 0 => run / inputs,
                    (None, Some(Samples { axis: 0, run })) if run.checked_rem(outputs)? == 0 => run / outputs,
                    (Some(at), None) if at.axis != 1 && is_unmoved(windows, &at) => return Some(at),
                    _ => return None,
                };
                let run = own_groups * outputs;
                (self.agrees(node.operands[0], Samples { axis: 1, run: own_groups * inputs })
                    && self.agrees(node.operands[1], Samples { axis: 0, run }))
                .then_some(Samples { axis: 1, run })
            }
            // The place is that within each of its results.
            Primitive::Sequence(sequence @ Sequence::Recurrence(_)) => {
                let at = place(sequence.position(Part::Projected)?).filter(|at| at.axis == 1)?;
                let fits = |((part, _), &id): (&(Part, _), &NodeId)| match part {
                    Part::Projected | Part::Initial => self.agrees(id, at),
                    Part::Lengths => self.agrees(id, Samples { axis: 0, ..at }),
                    _ => self.places[id.0].is_none(),
                };
                sequence.operands().iter().zip(&node.operands).all(fits).then_some(at)
            }
            _ => None,
        }
    }

    /// The place of samples that are `stride` elements apart, if one axis holds them.
    fn spaced(&self, extents: &[usize], stride: usize) -> Option<Samples> {
        shape::strides(extents).into_iter().enumerate().find_map(|(axis, step)| {
            let run = (stride.checked_rem(step)? == 0).then(|| stride / step)?;
            (extents[axis].checked_rem(run * self.batch)? == 0).then_some(Samples { axis, run })
        })
    }

    /// Whether a node has the samples at this place, or is a constant that is the same there for each.
    fn agrees(&self, id: NodeId, at: Samples) -> bool {
        let extents = &self.program[id].shape;
        if let Some(own) = self.places[id.0] {
            return own == at;
        }
        let stride = at.run * shape::len(&extents[at.axis + 1..]);
        let repeats = |numbers: Vec<f64>| {
            numbers.chunks(stride * self.batch).all(|all| all.chunks(stride).all(|one| all.starts_with(one)))
        };
        extents[at.axis] == 1 || stride == 0 || self.graph.value(id).folded().ok().flatten().is_some_and(repeats)
    }
}
