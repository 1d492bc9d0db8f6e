//! The cells, going back.
//!
//! A track's state is rows of `H`: the gradients of each gate's product at an even step, those at an odd step, and the
//! gradient that passes a frame without a product (an LSTM's of `c`, a GRU's of `h`). The sums that end one step are
//! the gradient of `h` that starts the next, so both are done at once, and a step has one meeting of threads.

use std::ops::Range;

use sextant_graph::sequence::{Cell, Part};

use super::activation::{complement, sigmoid_slope, tanh, tanh_slope};
use super::track::{Lanes, Pass, Phase, Places, Sizes, Track, Turn, clear};
use crate::routine::Memory;
use crate::vector::Vector;

pub struct Backward {
    sizes: Sizes,
    tape: *const f32,
    carry: *const f32,
    /// The gradients of those tensors.
    outputs: *const f32,
    finals: *const f32,
    projected: *mut f32,
    initial: *mut f32,
    product: *mut f32,
}

// SAFETY: threads write separate units or separate tracks of the results, and only read the operands.
unsafe impl Sync for Backward {}

/// The rows that hold the gradients of the states that leave a frame.
struct Leaving {
    /// Of `h`. It may be the address that a block's unit 0 would have.
    sums: *const f32,
    /// Of an LSTM's `c`, or the rest of a GRU's of `h`.
    passed: *const f32,
    /// What both are still to be multiplied by.
    carry: f32,
}

impl Backward {
    #[inline(always)]
    fn frame(&self, track: Track, step: usize) -> usize {
        track.frame(&self.sizes, track.len - 1 - step)
    }

    /// The rows of a track's state: the gates' at this step, and the last.
    #[inline(always)]
    fn state(&self, track: Track, step: usize) -> [*mut f32; 2] {
        [step % 2, 2].map(|index| track.state.wrapping_add(index * self.sizes.gates * self.sizes.hidden))
    }

    /// Does a step up to its first product, or after the last step writes the gradient of the initial states.
    #[inline(always)]
    unsafe fn enter<V: Vector>(&self, track: Track, step: usize, units: &Range<usize>, leaving: Leaving) {
        let (sizes, Sizes { cell, hidden, plane, .. }) = (&self.sizes, self.sizes);
        // SAFETY: as for `Pass::begin`; the step is no more than the track's length.
        unsafe {
            let carry = V::splat(leaving.carry);
            if step == track.len {
                let [h, c] = [0, 1].map(|state| self.initial.wrapping_add(track.at(sizes, state)));
                return Lanes::each::<V>(
                    units,
                    #[inline(always)]
                    |lanes| {
                        let mut sum = lanes.load::<V>(leaving.sums);
                        match cell {
                            Cell::Tanh | Cell::Relu => {}
                            Cell::Lstm => lanes.store(c, lanes.load::<V>(leaving.passed).mul(carry)),
                            Cell::Gru | Cell::GruResetFirst => sum = sum.add(lanes.load(leaving.passed)),
                        }
                        lanes.store(h, sum.mul(carry));
                    },
                );
            }
            let (at, [gates, passed]) = (track.at(sizes, self.frame(track, step)), self.state(track, step));
            let (projected, output, tape) =
                (self.projected.add(at * self.sizes.gates), self.outputs.add(at), self.tape.add(at));
            let product = self.product.wrapping_add(at);
            // Names planes of the tape, and the whole gradient of `h`, in the work for each vector.
            macro_rules! cell {
                (|$lanes:ident, $dh:ident $(+ $rest:expr)?, $($name:ident $index:literal),*| $work:block) => {
                    Lanes::each::<V>(units, #[inline(always)] |$lanes| {
                        let sum = $lanes.load::<V>(leaving.sums)$(.add($lanes.load($rest)))?;
                        let $dh = sum.mul_add(carry, $lanes.load(output));
                        $(let $name = $lanes.load::<V>(tape.add($index * plane));)*
                        $work
                    })
                };
            }
            macro_rules! give {
                ($lanes:ident, $first_gate:literal, $gradients:expr) => {{
                    let gradients = $gradients;
                    $lanes.store_rows(projected.add($first_gate * hidden), hidden, gradients);
                    $lanes.store_rows(gates.add($first_gate * hidden), hidden, gradients);
                }};
            }
            match cell {
                Cell::Tanh => cell!(|lanes, dh, h 1| { give!(lanes, 0, [dh.mul(tanh_slope(h))]) }),
                Cell::Relu => {
                    cell!(|lanes, dh, h 1| { give!(lanes, 0, [h.if_greater(V::splat(0.0), dh, V::splat(0.0))]) })
                }
                Cell::Lstm => cell!(|lanes, dh, i 1, f 2, g 3, o 4, c 5| {
                    let squashed = tanh(f.mul_add(c, i.mul(g)));
                    let dc = dh.mul(o).mul_add(tanh_slope(squashed), lanes.load::<V>(leaving.passed).mul(carry));
                    lanes.store(passed, dc.mul(f));
                    let (di, df) = (dc.mul(g).mul(sigmoid_slope(i)), dc.mul(c).mul(sigmoid_slope(f)));
                    give!(lanes, 0, [di, df, dc.mul(i).mul(tanh_slope(g)), dh.mul(squashed).mul(sigmoid_slope(o))])
                }),
                Cell::Gru => cell!(|lanes, dh + leaving.passed, h 0, r 1, z 2, n 3, biased 4| {
                    let [dz, dn] = blend_gradients(dh, h, z, n);
                    let dr = dn.mul(biased).mul(sigmoid_slope(r));
                    lanes.store(passed, dh.mul(z));
                    lanes.store(product, dn.mul(r));
                    lanes.store_rows(projected, hidden, [dr, dz, dn]);
                    lanes.store_rows(gates, hidden, [dr, dz, dn.mul(r)]);
                }),
                Cell::GruResetFirst => cell!(|lanes, dh + leaving.passed, h 0, z 2, n 3| {
                    lanes.store(passed, dh.mul(z));
                    give!(lanes, 1, blend_gradients(dh, h, z, n))
                }),
            }
        }
    }

    /// Goes back through a reset-first GRU's `r h`, whose gradient is in `sums`.
    #[inline(always)]
    unsafe fn reset<V: Vector>(&self, track: Track, step: usize, units: &Range<usize>, sums: *const f32) {
        let (at, [gates, passed]) = (track.at(&self.sizes, self.frame(track, step)), self.state(track, step));
        Lanes::each::<V>(
            units,
            #[inline(always)]
            // SAFETY: as for `Pass::finish`.
            |lanes| unsafe {
                let (h, r) = (lanes.load(self.tape.add(at)), lanes.load(self.tape.add(self.sizes.plane + at)));
                let reset = lanes.load::<V>(sums);
                let dr = reset.mul(h).mul(sigmoid_slope(r));
                lanes.store(passed, reset.mul_add(r, lanes.load(passed)));
                lanes.store(self.projected.add(3 * at), dr);
                lanes.store(gates, dr);
            },
        );
    }
}

