//! An expression over rows that lie along the memory of all its tensors, or in which a tensor has one value.
//!
//! It is a step of its own, with any reductions along those rows, or it finishes a convolution's outputs while they
//! are still in the cache.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;

use sextant_graph::primitive::Reduction;
use sextant_plan::Step;

use super::code::{Code, Home, MAX_HELD, Pace, Sweep};
use super::layout::{Axis, Layout, MAX_PORTS};
use super::machine::{self, ABREAST, BLOCK, Port};
use crate::crew::Team;
use crate::routine::{Memory, Routine, share};
use crate::vector::{MAX_LANES, Vector};

/// The elements that are worth a task.
const TASK: usize = 1 << 13;
/// Running totals are set aside after this many terms, so that the error of a long sum stays small.
const RUN: usize = 512;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Lanes([f32; MAX_LANES]);

pub struct Lines<V> {
    layout: Layout,
    code: Code,
    /// For each term, and then infinity.
    numbers: Vec<Lanes>,
    threads: usize,
    vector: PhantomData<V>,
}

/// Whether [`Lines::new`] gives one.
pub fn applies(step: &Step) -> bool {
    Layout::of(step).is_some_and(|layout| layout.compile(step).is_some())
}

impl<V: Vector> Lines<V> {
    pub fn new(step: &Step, threads: usize) -> Option<Self> {
        let layout = Layout::of(step)?;
        let code = layout.compile(step)?;
        let number = |home: &Home| if let Home::Number(number) = *home { number } else { 0.0 };
        let numbers = code.homes.iter().map(number).chain([f32::INFINITY]).map(|x| Lanes([x; MAX_LANES])).collect();
        Some(Self { layout, code, numbers, threads, vector: PhantomData })
    }

    /// The floats between the rows of a term that is kept.
    fn kept_step(&self) -> usize {
        self.layout.row.extent.next_multiple_of(MAX_LANES)
    }

    fn scratch_each(&self) -> usize {
        self.code.kept * ABREAST * self.kept_step()
    }

    /// Points the ports at the rows that have this index along all axes but the first.
    unsafe fn connect(&self, ports: *mut Port, memory: &Memory, outer: usize, [held, kept]: [*mut f32; 2]) {
        let (Layout { axes, row, .. }, terms) = (&self.layout, self.code.homes.len());
        let number = |at: usize| Port { start: self.numbers[at].0.as_ptr().cast_mut(), step: 0, advance: 0, along: 0 };
        let own_port = |view: usize| if view == 0 { terms } else { terms + 1 + view };
        // SAFETY: the caller vouches for as many ports as `Layout::compile` allows.
        unsafe {
            for (view, start) in
                std::iter::once(memory.output.cast_const()).chain(memory.operands.iter().copied()).enumerate()
            {
                let start = start.cast_mut().add(Axis::offset(&axes[1..], outer, view));
                let (step, along) = (axes[0].strides[view], row.strides[view].wrapping_neg());
                ports.add(own_port(view)).write(Port { start, step, advance: step, along });
            }
            ports.add(terms + 1).write(number(terms));
            for (term, home) in self.code.homes.iter().enumerate() {
                ports.add(term).write(match *home {
                    Home::None | Home::Number(_) => number(term),
                    Home::View(view) => *ports.add(own_port(view)),
                    Home::Held(index) => {
                        let step = if self.code.paces[term] == Pace::Never { 0 } else { MAX_LANES };
                        Port { start: held.add(index * BLOCK), step, advance: 0, along: 0 }
                    }
                    Home::Kept(index) => {
                        let step = self.kept_step();
                        Port { start: kept.add(index * ABREAST * step), step, advance: 0, along: usize::MAX }
                    }
                });
            }
        }
    }

    /// Computes and stores some columns of some rows. After a convolution, those are channels and pixels.
    ///
    /// # Safety
    /// As for [`Routine::run`]. They exist and are this thread's alone, and rows with reductions are whole.
    pub unsafe fn finish(&self, memory: &Memory, mut rows: Range<usize>, columns: Range<usize>, thread: usize) {
        let mut ports = MaybeUninit::<[Port; MAX_PORTS]>::uninit();
        let mut held = MaybeUninit::<[[Lanes; ABREAST]; MAX_HELD]>::uninit();
        let (ports, extent) = (ports.as_mut_ptr().cast(), self.layout.axes[0].extent);
        let scratch = [held.as_mut_ptr().cast(), memory.scratch.wrapping_add(thread * self.scratch_each())];
        let is_plain = matches!(&self.code.sweeps[..], [only] if only.by_row.is_empty());
        while !rows.is_empty() {
            let mut row = rows.start % extent;
            let end = extent.min(row + rows.len());
            // SAFETY: passed on from the caller; the code writes each held value before it reads it.
            unsafe {
                self.connect(ports, memory, rows.start / extent, scratch);
                rows.start += end - row;
                if !self.code.once.is_empty() {
                    machine::run::<V>(&self.code.once, ports, (0, 1, 1), 0..V::LANES);
                }
                while row < end {
                    let height = ABREAST.min(1 << (end - row).ilog2());
                    let groups = if is_plain { (end - row) / height } else { 1 };
                    for sweep in &self.code.sweeps {
                        self.sweep(sweep, ports, (row, height, groups), columns.clone());
                    }
                    row += height * groups;
                }
            }
        }
    }

