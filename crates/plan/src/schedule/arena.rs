//! Giving each temporary an address, shared with those that live before and after it.

use std::collections::BTreeMap;

use sextant_graph::{Error, ErrorKind, Result};

use super::emit::Draft;
use super::placement::Storage;
use crate::{Description, Plan, Slot, SlotId, Task};

/// In floats: a cache line, and the widest vector.
const ALIGNMENT: usize = 16;

/// One buffer of the arena.
#[derive(Default)]
struct Block {
    len: usize,
    /// The end of each stretch in use, by its start.
    used: BTreeMap<usize, usize>,
}

impl Block {
    /// Takes the first gap that holds `len` floats and ends within `limit`.
    fn take(&mut self, len: usize, limit: usize) -> Option<usize> {
        let mut start = 0;
        for (&next, &end) in &self.used {
            if next - start >= len {
                break;
            }
            start = end.next_multiple_of(ALIGNMENT);
        }
        let end = start.checked_add(len).filter(|&end| end <= limit)?;
        self.used.insert(start, end);
        self.len = self.len.max(end);
        Some(start)
    }
}

fn slots_of(task: &Task) -> Vec<SlotId> {
    match task {
        Task::Device(step) => step.views().map(|view| view.slot).collect(),
        Task::Host(step) => step.operands.iter().map(|(view, _)| view.slot).chain([step.output.slot]).collect(),
    }
}

pub fn pack(Draft { tasks, slots: storage, inputs, outputs }: Draft, device: &Description) -> Result<Plan> {
    let storage = storage.0;
    let input_slots: Vec<SlotId> = inputs.iter().map(|view| view.slot).collect();
    let uses: Vec<Vec<SlotId>> = std::iter::once(input_slots.clone()).chain(tasks.iter().map(slots_of)).collect();
    let mut last_use = vec![0; storage.len()];
    for (time, slots) in uses.iter().enumerate() {
        slots.iter().for_each(|slot| last_use[slot.0] = time);
    }
    for slot in input_slots.into_iter().chain(outputs.iter().map(|(view, _)| view.slot)) {
        last_use[slot.0] = usize::MAX;
    }

    let mut blocks = vec![Block::default()];
    let mut addresses: Vec<Option<(usize, usize)>> = vec![None; storage.len()];
    for (time, slots) in uses.iter().enumerate() {
        for slot in slots {
            if let (&Storage::Temporary(len @ 1..), None) = (&storage[slot.0], addresses[slot.0]) {
                addresses[slot.0] = Some(take(&mut blocks, len, device)?);
            }
        }
        for (block, offset) in slots.iter().filter(|slot| last_use[slot.0] == time).filter_map(|s| addresses[s.0]) {
            blocks[block].used.remove(&offset);
        }
    }

    let slot = |(storage, address): (Storage, Option<(usize, usize)>)| match (storage, address.unwrap_or((0, 0))) {
        (Storage::Constant(weight), _) => Slot::Constant(weight),
        (Storage::Temporary(_), (block, offset)) => Slot::Arena { block, offset },
    };
    let slots = storage.into_iter().zip(addresses).map(slot).collect();
    Ok(Plan { tasks, slots, blocks: blocks.iter().map(|block| block.len).collect(), inputs, outputs })
}

fn take(blocks: &mut Vec<Block>, len: usize, device: &Description) -> Result<(usize, usize)> {
    let limit = device.max_buffer_len;
    if len > limit {
        let [needed, most] = [len, limit].map(|floats| floats as u64 * 4 / 1_000_000);
        let message = format!("a tensor of {needed} MB is more than the {most} MB of a buffer on {}", device.id);
        return Err(Error::new(ErrorKind::Memory, message).with_help("use a smaller batch or input size"));
    }
    loop {
        let found = blocks.iter_mut().enumerate().find_map(|(index, block)| Some((index, block.take(len, limit)?)));
        match found {
            Some(address) => return Ok(address),
            None => blocks.push(Block::default()),
        }
    }
}
