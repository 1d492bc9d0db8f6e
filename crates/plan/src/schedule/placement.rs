//! Deciding where each stored tensor lies.
//!
//! The order of axes flows forwards from the device's layout, so that transposes appear only where the layout truly
//! changes. Wishes flow backwards from the outputs and from each concatenation, so that a step writes straight into
//! its final place wherever its kernel can.

use sextant_graph::primitive::{Primitive, Range};
use sextant_graph::{Node, NodeId, Program, Weight, shape};

use super::constants::Constants;
use super::cores::gives_images;
use super::fusion::Groups;
use crate::{Layout, SlotId, View};

/// A slot before the arena is packed.
pub enum Storage {
    Temporary(usize),
    Constant(Weight),
    State { name: String, len: usize },
}

#[derive(Default)]
pub struct Slots(pub Vec<Storage>);

impl Slots {
    pub fn add(&mut self, storage: Storage) -> SlotId {
        self.0.push(storage);
        SlotId(self.0.len() - 1)
    }

    /// A new tensor with its axes in `order`, or row-major.
    pub fn fresh(&mut self, shape: &[usize], order: Option<&[usize]>) -> View {
        let slot = self.add(Storage::Temporary(shape::len(shape)));
        order.map_or_else(|| View::row_major(slot, shape), |order| View::dense(slot, shape, order))
    }
}

pub struct Placement {
    pub slots: Slots,
    /// For the root of a group and for a concatenation, where it is written. For others, where a user would like it.
    pub homes: Vec<Option<View>>,
    /// The order of axes, outermost first, that each node inherits from a convolution or a pooling, if any.
    pub orders: Vec<Option<Vec<usize>>>,
}

/// The order of axes that a layout means for images, or for the `[rows, columns]` of a matrix product, whose columns
/// are channels.
pub fn axis_order(layout: Layout, rank: usize) -> &'static [usize] {
    match (layout, rank) {
        (Layout::ChannelsLast, 2) => &[0, 1],
        (Layout::ChannelsFirst | Layout::Wide, 2) => &[1, 0],
        (Layout::ChannelsLast | Layout::Wide, _) => &[0, 2, 3, 1],
        (Layout::ChannelsFirst, _) => &[0, 1, 2, 3],
    }
}

/// Whether a convolution, a pooling or a matrix product can read this view.
pub fn is_readable(view: &View, shape: &[usize], layout: Layout) -> bool {
    (layout == Layout::Wide && shape.len() == 4) || conforms(view, shape, layout)
}

/// Whether one can write it.
pub fn conforms(view: &View, shape: &[usize], layout: Layout) -> bool {
    let innermost = axis_order(layout, shape.len())[shape.len() - 1];
    shape[innermost] == 1 || view.strides[innermost] == 1
}

/// Where each operand of a concatenation lies in the whole.
pub fn parts(program: &Program, node: &Node, axis: usize, whole: &View) -> Vec<(NodeId, View)> {
    let mut start = 0;
    let part = |&operand: &NodeId| {
        let range = Range { start, len: program[operand].shape[axis], step: 1 };
        start += range.len;
        (operand, whole.sliced(axis, range))
    };
    node.operands.iter().map(part).collect()
}

pub fn place(constants: &Constants, groups: &Groups, layout: Layout) -> Placement {
    let program = &*constants.program;
    let orders = orders(constants, layout);
    let mut slots = Slots::default();
    let mut homes: Vec<Option<View>> = vec![None; program.nodes.len()];
    for output in &program.outputs {
        homes[output.node.0] = Some(slots.fresh(&program[output.node].shape, None));
    }
    for (id, node) in program.iter().rev().filter(|&(id, _)| !constants.contains(id)) {
        let members = groups.get(&id);
        if members.is_some() || matches!(node.primitive, Primitive::Concat(_)) {
            let is_images = members.is_some_and(|members| members.iter().any(|&m| gives_images(constants, m)));
            let order = if is_images { Some(axis_order(layout, node.shape.len())) } else { orders[id.0].as_deref() };
            let suits = |wish: &View| match node.primitive {
                Primitive::Sequence(_) => wish.is_row_major(&node.shape),
                _ => !is_images || conforms(wish, &node.shape, layout),
            };
            let wish = homes[id.0].take().filter(suits);
            homes[id.0] = Some(wish.unwrap_or_else(|| slots.fresh(&node.shape, order)));
        }
        let Some(home) = &homes[id.0] else { continue };
        let wishes = match (&node.primitive, node.operands.first()) {
            (Primitive::Concat(axis), _) => parts(program, node, *axis, home),
            (Primitive::Permute(order), Some(&operand)) => vec![(operand, home.permuted(&shape::inverse(order)))],
            (Primitive::Reshape, Some(&operand)) => {
                home.reshaped(&node.shape, &program[operand].shape).map(|view| (operand, view)).into_iter().collect()
            }
            _ => Vec::new(),
        };
        for (operand, wish) in wishes {
            homes[operand.0].get_or_insert(wish);
        }
    }
    Placement { slots, homes, orders }
}

fn orders(constants: &Constants, layout: Layout) -> Vec<Option<Vec<usize>>> {
    let mut orders: Vec<Option<Vec<usize>>> = Vec::with_capacity(constants.program.nodes.len());
    for (id, node) in constants.program.iter() {
        let inherited = node.operands.iter().find_map(|operand| orders[operand.0].clone());
        orders.push(match &node.primitive {
            _ if constants.contains(id) => None,
            _ if gives_images(constants, id) => Some(axis_order(layout, node.shape.len()).to_vec()),
            Primitive::Permute(order) => {
                inherited.map(|axes| axes.iter().map(|&axis| shape::inverse(order)[axis]).collect())
            }
            Primitive::Reshape => inherited
                .and_then(|axes| reshaped_order(&constants.program[node.operands[0]].shape, &axes, &node.shape)),
            Primitive::Map(_)
            | Primitive::Reduce(_)
            | Primitive::Concat(_)
            | Primitive::Slice(..)
            | Primitive::Broadcast => inherited,
            _ => None,
        });
    }
    orders
}

/// The order of the new axes that is nearest to `order` of the old. A reshape only splits and merges axes within groups
/// of neighbours, so each group stays together, and goes where its innermost member was.
fn reshaped_order(from: &[usize], order: &[usize], to: &[usize]) -> Option<Vec<usize>> {
    if shape::len(from) <= 1 {
        return None;
    }
    // An axis belongs to the group that ends at the first boundary which the two shapes share, from its own end on.
    let ends = |shape: &[usize]| Vec::from_iter((1..=shape.len()).map(|count| shape::len(&shape[..count])));
    let (old, new) = (ends(from), ends(to));
    let group = |end: usize| old.iter().copied().find(|shared| *shared >= end && new.contains(shared));
    let place =
        |axis: &usize| order.iter().rposition(|&other| from[other] > 1 && group(old[other]) == group(new[*axis]));
    let mut axes = Vec::from_iter(0..to.len());
    axes.sort_by_cached_key(place);
    Some(axes)
}
