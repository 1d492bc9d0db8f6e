//! From a Program to a Plan: rewrite, fuse, place each tensor, emit the steps, and pack the arena.

mod arena;
mod constants;
mod cores;
mod emit;
mod flatten;
mod fusion;
mod halves;
mod phases;
pub(crate) mod placement;
mod rewriting;
mod simplify;
mod states;
mod widening;

use sextant_graph::{NodeId, Program, Result};

use self::rewriting::Rewritten;
use crate::{Core, Description, Plan, Store, Task};

/// The plan that runs `program` on such a device. No weight is read: constants are folded when they are first loaded.
pub fn schedule(program: &Program, device: &Description) -> Result<Plan> {
    let flattened = flatten::flatten(program)?;
    let Rewritten { program: simplified, mut origins } =
        simplify::simplify(flattened.as_ref().map_or(program, |flattened| &flattened.program))?;
    if let Some(flattened) = flattened {
        origins.iter_mut().for_each(|origin| *origin = origin.and_then(|id| flattened.origins[id.0]));
    }
    let constants = constants::Constants::new(simplified);
    let widened = (device.widens && widening::gains(&constants)).then(|| device.widened());
    let device = widened.as_ref().unwrap_or(device);
    let groups = fusion::fuse(&constants);
    let placement = placement::place(&constants, &groups, device.layout);
    let mut draft = emit::emit(&constants, &groups, placement, device.layout)?;
    for store in &mut draft.stores {
        *store = store.take().and_then(|Store { node, operand, view }| {
            let shape = |program: &Program, id: NodeId| {
                let id = operand.map_or(Some(id), |position| program[id].operands.get(position).copied())?;
                Some(program[id].shape.clone())
            };
            let origin = origins[node.0]?;
            let (from, to) = (shape(&constants.program, node)?, shape(program, origin)?);
            let view = if from == to { view } else { view.reshaped(&from, &to).filter(|_| operand.is_none())? };
            Some(Store { node: origin, operand, view })
        });
    }
    states::update_in_place(&mut draft, program);
    halves::narrow(&mut draft, device.storage, &program.exact_layers);
    for task in &mut draft.tasks {
        let Task::Device(step) = task else { continue };
        if program.is_flexible {
            step.loosen();
        }
        if matches!(step.core, Core::Conv(_) | Core::FilterGradient(_)) {
            step.precision = device.precision;
        }
    }
    arena::pack(draft, device)
}
