//! Packing a filter that may change between runs into the panels that a fixed one has.

use std::marker::PhantomData;
use std::ops::Range;

use sextant_plan::{Conv, LiveFilter, Packing, Panels};

use super::tile::Stripes;
use crate::crew::Team;
use crate::routine::{Memory, share};
use crate::vector::{MAX_LANES, Vector, transposed};

/// The weights that are worth a task.
const TASK: usize = 1 << 13;

pub struct Packer<V> {
    pub panels: Panels,
    /// The strides of the weights.
    group: usize,
    output: usize,
    channel: usize,
    /// Where each tap lies.
    taps: Vec<usize>,
    /// The tap, if any, at each distance from a channel's first weight. Empty if they are too far apart to transpose.
    taps_at: Vec<Option<usize>>,
    vector: PhantomData<V>,
}

/// The distance of each tap from the first weight of its channel.
pub fn tap_offsets(filter: &LiveFilter) -> Vec<usize> {
    let ([.., rows, columns], strides) = (filter.shape, &filter.view.strides);
    let offsets = (0..rows * columns).map(|tap| tap / columns * strides[3] + tap % columns * strides[4]);
    if filter.flipped { offsets.rev().collect() } else { offsets.collect() }
}

impl<V: Vector> Packer<V> {
    /// None for a fixed filter. Panels that span the groups take each group for an output.
    pub fn new(conv: &Conv, panels: &Panels) -> Option<Self> {
        let filter = conv.filter.live()?;
        let (strides, taps) = (&filter.view.strides, tap_offsets(filter));
        let span = taps.iter().max()? + 1;
        let mut taps_at = Vec::new();
        if span <= 16 * taps.len() {
            taps_at.resize(span, None);
            taps.iter().enumerate().for_each(|(tap, &offset)| taps_at[offset] = Some(tap));
        }
        if taps_at.iter().flatten().count() < taps.len() {
            taps_at.clear();
        }
        let (group, output) = (strides[0], strides[usize::from(panels.groups == conv.groups)]);
        Some(Self { panels: panels.clone(), group, output, channel: strides[2], taps, taps_at, vector: PhantomData })
    }

    /// The floats in all the panels.
    pub fn len(&self) -> usize {
        self.panels.panels().saturating_mul(self.panels.panel_len())
    }

    /// Packs every panel to `offset` in the scratch memory.
    ///
    /// # Safety
    /// As for [`crate::routine::Routine::run`], and the scratch has room.
    pub unsafe fn pack_all(&self, memory: &Memory, offset: usize, team: &mut Team<'_>) {
        self.share_out(team, &|panel, channels| {
            let width = self.panels.outputs(panel).len().next_multiple_of(V::LANES);
            // SAFETY: passed on from the caller; each task writes its own channels of its own panel.
            unsafe {
                let to = memory.scratch.add(offset + panel * self.panels.panel_len() + channels.start * width);
                self.pack(memory, panel, channels, to, self.panels.channels * width);
            }
        });
    }

    /// Calls `work` with a panel and some of its input channels, until all have been given.
    pub fn share_out(&self, team: &mut Team<'_>, work: &(dyn Fn(usize, Range<usize>) + Sync)) {
        let (panels, channels) = (self.panels.panels(), self.panels.channels);
        let each = TASK.div_ceil(self.panels.width * self.panels.taps).next_multiple_of(V::LANES);
        let parts = channels.div_ceil(each);
        let tasks = (panels * parts).min(self.len().div_ceil(TASK));
        team.run(tasks, &|task, _| {
            for part in share(panels * parts, tasks, task) {
                let first = part % parts * each;
                work(part / parts, first..channels.min(first + each));
            }
        });
    }

    /// The first weight of a panel's input channel.
    fn start(&self, memory: &Memory, panel: usize, channel: usize) -> *const f32 {
        let (group, within) = (panel / self.panels.group_panels(), panel % self.panels.group_panels());
        memory
            .second
            .wrapping_add(group * self.group + within * self.panels.width * self.output + channel * self.channel)
    }

