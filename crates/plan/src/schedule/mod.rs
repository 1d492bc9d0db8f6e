//! From a Program to a Plan: simplify, fuse, place each tensor, emit the steps, and pack the arena.

mod arena;
mod constants;
mod cores;
mod emit;
mod fusion;
mod phases;
pub(crate) mod placement;
mod simplify;
mod states;

use sextant_graph::{Program, Result};

use crate::{Description, Plan, Store};

/// The plan that runs `program` on such a device. No weight is read: constants are folded when they are first loaded.
pub fn schedule(program: &Program, device: &Description) -> Result<Plan> {
    let (simplified, origins) = simplify::simplify(program)?;
    let constants = constants::Constants::new(simplified);
    let groups = fusion::fuse(&constants);
    let placement = placement::place(&constants, &groups, device.layout);
    let mut draft = emit::emit(&constants, &groups, placement, device.layout)?;
    for store in &mut draft.stores {
        *store = store.take().and_then(|store| Some(Store { node: origins[store.node.0]?, ..store }));
    }
    states::update_in_place(&mut draft, program);
    arena::pack(draft, device)
}
