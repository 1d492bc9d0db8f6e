//! A dense copy of a convolution's input with its border of zeros, so that the main loop tests no bounds.

use sextant_plan::{Nchw, Source};

use crate::crew::Team;
use crate::routine::{Memory, share};

/// The floats that are worth a task.
const TASK: usize = 1 << 13;

pub struct Padding {
    source: Source,
    shape: Nchw,
}

impl Padding {
    pub fn new(source: &Source) -> Self {
        let [down, across] = source.windows;
        let height = source.shape.height + down.pad_before + down.pad_after;
        let width = source.shape.width + across.pad_before + across.pad_after;
        Self { source: source.clone(), shape: Nchw { height, width, ..source.shape } }
    }

    /// The floats in the copy.
    pub fn len(&self) -> usize {
        self.shape.array().into_iter().fold(1, usize::saturating_mul)
    }

    /// The copy's strides. They saturate only where the copy is too large to allocate.
    pub fn strides(&self) -> Nchw {
        let row = self.shape.width.saturating_mul(self.shape.channels);
        Nchw { batch: row.saturating_mul(self.shape.height), channels: 1, height: row, width: self.shape.channels }
    }

    /// Makes the copy at `offset` in the scratch memory.
    ///
    /// # Safety
    /// `memory` holds the source, and the scratch has room.
    pub unsafe fn fill(&self, memory: &Memory, offset: usize, team: &mut Team<'_>) {
        let (input, strides, [down, across]) = (self.source.shape, self.source.strides(), self.source.windows);
        let (rows, row_len) = (self.shape.batch * self.shape.height, self.strides().height);
        let tasks = rows.div_ceil(TASK.div_ceil(row_len));
        let run = if strides.width == input.channels { input.width * input.channels } else { input.channels };
        team.run(tasks, &|task, _| {
            for row in share(rows, tasks, task) {
                let y = (row % self.shape.height).wrapping_sub(down.pad_before);
                // SAFETY: each task writes its own rows of the copy, and reads only rows of the image.
                unsafe {
                    let to = memory.scratch.add(offset + row * row_len);
                    if y >= input.height {
                        to.write_bytes(0, row_len);
                        continue;
                    }
                    let from = memory.source.add(row / self.shape.height * strides.batch + y * strides.height);
                    let (before, inside) = (across.pad_before * input.channels, input.width * input.channels);
                    to.write_bytes(0, before);
                    for index in 0..inside / run {
                        to.add(before + index * run).copy_from_nonoverlapping(from.add(index * strides.width), run);
                    }
                    to.add(before + inside).write_bytes(0, row_len - before - inside);
                }
            }
        });
    }
}