    /// What [`Self::pack`] will read of a matrix, if the panel exists.
    pub fn stripes(&self, memory: &Memory, panel: usize, channels: Range<usize>) -> Option<Stripes> {
        let outputs = (panel < self.panels.panels()).then(|| self.panels.outputs(panel).len())?;
        let start = self.start(memory, panel, channels.start);
        match (self.output, self.channel) {
            (1, stride) => Some(Stripes { start, count: channels.len(), stride, len: outputs }),
            (stride, 1) => Some(Stripes { start, count: outputs, stride, len: channels.len() }),
            _ => None,
        }
    }

    /// Writes some input channels of a panel as `[tap][channel][output]`, with the outputs filled up to whole vectors
    /// and `tap_stride` floats between taps.
    ///
    /// # Safety
    /// As for [`crate::routine::Routine::run`], and `to` has room.
    pub unsafe fn pack(&self, memory: &Memory, panel: usize, channels: Range<usize>, to: *mut f32, tap_stride: usize) {
        let (from, outputs) = (self.start(memory, panel, channels.start), self.panels.outputs(panel).len());
        let (channels, period) = (channels.len(), self.taps_at.len());
        let width = outputs.next_multiple_of(V::LANES);
        // SAFETY: passed on from the caller; nothing is read beyond the last tap of the last channel and output.
        unsafe {
            V::enter(
                #[inline(always)]
                || {
                    if self.output <= 1 || period == 0 || (period == 1 && self.channel != 1) {
                        for channel in 0..channels {
                            for (tap, offset) in self.taps.iter().enumerate() {
                                let from = from.add(channel * self.channel + offset);
                                self.copy(from, to.add(tap * tap_stride + channel * width), outputs);
                            }
                        }
                        return;
                    }
                    let together = if self.channel == period { channels } else { 1 };
                    for output in (0..outputs).step_by(V::LANES) {
                        for channel in (0..channels).step_by(together) {
                            let from = from.add(output * self.output + channel * self.channel);
                            let to = to.add(channel * width + output);
                            self.transpose(from, outputs - output, together * period, to, [tap_stride, width]);
                        }
                    }
                },
            )
        }
    }

    /// One weight of each output.
    #[inline(always)]
    unsafe fn copy(&self, from: *const f32, to: *mut f32, outputs: usize) {
        // SAFETY: passed on from the caller.
        unsafe {
            if self.output == 1 {
                for output in (0..outputs).step_by(V::LANES) {
                    V::load_up_to(from.add(output), outputs - output).store(to.add(output));
                }
                return;
            }
            V::splat(0.0).store(to.add((outputs - 1) / V::LANES * V::LANES));
            for output in 0..outputs {
                *to.add(output) = *from.add(output * self.output);
            }
        }
    }

    /// The weights among `len` adjacent floats of each of a vector's outputs, or of `outputs` if that is fewer.
    #[inline(always)]
    unsafe fn transpose(&self, from: *const f32, outputs: usize, len: usize, mut to: *mut f32, strides: [usize; 2]) {
        let ([tap_stride, channel_stride], mut distance) = (strides, 0);
        for start in (0..len).step_by(V::LANES) {
            // SAFETY: passed on from the caller.
            unsafe {
                let (mut rows, count) = ([V::splat(0.0); MAX_LANES], len - start);
                if self.taps_at.len() == 1 && count >= V::LANES && outputs >= V::LANES {
                    let columns = V::load_columns(from.add(start), self.output);
                    for column in 0..V::LANES {
                        columns[column].store(to.add(column * channel_stride));
                    }
                    to = to.wrapping_add(V::LANES * channel_stride);
                    continue;
                }
                for row in 0..V::LANES {
                    if row < outputs {
                        rows[row] = V::load_up_to(from.add(row * self.output + start), count);
                    }
                }
                let columns = transposed(rows);
                for column in &columns[..count.min(V::LANES)] {
                    if let Some(tap) = *self.taps_at.get_unchecked(distance) {
                        column.store(to.add(tap * tap_stride));
                    }
                    distance += 1;
                    if distance == self.taps_at.len() {
                        (distance, to) = (0, to.wrapping_add(channel_stride));
                    }
                }
            }
        }
    }
}
