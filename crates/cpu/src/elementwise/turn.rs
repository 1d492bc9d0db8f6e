//! A copy whose source lies along another axis than its output, as in a transposition. It goes a square at a time.

use std::marker::PhantomData;

use sextant_plan::{Core, Step, Term};

use super::layout::{Axis, merged};
use crate::crew::Team;
use crate::routine::{Memory, Routine, share};
use crate::vector::{MAX_LANES, Vector};

/// The elements that are worth a task.
const TASK: usize = 1 << 14;

pub struct Turn<V> {
    /// What the output lies along, and what the source does.
    inner: Axis,
    line: Axis,
    outer: Vec<Axis>,
    vector: PhantomData<V>,
}

fn axes(step: &Step) -> Option<(Axis, Axis, Vec<Axis>)> {
    if !matches!(step.core, Core::Map) || step.expression.terms != [Term::Operand(0)] {
        return None;
    }
    let mut axes = merged(step, &step.output.axis_order());
    let line = axes.remove(axes.iter().position(|axis| axis.strides[1] == 1).filter(|&index| index > 0)?);
    let inner = axes.remove(0);
    (inner.strides[0] == 1 && line.extent >= MAX_LANES).then_some((inner, line, axes))
}

pub fn applies(step: &Step) -> bool {
    axes(step).is_some()
}

/// Sets `N` lines side by side, as the colours of an image. The compiler makes shuffles of it.
#[inline(always)]
unsafe fn interleave<const N: usize>(to: *mut f32, from: *const f32, stride: usize, len: usize) {
    // SAFETY: the caller vouches for both, and a step's output overlaps no tensor that lies in another way.
    let (to, lines) = unsafe {
        let lines: [&[f32]; N] = std::array::from_fn(|line| std::slice::from_raw_parts(from.add(line * stride), len));
        (std::slice::from_raw_parts_mut(to.cast::<[f32; N]>(), len), lines)
    };
    for at in 0..len {
        for line in 0..N {
            to[at][line] = lines[line][at];
        }
    }
}

impl<V: Vector> Turn<V> {
    pub fn new(step: &Step) -> Option<Self> {
        axes(step).map(|(inner, line, outer)| Self { inner, line, outer, vector: PhantomData })
    }

    /// Copies `len` positions of the source's lines.
    #[inline(always)]
    unsafe fn band(&self, to: *mut f32, from: *const f32, len: usize) {
        let (lines, stride, step) = (self.inner.extent, self.inner.strides[1], self.line.strides[0]);
        // SAFETY: passed on from the caller; every square lies within both tensors.
        unsafe {
            match lines {
                2 if step == 2 => return interleave::<2>(to, from, stride, len),
                3 if step == 3 => return interleave::<3>(to, from, stride, len),
                4 if step == 4 => return interleave::<4>(to, from, stride, len),
                _ => {}
            }
            if lines < V::LANES || len < V::LANES {
                for at in 0..len {
                    (0..lines).for_each(|line| *to.add(at * step + line) = *from.add(line * stride + at));
                }
                return;
            }
            // The last square of each direction overlaps the one before.
            for at in (0..len).step_by(V::LANES).map(|at| at.min(len - V::LANES)) {
                for line in (0..lines).step_by(V::LANES).map(|line| line.min(lines - V::LANES)) {
                    let columns = V::load_columns(from.add(line * stride + at), stride);
                    for column in 0..V::LANES {
                        columns[column].store(to.add((at + column) * step + line));
                    }
                }
            }
        }
    }
}

impl<V: Vector> Routine for Turn<V> {
    fn scratch(&self) -> usize {
        0
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        let (plane, planes) =
            (self.inner.extent * self.line.extent, self.outer.iter().map(|axis| axis.extent).product::<usize>());
        let bands = (plane / TASK).clamp(1, self.line.extent / MAX_LANES);
        let tasks = (planes * bands).min((planes * plane).div_ceil(TASK));
        // SAFETY: passed on from the caller; each task stores its own bands.
        team.run(tasks, &|task, _| unsafe {
            for index in share(planes * bands, tasks, task) {
                let band = share(self.line.extent, bands, index % bands);
                let [to, from] = [0, 1]
                    .map(|view| Axis::offset(&self.outer, index / bands, view) + band.start * self.line.strides[view]);
                V::enter(
                    #[inline(always)]
                    || self.band(memory.output.add(to), memory.operands[0].add(from), band.len()),
                );
            }
        });
    }
}
