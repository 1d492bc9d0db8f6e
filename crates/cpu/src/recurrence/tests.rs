//! The runtime's cases hold these kernels to the reference. Here, no way of sharing the work may change a bit.

use sextant_graph::sequence::{Cell, Direction};

use super::*;
use crate::buffer::Buffer;
use crate::crew::Crew;
use crate::vector::Portable;

fn operand(part: Part, len: usize, frames: usize) -> Vec<f32> {
    let noise = |index: usize| (index as u32 + part as u32).wrapping_mul(2_654_435_761) >> 8;
    let value = |index| match part {
        Part::Lengths => (frames - index * 3 % (frames + 1)) as f32,
        _ => noise(index) as f32 / 33_554_432.0 - 0.25,
    };
    (0..len).map(value).collect()
}

fn bits<P: Pass>(sequence: Sequence, sizes: Sizes, split: Split, crew: &Crew) -> Vec<u32> {
    let walk = Walk::<Portable, P>::with_split(sequence, sizes, split, crew.threads());
    let values = |(part, shape): (Part, Vec<usize>)| operand(part, shape.iter().product(), sizes.frames);
    let operands: Vec<Vec<f32>> = sequence.operands().into_iter().map(values).collect();
    let (mut output, scratch) = (vec![f32::NAN; sequence.checked_len().unwrap()], Buffer::new(walk.scratch).unwrap());
    let memory = Memory {
        output: output.as_mut_ptr(),
        source: std::ptr::null(),
        second: std::ptr::null(),
        reads: operands.iter().map(|operand| operand.as_ptr()).collect(),
        filter: std::ptr::null(),
        operands: Vec::new(),
        scratch: scratch.range(0, walk.scratch).unwrap(),
    };
    // SAFETY: every processor has the portable vector, and the memory was made for this walk.
    unsafe { walk.run(&memory, &mut crew.team()) };
    assert!(output.iter().all(|value| value.is_finite()), "{sequence} with {split:?}");
    output.into_iter().map(f32::to_bits).collect()
}

#[test]
fn every_split_gives_the_same_bits() {
    let crew = Crew::new(3);
    for cell in [Cell::Tanh, Cell::Relu, Cell::Lstm, Cell::Gru, Cell::GruResetFirst] {
        for frames in [1, 4] {
            let direction = Direction::Both;
            let one = Recurrence { cell, direction, frames, batch: 11, hidden: 43, has_carry: true, has_tape: true };
            let both = |groups, parts| {
                let (sizes, split) = (Sizes::new(&one), Split { groups, parts });
                let forward = bits::<Forward>(Sequence::Recurrence(one), sizes, split, &crew);
                (forward, bits::<Backward>(Sequence::RecurrenceGradient(one), sizes, split, &crew))
            };
            let alone = both(1, 1);
            for (groups, parts) in [(11, 1), (4, 1), (1, 6), (2, 4)] {
                assert!(both(groups, parts) == alone, "{one} in {groups} groups and {parts} parts");
            }
        }
    }
}

#[test]
fn units_are_shared_out_only_where_samples_cannot_be() {
    // The batch, the units and the threads; then whether there are parts, and the fewest tasks.
    let cases = [(40, 32, 2, false, 2), (32, 256, 2, false, 2), (256, 256, 16, false, 16), (1, 32, 16, false, 1)];
    let wide = [(1, 1024, 2, true, 2), (1, 1760, 16, true, 16), (16, 1760, 16, true, 16)];
    for (batch, hidden, threads, has_parts, tasks) in cases.into_iter().chain(wide) {
        let (cell, direction) = (Cell::Lstm, Direction::Forward);
        let one = Recurrence { cell, direction, frames: 10, batch, hidden, has_carry: false, has_tape: false };
        let split = Split::choose(&Sizes::new(&one), hidden / 8, threads);
        assert!((split.parts > 1) == has_parts && split.groups * split.parts >= tasks, "{one} has {split:?}");
    }
}
