//! Giving each temporary an address, shared with those that live before and after it.
//!
//! Taking the first gap, in the order of time, reuses memory that is still in a cache. Where that leaves many holes, as
//! it does when a backward pass needs the forward one's tensors, the largest are placed first instead.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use sextant_graph::{Error, ErrorKind, Result};

use super::emit::Draft;
use super::placement::Storage;
use crate::{ALIGNMENT, Description, Plan, Slot, SlotId, Task};

/// Placing by size takes quadratic time.
const MAX_BY_SIZE: usize = 1 << 12;

/// A temporary.
struct Life {
    slot: usize,
    len: usize,
    times: RangeInclusive<usize>,
}

/// The offset of each in one buffer, and that buffer's length.
fn by_size(lives: &[Life]) -> (Vec<usize>, usize) {
    let mut order: Vec<usize> = (0..lives.len()).collect();
    order.sort_by_key(|&index| (std::cmp::Reverse(lives[index].len), *lives[index].times.start()));
    let (mut offsets, mut len) = (vec![0; lives.len()], 0);
    // Those that are placed, by offset.
    let mut placed: Vec<usize> = Vec::new();
    for index in order {
        let (life, mut offset) = (&lives[index], 0usize);
        let meets = |other: &Life| other.times.start() <= life.times.end() && life.times.start() <= other.times.end();
        for &other in placed.iter().filter(|&&other| meets(&lives[other])) {
            if offset.saturating_add(life.len) > offsets[other] {
                offset = offset.max(lives[other].len.next_multiple_of(ALIGNMENT).saturating_add(offsets[other]));
            }
        }
        placed.insert(placed.partition_point(|&other| offsets[other] <= offset), index);
        (offsets[index], len) = (offset, len.max(offset.saturating_add(life.len)));
    }
    (offsets, len)
}

/// One buffer of the arena. It lists its gaps, which stay few however many tensors are alive.
#[derive(Default)]
struct Block {
    len: usize,
    /// Everything from here on is free.
    top: usize,
    /// The end of each free stretch below `top`, by its start. None touches another, or `top`.
    gaps: BTreeMap<usize, usize>,
}

impl Block {
    /// Takes the first gap that holds `len` floats and ends within `limit`.
    fn take(&mut self, len: usize, limit: usize) -> Option<usize> {
        let start = self.gaps.iter().find(|&(start, end)| end - start >= len).map_or(self.top, |(&start, _)| start);
        let end = start.checked_add(len).filter(|&end| end <= limit)?;
        let next = end.next_multiple_of(ALIGNMENT);
        match self.gaps.remove(&start) {
            Some(gap_end) => self.gaps.extend((next < gap_end).then_some((next, gap_end))),
            None => self.top = next,
        }
        self.len = self.len.max(end);
        Some(start)
    }

    /// Frees what was taken.
    fn release(&mut self, start: usize, len: usize) {
        let end = (start + len).next_multiple_of(ALIGNMENT);
        let before = self.gaps.range(..start).next_back().filter(|&(_, &gap_end)| gap_end == start);
        let start = before.map_or(start, |(&gap_start, _)| gap_start);
        let end = self.gaps.remove(&end).unwrap_or(end);
        if end == self.top {
            self.gaps.remove(&start);
            self.top = start;
        } else {
            self.gaps.insert(start, end);
        }
    }
}

fn slots_of(task: &Task) -> Vec<SlotId> {
    match task {
        Task::Device(step) => step.views().map(|view| view.slot).collect(),
        Task::Host(step) => step.operands.iter().map(|(view, _)| view.slot).chain([step.output.slot]).collect(),
    }
}

pub fn pack(Draft { tasks, stores, slots: storage, inputs, outputs }: Draft, device: &Description) -> Result<Plan> {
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
    let mut lives = Vec::new();
    for (time, slots) in uses.iter().enumerate() {
        for slot in slots {
            if let (&Storage::Temporary(len @ 1..), None) = (&storage[slot.0], addresses[slot.0]) {
                addresses[slot.0] = Some(take(&mut blocks, len, device)?);
                lives.push(Life { slot: slot.0, len, times: time..=last_use[slot.0] });
            }
        }
        // A task may name a slot several times.
        for slot in slots.iter().filter(|slot| last_use[slot.0] == time).map(|slot| slot.0).collect::<BTreeSet<_>>() {
            if let (&Storage::Temporary(len), Some((block, offset))) = (&storage[slot], addresses[slot]) {
                blocks[block].release(offset, len);
            }
        }
    }

    let mut blocks: Vec<usize> = blocks.iter().map(|block| block.len).collect();
    if lives.len() <= MAX_BY_SIZE {
        let ((offsets, len), so_far) = (by_size(&lives), blocks.iter().map(|&len| len as u64).sum::<u64>());
        if len <= device.max_buffer_len && (len as u64) < so_far - so_far / 32 {
            lives.iter().zip(offsets).for_each(|(life, offset)| addresses[life.slot] = Some((0, offset)));
            blocks = vec![len];
        }
    }

    let slot = |(storage, address): (Storage, Option<(usize, usize)>)| match (storage, address.unwrap_or((0, 0))) {
        (Storage::Constant(weight), _) => Slot::Constant(weight),
        (Storage::State { name, len }, _) => Slot::State { name, len },
        (Storage::Temporary(_), (block, offset)) => Slot::Arena { block, offset },
    };
    let slots = storage.into_iter().zip(addresses).map(slot).collect();
    Ok(Plan { tasks, stores, slots, blocks, inputs, outputs })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placing_by_size_fills_holes_and_keeps_apart_what_lives_at_once() {
        let life = |slot, len, times| Life { slot, len, times };
        // In the order of time, the first would leave a hole that is too small for the last.
        let lives = [life(0, 20, 0..=1), life(1, 64, 1..=3), life(2, 33, 2..=3), life(3, 1, 3..=4)];
        assert_eq!(by_size(&lives), (vec![64, 0, 64, 112], 113));
    }

    #[test]
    fn a_block_gives_the_first_free_stretch_that_is_long_enough() {
        let (mut block, mut in_use, mut held) = (Block::default(), vec![false; 1 << 14], Vec::new());
        let mut state = 1u32;
        let mut draw = |bound: usize| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (state >> 16) as usize % bound
        };
        for _ in 0..5000 {
            if held.len() > draw(40) {
                let (start, len) = held.swap_remove(draw(held.len()));
                in_use[start..start + len].fill(false);
                block.release(start, len);
            } else {
                let len = 1 + draw(100);
                let start =
                    (0..).step_by(ALIGNMENT).find(|&start| !in_use[start..start + len].contains(&true)).unwrap();
                assert_eq!(block.take(len, in_use.len()), Some(start));
                in_use[start..start + len].fill(true);
                held.push((start, len));
            }
        }
    }
}
