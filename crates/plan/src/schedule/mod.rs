//! From a Program to a Plan: simplify, fuse, place each tensor, emit the steps, and pack the arena.

mod arena;
mod constants;
mod emit;
mod fusion;
mod placement;
mod simplify;

use sextant_graph::{Program, Result};

use crate::{Description, Plan};

/// The plan that runs `program` on such a device. No weight is read: constants are folded when they are first loaded.
pub fn schedule(program: &Program, device: &Description) -> Result<Plan> {
    let constants = constants::Constants::new(simplify::simplify(program)?);
    let groups = fusion::fuse(&constants);
    let placement = placement::place(&constants, &groups, device.layout);
    arena::pack(emit::emit(&constants, &groups, placement, device.layout)?, device)
}