    unsafe fn sweep(&self, sweep: &Sweep, ports: *const Port, rows: (usize, usize, usize), columns: Range<usize>) {
        // SAFETY: passed on from the caller; a reduction's port holds a vector for each row.
        unsafe {
            if !sweep.by_row.is_empty() {
                machine::run::<V>(&sweep.by_row, ports, rows, 0..V::LANES);
            }
            let Some((term, reduction)) = sweep.total else {
                return machine::run::<V>(
                    &sweep.by_element,
                    ports,
                    rows,
                    if self.layout.is_reduced { 0..1 } else { columns },
                );
            };
            let (totals, none) = ((*ports.add(term)).start, reduction.identity());
            let mut whole = [none; ABREAST];
            V::enter(
                #[inline(always)]
                || {
                    for start in columns.clone().step_by(RUN * V::LANES) {
                        for row in 0..ABREAST {
                            V::splat(none).store(totals.add(row * MAX_LANES));
                        }
                        machine::run::<V>(
                            &sweep.by_element,
                            ports,
                            rows,
                            start..columns.end.min(start + RUN * V::LANES),
                        );
                        match reduction {
                            Reduction::Sum => fold::<V>(totals, &mut whole, V::add, |a, b| a + b),
                            Reduction::Max => fold::<V>(totals, &mut whole, V::greater_or, f32::max),
                        }
                    }
                    for row in 0..ABREAST {
                        V::splat(whole[row]).store(totals.add(row * MAX_LANES));
                    }
                },
            )
        }
    }
}

/// Folds the lanes of each row's vector into that row's total.
#[inline(always)]
unsafe fn fold<V: Vector>(
    vectors: *const f32,
    totals: &mut [f32; ABREAST],
    combine: impl Fn(V, V) -> V,
    join: impl Fn(f32, f32) -> f32,
) {
    // SAFETY: the caller vouches for the instruction set, and for a vector in each row.
    unsafe {
        let mut rows = [V::splat(0.0); ABREAST];
        for row in 0..ABREAST {
            rows[row] = V::load(vectors.add(row * MAX_LANES));
        }
        // Each round halves the lanes that a row has, and puts two vectors' rows in turns into one.
        let width = ABREAST.min(V::LANES);
        for first in (0..ABREAST).step_by(width) {
            for half in [4, 2, 1] {
                for row in first..first + if half < width { half } else { 0 } {
                    let [low, high] = rows[row].interleave(rows[row + half]);
                    rows[row] = combine(low, high);
                }
            }
            let mut lanes = [0.0; MAX_LANES];
            rows[first].store(lanes.as_mut_ptr());
            for lane in 0..V::LANES {
                totals[first + lane % width] = join(totals[first + lane % width], lanes[lane]);
            }
        }
    }
}

impl<V: Vector> Routine for Lines<V> {
    fn scratch(&self) -> usize {
        self.threads * self.scratch_each()
    }

    unsafe fn run(&self, memory: &Memory, team: &mut Team<'_>) {
        let Layout { row, rest, .. } = &self.layout;
        let rows = self.layout.rows() - usize::from(*rest > 0);
        let (groups, wanted) = (rows.div_ceil(ABREAST), (rows * row.extent).div_ceil(TASK).min(8 * self.threads));
        let down = groups.min(wanted);
        let vectors = row.extent.div_ceil(MAX_LANES);
        let across = if self.code.sweeps.len() == 1 { (wanted / down).min(vectors) } else { 1 };
        // SAFETY: passed on from the caller; each task stores its own rows and columns.
        unsafe {
            team.run(down * across, &|task, thread| {
                let (groups, vectors) = (share(groups, down, task / across), share(vectors, across, task % across));
                let columns = vectors.start * MAX_LANES..row.extent.min(vectors.end * MAX_LANES);
                self.finish(memory, groups.start * ABREAST..rows.min(groups.end * ABREAST), columns, thread);
            });
            if *rest > 0 {
                self.finish(memory, rows..rows + 1, 0..*rest, 0);
            }
        }
    }
}
