//! Writing each state's new values over its old ones.
//!
//! Steps are first emitted as if states were plain inputs and outputs. An update then moves into its state wherever
//! that is no longer read, and is otherwise copied there at the end.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use sextant_graph::{Program, shape};

use super::emit::Draft;
use super::placement::Storage;
use crate::{Core, SlotId, Step, Task, Term, View};

/// The output first.
pub fn views_mut(task: &mut Task) -> Vec<&mut View> {
    match task {
        Task::Device(step) => step.views_mut().collect(),
        Task::Host(step) => {
            [&mut step.output].into_iter().chain(step.operands.iter_mut().map(|(view, _)| view)).collect()
        }
    }
}

fn copy(draft: &mut Draft, from: View, output: View, shape: &[usize]) {
    if shape::len(shape) > 0 {
        let step = Step::map(shape.to_vec(), vec![Term::Operand(0)], vec![from], output);
        draft.tasks.push(Task::Device(step));
        draft.stores.push(None);
    }
}

/// Whether the task reads `state` only at the elements that it is about to write.
fn reads_only_its_own(task: &Task, state: SlotId) -> bool {
    let Task::Device(step @ Step { core: Core::Map, .. }) = task else { return false };
    step.operands.iter().all(|view| view.slot != state || *view == View { slot: state, ..step.output.clone() })
}

pub fn update_in_place(draft: &mut Draft, program: &Program) {
    for state in &program.states {
        let len = shape::len(&program.inputs[state.input]);
        draft.slots.0[draft.inputs[state.input].slot.0] = Storage::State { name: state.name.clone(), len };
    }
    // What is given out, or written to another state, must not change under the updates.
    for index in 0..draft.outputs.len() {
        let (view, shape) = draft.outputs[index].clone();
        if let Storage::State { .. } = draft.slots.0[view.slot.0] {
            draft.outputs[index].0 = draft.slots.fresh(&shape, None);
            copy(draft, view, draft.outputs[index].0.clone(), &shape);
        }
    }

    let (mut writers, mut last_read) = (HashMap::<SlotId, RangeInclusive<usize>>::new(), HashMap::new());
    for (time, task) in draft.tasks.iter_mut().enumerate() {
        let views = views_mut(task);
        let first = writers.get(&views[0].slot).map_or(time, |times| *times.start());
        writers.insert(views[0].slot, first..=time);
        last_read.extend(views[1..].iter().map(|view| (view.slot, time)));
    }
    let mut moved = HashMap::new();
    for (state, update) in program.states.iter().filter_map(|state| Some((state, state.update?))) {
        let (home, (view, shape)) = (draft.inputs[state.input].clone(), draft.outputs[update].clone());
        let is_alone = draft.outputs.iter().filter(|(other, _)| other.slot == view.slot).count() == 1;
        let fills_slot = matches!(draft.slots.0[view.slot.0], Storage::Temporary(len) if len == shape::len(&shape));
        let is_free = writers.get(&view.slot).is_some_and(|times| match last_read.get(&home.slot) {
            Some(read) if read >= times.start() => {
                *times == (*read..=*read) && reads_only_its_own(&draft.tasks[*read], home.slot)
            }
            _ => true,
        });
        if is_alone && fills_slot && is_free {
            moved.insert(view.slot, home.slot);
        } else {
            copy(draft, view, home, &shape);
        }
    }
    let stored = draft.stores.iter_mut().flatten().map(|store| &mut store.view);
    for view in draft.tasks.iter_mut().flat_map(views_mut).chain(stored) {
        view.slot = moved.get(&view.slot).copied().unwrap_or(view.slot);
    }

    let mut index = 0..;
    draft.inputs.retain(|_| index.next().is_some_and(|input| program.states.iter().all(|state| state.input != input)));
    let mut index = 0..;
    draft
        .outputs
        .retain(|_| index.next().is_some_and(|at| program.states.iter().all(|state| state.update != Some(at))));
}