/// The gradients of the sums of a GRU's `z` and `n`.
#[inline(always)]
fn blend_gradients<V: Vector>(dh: V, h: V, z: V, n: V) -> [V; 2] {
    [dh.mul(h.sub(n)).mul(sigmoid_slope(z)), dh.mul(complement(z)).mul(tanh_slope(n))]
}

impl Pass for Backward {
    const IS_TRANSPOSED: bool = true;

    fn phases(sizes: &Sizes) -> Vec<Phase> {
        let phase = |gates: Range<usize>| Phase {
            inputs: [0, sizes.gates].map(|row| (row + gates.start) * sizes.hidden),
            gates,
        };
        match sizes.cell {
            Cell::GruResetFirst => vec![phase(2..3), phase(0..2)],
            cell => vec![phase(0..cell.gates())],
        }
    }

    fn state_len(sizes: &Sizes) -> usize {
        (2 * sizes.gates + 1) * sizes.hidden
    }

    fn bind(sizes: Sizes, places: &Places, memory: &Memory) -> Self {
        let [tape, carry, outputs, finals] = [Part::Tape, Part::Carry, Part::OutputGradient, Part::FinalGradient]
            .map(|part| places.operand(memory, part));
        let [projected, initial, product] = [Part::ProjectedGradient, Part::InitialGradient, Part::ProductGradient]
            .map(|part| places.result(memory, part));
        Self { sizes, tape, carry, outputs, finals, projected, initial, product }
    }

    #[inline(always)]
    unsafe fn begin<V: Vector>(&self, track: Track, units: Range<usize>) {
        let (sizes, cell, [_, zeros]) = (&self.sizes, self.sizes.cell, self.state(track, 0));
        let [sums, second] = [0, 1].map(|state| self.finals.wrapping_add(track.at(sizes, state)));
        // SAFETY: passed on from the caller.
        unsafe {
            clear(zeros, 1, 0, &units);
            let passed = if cell == Cell::Lstm { second } else { zeros.cast_const() };
            self.enter::<V>(track, 0, &units, Leaving { sums, passed, carry: 1.0 });
            for at in (track.len..sizes.frames).map(|frame| track.at(sizes, frame)) {
                clear(self.projected.add(at * self.sizes.gates), self.sizes.gates, sizes.hidden, &units);
                if cell == Cell::Gru {
                    clear(self.product.add(at), 1, 0, &units);
                }
            }
        }
    }

    fn touched(&self, track: Track, step: usize, mut row: impl FnMut(*const f32)) {
        if step + 1 == track.len {
            return;
        }
        let (Sizes { cell, hidden, .. }, at) = (self.sizes, track.at(&self.sizes, self.frame(track, step + 1)));
        (0..self.sizes.gates).for_each(|gate| row(self.projected.wrapping_add(at * self.sizes.gates + gate * hidden)));
        row(self.outputs.wrapping_add(at));
        // Only a GRU reads the first plane.
        let planes = usize::from(self.sizes.gates != 3)..self.sizes.planes;
        planes.for_each(|plane| row(self.tape.wrapping_add(at + plane * self.sizes.plane)));
        if cell == Cell::Gru {
            row(self.product.wrapping_add(at));
        }
    }

    #[inline(always)]
    unsafe fn finish<V: Vector>(&self, track: Track, turn: Turn, units: Range<usize>, sums: *const f32) {
        let (sums, [_, passed]) = (sums.wrapping_sub(units.start), self.state(track, turn.step));
        // SAFETY: passed on from the caller.
        unsafe {
            if self.sizes.cell == Cell::GruResetFirst && turn.phase == 0 {
                return self.reset::<V>(track, turn.step, &units, sums);
            }
            let carry = track.carry(&self.sizes, self.carry, self.frame(track, turn.step));
            self.enter::<V>(track, turn.step + 1, &units, Leaving { sums, passed, carry });
        }
    }
}
